//! Which functions and basic blocks ran, and how often.
//!
//! A point without a probe is neither visited nor missed, so it is in no share.

mod lcov;
mod shares;
#[cfg(test)]
mod tests;
mod upstream;

use std::cmp::Reverse;
use std::path::PathBuf;
use std::sync::Arc;

use rocsys_config::{OutputNames, Settings};
use rocsys_format::recording::{self, Coverage};
use rustc_hash::{FxHashMap, FxHashSet};

use self::shares::Shares;
use crate::error::Error;
use crate::output;
use crate::units::counted;

type Text = Arc<str>;

struct Function {
    binary: Text,
    name: Text,
    symbol: Text,
    label: Text,
    module: Text,
    file: Text,
}

struct Point {
    /// An index in [`Covered::functions`].
    function: usize,
    address: u64,
    line: u32,
    lines: Vec<(Text, Vec<u32>)>,
    counts_calls: bool,
    /// In every program that had it.
    is_probed: bool,
    count: u64,
}

impl Point {
    /// `None` if it may have run unseen, and was never seen.
    fn visits(&self) -> Option<u64> {
        (self.is_probed || self.count > 0).then_some(self.count)
    }
}

/// The coverage records of a recording, added up.
#[derive(Default)]
pub struct Covered {
    functions: Vec<Function>,
    points: Vec<Point>,
    /// For each point of the recording, its index in `points`.
    numbered: Vec<usize>,
    /// By binary and address.
    function_indices: FxHashMap<(Text, u64), usize>,
    /// By function, address, and whether it counts calls.
    point_indices: FxHashMap<(usize, u64, bool), usize>,
    texts: FxHashSet<Text>,
}

impl Covered {
    /// Takes in the next record. Fails if it has visits of a point that none has described.
    pub fn add(&mut self, coverage: &Coverage) -> Result<(), recording::Error> {
        for point in &coverage.points {
            let index = self.index_of_point(point);
            self.points[index].is_probed &= point.is_probed;
            self.numbered.push(index);
        }
        for visits in &coverage.visits {
            let &index = (self.numbered.get(visits.point as usize))
                .ok_or(recording::Error::Damaged("it has visits of an unknown coverage point"))?;
            let count = &mut self.points[index].count;
            *count = count.saturating_add(visits.count);
        }
        Ok(())
    }

    fn shared(&mut self, text: &str) -> Text {
        self.texts.get(text).cloned().unwrap_or_else(|| {
            let text = Text::from(text);
            self.texts.insert(text.clone());
            text
        })
    }

    fn index_of_function(&mut self, point: &recording::Point) -> usize {
        let (binary, next) = (self.shared(&point.binary), self.functions.len());
        let key = (binary.clone(), point.function_address);
        let index = *self.function_indices.entry(key).or_insert(next);
        if index == next {
            let [name, symbol, label, module, file] =
                [&point.function, &point.symbol, &point.label, &point.module, &point.file]
                    .map(|text| self.shared(text));
            self.functions.push(Function { binary, name, symbol, label, module, file });
        }
        index
    }

    fn index_of_point(&mut self, point: &recording::Point) -> usize {
        let &recording::Point { address, line, counts_calls, is_probed, .. } = point;
        let (function, next) = (self.index_of_function(point), self.points.len());
        let index = *self.point_indices.entry((function, address, counts_calls)).or_insert(next);
        if index == next {
            let lines = (point.lines.iter())
                .map(|lines| (self.shared(&lines.file), lines.numbers.clone()))
                .collect();
            let count = 0;
            self.points.push(Point {
                function,
                address,
                line,
                lines,
                counts_calls,
                is_probed,
                count,
            });
        }
        index
    }

    /// Whether there are no points.
    pub fn is_empty(&self) -> bool {
        self.points.is_empty()
    }

    /// Writes `coverage.txt`, `coverage.json`, and `coverage.info` for lcov if any line is known.
    pub fn write(&self, settings: &Settings, names: &OutputNames) -> Vec<Result<PathBuf, Error>> {
        if self.is_empty() || !settings.output.profile_files {
            return Vec::new();
        }
        let path = |extension| names.file("coverage", extension);
        let text = (settings.output.text)
            .then(|| output::write(path("txt"), |file| upstream::write_text(self, file)));
        let json = (settings.output.json).then(|| {
            output::write(path("json"), |file| {
                upstream::write_json(self, settings.defaults.key(), file)
            })
        });
        let lcov = lcov::Tracefile::of(self)
            .map(|tracefile| output::write(path("info"), |file| tracefile.write(file)));
        [text, json, lcov].into_iter().flatten().collect()
    }

    /// What the terminal shows: upstream's three shares, and then what they leave out.
    pub fn summary_lines(&self) -> Vec<String> {
        let Shares { points, modules, functions } = Shares::of(self);
        let fractions = [
            ("code", points.fraction()),
            ("module", modules.fraction()),
            ("function", functions.fraction()),
        ];
        let mut lines: Vec<_> = (fractions.into_iter().filter(|_| !points.possible.is_empty()))
            .map(|(name, it)| format!("{:17} :: {:6.2}%", format!("{name} coverage"), it * 100.0))
            .collect();
        let unprobed = self.points.len() - points.possible.len();
        if unprobed > 0 {
            let all = counted(self.points.len() as u64, "point", "points");
            lines.push(format!("coverage leaves out {unprobed} of {all}, which have no probe"));
        }
        if !self.is_empty() && self.functions.iter().all(|function| function.file.is_empty()) {
            lines.push("coverage has no source lines and no file for lcov; build with -g".into());
        }
        lines
    }

    /// The most visited first, and those without a probe last.
    fn ranked(&self) -> Vec<&Point> {
        let mut points: Vec<_> = self.points.iter().collect();
        points.sort_by_key(|point| {
            (Reverse(point.visits()), &self.functions[point.function].binary, point.address)
        });
        points
    }
}
