//! The metrics of a run: those that it recorded, and formulas that are given afterwards.

use rocsys_config::Settings;
use rocsys_format::recording::Process;
use rocsys_profile::Definition;
use rocsys_profile::description::{Column, Description};
use rocsys_profile::formula::{Error, Formula, Operand, Replacement, TIME};
use rocsys_text::nearest;

/// What a formula may use, beside the time and other metrics.
pub struct Operands {
    pub components: Vec<Description>,
    /// Those that were sampled, or counted for the whole run.
    pub events: Vec<String>,
}

impl Operands {
    fn replacement(&self, name: &str, metrics: &[Description]) -> Option<Replacement> {
        let metric = metrics.iter().rev().find_map(|it| it.column_called(name)?.formula.as_ref());
        let column = || self.components.iter().find_map(|it| Some(&it.column_called(name)?.name));
        let event = || self.events.iter().find(|it| it.eq_ignore_ascii_case(name));
        let formula = metric.map(|it| Replacement::Formula(it.to_string()));
        formula.or_else(|| Some(Replacement::Name(column().or_else(event)?.clone())))
    }

    fn why_unknown(&self, name: &str, metrics: &[Description]) -> String {
        let columns = self.components.iter().chain(metrics).flat_map(|it| &it.columns);
        let columns = columns.filter(|it| !it.is_operand && it.caveat.is_none()).map(|it| &it.name);
        let mut known =
            Vec::from_iter(columns.chain(&self.events).map(String::as_str).chain([TIME]));
        known.sort_unstable();
        known.dedup();
        format!(
            "the run has not measured '{name}'; the nearest that it has are {}",
            nearest(name, known).join(", ")
        )
    }

    fn metric(&self, line: &str, metrics: &[Description]) -> Result<Description, Error> {
        let Definition { name, unit, expression, .. } = Definition::parse(line)?;
        let formula =
            Formula::parse(&expression, &|name| self.replacement(name, metrics).is_some())?;
        let replace = |operand: &Operand| match self.replacement(&operand.name, metrics) {
            _ if operand.is_time() => Ok(Replacement::Name(TIME.into())),
            found => found
                .ok_or_else(|| formula.error_at(operand, self.why_unknown(&operand.name, metrics))),
        };
        let is_taken = self.replacement(&name, &[]).is_some()
            || crate::components::TAKEN_STEMS.contains(&&*name);
        if is_taken {
            let cause = format!(
                "'{name}' is the name of an event, a component or an output; call the metric otherwise"
            );
            return Err(Error::new(line, 0, cause));
        }
        let column = Column::derived(&name, unit, formula.replaced(replace)?);
        Ok(Description::of_formulas(&name, &expression, [column]))
    }
}

/// Adds the formulas of the settings, unless they are the run's own. One replaces a metric of its name.
pub fn add_later(
    metrics: &mut Vec<Description>,
    process: &Process,
    settings: &Settings,
    operands: impl FnOnce() -> Operands,
) -> Result<(), Error> {
    let lines = &settings.metrics.formulas.0;
    if lines.is_empty() || settings.given().get("metric") == process.settings.get("metric") {
        return Ok(());
    }
    let operands = operands();
    for line in lines {
        let new = operands.metric(line, metrics)?;
        for old in metrics.iter_mut() {
            old.columns.retain(|it| !it.name.eq_ignore_ascii_case(&new.name));
        }
        metrics.retain(|it| !it.columns.is_empty() && it.name != new.name);
        metrics.push(new);
    }
    Ok(())
}
