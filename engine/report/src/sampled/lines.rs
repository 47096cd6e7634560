//! The samples of running threads, by the lines of the source on their stacks.

use std::cmp::Reverse;

use rocsys_sort::DynSort;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::{Key, Sampled};

/// Code from these directories is not the user's to change.
const OF_THE_SYSTEM: [&str; 6] =
    ["/usr/include/", "/usr/lib/", "/usr/lib64/", "/lib/", "/lib64/", "/rustc/"];
/// Nor is that of Python, its library and its packages, whose paths have one of these.
const OF_PYTHON: [&str; 6] = [
    "<frozen ",
    "<__array_function__",
    "/lib/python3",
    "/lib64/python3",
    "/bin/python3",
    "/libpython3",
];

/// A file, a line in it, and the function.
pub type Line = (String, u32, String);

/// The amounts are nanoseconds, or sampled events.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct LineAmounts {
    /// Those that `own` comes from.
    pub samples: u64,
    /// In the line's own instructions.
    #[serde(rename = "self")]
    pub own: u64,
    /// With all that it calls, and with the kernel's work for it.
    pub total: u64,
    /// The part of the total that is in no other line of the program. It has the calls of the
    /// system's libraries and of code without lines.
    pub innermost: u64,
}

impl LineAmounts {
    pub fn add(&mut self, other: Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.own = self.own.saturating_add(other.own);
        self.total = self.total.saturating_add(other.total);
        self.innermost = self.innermost.saturating_add(other.innermost);
    }

    /// Puts the lines where time is spent before those that only lead there.
    pub fn order(&self) -> Reverse<(u64, u64)> {
        Reverse((self.innermost.max(self.own), self.total))
    }
}

pub fn is_of_the_system(path: &str) -> bool {
    OF_THE_SYSTEM.iter().any(|directory| path.starts_with(directory))
        || OF_PYTHON.iter().any(|part| path.contains(part))
}

impl Sampled {
    /// The lines with samples that have a share, in the order of [`LineAmounts::order`].
    pub fn lines(&self, leaves_out: impl Fn(Key) -> bool) -> Vec<(Line, LineAmounts)> {
        let tallies = self.tallies().into_iter();
        let tallies = tallies.filter(|&(key, _)| self.tells_of_running(key) && !leaves_out(key));
        self.lines_of(tallies.map(|(key, tally)| (key.stack, tally.count, tally.value)))
    }

    /// The same for any stacks, each with a count and an amount.
    pub fn lines_of(
        &self,
        stacks: impl Iterator<Item = (u32, u64, u64)>,
    ) -> Vec<(Line, LineAmounts)> {
        let (mut sums, mut seen) = (FxHashMap::<_, LineAmounts>::default(), FxHashSet::default());
        for (stack, count, value) in stacks {
            let frames = self.locations_of(stack).flat_map(|location| {
                let location = &self.locations[location as usize];
                location.frames.iter().rev().map(move |frame| (location.module, frame))
            });
            let (mut innermost, mut of_the_user) = (None, None);
            seen.clear();
            for (place, (module, frame)) in frames.enumerate() {
                let Some(file) = frame.file.filter(|_| frame.line > 0) else { continue };
                let line = (file, frame.line, frame.function);
                // A line counts once, however often recursion puts it on the stack.
                if !seen.insert(line) {
                    continue;
                }
                let (samples, own) = if place == 0 { (count, value) } else { (0, 0) };
                let amounts = LineAmounts { samples, own, total: value, innermost: 0 };
                sums.entry(line).or_default().add(amounts);
                innermost = innermost.or(Some(line));
                of_the_user = of_the_user.or_else(|| {
                    let module = module.map_or("", |it| &self.modules[it as usize].path);
                    (!is_of_the_system(module) && !is_of_the_system(self.text(file)))
                        .then_some(line)
                });
            }
            if let Some(line) = of_the_user.or(innermost) {
                let amounts = LineAmounts { innermost: value, ..LineAmounts::default() };
                sums.entry(line).or_default().add(amounts);
            }
        }
        let mut lines =
            Vec::from_iter(sums.into_iter().map(|((file, line, function), amounts)| {
                ((self.text(file).to_string(), line, self.text(function).to_string()), amounts)
            }));
        lines.dyn_sort_by(|a, b| a.1.order().cmp(&b.1.order()).then_with(|| a.0.cmp(&b.0)));
        lines
    }
}
