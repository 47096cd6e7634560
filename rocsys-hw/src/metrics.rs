//! The metrics that are asked for, in terms of events, components and time.

use std::collections::BTreeMap;

use rocsys_config::MetricOptions;
use rocsys_core::Registry;
use rocsys_core::component::{Description, Formula, Source, Unit};
use rocsys_profile::Definition;
use rocsys_profile::formula::{Operand, Replacement, TIME};
use rocsys_text::nearest;

use crate::error::{Error, MAX_EVENTS};
use crate::events::{Meaning, Names};
use crate::processor::{GROUPS, Line};

/// Formulas of a processor's file that refer to each other for longer than this go round in a circle.
const MAX_REFERENCES: usize = 16;

#[derive(Clone)]
pub struct Metric {
    pub name: String,
    pub unit: Unit,
    /// With the formulas of other metrics put in.
    pub formula: Formula,
}

/// A group, or a user's metric. Each becomes a component.
pub struct Wanted {
    pub name: String,
    pub summary: String,
    pub metrics: Vec<Metric>,
}

/// Works out what the names in formulas stand for.
pub struct Resolver<'a> {
    names: &'a Names,
    components: Vec<Description>,
    /// The user's, so far.
    own: Vec<Metric>,
    /// What each name that is left in the formulas is: an event, or the column of this component.
    pub events: BTreeMap<String, Meaning>,
    pub columns: BTreeMap<String, String>,
}

/// In a formula, `instructions` and `flops` are those that the processor counts.
pub(crate) fn may_be_operand(component: &Description) -> bool {
    !component.name.starts_with("papi_")
        && !matches!(component.source, Source::MachineCode | Source::CallPaths)
}

impl<'a> Resolver<'a> {
    pub fn new(names: &'a Names, registry: &Registry) -> Self {
        let mut components = Vec::from_iter(registry.iter().map(|it| it.describe()));
        components.retain(may_be_operand);
        Self {
            names,
            components,
            own: Vec::new(),
            events: BTreeMap::new(),
            columns: BTreeMap::new(),
        }
    }

    fn own_metric(&self, name: &str) -> Option<&Metric> {
        self.own.iter().find(|it| it.name.eq_ignore_ascii_case(name))
    }

    fn of_processor(&self, name: &str) -> Option<&'a Line> {
        self.names.processor.formulas().find(|it| it.definition.name.eq_ignore_ascii_case(name))
    }

    /// The names of a component and of its column.
    fn column(&self, name: &str) -> Option<(String, String)> {
        self.components
            .iter()
            .find_map(|it| Some((it.name.clone(), it.column_called(name)?.name.clone())))
    }

    fn knows(&self, name: &str) -> bool {
        self.own_metric(name).is_some()
            || self.of_processor(name).is_some()
            || self.column(name).is_some()
            || self.names.knows(name)
    }

    fn why_unknown(&self, name: &str, of_events: Vec<String>) -> String {
        let metrics = self.names.processor.formulas().map(|it| it.definition.name.clone());
        let others =
            self.own.iter().map(|it| &it.name).chain(self.components.iter().map(|it| &it.name));
        let known =
            of_events.into_iter().chain(metrics).chain(others.cloned()).chain([TIME.into()]);
        let hint = if name.contains('-') { ". To subtract, put blanks around the -" } else { "" };
        let nearest = nearest(name, known).join(", ");
        format!(
            "there is no event, component or metric named '{name}'; the nearest are {nearest}{hint}"
        )
    }

    fn replacement(
        &mut self,
        formula: &Formula,
        operand: &Operand,
        depth: usize,
    ) -> Result<Replacement, Error> {
        let (name, fault) = (&operand.name, |cause| Error::from(formula.error_at(operand, cause)));
        if operand.is_time() {
            return Ok(Replacement::Name(TIME.into()));
        }
        if let Some(metric) = self.own_metric(name).filter(|_| depth == 0) {
            return Ok(Replacement::Formula(metric.formula.to_string()));
        }
        if let Some(line) = self.of_processor(name) {
            if depth > MAX_REFERENCES {
                return Err(fault(format!(
                    "'{name}' is defined by itself; correct the processor's file"
                )));
            }
            return Ok(Replacement::Formula(
                self.expand(&line.definition.expression, depth + 1)?.to_string(),
            ));
        }
        if let Some((component, column)) = self.column(name) {
            self.columns.insert(column.clone(), component);
            return Ok(Replacement::Name(column));
        }
        if !self.events.contains_key(name) {
            if self.events.len() >= MAX_EVENTS {
                return Err(Error::TooManyEvents);
            }
            let meaning = self.names.meaning(name).map_err(|error| match error {
                Error::UnknownEvent { nearest, .. } => fault(self.why_unknown(name, nearest)),
                error => fault(error.to_string()),
            })?;
            self.events.insert(name.clone(), meaning);
        }
        Ok(Replacement::Name(name.clone()))
    }

    fn expand(&mut self, expression: &str, depth: usize) -> Result<Formula, Error> {
        let formula = Formula::parse(expression, &|name| self.knows(name))?;
        formula.replaced(|operand| self.replacement(&formula, operand, depth))
    }

    /// For a line of the processor's file, with a `depth` of 1, or for the user's, with 0.
    pub fn metric(&mut self, definition: &Definition, depth: usize) -> Result<Metric, Error> {
        let formula = self.expand(&definition.expression, depth)?;
        Ok(Metric { name: definition.name.clone(), unit: definition.unit, formula })
    }

    fn group(&mut self, name: &str) -> Result<Wanted, Error> {
        let groups = || self.names.processor.groups();
        let (name, lines) =
            groups().find(|it| it.0.eq_ignore_ascii_case(name)).ok_or_else(|| {
                Error::UnknownGroup {
                    name: name.into(),
                    nearest: nearest(name, groups().map(|it| it.0)),
                }
            })?;
        Ok(Wanted {
            name: name.into(),
            summary: GROUPS.iter().find(|it| it.0 == name).map_or(name, |it| it.1).into(),
            metrics: lines
                .iter()
                .map(|it| self.metric(&it.definition, 1))
                .collect::<Result<_, _>>()?,
        })
    }

    /// The groups in their order, and then the user's own metrics.
    pub fn wanted(&mut self, options: &MetricOptions) -> Result<Vec<Wanted>, Error> {
        let mut all = Vec::<Wanted>::new();
        let has = |all: &[Wanted], name: &str| {
            all.iter().flat_map(|it| &it.metrics).any(|it| it.name.eq_ignore_ascii_case(name))
        };
        for name in &options.groups.0 {
            let mut group = self.group(name)?;
            let had_metrics = !group.metrics.is_empty();
            group.metrics.retain(|it| !has(&all, &it.name));
            let is_new = all.iter().all(|it| it.name != group.name);
            all.extend((is_new && had_metrics != group.metrics.is_empty()).then_some(group));
        }
        if options.formulas.0.len() > MAX_EVENTS / 2 {
            return Err(Error::TooManyMetrics);
        }
        for line in &options.formulas.0 {
            let definition = Definition::parse(line)?;
            let metric = self.metric(&definition, 0)?;
            let is_group = all.iter().any(|it| it.name.eq_ignore_ascii_case(&metric.name));
            if is_group || has(&all, &metric.name) || self.column(&metric.name).is_some() {
                return Err(Error::NameTaken(metric.name));
            }
            self.own.push(metric.clone());
            let Definition { name, expression: summary, .. } = definition;
            all.push(Wanted { name, summary, metrics: vec![metric] });
        }
        Ok(all)
    }
}
