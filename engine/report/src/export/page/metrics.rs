//! The page's section on metrics.

use crate::analysis::metrics::{Bar, Grid, KINDS, Kind};
use crate::units::html_text as text;

fn bar(bar: &Bar) -> String {
    let part = |(&(kind, percent), (_, fraction)): (&(_, f64), (_, f64))| {
        let label = if fraction >= 0.06 { format!("{percent:.0}%") } else { String::new() };
        let Kind { letter, title, .. } = kind;
        format!(
            "<span class=slots-{letter} style='flex:{fraction:.4}' title=\"{title}: {percent:.1}%\">{label}</span>"
        )
    };
    let parts = String::from_iter(bar.parts.iter().zip(bar.fractions()).map(part));
    format!(
        "<dt>{}<dd><div class=slots>{parts}</div><p class=aside>{}</p>",
        text(&bar.name),
        text(&bar.meaning)
    )
}

fn grid(Grid { title, headings, rows }: &Grid) -> String {
    let cells = |tag, cells: &[String]| {
        String::from_iter(cells.iter().map(|it| format!("<{tag}>{}", text(it))))
    };
    let rows = rows
        .iter()
        .map(|(name, own)| format!("<tr><td class=text>{}{}", text(name), cells("td", own)));
    let (title, headings, rows) = (text(title), cells("th", headings), String::from_iter(rows));
    format!(
        "<h3>{title}</h3><div class=metrics><table><tr><th class=text>Name{headings}{rows}</table></div>"
    )
}

pub fn section((title, bars): &(String, Vec<Bar>), grids: &[Grid]) -> String {
    let used = KINDS
        .iter()
        .filter(|&kind| bars.iter().any(|bar| bar.parts.iter().any(|it| it.0 == *kind)));
    let legend = String::from_iter(
        used.map(|it| format!("<span class=slots-{}>{}</span>", it.letter, it.title)),
    );
    let top_down = (!bars.is_empty()).then(|| {
        let bars = String::from_iter(bars.iter().map(bar));
        format!("<h3>{title}</h3><p class=legend>{legend}</p><dl class=top-down>{bars}</dl>")
    });
    top_down.into_iter().chain(grids.iter().map(grid)).collect()
}
