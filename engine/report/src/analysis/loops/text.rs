//! The mix, the work and the roofline in words.

use std::cmp::Reverse;
use std::fmt::{self, Formatter};

use itertools::Itertools;
use rocsys_format::recording::VECTOR_BITS;
use rocsys_profile::description::Unit;
use rocsys_sort::DynSort;
use rocsys_text::{printable, shortened};

use super::Loops;
use super::roofline::{MIN_SAMPLES, level_name};
use super::rows::{Amounts, Mix};
use crate::shares::percent;
use crate::units::{NAME_WIDTH, ROWS, amount, counted, grouped};

/// So many uncounted functions are named.
const FEW: usize = 3;

fn fitted(name: &str) -> String {
    shortened(&printable(name), NAME_WIDTH).into_owned()
}

/// As in `scalar` or `256-bit`.
pub fn width_name(width: usize) -> String {
    let bits = width.checked_sub(1).and_then(|place| VECTOR_BITS.get(place));
    bits.map_or("scalar".into(), |bits| format!("{bits}-bit"))
}

/// With three digits, or more before the point.
fn figure(value: f64) -> String {
    let decimals = if value > 0.0 { (2.0 - value.log10().floor()).clamp(0.0, 3.0) } else { 0.0 };
    format!("{value:.*}", decimals as usize)
}

fn write_amounts<'a>(
    output: &mut Formatter<'_>,
    kind: &str,
    rows: impl Iterator<Item = (&'a str, Amounts)>,
) -> fmt::Result {
    let has_flops = |it: &(_, Amounts)| it.1.flops > 0;
    let mut rows = Vec::from_iter(rows.filter(|it| it.1.instructions > 0));
    let order = if rows.iter().any(has_flops) { "FLOPs" } else { "instructions" };
    rows.dyn_sort_by_key(|it| Reverse((it.1.flops, it.1.instructions)));
    if !rows.is_empty() {
        let headings = format!(
            "{:>17} {:>6} {:>6} {:>4} {:>4} {:>4}",
            "FLOPs", "Single", "Scalar", 128, 256, 512
        );
        writeln!(
            output,
            "\n{headings} {:>9} {:>17}  {kind} by {order}, without callees",
            "Bytes", "Instructions"
        )?;
    }
    for (name, work) in rows.into_iter().take(ROWS) {
        let share = |flops: u64| match flops {
            0 => "-".into(),
            _ => format!("{:.0}%", percent(flops as f64, work.flops as f64)),
        };
        let ([scalar, narrow, middle, wide], single) =
            (work.flops_by_width.map(share), share(work.flops_single));
        let ([flops, instructions], bytes) = (
            [work.flops, work.instructions].map(grouped),
            amount(work.bytes_moved as f64, Unit::Bytes),
        );
        let name = fitted(name);
        writeln!(
            output,
            "{flops:>17} {single:>6} {scalar:>6} {narrow:>4} {middle:>4} {wide:>4} {bytes:>9} {instructions:>17}  {name}"
        )?;
    }
    Ok(())
}

impl Loops {
    fn share(&self, ns: u64) -> f64 {
        percent(ns as f64, self.whole_ns as f64)
    }

    pub fn write_roofline(&self, output: &mut Formatter<'_>) -> fmt::Result {
        let points = self.points();
        if !points.is_empty() {
            let title = "Loops by CPU time, with the roof that binds each and the gain at it";
            writeln!(
                output,
                "\n{:>6} {:>8} {:>7} {:>8}  {:<8}{:>6}  {title}",
                "%", "GFLOP/s", "FLOP/B", "Width", "Roof", "Gain"
            )?;
        }
        for (scope, point) in points.into_iter().take(ROWS) {
            let (share, rate) = (self.share(scope.ns), figure(point.flops_per_second / 1e9));
            let intensity = point.intensity.map_or("-".into(), figure);
            let width = scope.work.and_then(|it| it.main_width()).map_or("-".into(), width_name);
            let (roof, gain, name) = (&point.roof, point.gain.max(1.0), fitted(&scope.name));
            writeln!(
                output,
                "{share:6.1} {rate:>8} {intensity:>7} {width:>8}  {roof:<8}{gain:>5.1}x  {name}"
            )?;
        }
        Ok(())
    }

    pub fn write_work(&self, output: &mut Formatter<'_>) -> fmt::Result {
        write_amounts(
            output,
            "Functions",
            self.functions.iter().filter_map(|it| Some((&*it.name, it.work?))),
        )?;
        let loops = self.functions.iter().flat_map(|it| &it.loops);
        write_amounts(output, "Loops", loops.filter_map(|it| Some((&*it.name, it.work?))))
    }

    fn mixes(&self) -> impl Iterator<Item = (&str, Mix)> {
        let hot = self.functions.iter().filter(|it| it.samples >= MIN_SAMPLES);
        hot.filter_map(|it| Some((&*it.name, it.mix?)))
    }

    /// Whether floating-point and vector instructions have a tenth of the time.
    pub fn is_numerical(&self) -> bool {
        let ns = self
            .mixes()
            .flat_map(|(_, it)| [it.scalar_ns, it.vector_ns])
            .fold(0, u64::saturating_add);
        self.share(ns) >= 10.0
    }

    pub fn write_mix(&self, output: &mut Formatter<'_>) -> fmt::Result {
        if self.mixes().next().is_some() {
            let headings =
                ["Scalar", "Vector", "Divide", "Memory", "Other"].map(|it| format!("{it:>6}"));
            writeln!(
                output,
                "\n{}  The time of hot functions by their instructions",
                headings.join(" ")
            )?;
        }
        for (name, mix) in self.mixes().take(ROWS) {
            let whole_ns: f64 = mix.parts().map(|ns| ns as f64).iter().sum();
            let shares = mix.parts().map(|ns| format!("{:5.0}%", percent(ns as f64, whole_ns)));
            writeln!(output, "{}  {}", shares.join(" "), fitted(name))?;
        }
        Ok(())
    }

    pub fn work_line(&self) -> Option<String> {
        let (work, functions) =
            (self.work?, self.functions.iter().filter(|it| it.work.is_some()).count());
        Some(format!(
            "{}, {} of loads and stores, and {}, in {}",
            counted(work.flops, "FLOP", "FLOPs"),
            amount(work.bytes_moved as f64, Unit::Bytes),
            counted(work.instructions, "instruction", "instructions"),
            counted(functions as u64, "function", "functions"),
        ))
    }

    pub fn uncounted_line(&self) -> Option<String> {
        let named = self.uncounted.iter().take(FEW).map(|it| {
            let module = it.module.as_ref().map_or(String::new(), |it| format!(" ({it})"));
            let name = format!("{}{module}", shortened(&it.name, NAME_WIDTH / 2));
            format!("{:.1}% {}", self.share(it.ns), printable(&name))
        });
        let more = if self.uncounted.len() > FEW { ", and more" } else { "" };
        let all_ns = self.uncounted.iter().map(|it| it.ns).reduce(u64::saturating_add)?;
        Some(format!("{:.1}% of the CPU time: {}{more}", self.share(all_ns), named.format(", ")))
    }

    pub fn roofs_line(&self) -> Option<String> {
        let roofs = self.roofs.last()?;
        let (width, &peak) =
            roofs.flops_per_second.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1))?;
        let count = roofs.bytes_per_second.len();
        let levels = roofs.bytes_per_second.iter().enumerate();
        let levels = levels
            .map(|(level, rate)| format!("{} {}", level_name(level, count), figure(rate / 1e9)));
        Some(format!(
            "of {}{}: {} GFLOP/s in {} doubles; {} GB/s",
            counted(roofs.cores.into(), "core", "cores"),
            if self.hosts.len() > 1 { " on each host" } else { "" },
            figure(peak / 1e9),
            width_name(width),
            levels.format(", "),
        ))
    }
}
