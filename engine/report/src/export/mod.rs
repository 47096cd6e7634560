//! The formats of other tools.

pub mod folded;
mod pprof;
mod rocpd;

use std::io::Write;
use std::path::PathBuf;

use rocsys_config::{OutputNames, Settings};
use rocsys_profile::description::Unit;

use crate::study::Measure;
use crate::{Error, Part, Query, Recording, Study, View, output};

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

impl Study {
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
}

/// Writes those of the formats that the settings ask for.
pub fn write_exports(
    recording: &PathBuf,
    settings: &Settings,
    names: &OutputNames,
) -> Vec<Result<PathBuf, Error>> {
    let formats = [
        (Stacks::Folded, "folded", "stacks", "folded"),
        (Stacks::Pprof, "pprof", "pprof", "pb.gz"),
    ];
    let (wanted, mut results) = (
        Vec::from_iter(formats.into_iter().filter(|it| settings.output.formats.has(it.1))),
        Vec::new(),
    );
    match (!wanted.is_empty())
        .then(|| Study::read(std::slice::from_ref(recording), &Part::WHOLE, settings))
    {
        Some(Ok(study)) if study.measures.is_empty() => results.push(Err(Error::Empty)),
        Some(Ok(study)) => {
            results.extend(wanted.into_iter().map(|(format, _, stem, extension)| {
                let bytes = study.stacks(
                    &Query {
                        view: View::Tree,
                        component: None,
                        order: None,
                        limit: usize::MAX,
                        filter: None,
                    },
                    format,
                )?;
                output::write(names.file(stem, extension), |file| file.write_all(&bytes))
            }))
        }
        Some(Err(error)) => results.push(Err(error)),
        None => {}
    }
    if settings.output.rocpd {
        results.push(
            Recording::open(recording)
                .and_then(|it| rocpd::write(it, names.file("rocpd", "db"), settings)),
        );
    }
    results
}
