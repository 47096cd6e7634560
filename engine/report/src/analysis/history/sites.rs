//! The places in a program at which threads were found, with their call paths.

use std::hash::Hash;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// The call path without a call, whose label is [`OUTSIDE`].
pub const ROOT: u32 = 0;
const OUTSIDE: &str = "[outside calls]";

/// Numbers its items in the order in which they first come.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct Numbered<T> {
    items: Vec<T>,
    #[serde(skip, default = "FxHashMap::default")]
    numbers: FxHashMap<T, u32>,
}

impl<T: Clone + Eq + Hash> Numbered<T> {
    fn starting_with(first: T) -> Self {
        Self { items: vec![first.clone()], numbers: FxHashMap::from_iter([(first, 0)]) }
    }

    fn number(&mut self, item: T) -> u32 {
        *self.numbers.entry(item).or_insert_with_key(|item| {
            self.items.push(item.clone());
            self.items.len() as u32 - 1
        })
    }
}

/// Its fields are the numbers of call paths, each below or equal to the one before.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Site {
    /// Up to the program's innermost function.
    pub code: u32,
    /// Whose own time it is: that of a runtime's call, or else of that function.
    pub owner: u32,
    /// With whatever library that function has called.
    pub path: u32,
    /// In that function: the label of the file, and the line.
    pub line: Option<(u32, u32)>,
    pub is_unoptimised: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Sites {
    labels: Numbered<String>,
    /// The caller's path and the label. Callers come first.
    paths: Numbered<(u32, u32)>,
    sites: Numbered<Site>,
}

impl Default for Sites {
    fn default() -> Self {
        Self {
            labels: Numbered::starting_with(OUTSIDE.into()),
            paths: Numbered::starting_with((ROOT, u32::MAX)),
            sites: Numbered::starting_with(Site::default()),
        }
    }
}

impl Sites {
    pub fn number_of_label(&mut self, text: &str) -> u32 {
        let known = self.labels.numbers.get(text).copied();
        known.unwrap_or_else(|| self.labels.number(text.into()))
    }

    pub fn callee(&mut self, caller: u32, text: &str) -> u32 {
        let label = self.number_of_label(text);
        self.paths.number((caller, label))
    }

    pub fn number(&mut self, site: Site) -> u32 {
        self.sites.number(site)
    }

    /// Returns the number that each of the other's sites has here.
    pub fn merge(&mut self, other: Self) -> Vec<u32> {
        let labels =
            Vec::from_iter(other.labels.items.into_iter().map(|it| self.labels.number(it)));
        let mut paths = vec![ROOT];
        for (caller, label) in other.paths.items.into_iter().skip(1) {
            paths.push(self.paths.number((paths[caller as usize], labels[label as usize])));
        }
        let own = |site: Site| {
            let [code, owner, path] =
                [site.code, site.owner, site.path].map(|it| paths[it as usize]);
            let line = site.line.map(|(file, line)| (labels[file as usize], line));
            self.number(Site { code, owner, path, line, ..site })
        };
        other.sites.items.into_iter().map(own).collect()
    }

    pub fn path_count(&self) -> usize {
        self.paths.items.len()
    }

    pub fn caller(&self, path: u32) -> u32 {
        self.paths.items[path as usize].0
    }

    /// That of the path's innermost call.
    pub fn label(&self, path: u32) -> &str {
        self.labels.items.get(self.paths.items[path as usize].1 as usize).map_or(OUTSIDE, |it| it)
    }

    /// The path, and those of its callers from the innermost, without the root.
    pub fn upwards(&self, path: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(path), |&it| Some(self.caller(it))).take_while(|&it| it != ROOT)
    }

    pub fn line(&self, site: u32) -> Option<(&str, u32)> {
        self[site].line.map(|(file, line)| (&*self.labels.items[file as usize], line))
    }
}

impl std::ops::Index<u32> for Sites {
    type Output = Site;

    fn index(&self, number: u32) -> &Site {
        &self.sites.items[number as usize]
    }
}
