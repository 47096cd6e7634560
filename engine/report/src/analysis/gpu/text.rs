//! The work of GPUs in words.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{self, Formatter};

use rocsys_profile::description::Unit;
use rocsys_sort::DynSort;
use rocsys_text::{printable, shortened};

use super::super::spread::RankOrThread;
use super::{Device, Energy, Gpu, Sum};
use crate::units::{NAME_WIDTH, ROWS, amount, duration, grouped};

const FEW_ROWS: usize = 5;

fn largest<T: Copy>(
    rows: &BTreeMap<String, T>,
    count: usize,
    size: fn(&T) -> u64,
) -> impl Iterator<Item = (String, T)> {
    let mut rows = Vec::from_iter(rows);
    rows.dyn_sort_by_key(|(_, row)| Reverse(size(row)));
    rows.into_iter()
        .take(count)
        .map(|(name, &row)| (shortened(&printable(name), NAME_WIDTH).into_owned(), row))
}

fn share(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

fn write_times(
    output: &mut Formatter<'_>,
    title: &str,
    rows: &BTreeMap<String, Sum>,
) -> fmt::Result {
    let all_ns = rows.values().map(|it| it.total_ns).fold(0, u64::saturating_add);
    let energies = || rows.values().filter_map(|it| it.energy);
    let (heading, width) = energies().next().map_or(("", 0), |_| ("Energy", 12));
    if !rows.is_empty() {
        writeln!(
            output,
            "\n{:>6} {:>10} {:>10} {:>13}{heading:>width$}  {title} by total time",
            "%", "Total", "Mean", "Count"
        )?;
    }
    for (name, Sum { count, total_ns, energy, .. }) in largest(rows, ROWS, |it| it.total_ns) {
        let (total, mean, percent) =
            (duration(total_ns), duration(total_ns / count.max(1)), share(total_ns, all_ns));
        let energy = energy.map_or(String::new(), |Energy { joules, too_short }| {
            format!("{}{}", if too_short { "~" } else { "" }, amount(joules, Unit::Joules))
        });
        writeln!(
            output,
            "{percent:6.1} {total:>10} {mean:>10} {:>13}{energy:>width$}  {name}",
            grouped(count)
        )?;
    }
    if energies().any(|it| it.too_short) {
        writeln!(
            output,
            "{:8}~ is a rough share of the GPU's energy: the kernel is shorter than the sensor resolves",
            ""
        )?;
    }
    Ok(())
}

impl Gpu {
    /// Those of the longest kernels.
    fn write_counters(&self, output: &mut Formatter<'_>) -> fmt::Result {
        let mut kernels = Vec::from_iter(&self.counters);
        kernels.dyn_sort_by_key(|(name, _)| Reverse(self.kernels.get(*name).map(|it| it.total_ns)));
        if !kernels.is_empty() {
            writeln!(output, "\n{:>17} {:>13}  Counters of kernels", "Mean", "Count")?;
        }
        let rows = kernels
            .into_iter()
            .flat_map(|(kernel, counters)| counters.iter().map(move |it| (kernel, it)));
        for (kernel, (counter, counted)) in rows.take(ROWS) {
            let name =
                shortened(&printable(&format!("{counter} in {kernel}")), NAME_WIDTH).into_owned();
            writeln!(
                output,
                "{:17.1} {:>13}  {name}",
                counted.total / counted.launches.max(1) as f64,
                grouped(counted.launches)
            )?;
        }
        Ok(())
    }

    pub fn write_work(&self, output: &mut Formatter<'_>) -> fmt::Result {
        write_times(output, "Kernels", &self.kernels)?;
        self.write_counters(output)?;
        write_times(output, "Ranges", &self.ranges)?;
        if !self.copies.is_empty() {
            writeln!(
                output,
                "\n{:>10} {:>10} {:>12} {:>7}  Copies",
                "Total", "Bytes", "Bandwidth", "Count"
            )?;
        }
        for (name, Sum { count, total_ns, bytes, .. }) in
            largest(&self.copies, ROWS, |it| it.total_ns)
        {
            let [size, rate] = [bytes as f64, 1e9 * bytes as f64 / total_ns.max(1) as f64]
                .map(|it| amount(it, Unit::Bytes));
            writeln!(
                output,
                "{:>10} {size:>10} {rate:>10}/s {:>7}  {name}",
                duration(total_ns),
                grouped(count)
            )?;
        }
        let idle_ns = self.idle_in.values().copied().fold(0, u64::saturating_add);
        if idle_ns > 0 {
            writeln!(output, "\n{:>6} {:>10}  While a GPU was idle, the host was in", "%", "Time")?;
        }
        largest(&self.idle_in, FEW_ROWS, |&ns| ns).try_for_each(|(name, ns)| {
            writeln!(output, "{:6.1} {:>10}  {name}", share(ns, idle_ns), duration(ns))
        })
    }

    pub(super) fn device_lines(&self) -> impl Iterator<Item = String> {
        let line = |Device { user, device, pci, busy_ns, idle_ns }: &Device| {
            let pci = pci.as_ref().map_or(String::new(), |pci| format!(" at {}", printable(pci)));
            let user = if *user == RankOrThread::default() {
                String::new()
            } else {
                format!(" of {user}")
            };
            let percent = share(*busy_ns, busy_ns.saturating_add(*idle_ns));
            format!(
                "{device}{pci}{user}: busy for {} ({percent:.0}%) and idle for {} between its first and last work",
                duration(*busy_ns),
                duration(*idle_ns)
            )
        };
        let rest =
            self.devices.len().checked_sub(ROWS + 1).map(|more| format!("and {} more", more + 1));
        self.devices.iter().take(ROWS).map(line).chain(rest)
    }
}
