//! Finds the labels of two sides that differ, but mean the same code.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use regex::Regex;
use rustc_hash::FxHashMap;

/// Of more labels that differ only in their lines, just a few shifts are tried.
const MAX_SHIFTED: usize = 16;

/// The places in the labels of OpenMP's regions (`[f at a.c:40]`, `[f+0x2a]`), of loops
/// (`[{12,5}-{20,9}]`) and of Python (`[a.py:10]`, `<lambda>:10`). The first number is the line.
static PLACE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(?:\.\w+|>):(\d+)\b|\{(\d+),\d+\}(?:-\{\d+,\d+\})?|\+0x([0-9a-f]+)\]").ok()
});

pub type Names = BTreeSet<Arc<str>>;
/// The label under which each is compared, if that is another.
pub type Renames = FxHashMap<Arc<str>, Arc<str>>;

/// A label without its places, and the first of those.
fn split_place(label: &str) -> Option<(String, i64)> {
    let place = PLACE.as_ref()?;
    let found = place.captures(label)?;
    let line = match (found.get(1).or(found.get(2)), found.get(3)) {
        (Some(line), _) => line.as_str().parse::<u32>().ok()?,
        (_, offset) => u32::from_str_radix(offset?.as_str(), 16).ok()?,
    };
    Some((place.replace_all(label, "\0").into_owned(), line.into()))
}

type Placed = Vec<(i64, Arc<str>)>;

/// Pairs labels that differ only in their places. Both lists are in the order of those.
fn pair(before: &Placed, after: &Placed) -> Vec<(Arc<str>, Arc<str>)> {
    let in_order = || before.iter().zip(after);
    let is_rigid = in_order().all(|(old, new)| new.0 - old.0 == after[0].0 - before[0].0);
    // Samples may miss one on each side, and a label that both have then means the same code.
    let keeps_labels = in_order().all(|(old, new)| old == new || after.binary_search(old).is_err());
    if before.len() == after.len() && (is_rigid || keeps_labels) {
        return in_order().map(|(old, new)| (old.1.clone(), new.1.clone())).collect();
    }
    // Some are new or gone, and the others have most likely moved together.
    let moved_by = |shift: i64| {
        let mut rest = &after[..];
        Vec::from_iter(before.iter().filter_map(|(line, old)| {
            rest = &rest[rest.partition_point(|it| it.0 < line + shift)..];
            let (new, later) = rest.split_first().filter(|it| it.0.0 == line + shift)?;
            rest = later;
            Some((old.clone(), new.1.clone()))
        }))
    };
    let shifts = before
        .iter()
        .take(MAX_SHIFTED)
        .flat_map(|old| after.iter().take(MAX_SHIFTED).map(move |new| new.0 - old.0));
    let best = shifts.chain([0]).max_by_key(|&shift| (moved_by(shift).len(), -shift.abs()));
    moved_by(best.unwrap_or(0))
}

/// From each label before to the one after, for code that has moved in its file.
fn moved([before, after]: &[Names; 2]) -> Renames {
    let mut groups = BTreeMap::<_, [Placed; 2]>::new();
    for (side, labels) in [before, after].into_iter().enumerate() {
        for (label, (stem, line)) in labels.iter().filter_map(|it| Some((it, split_place(it)?))) {
            groups.entry(stem).or_default()[side].push((line, label.clone()));
        }
    }
    let mut renames = Renames::default();
    for [mut old, mut new] in groups.into_values() {
        old.sort();
        new.sort();
        let pairs = Renames::from_iter(pair(&old, &new));
        // One that is gone must not be taken for another that has moved to its line.
        let taken = Names::from_iter(pairs.values().cloned());
        let displaced = old.into_iter().map(|it| it.1);
        let displaced = displaced.filter(|it| !pairs.contains_key(it) && taken.contains(it));
        renames.extend(displaced.map(|it| (it.clone(), format!("{it} (before)").into())));
        renames.extend(pairs.into_iter().filter(|(old, new)| old != new));
    }
    renames
}

/// The labels that this one may have been lengthened from, the longest first: `f(int) [a.so]` from
/// `f(int)` or `f`, and `mesh.Grid.update` from `Grid.update` or `update`.
fn shorter(label: &str) -> Vec<&str> {
    let mut stems = vec![label];
    while let Some(stem) = stems.last().and_then(|it| without_last_part(it)) {
        stems.push(stem);
    }
    let bare = stems[stems.len() - 1];
    if bare.chars().all(|it| it.is_alphanumeric() || "_.<>".contains(it)) {
        stems.extend(bare.match_indices('.').map(|(dot, _)| &bare[dot + 1..]));
    }
    stems.split_off(1)
}

/// Without a last part in brackets, with any qualifiers after it.
fn without_last_part(label: &str) -> Option<&str> {
    let label = label.trim_end_matches(['&', ' ']).trim_end_matches(" const");
    let (open, close) = [('[', ']'), ('(', ')')].into_iter().find(|it| label.ends_with(it.1))?;
    let mut depth = 0;
    let is_start = |&(_, it): &(usize, char)| {
        depth += i32::from(it == close) - i32::from(it == open);
        depth == 0
    };
    let (start, _) = label.char_indices().rev().find(is_start)?;
    // A loop is not its function.
    let is_loop = label[start..].starts_with("[{") || label[start..].starts_with("[loop#");
    Some(label[..start].trim_end()).filter(|stem| !stem.is_empty() && !is_loop)
}

/// From each label that only `long` has to a shorter form of it that only `short` has. Several that
/// have one form are compared together, since nothing tells which of them the other side ran.
fn lengthened(long: &Names, short: &Names) -> Renames {
    let shortened = |label: &Arc<str>| {
        let stem = shorter(label)
            .into_iter()
            .filter(|it| !long.contains(*it))
            .find_map(|it| short.get(it))?;
        Some((label.clone(), stem.clone()))
    };
    long.difference(short).filter_map(shortened).collect()
}

/// The renames for the side before, and for that after.
pub fn renames(labels: &[Names; 2]) -> [Renames; 2] {
    let mut of_before = moved(labels);
    let before =
        Names::from_iter(labels[0].iter().map(|it| of_before.get(it).unwrap_or(it).clone()));
    let shortened = lengthened(&before, &labels[1]);
    for label in of_before.values_mut() {
        *label = shortened.get(label).unwrap_or(label).clone();
    }
    for (label, stem) in shortened {
        of_before.entry(label).or_insert(stem);
    }
    [of_before, lengthened(&labels[1], &before)]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The labels that only one side has, once they are matched.
    fn unmatched(before: &[&str], after: &[&str]) -> Vec<String> {
        let labels = [before, after].map(|all| Names::from_iter(all.iter().map(|&it| it.into())));
        let renames = renames(&labels);
        let [before, after] = [0, 1].map(|side| {
            let renamed = labels[side].iter().map(|it| renames[side].get(it).unwrap_or(it));
            BTreeSet::from_iter(renamed.map(|it| it.to_string()))
        });
        before.symmetric_difference(&after).cloned().collect()
    }

    #[test]
    fn labels_whose_lines_have_moved_are_the_same() {
        for (before, after) in [
            (
                "ompt_parallel [parallelism=2] [f at a.c:10]",
                "ompt_parallel [parallelism=2] [f at a.c:11]",
            ),
            ("ompt_work_loop [main+0x2a]", "ompt_work_loop [main+0x3f]"),
            ("solve [{12,5}-{20,9}]", "solve [{14,5}-{25,9}]"),
            ("[f][a.py:10]", "[f][a.py:99]"),
        ] {
            assert_eq!(unmatched(&[before, "main"], &[after, "main"]), [""; 0]);
        }
    }

    #[test]
    fn a_label_that_moves_to_the_line_of_another_is_not_taken_for_that() {
        let labels = [["a [f.c:9]", "a [f.c:10]"], ["a [f.c:10]", "a [f.c:11]"]];
        let [before, _] = renames(&labels.map(|all| all.into_iter().map(Arc::from).collect()));
        assert_eq!([&*before["a [f.c:9]"], &*before["a [f.c:10]"]], labels[1]);
        let (old, new) = (["a [f.c:10]", "a [f.c:30]"], ["a [f.c:5]", "a [f.c:13]", "a [f.c:33]"]);
        assert_eq!(unmatched(&old, &new), ["a [f.c:5]"]);
    }

    #[test]
    fn a_label_that_one_run_lengthened_is_the_same() {
        for (short, long) in [
            ("f", "f(int, void (*)(int)) const"),
            ("f", "f [libb.so]"),
            ("f(int)", "f(int) [a.c]"),
            ("update", "mesh.Grid.update"),
        ] {
            assert_eq!(unmatched(&[short], &[long]), [""; 0]);
            assert_eq!(unmatched(&[long], &[short]), [""; 0]);
        }
    }

    #[test]
    fn other_code_stays_apart() {
        assert_eq!(unmatched(&["f"], &["f", "f [libb.so]"]), ["f [libb.so]"]);
        assert_eq!(unmatched(&["f"], &["f [loop#0]"]).len(), 2);
        assert_eq!(unmatched(&["step 1", "a.so+0x10"], &["step 2", "a.so+0x20"]).len(), 4);
        let (old, new) = (["a [f.c:10]", "a [f.c:30]"], ["a [f.c:30]", "a [f.c:75]"]);
        assert_eq!(unmatched(&old, &new), ["a [f.c:10]", "a [f.c:75]"]);
        assert_eq!(unmatched(&["a [f at x.c:1]"], &["a [g at x.c:1]"]).len(), 2);
    }
}
