//! What `rocsys avail` says of metrics and of the encodings of events.

use rocsys_config::Settings;
use rocsys_hw::{ListedMetric, PerfEvent, Verdict};
use rocsys_record::Error as RecordError;

use super::Arguments;
use super::filter::{Family, Filter};
use super::sheet::Sheet;
use crate::{Error, terminal};

/// The groups of the processor. A box of text has each metric's lines below one another, since formulas are long.
pub fn list(
    arguments: &Arguments,
    filter: &Filter<'_>,
    settings: &Settings,
) -> Result<Vec<u8>, Error> {
    let (processor, mut metrics) =
        rocsys_hw::metric_catalogue(settings).map_err(RecordError::from)?;
    metrics.retain(|it| {
        filter.keeps(Family::Counters, &[&it.group, &it.name], &[])
            && (it.availability.is_ok() || !arguments.available)
    });
    if arguments.csv || arguments.markdown {
        let row = |it: ListedMetric| {
            let (is_available, reason) = (it.availability.is_ok(), it.availability.err());
            let (unit, reason) =
                (it.unit.name().into(), reason.map(|it| it.to_string()).unwrap_or_default());
            [
                it.group,
                it.name,
                unit,
                it.summary,
                it.formula,
                it.expanded,
                it.events.join(" "),
                is_available.to_string(),
                reason,
            ]
        };
        let headings = [
            "GROUP",
            "METRIC",
            "UNIT",
            "DESCRIPTION",
            "FORMULA",
            "EXPANDED",
            "EVENTS",
            "AVAILABLE",
            "REASON",
        ];
        let sheet = Sheet::new(headings.map(|it| (it, true)), metrics.into_iter().map(row), false);
        return Ok(sheet.render(arguments, false));
    }
    let mut lines = vec![format!("Metrics of: {processor}")];
    let mut reasons = Vec::new();
    for group in metrics.chunk_by(|a, b| a.group == b.group) {
        lines.extend([String::new(), group[0].group.clone()]);
        let mut events =
            Vec::from_iter(group.iter().flat_map(|it| it.events.iter().map(String::as_str)));
        events.sort_unstable();
        events.dedup();
        for ListedMetric { name, unit, formula, summary, availability, .. } in group {
            let mark = availability.as_ref().err().map(|reason| {
                reasons.extend((!reasons.contains(reason)).then(|| reason.clone()));
                format!(
                    "  (not here: {})",
                    1 + reasons.iter().position(|it| it == reason).unwrap_or(0)
                )
            });
            lines.push(format!(
                "  {name} [{}] = {formula}{}",
                unit.name(),
                mark.unwrap_or_default()
            ));
            lines.extend((!summary.is_empty()).then(|| format!("      {summary}")));
        }
        lines.push(format!("  Events: {}", events.join(" ")));
    }
    lines.extend((!reasons.is_empty()).then(String::new));
    lines.extend((1..).zip(reasons).map(|(number, reason)| format!("Not here {number}: {reason}")));
    Ok(super::lines(lines.iter().map(|it| rocsys_text::printable(it))))
}

/// A line for each event, or for each unit of a socket.
pub fn encode(names: &[String], settings: &Settings) -> Result<Vec<u8>, Error> {
    if !settings.metrics.cpu_model.is_empty() {
        // SAFETY: this command has started no thread. Without it, libpfm4 knows only this machine's processor.
        unsafe { std::env::set_var("LIBPFM_ENCODE_INACTIVE", "1") };
    }
    let encoded = names.iter().map(|name| PerfEvent::encodings(name, settings));
    Ok(super::lines(encoded.collect::<Result<Vec<_>, _>>().map_err(RecordError::from)?.concat()))
}

/// Fails if a metric is wrong.
pub fn verify(arguments: &Arguments, settings: &Settings) -> Result<(), Error> {
    let verdicts = rocsys_hw::verify(settings).map_err(RecordError::from)?;
    let number = |value: f64| format!("{value:.*}", if value.abs() < 1000.0 { 3 } else { 0 });
    let row = |it: &Verdict| {
        let verdict = it
            .is_right()
            .map_or("not measured", |is_right| if is_right { "right" } else { "WRONG" });
        let expected =
            format!("{} to {}", number(*it.expected.start()), number(*it.expected.end()));
        let (measured, reason) = match &it.measured {
            Ok(value) => (number(*value), String::new()),
            Err(reason) => (String::new(), reason.to_string()),
        };
        [it.formula.clone(), it.work.clone(), expected, measured, verdict.into(), reason]
    };
    let headings = ["METRIC", "WORK", "EXPECTED", "MEASURED", "VERDICT", "REASON"];
    let sheet = Sheet::new(headings.map(|it| (it, true)), verdicts.iter().map(row), false);
    terminal::deliver(&sheet.render(arguments, false), arguments.output.as_deref())?;
    let count = |wanted| verdicts.iter().filter(|it| it.is_right() == wanted).count();
    let [right, wrong, unmeasured] = [Some(true), Some(false), None].map(count);
    terminal::warn(format_args!(
        "{right} right, {wrong} wrong, and {unmeasured} not measured here"
    ));
    if wrong == 0 { Ok(()) } else { Err(Error::WrongMetrics) }
}
