//! The files of a report. Each module writes one format, from the events or from the results.

pub mod folded;
pub mod metadata;
pub mod otf2;
pub mod page;
mod pprof;
pub mod profile;
pub mod rocpd;
pub mod timeline;

use std::io::Write;
use std::path::PathBuf;

use rocsys_config::{OutputNames, Settings};
use rocsys_profile::description::Unit;

use crate::error::Error;
use crate::run_profile::Measure;
use crate::{Query, RunProfile, View, output};

/// A format of call stacks with their amounts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stacks {
    /// A line for each, as the tools for flame graphs read them.
    Folded,
    /// The protocol buffer of pprof, compressed.
    Pprof,
}

/// The unit of the whole numbers that stand for its amounts, and how many of those make one.
pub fn whole_unit(measure: &Measure) -> (&'static str, f64) {
    match measure.unit {
        Unit::Nanoseconds => ("nanoseconds", 1.0),
        Unit::Bytes => ("bytes", 1.0),
        Unit::Joules => ("microjoules", 1e6),
        _ => ("count", 1.0),
    }
}

/// The formats that the settings ask for, each with the stem and the extension of its file.
pub fn wanted_stacks(settings: &Settings) -> impl Iterator<Item = (Stacks, &str, &str)> {
    let all = [
        ("folded", (Stacks::Folded, "stacks", "folded")),
        ("pprof", (Stacks::Pprof, "pprof", "pb.gz")),
    ];
    all.into_iter().filter(|it| settings.output.formats.has(it.0)).map(|it| it.1)
}

impl RunProfile {
    /// Heeds the component and the filter of `query`.
    pub fn stacks(&self, query: &Query, format: Stacks) -> Result<Vec<u8>, Error> {
        let measure = self.measure(query.component.as_deref())?;
        if !measure.adds_up {
            return Err(Error::NotAdditive(measure.name().into()));
        }
        let is_wanted = self.paths_within_matches(measure, query);
        Ok(match format {
            Stacks::Folded => folded::text(self, measure, &is_wanted).into_bytes(),
            Stacks::Pprof => pprof::encode(self, measure, &is_wanted),
        })
    }

    /// Writes those of the formats that the settings ask for.
    pub(crate) fn write_stacks(
        &self,
        settings: &Settings,
        names: &OutputNames,
    ) -> Vec<Result<PathBuf, Error>> {
        let wanted = Vec::from_iter(wanted_stacks(settings));
        if self.measures.is_empty() && !wanted.is_empty() {
            return vec![Err(Error::Empty)];
        }
        let query = Query {
            view: View::Tree,
            component: None,
            order: None,
            limit: usize::MAX,
            filter: None,
        };
        let write = |(format, stem, extension)| {
            let bytes = self.stacks(&query, format)?;
            output::write(names.file(stem, extension), |file| file.write_all(&bytes))
        };
        wanted.into_iter().map(write).collect()
    }
}
