//! The tracefile that `lcov` and `genhtml` read.

use std::collections::BTreeMap;
use std::io::{self, Write};

use rocsys_text::printable;
use rustc_hash::FxHashMap;

use super::{Covered, Function, Point};

/// How often something ran at least.
#[derive(Clone, Copy, Default)]
struct Runs {
    count: u64,
    /// Some of its code has no probe.
    is_partial: bool,
}

impl Runs {
    fn merge(&mut self, other: Self, combine: fn(u64, u64) -> u64) {
        self.count = combine(self.count, other.count);
        self.is_partial |= other.is_partial;
    }

    fn known(self) -> Option<u64> {
        (self.count > 0 || !self.is_partial).then_some(self.count)
    }
}

#[derive(Default)]
struct SourceFile<'a> {
    /// With the line of each.
    functions: BTreeMap<&'a str, (u32, Runs)>,
    lines: BTreeMap<u32, Runs>,
}

pub struct Tracefile<'a>(BTreeMap<&'a str, SourceFile<'a>>);

impl<'a> Tracefile<'a> {
    /// `None` if no line is known, since lcov refuses such a file.
    pub fn of(covered: &'a Covered) -> Option<Self> {
        let mut files = BTreeMap::<_, SourceFile<'_>>::new();
        // One run of a line may pass several blocks of a function, but only one function.
        let mut by_function = FxHashMap::<_, Runs>::default();
        for point in &covered.points {
            let function = &covered.functions[point.function];
            let runs = Runs { count: point.count, is_partial: !point.is_probed };
            for place in lines_of(point, function) {
                by_function.entry((point.function, place)).or_default().merge(runs, u64::max);
            }
            let name = [&function.symbol, &function.name].into_iter().find(|it| !it.is_empty());
            if let Some(name) = name.filter(|_| point.counts_calls && point.line > 0) {
                let functions = &mut files.entry(&*function.file).or_default().functions;
                let (_, calls) = functions.entry(name).or_insert((point.line, Runs::default()));
                calls.merge(runs, u64::saturating_add);
            }
        }
        for ((_, (file, line)), runs) in by_function {
            let lines = &mut files.entry(file).or_default().lines;
            lines.entry(line).or_default().merge(runs, u64::saturating_add);
        }
        files.retain(|path, file| {
            file.functions.retain(|_, (_, calls)| calls.known().is_some());
            file.lines.retain(|&line, runs| line > 0 && runs.known().is_some());
            !path.is_empty() && !file.lines.is_empty()
        });
        (!files.is_empty()).then_some(Self(files))
    }

    pub fn write(&self, output: &mut impl Write) -> io::Result<()> {
        for (path, SourceFile { functions, lines }) in &self.0 {
            writeln!(output, "TN:\nSF:{}", printable(path))?;
            for (name, (line, _)) in functions {
                writeln!(output, "FN:{line},{}", field(name))?;
            }
            for (name, (_, calls)) in functions {
                writeln!(output, "FNDA:{},{}", calls.count, field(name))?;
            }
            let called = functions.values().filter(|(_, calls)| calls.count > 0).count();
            writeln!(output, "FNF:{}\nFNH:{called}", functions.len())?;
            for (line, runs) in lines {
                writeln!(output, "DA:{line},{}", runs.count)?;
            }
            let hit = lines.values().filter(|runs| runs.count > 0).count();
            writeln!(output, "LF:{}\nLH:{hit}\nend_of_record", lines.len())?;
        }
        Ok(())
    }
}

/// Each with its file. The line that defines a function counts its calls.
fn lines_of<'a>(point: &'a Point, function: &'a Function) -> impl Iterator<Item = (&'a str, u32)> {
    (point.lines.iter())
        .flat_map(|(file, numbers)| numbers.iter().map(|&line| (&**file, line)))
        .chain(point.counts_calls.then_some((&*function.file, point.line)))
}

/// The format has no quotes, and a comma would end the name.
fn field(name: &str) -> String {
    printable(name).replace(',', r"\u{2c}")
}
