//! The page's sections on the roofline, and on the source and assembly of hot functions.

use std::fmt::{self, Display, Formatter};

use plotters::prelude::*;
use quick_xml::escape::escape;
use rocsys_text::{printable, shortened};

use super::plots::{COLOURS, key, number};
use crate::analysis::loops::roofline::level_name;
use crate::analysis::loops::{Loops, Roofs, width_name};
use crate::units::html_text as text;
use crate::{Annotation, Layout, RunProfile, Sheet};

const SIZE: (u32, u32) = (980, 520);
/// What all listings may take together.
const MAX_BYTES: usize = 300_000;
/// Past these, plotters cannot place its labels.
const RANGE: (f64, f64) = (1e-6, 1e9);

/// A loop, in GFLOP/s of one host, at its FLOPs for each byte of loads and stores and for each at its roof.
struct Mark {
    name: String,
    rate: f64,
    intensities: [f64; 2],
}

fn bounded(value: f64) -> f64 {
    if value.is_nan() { RANGE.0 } else { value.clamp(RANGE.0, RANGE.1) }
}

fn marks(code: &Loops) -> Vec<Mark> {
    let points = code.points().into_iter().filter(|it| it.1.flops_per_second > 0.0);
    let marks = points.map(|(scope, point)| {
        // A loop that moves nothing stands at the right edge.
        let intensity = point.intensity.unwrap_or(100.0);
        Mark {
            name: shortened(&printable(&scope.name), 60).into(),
            rate: bounded(point.flops_per_second / 1e9 / code.hosts.len().max(1) as f64),
            intensities: [intensity, point.intensity_at_roof.unwrap_or(intensity)].map(bounded),
        }
    });
    marks.take(COLOURS.len()).collect()
}

fn plot(roofs: &Roofs, marks: &[Mark]) -> Option<String> {
    let giga = |rates: &[f64]| Vec::from_iter(rates.iter().map(|it| bounded(it / 1e9)));
    let (peaks, bandwidths) = (giga(&roofs.flops_per_second), giga(&roofs.bytes_per_second));
    let (top, fastest) =
        (peaks.iter().copied().reduce(f64::max)?, bandwidths.iter().copied().reduce(f64::max)?);
    let slowest = bandwidths.iter().copied().reduce(f64::min)?;
    let intensities = || marks.iter().flat_map(|it| it.intensities);
    let (left, right) = (
        intensities().fold(0.04, f64::min) / 2.0,
        3.0 * intensities().fold(2.0 * top / slowest, f64::max),
    );
    let rates = || marks.iter().map(|it| it.rate);
    let (low, high) =
        (rates().fold(slowest * left, f64::min) / 2.0, 2.0 * rates().fold(top, f64::max));

    let (mut svg, font) = (String::new(), ("sans-serif", 15));
    let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
    let mut chart = ChartBuilder::on(&area)
        .margin(12)
        .x_label_area_size(42)
        .y_label_area_size(64)
        .build_cartesian_2d((left..right).log_scale(), (low..high).log_scale())
        .ok()?;
    let mut mesh = chart.configure_mesh();
    mesh.x_desc("FLOPs for each byte").y_desc("GFLOP/s").label_style(font);
    mesh.x_label_formatter(&number).y_label_formatter(&number);
    mesh.max_light_lines(0).bold_line_style(BLACK.mix(0.12)).draw().ok()?;

    let slopes = bandwidths.iter().enumerate().map(|(level, &rate)| {
        let name = format!("{} {rate:.0} GB/s", level_name(level, bandwidths.len()));
        let start = (left, (left * rate).min(top));
        ([start, ((top / rate).max(left), top)], name, start, (6, 2))
    });
    let ceilings = peaks.iter().enumerate().map(|(width, &rate)| {
        let name = format!("{} {rate:.0} GFLOP/s", width_name(width));
        ([((rate / fastest).max(left), rate), (right, rate)], name, (right, rate), (-150, -16))
    });
    for (line, name, place, offset) in slopes.chain(ceilings) {
        chart.draw_series(LineSeries::new(line, BLACK.mix(0.55))).ok()?;
        chart.draw_series([EmptyElement::at(place) + Text::new(name, offset, font)]).ok()?;
    }
    for (mark, colour) in marks.iter().zip(COLOURS) {
        let [own, at_roof] = mark.intensities.map(|it| (it, mark.rate));
        chart.draw_series(LineSeries::new([own, at_roof], colour)).ok()?;
        let circles = [Circle::new(at_roof, 5, colour), Circle::new(own, 6, colour.filled())];
        chart.draw_series(circles).ok()?.label(&mark.name).legend(key(colour));
    }
    let mut legend = chart.configure_series_labels();
    legend
        .position(SeriesLabelPosition::LowerRight)
        .label_font(font)
        .background_style(WHITE.mix(0.8))
        .draw()
        .ok()?;
    area.present().ok()?;
    drop((chart, area));
    Some(svg)
}

struct Table<'a>(&'a Loops);

impl Display for Table<'_> {
    fn fmt(&self, output: &mut Formatter<'_>) -> fmt::Result {
        self.0.write_roofline(output)
    }
}

pub fn roofline(code: &Loops) -> Option<String> {
    let (roofs, table) = (code.roofs.last()?, Table(code).to_string());
    Some(format!(
        "<p class=aside>Roofs {}. A dot is a loop at all the bytes of its loads and stores. A ring is the same loop at \
        only those that pass the level which binds it.</p><div class=plots>{}</div><pre>{}</pre>",
        text(&code.roofs_line()?),
        plot(roofs, &marks(code)).unwrap_or_default(),
        escape(table.trim_matches('\n')),
    ))
}

/// Rows with a twentieth of the function's time stand out.
fn listing(sheet: &Sheet) -> String {
    let mut bytes = Vec::new();
    let _ = sheet.write(&mut bytes, Layout::Text { is_coloured: false });
    let row = |line: &str| {
        let share = line.trim_start().split_once('%').and_then(|it| it.0.parse::<f64>().ok());
        if share >= Some(5.0) {
            format!("<mark>{}</mark>\n", escape(line))
        } else {
            format!("{}\n", escape(line))
        }
    };
    format!("<pre>{}</pre>", String::from_iter(String::from_utf8_lossy(&bytes).lines().map(row)))
}

pub fn functions(run_profile: &RunProfile) -> String {
    let details = |it: &Annotation<'_>| {
        let sheets = it.lines(false).into_iter().chain([it.instructions(false, true)]);
        let (name, extent, body) =
            (text(it.name()), text(&it.extent()), String::from_iter(sheets.map(|it| listing(&it))));
        format!(
            "<details><summary>{name} <span class=aside>{extent}</span></summary>{body}</details>"
        )
    };
    let mut html = String::new();
    for function in run_profile.annotations().iter().map(details) {
        if html.len() + function.len() > MAX_BYTES {
            return html
                + "<p class=aside><code>rocsys annotate</code> shows the other hot functions.</p>";
        }
        html += &function;
    }
    html
}
