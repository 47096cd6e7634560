//! `report.html`: one file that needs no other, and no network.

mod code;
mod explorer;
pub mod flame;
mod metrics;
pub mod plots;
mod verdict;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use quick_xml::escape::escape;
use rocsys_causal::{Ranking, Run};
use rocsys_profile::description::Unit;
use rocsys_text::shortened;

use self::flame::SEARCH;
use crate::error::Error;
use crate::run_profile::{Amount, Measure};
use crate::summary::{Losses, Overview};
use crate::units::{MAX_TEXT, amount, html_text as text};
use crate::{Query, RunProfile, Sheet, View, output};

/// What all flame graphs may take together, and all tables. With the rest, a page stays under 5 MB.
const FLAME_BYTES: usize = 1_800_000;
pub const TABLE_BYTES: usize = 1_000_000;
const FILE_BYTES: usize = 200_000;
const MAX_ROWS: usize = 1000;
const MAX_COMPONENTS: usize = 24;
/// A larger job has its ranks in groups.
const MATRIX_SIDE: u32 = 16;
/// It keeps a name that has slipped through from loading anything.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

/// Text whose lines are printable already.
fn preformatted(lines: &str) -> String {
    format!("<pre>{}</pre>", escape(shortened(lines, 50 * MAX_TEXT)))
}

/// `preface` and `table` are HTML.
pub fn component(
    name: &str,
    aside: &str,
    is_open: bool,
    preface: &str,
    svg: Option<&str>,
    table: &str,
) -> String {
    let (open, flame) =
        (if is_open { " open" } else { "" }, svg.map(flame::frame).unwrap_or_default());
    format!(
        "<details{open}><summary>{} <span class=aside>{aside}</span></summary>{preface}{SEARCH}{flame}{table}</details>",
        text(name)
    )
}

/// What the component at this place among `count` may take of `bytes`. The first gets most.
pub fn share(bytes: usize, place: usize, count: usize) -> usize {
    bytes / (count + 2) * if place == 0 { 3 } else { 1 }
}

/// Sections without content are left out.
pub fn write(
    path: PathBuf,
    title: &str,
    head: &str,
    sections: &[(&str, String)],
) -> Result<PathBuf, Error> {
    let sections = || sections.iter().filter(|it| !it.1.is_empty());
    let id = |name: &str| name.to_lowercase().replace(' ', "-");
    output::write(path, |file| {
        let (title, style, script) = (
            text(title),
            include_str!("page.css"),
            concat!(include_str!("page.js"), include_str!("explorer.js")),
        );
        write!(
            file,
            "<!doctype html><html lang=en><meta charset=utf-8><meta name=viewport content='width=device-width'>\
            <meta http-equiv=Content-Security-Policy content=\"{POLICY}\"><title>{title} - rocsys</title><style>{style}</style><nav>"
        )?;
        sections().try_for_each(|(name, _)| write!(file, "<a href=#{}>{name}</a>", id(name)))?;
        write!(file, "</nav><h1>{title}</h1>{head}")?;
        sections().try_for_each(|(name, body)| {
            write!(file, "<section id={}><h2>{name}</h2>{body}</section>", id(name))
        })?;
        writeln!(file, "<script>{script}</script></html>")
    })
}

fn profiles(run_profile: &RunProfile) -> String {
    let query =
        Query { view: View::Flat, component: None, order: None, limit: MAX_ROWS, filter: None };
    let shown = &run_profile.measures[..run_profile.measures.len().min(MAX_COMPONENTS)];
    let lists =
        [!run_profile.lines.amounts.is_empty(), run_profile.other_lines.contains_key("heap_peak")];
    let count = shown.len() + 1 + lists.into_iter().filter(|&it| it).count();
    let profile = |(place, measure): (usize, &Measure)| {
        let svg = flame::svg(
            &run_profile.labels,
            measure,
            &[Amount::kept_own],
            " ",
            share(FLAME_BYTES, place, shown.len()),
        );
        let sheet = run_profile.flat(measure, &query);
        component(
            measure.name(),
            &amount(measure.whole(), measure.unit),
            place == 0,
            &sheet.html_preface(),
            svg.as_deref(),
            &sheet.html(share(TABLE_BYTES, place, count)),
        )
    };
    let list = |name: &str, sheet: Sheet| {
        component(
            name,
            "",
            false,
            &sheet.html_preface(),
            None,
            &sheet.html(share(TABLE_BYTES, 1, count)),
        )
    };
    let lines = run_profile.lines(None, &query).map(|sheet| list("Lines", sheet));
    let of_peak =
        run_profile.measure(Some("heap_peak")).and_then(|it| run_profile.lines(Some(it), &query));
    let lines =
        lines.into_iter().chain(of_peak.map(|sheet| list("Lines at the heap's peak", sheet)));
    let modules =
        shown.first().map(|measure| list("Modules", run_profile.modules(measure, &query)));
    let more = (run_profile.measures.len() > shown.len()).then(|| {
        "<p class=aside><code>rocsys report --component</code> shows the other components.</p>"
            .into()
    });
    shown.iter().enumerate().map(profile).chain(lines).chain(modules).chain(more).collect()
}

fn files(run_profile: &RunProfile) -> Option<String> {
    let query =
        Query { view: View::Files, component: None, order: None, limit: MAX_ROWS, filter: None };
    let sheet = run_profile.files(&query).ok()?;
    Some(component("By time", "", true, &sheet.html_preface(), None, &sheet.html(FILE_BYTES)))
}

/// `links` have a sender, a receiver and their bytes.
fn matrix(links: &[(u32, u32, u64)]) -> Option<String> {
    let last = links.iter().map(|it| it.0.max(it.1)).max()?;
    let (group, mut cells) = (last / MATRIX_SIDE + 1, BTreeMap::<_, f64>::new());
    links.iter().for_each(|&(from, to, bytes)| {
        *cells.entry((from / group, to / group)).or_default() += bytes as f64
    });
    let (most, sides) = (cells.values().copied().fold(1.0, f64::max), || 0..=last / group);
    let name = |side: u32| {
        if group == 1 {
            side.to_string()
        } else {
            format!("{}-{}", side * group, (side * group).saturating_add(group - 1).min(last))
        }
    };
    let cell = |place| {
        cells.get(&place).map_or("<td>".into(), |&bytes| {
            format!(
                "<td data-value={bytes} style='background:rgb(46 134 222/{:.2})'>{}",
                0.05 + 0.6 * bytes / most,
                amount(bytes, Unit::Bytes)
            )
        })
    };
    let rows = String::from_iter(sides().map(|from| {
        format!(
            "<tr><th>from {}{}",
            name(from),
            String::from_iter(sides().map(|to| cell((from, to))))
        )
    }));
    Some(format!(
        "<div class=matrix><table><caption>Bytes of messages</caption><tr><th>{}{rows}</table></div>",
        String::from_iter(sides().map(|to| format!("<th>to {}", name(to))))
    ))
}

fn plots(parts: impl IntoIterator<Item = String>) -> String {
    let plots = String::from_iter(parts);
    if plots.is_empty() { plots } else { format!("<div class=plots>{plots}</div>") }
}

fn causal(runs: &[Run]) -> String {
    let ranking = Ranking::of(runs);
    if ranking.experiments == 0 {
        String::new()
    } else {
        preformatted(&ranking.to_string()) + &plots(ranking.curves())
    }
}

fn head(
    command: &[String],
    facts: &[(&str, String)],
    losses: Option<&Losses>,
    notes: &[String],
) -> String {
    let facts = String::from_iter(
        facts.iter().map(|(name, value)| format!("<div><dt>{name}<dd>{}</div>", text(value))),
    );
    let losses = losses.map_or(String::new(), |it| match it.are_minor {
        true => format!(
            "<p class=aside>A few samples lack some of their callers: {}</p>",
            text(&it.text)
        ),
        false => {
            format!("<p class=loss>This recording is incomplete. Lost: {}</p>", text(&it.text))
        }
    });
    let notes = String::from_iter(notes.iter().take(50).map(|note| format!("<li>{}", text(note))));
    format!(
        "<code>{}</code><dl class=facts>{facts}</dl>{losses}<ul class=aside>{notes}</ul>",
        text(&command.join(" "))
    )
}

pub(crate) fn write_run(
    path: PathBuf,
    overview: &Overview<'_>,
    run_profile: &RunProfile,
) -> Result<PathBuf, Error> {
    let imbalance =
        overview.imbalance.iter().map(|line| format!("<p>Imbalance: {}</p>", text(line)));
    let ranks = imbalance
        .chain([plots(plots::ranks(&overview.ranks).into_iter().chain(matrix(&overview.links)))]);
    let experiments = rocsys_causal::read_runs(&path.with_file_name("causal/experiments.json"))
        .unwrap_or_default();
    let sections = [
        ("Verdict", overview.diagnosis.map(verdict::section).unwrap_or_default()),
        ("Timeline", overview.diagnosis.and_then(explorer::section).unwrap_or_default()),
        ("Roofline", code::roofline(overview.code).unwrap_or_default()),
        ("Metrics", metrics::section(&overview.top_down, &overview.metrics)),
        ("Profile", profiles(run_profile)),
        ("Files", files(run_profile).unwrap_or_default()),
        ("Hot code", code::functions(run_profile)),
        ("Ranks", ranks.collect()),
        ("Over time", plots([plots::all_series(run_profile)])),
        ("Causal profile", causal(&experiments)),
        ("Summary", preformatted(&overview.text)),
    ];
    write(
        path,
        &overview.name,
        &head(&overview.command, &overview.facts, overview.losses.as_ref(), &overview.notes),
        &sections,
    )
}

/// Writes the page for causal runs, of which the last had these notes.
pub fn write_causal_page(path: PathBuf, runs: &[Run], notes: &[String]) -> Result<PathBuf, Error> {
    let command = runs.last().map_or(&[][..], |run| &run.command);
    let name = command
        .first()
        .and_then(|word| Path::new(word).file_name()?.to_str())
        .unwrap_or("Causal profile");
    write(path, name, &head(command, &[], None, notes), &[("Causal profile", causal(runs))])
}
