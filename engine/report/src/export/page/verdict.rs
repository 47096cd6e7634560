//! The section with which the page opens.

use super::flame;
use crate::analysis::history::Group;
use crate::diagnosis::{Diagnosis, Finding};
use crate::units::html_text as text;

const MAX_FINDINGS: usize = 20;

/// That of each [`Group`]. They bear white text, and differ on both grounds.
pub const COLOURS: [[u8; 3]; Group::ALL.len()] = [
    [31, 104, 178],
    [200, 80, 20],
    [42, 125, 70],
    [0, 128, 140],
    [168, 64, 155],
    [140, 118, 0],
    [100, 80, 200],
    [120, 72, 48],
    [102, 112, 128],
    [70, 76, 86],
];

pub fn background(group: Group) -> String {
    let [red, green, blue] = COLOURS[group as usize];
    format!("background:rgb({red} {green} {blue})")
}

fn item(diagnosis: &Diagnosis, finding: &Finding) -> String {
    let Finding { kind, place, evidence, advice, .. } = finding;
    let link = place.function.as_ref().map(|it| {
        format!(
            " <a href=#timeline data-function='{}'>Show its evidence</a>",
            text(&flame::short_name(it))
        )
    });
    format!(
        "<li><b>{kind}</b> <span class=saving>{}</span> <code>{}</code><br>{}.{}<br><i>{advice}</i>",
        diagnosis.saving(finding),
        text(&place.to_string()),
        text(evidence),
        link.unwrap_or_default()
    )
}

pub fn section(diagnosis: &Diagnosis) -> String {
    let part = |(group, share): &(Group, f64)| {
        let title = format!("{} {share:.0}%", group.title());
        (
            format!(
                "<span style='width:{share:.2}%;{}' title='{title}'></span>",
                background(*group)
            ),
            format!("<span style='{}'>{title}</span>", background(*group)),
        )
    };
    let (bar, legend): (String, String) = diagnosis.shares().iter().map(part).unzip();
    let findings = match String::from_iter(
        diagnosis.findings.iter().take(MAX_FINDINGS).map(|it| item(diagnosis, it)),
    ) {
        items if items.is_empty() => format!("<p>Findings: {}.</p>", diagnosis.without_findings()),
        items => format!(
            "<p class=aside>Findings, by the elapsed time that removing each would save</p><ol class=findings>{items}</ol>"
        ),
    };
    let time = (!bar.is_empty()).then(|| format!("<p class=aside>Where the elapsed time went</p><div class=slots>{bar}</div><p class=legend>{legend}</p>"));
    time.unwrap_or_default() + &findings
}
