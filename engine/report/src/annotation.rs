//! A hot function's source beside its assembly, with the samples and the counts of each.

use std::cmp::Reverse;

use rocsys_profile::description::Unit;
use rocsys_sort::DynSort;
use rocsys_text::nearest;
use serde_json::json;

use crate::code::base_name;
use crate::error::Error;
use crate::run_profile::listings::{Line, Listing, Module};
use crate::shares::percent;
use crate::sheet::Cell;
use crate::units::{counted, duration};
use crate::{RunProfile, Sheet};

/// Of a function with more instructions than this, only those near a hot one are shown.
const MAX_WHOLE: usize = 150;
const CONTEXT: usize = 5;
/// An instruction is hot with this part of its function's time, or of the most executions there.
const MIN_SHARE: f64 = 0.002;
const MIN_EXECUTIONS_SHARE: f64 = 0.05;

const SKID: &str = "A sample lands on the instruction after the one that took the time.";

/// What instructions have cost.
#[derive(Clone, Copy, Default)]
struct Cost {
    samples: u64,
    ns: u64,
    executions: u64,
}

impl Cost {
    fn with(self, other: Self) -> Self {
        Self {
            samples: self.samples.saturating_add(other.samples),
            ns: self.ns.saturating_add(other.ns),
            executions: self.executions.saturating_add(other.executions),
        }
    }
}

/// One function of a [`RunProfile`].
pub struct Annotation<'a> {
    path: &'a str,
    listing: &'a Listing,
    /// Of each instruction, and of all.
    costs: Vec<Cost>,
    whole: Cost,
}

impl<'a> Annotation<'a> {
    fn new(path: &'a str, module: &Module, listing: &'a Listing) -> Self {
        let costs = Vec::from_iter(listing.instructions.iter().map(|it| {
            let [samples, ns] = module.samples.get(&it.address).copied().unwrap_or_default();
            Cost { samples, ns, executions: module.executions(it.address) }
        }));
        Self {
            path,
            listing,
            whole: costs.iter().copied().fold(Cost::default(), Cost::with),
            costs,
        }
    }

    pub(crate) fn name(&self) -> &str {
        &self.listing.name
    }

    /// Its file, its time and its instructions.
    pub(crate) fn extent(&self) -> String {
        let Cost { samples, ns, executions } = self.whole;
        let time =
            format!("{} of CPU time in {}", duration(ns), counted(samples, "sample", "samples"));
        let work = self
            .listing
            .is_counted
            .then(|| format!(", {}", counted(executions, "instruction run", "instructions run")));
        format!("({}): {time}{}", base_name(self.path), work.unwrap_or_default())
    }

    /// A sheet with the columns of costs, and then these.
    fn sheet(&self, heading: &'static str, more: &[(&'static str, &'static str)]) -> Sheet {
        let counts = ("executions", if self.listing.is_counted { heading } else { "" });
        let costs = [("percent", "%"), ("samples", "Samples"), ("ns", ""), counts];
        let about = [("function", self.name()), ("module", self.path)]
            .map(|(key, it)| (key.into(), json!(it)));
        Sheet {
            columns: [&costs[..], more].concat(),
            about: about.into_iter().collect(),
            ..Sheet::default()
        }
    }

    fn cells(&self, cost: Cost, more: impl IntoIterator<Item = Cell>) -> Vec<Cell> {
        let share = Cell::Amount(percent(cost.ns as f64, self.whole.ns as f64), Unit::Percent);
        let executions =
            if self.listing.is_counted { Cell::Count(cost.executions) } else { Cell::Blank };
        let (share, samples) = if cost.samples > 0 {
            (share, Cell::Count(cost.samples))
        } else {
            (Cell::Zero, Cell::Zero)
        };
        [share, samples, Cell::Count(cost.ns), executions].into_iter().chain(more).collect()
    }

    fn source_cells(line: Option<&Line>) -> [Cell; 2] {
        let place = line.map(|it| format!("{}:{}", it.file, it.number));
        [place, line.and_then(|it| it.text.clone())].map(|it| Cell::Text(it.unwrap_or_default()))
    }

    /// Whether each instruction is worth showing.
    fn shown(&self, shows_all: bool) -> Vec<bool> {
        let most = self.costs.iter().map(|it| it.executions).max().unwrap_or(0) as f64;
        let is_hot = |it: &Cost| match self.whole.samples {
            ..20 if self.listing.is_counted => it.executions as f64 >= MIN_EXECUTIONS_SHARE * most,
            _ => it.ns as f64 > MIN_SHARE * self.whole.ns as f64,
        };
        let around = |index: usize| {
            &self.costs[index.saturating_sub(CONTEXT)..self.costs.len().min(index + CONTEXT + 1)]
        };
        let is_whole = shows_all || self.costs.len() <= MAX_WHOLE;
        (0..self.costs.len()).map(|index| is_whole || around(index).iter().any(is_hot)).collect()
    }

    /// Its source lines in order. `None` without debug information.
    pub fn lines(&self, shows_all: bool) -> Option<Sheet> {
        let mut lines = vec![(Cost::default(), false); self.listing.lines.len()];
        for ((it, &cost), is_shown) in
            self.listing.instructions.iter().zip(&self.costs).zip(self.shown(shows_all))
        {
            if let Some(line) = it.line.and_then(|place| lines.get_mut(place)) {
                *line = (line.0.with(cost), line.1 || is_shown);
            }
        }
        let mut sheet = self.sheet("Instructions", &[("place", "Line"), ("source", "Source")]);
        let rows = lines.iter().zip(&self.listing.lines).filter(|it| it.0.1);
        sheet.rows = rows
            .map(|(&(cost, _), line)| self.cells(cost, Self::source_cells(Some(line))))
            .collect();
        (!sheet.rows.is_empty()).then_some(sheet)
    }

    /// Its instructions. `is_for_people` shows each line only where it begins, and indents loops.
    pub fn instructions(&self, shows_all: bool, is_for_people: bool) -> Sheet {
        let [line, source] =
            if self.listing.lines.is_empty() { [""; 2] } else { ["Line", "Source"] };
        let more = [
            ("address", "Address"),
            ("instruction", "Instruction"),
            ("loop_depth", ""),
            ("place", line),
            ("source", source),
        ];
        let (mut sheet, shown, mut last_line) =
            (self.sheet("Runs", &more), self.shown(shows_all), None);
        for (index, it) in self.listing.instructions.iter().enumerate().filter(|it| shown[it.0]) {
            if index > 0 && !shown[index - 1] {
                sheet.rows.push(
                    sheet
                        .columns
                        .iter()
                        .map(
                            |it| {
                                if it.0 == "address" {
                                    Cell::Text("...".into())
                                } else {
                                    Cell::Zero
                                }
                            },
                        )
                        .collect(),
                );
                last_line = None;
            }
            let is_repeated =
                std::mem::replace(&mut last_line, it.line) == it.line && is_for_people;
            let line =
                it.line.and_then(|place| self.listing.lines.get(place)).filter(|_| !is_repeated);
            let code = [
                Cell::Text(format!("{:#x}", it.address)),
                Cell::Name(it.text.clone(), it.depth, false),
                Cell::Count(it.depth as u64),
            ];
            sheet.rows.push(
                self.cells(self.costs[index], code.into_iter().chain(Self::source_cells(line))),
            );
        }
        let hidden = shown.iter().filter(|&&is_shown| !is_shown).count() as u64;
        let cold = (hidden > 0).then(|| {
            format!(
                "{} left out; `rocsys annotate --all` shows all.",
                counted(hidden, "cold instruction is", "cold instructions are")
            )
        });
        let lacks_source = self.listing.lines.iter().all(|it| it.text.is_none());
        let source = lacks_source.then_some(match self.listing.lines.is_empty() {
            true => "It has no debug information; build it with -g to see its source.",
            false => "Its source was not there during the run, or was newer than the program.",
        });
        let remarks = [format!("Loops are indented. {SKID}")].into_iter().chain(cold);
        sheet.remarks = remarks.chain(source.map(str::to_owned)).collect();
        sheet
    }

    /// Its name, its file, its time and its instructions.
    pub fn title(&self) -> String {
        rocsys_text::printable(&format!("{} {}", self.name(), self.extent())).to_string()
    }
}

impl RunProfile {
    /// Those whose code the recordings have, the hottest first.
    pub(crate) fn annotations(&self) -> Vec<Annotation<'_>> {
        let mut all = Vec::new();
        for (path, module) in &self.listings.0 {
            all.extend(module.listings.values().map(|it| Annotation::new(path, module, it)));
        }
        all.dyn_sort_by_key(|it| Reverse((it.whole.ns, it.whole.executions)));
        all
    }

    /// The function with this name, or else the hottest that has it in its name, or the hottest of all.
    /// With it come the names of the others that have that part.
    pub fn annotation(&self, name: Option<&str>) -> Result<(Annotation<'_>, Vec<&str>), Error> {
        // A loop's label stands for its function.
        let name = name.unwrap_or_default();
        let (mut all, name) = (self.annotations(), name.split(" [loop at ").next().unwrap_or(name));
        let is_known = self.labels.find(name).is_some();
        let has_part = |it: &Annotation<'_>| {
            !is_known && it.name().to_lowercase().contains(&name.to_lowercase())
        };
        let exact = all.iter().position(|it| it.name() == name);
        let is_part = exact.is_none() && !name.is_empty();
        let others = all.iter().filter(|it| is_part && has_part(it)).skip(1);
        let others = others.map(|it| it.listing.name.as_str()).collect();
        match exact.or_else(|| all.iter().position(has_part)) {
            Some(place) => Ok((all.swap_remove(place), others)),
            None if all.is_empty() => Err(Error::NoCode),
            None => {
                let nearest = nearest(name, all.iter().map(Annotation::name)).join(", ");
                Err(Error::NoCodeOfFunction { name: name.into(), nearest })
            }
        }
    }
}
