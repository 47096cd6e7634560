//! The speedup curves as a picture.

use plotters::coord::Shift;
use plotters::prelude::*;
use rocsys_text::{printable, shortened};

use crate::{Goal, Ranked, Ranking};

const MAX_POINTS: usize = 3;
const MAX_CURVES: usize = 9;
const COLUMNS: usize = 3;
const PANEL: (u32, u32) = (380, 270);
const HEADING: u32 = 36;
const INK: RGBColor = RGBColor(31, 104, 178);

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

fn rows(goal: &Goal) -> usize {
    goal.candidates.len().min(MAX_CURVES).div_ceil(COLUMNS)
}

fn height(goal: &Goal) -> u32 {
    HEADING + PANEL.1 * rows(goal) as u32
}

fn draw_curve(area: &Area<'_>, ranked: &Ranked, (low, high): (f64, f64)) -> Option<()> {
    let name = printable(&ranked.name);
    let mut chart = ChartBuilder::on(area)
        .caption(shortened(&name, 44), ("sans-serif", 17))
        .margin(10)
        .x_label_area_size(38)
        .y_label_area_size(48)
        .build_cartesian_2d(0.0..100.0, low..high)
        .ok()?;
    let whole = |value: &f64| format!("{value:.0}");
    chart
        .configure_mesh()
        .x_desc("speedup of this code (%)")
        .y_desc("gain (%)")
        .x_labels(6)
        .y_labels(6)
        .x_label_formatter(&whole)
        .y_label_formatter(&whole)
        .label_style(("sans-serif", 14))
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.1))
        .draw()
        .ok()?;
    let within = |gain: f64| gain.clamp(low, high);
    let points = || ranked.curve.iter().map(|it| (f64::from(it.speedup), within(it.gain)));
    chart
        .draw_series(LineSeries::new([(0.0, 0.0)].into_iter().chain(points()), INK.mix(0.5)))
        .ok()?;
    for (estimate, (speedup, gain)) in ranked.curve.iter().zip(points()) {
        // A point without enough data is hollow.
        match estimate.error {
            Some(error) => chart.draw_series([ErrorBar::new_vertical(
                speedup,
                within(gain - error),
                gain,
                within(gain + error),
                INK.filled(),
                7,
            )]),
            None => chart.draw_series([Circle::new((speedup, gain), 3, INK)]),
        }
        .ok()?;
    }
    Some(())
}

fn draw_goal(area: &Area<'_>, goal: &Goal) -> Option<()> {
    let shown = &goal.candidates[..goal.candidates.len().min(MAX_CURVES)];
    let gains = || shown.iter().flat_map(|it| &it.curve).map(|it| it.gain);
    // One scale for all, so that slopes can be compared.
    let range = (gains().fold(0.0, f64::min).max(-100.0) - 5.0, gains().fold(10.0, f64::max) + 5.0);
    let panels =
        area.titled(&goal.title(), ("sans-serif", 22)).ok()?.split_evenly((rows(goal), COLUMNS));
    shown.iter().zip(&panels).try_for_each(|(ranked, panel)| draw_curve(panel, ranked, range))
}

impl Ranking {
    /// An SVG file with the curves of the best candidates, if there are any.
    pub fn curves(&self) -> Option<String> {
        let (goals, mut text) = (&self.points[..self.points.len().min(MAX_POINTS)], String::new());
        goals.first()?;
        {
            let size = (PANEL.0 * COLUMNS as u32, goals.iter().map(height).sum());
            let mut rest = SVGBackend::with_string(&mut text, size).into_drawing_area();
            rest.fill(&WHITE).ok()?;
            for goal in goals {
                let (own, below) = rest.split_vertically(height(goal));
                draw_goal(&own, goal)?;
                rest = below;
            }
            rest.present().ok()?;
        }
        Some(text)
    }
}
