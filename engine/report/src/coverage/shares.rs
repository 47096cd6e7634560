//! How many of the points, modules and functions were visited.

use std::collections::BTreeMap;

use super::Covered;

/// Sorted names or addresses. Two things that have the same are both listed.
pub struct Share<T> {
    pub covered: Vec<T>,
    pub possible: Vec<T>,
}

impl<T: Copy + Ord> Share<T> {
    /// Each item has what tells its thing from others, and whether it was visited.
    fn of<Key: Ord>(items: impl Iterator<Item = (T, Key, bool)>) -> Self {
        let mut things = BTreeMap::<_, bool>::new();
        for (name, key, is_visited) in items {
            *things.entry((name, key)).or_default() |= is_visited;
        }
        Self {
            covered: things.iter().filter(|thing| *thing.1).map(|(&(name, _), _)| name).collect(),
            possible: things.keys().map(|&(name, _)| name).collect(),
        }
    }

    pub fn fraction(&self) -> f64 {
        self.covered.len() as f64 / self.possible.len().max(1) as f64
    }
}

pub struct Shares<'a> {
    pub points: Share<u64>,
    pub modules: Share<&'a str>,
    pub functions: Share<&'a str>,
}

impl<'a> Shares<'a> {
    pub fn of(covered: &'a Covered) -> Self {
        let known = || {
            (covered.points.iter().filter(|point| point.visits().is_some()))
                .map(|point| (point, &covered.functions[point.function], point.count > 0))
        };
        let points = known().enumerate().map(|(key, (point, _, ran))| (point.address, key, ran));
        let modules = known().map(|(_, function, ran)| {
            let path = if function.file.is_empty() { &function.binary } else { &function.file };
            (&*function.module, path, ran)
        });
        let functions =
            known().map(|(point, function, ran)| (&*function.name, point.function, ran));
        Self {
            points: Share::of(points),
            modules: Share::of(modules),
            functions: Share::of(functions),
        }
    }
}
