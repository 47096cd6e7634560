//! Plots, which plotters draws.

use std::ops::Range;

use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use rocsys_sort::DynSort;
use rocsys_text::{printable, shortened};

use crate::RunProfile;
use crate::run_profile::TimeSeries;

const SIZE: (u32, u32) = (580, 250);
const MAX_PLOTS: usize = 20;
/// They can be told apart on both grounds, and by most who are colour-blind.
pub const COLOURS: [RGBColor; 8] = [
    RGBColor(46, 134, 222),
    RGBColor(230, 135, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 101, 167),
    RGBColor(213, 74, 40),
    RGBColor(86, 190, 233),
    RGBColor(170, 160, 30),
    RGBColor(140, 140, 140),
];

type Chart<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;

pub fn number(value: &f64) -> String {
    let is_plain = *value == 0.0 || (1e-4..1e7).contains(&value.abs());
    if is_plain { ((value * 1e6).round() / 1e6).to_string() } else { format!("{value:.2e}") }
}

/// `draw` returns the place of the legend, if there is one.
fn plot(
    title: &str,
    x_title: &str,
    [x, y]: [Range<f64>; 2],
    draw: impl FnOnce(&mut Chart<'_, '_>) -> Option<Option<SeriesLabelPosition>>,
) -> Option<String> {
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
        let mut chart = ChartBuilder::on(&area)
            .caption(shortened(&printable(title), 60), ("sans-serif", 19))
            .margin(8)
            .margin_right(20)
            .x_label_area_size(38)
            .y_label_area_size(64)
            .build_cartesian_2d(x, y)
            .ok()?;
        chart
            .configure_mesh()
            .x_desc(x_title)
            .x_labels(8)
            .y_labels(6)
            .x_label_formatter(&number)
            .y_label_formatter(&number)
            .label_style(("sans-serif", 15))
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.12))
            .draw()
            .ok()?;
        if let Some(position) = draw(&mut chart)? {
            chart
                .configure_series_labels()
                .position(position)
                .label_font(("sans-serif", 14))
                .background_style(WHITE.mix(0.8))
                .draw()
                .ok()?;
        }
        area.present().ok()?;
    }
    Some(svg)
}

pub fn key(colour: RGBColor) -> impl Fn((i32, i32)) -> Rectangle<(i32, i32)> {
    move |(x, y)| Rectangle::new([(x, y - 3), (x + 16, y + 3)], colour.filled())
}

fn time_series_plot(run_profile: &RunProfile, all_series: &[&TimeSeries]) -> Option<String> {
    /// Past this, plotters cannot place its labels.
    const LARGEST: f64 = 1e30;
    let shown = &all_series[..all_series.len().min(COLOURS.len())];
    let points = |time_series: &TimeSeries| {
        Vec::from_iter(time_series.points.iter().map(|&(unix_ns, value)| {
            (run_profile.seconds(unix_ns).max(0.0), value.clamp(-LARGEST, LARGEST))
        }))
    };
    let (end, low, high) = shown
        .iter()
        .flat_map(|it| points(it))
        .fold((1e-6_f64, 0.0_f64, 0.0_f64), |(end, low, high), (x, y)| {
            (end.max(x), low.min(y), high.max(y))
        });
    let more = if all_series.len() > shown.len() {
        format!(", {} of {}", shown.len(), all_series.len())
    } else {
        String::new()
    };
    let top = if high - low > 1.0 / LARGEST { high + (high - low) / 20.0 } else { 1.0 };
    plot(&format!("{}{more}", all_series[0].title), "seconds", [0.0..end, low..top], |chart| {
        for (time_series, colour) in shown.iter().zip(COLOURS) {
            chart
                .draw_series(LineSeries::new(points(time_series), colour.stroke_width(2)))
                .ok()?
                .label(printable(&time_series.owner))
                .legend(key(colour));
        }
        Some(shown.iter().any(|it| !it.owner.is_empty()).then_some(SeriesLabelPosition::LowerRight))
    })
}

/// One for each value that has a time series, with a line for each of its owners.
pub fn all_series(run_profile: &RunProfile) -> String {
    let mut groups = Vec::<Vec<&TimeSeries>>::new();
    for time_series in run_profile.all_series.iter().filter(|it| it.points.len() > 2) {
        match groups.iter_mut().find(|group| group[0].title == time_series.title) {
            Some(group) => group.push(time_series),
            None => groups.push(vec![time_series]),
        }
    }
    groups.dyn_sort_by_key(|group| {
        !group[0].title.starts_with("GPU") && !group[0].title.contains("power")
    });
    let more = groups
        .len()
        .checked_sub(MAX_PLOTS + 1)
        .map(|it| format!("<p class=aside>{} more are on the timeline.</p>", it + 1));
    groups
        .iter()
        .take(MAX_PLOTS)
        .filter_map(|group| time_series_plot(run_profile, group))
        .chain(more)
        .collect()
}

/// `ranks` have their number, and their seconds outside MPI, in it, and to start and end it.
pub fn ranks(ranks: &[(u32, [f64; 3])]) -> Option<String> {
    const MAX_BARS: usize = 128;
    let (last, longest) =
        (f64::from(ranks.last()?.0), ranks.iter().map(|it| it.1.iter().sum()).fold(1e-9, f64::max));
    // A bar for several ranks is that of the busiest.
    let bars = Vec::from_iter(ranks.chunks(ranks.len().div_ceil(MAX_BARS)).filter_map(|group| {
        let &(_, [busy, mpi, framing]) = group.iter().max_by(|a, b| a.1[0].total_cmp(&b.1[0]))?;
        Some((
            f64::from(group[0].0) - 0.4,
            f64::from(group.last()?.0) + 0.4,
            [0.0, busy, busy + mpi, busy + mpi + framing],
        ))
    }));
    plot("Seconds of each rank", "rank", [-0.5..last + 0.5, 0.0..1.6 * longest], |chart| {
        for (part, name) in
            ["outside MPI", "in MPI", "starting and ending MPI"].into_iter().enumerate()
        {
            let boxes = bars.iter().map(|&(left, right, levels)| {
                Rectangle::new(
                    [(left, levels[part]), (right, levels[part + 1])],
                    COLOURS[part].filled(),
                )
            });
            chart.draw_series(boxes).ok()?.label(name).legend(key(COLOURS[part]));
        }
        Some(Some(SeriesLabelPosition::UpperRight))
    })
}

/// `points` have a number of cores, in order, and its speedup over the first.
pub fn speedup(points: &[(u64, f64)]) -> Option<String> {
    let measured = Vec::from_iter(points.iter().map(|&(cores, speedup)| (cores as f64, speedup)));
    let (least, most) = (measured.first()?.0, measured.last()?.0);
    let top = measured.iter().map(|it| it.1).fold(most / least, f64::max);
    plot("Speedup", "cores", [0.0..1.05 * most, 0.0..1.05 * top], |chart| {
        let ideal = vec![(least, 1.0), (most, most / least)];
        for (name, line, colour) in
            [("ideal", ideal, COLOURS[7]), ("measured", measured, COLOURS[0])]
        {
            let series = LineSeries::new(line, colour.stroke_width(2)).point_size(3);
            chart.draw_series(series).ok()?.label(name).legend(key(colour));
        }
        Some(Some(SeriesLabelPosition::UpperLeft))
    })
}
