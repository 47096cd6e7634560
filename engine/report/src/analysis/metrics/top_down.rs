//! Top-down: what the slots of the pipeline went to, and what that means.

use super::functions::Values;

/// A kind of slot.
#[derive(Clone, Copy, PartialEq)]
pub struct Kind {
    pub title: &'static str,
    pub letter: char,
    metric: &'static str,
}

const fn kind(title: &'static str, letter: char, metric: &'static str) -> Kind {
    Kind { title, letter, metric }
}

const RETIRING: Kind = kind("retiring", 'R', "retiring");
const SPECULATION: Kind = kind("bad speculation", 'S', "bad_speculation");
const FRONT_END: Kind = kind("front end", 'F', "frontend_bound");
const BACK_END: Kind = kind("back end", 'B', "backend_bound");
const MEMORY: Kind = kind("memory", 'M', "memory_bound");
const CORE: Kind = kind("core", 'C', "core_bound");
const SIBLING: Kind = kind("the core's other thread", 'T', "smt_contention");
pub const KINDS: [Kind; 7] = [RETIRING, SPECULATION, FRONT_END, BACK_END, MEMORY, CORE, SIBLING];

/// The bar of one function.
pub struct Bar {
    pub name: String,
    /// Each with its percentage of the slots.
    pub parts: Vec<(Kind, f64)>,
    pub meaning: String,
}

fn advice(kind: Kind, values: &Values) -> &'static str {
    let exceeds = |first, second| values.get(first) > values.get(second);
    match kind {
        RETIRING if exceeds("heavy_operations", "light_operations") => {
            "it is busy with microcoded instructions; look for denormals, gathers and string instructions"
        }
        RETIRING => {
            "the pipeline is busy with useful work; only fewer instructions help, as from vectorising"
        }
        SPECULATION if exceeds("machine_clears", "branch_mispredicts") => {
            "the pipeline is often restarted; look for false sharing between threads"
        }
        SPECULATION => "branches are mispredicted; make them regular, or compute without them",
        FRONT_END if exceeds("fetch_bandwidth", "fetch_latency") => {
            "decoding cannot keep up; make the hot loop smaller, with fewer taken branches"
        }
        FRONT_END => {
            "it waits for instructions; make the hot code smaller, or build it with a profile"
        }
        MEMORY => "it waits for data; use it while it is in the cache, and read it in order",
        CORE => "it waits for execution units; shorten chains of dependencies, and avoid divisions",
        BACK_END => "it waits for data or for execution units; the groups L3 and MEM tell which",
        _ => "the other thread of the core takes the slots; try one thread for each core",
    }
}

impl Bar {
    /// `None` unless the values have all of the first level.
    pub fn of(name: &str, values: &Values) -> Option<Self> {
        let part = |kind: Kind| Some((kind, values.get(kind.metric)?.clamp(0.0, 100.0)));
        let whole = [RETIRING, SPECULATION, FRONT_END, BACK_END].map(part);
        let mut parts = whole.into_iter().collect::<Option<Vec<_>>>()?;
        if let Some((memory, core)) = part(MEMORY).zip(part(CORE)) {
            parts.splice(3.., [memory, core]);
        }
        parts.extend(part(SIBLING).filter(|it| it.1 >= 0.5));
        let &(largest, percent) = parts.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
        let meaning = match parts.iter().map(|it| it.1).sum::<f64>() {
            80.0..120.0 => format!("{percent:.0}% {}: {}", largest.title, advice(largest, values)),
            sum => format!(
                "not to be trusted, since the parts add up to {sum:.0}%; run for longer, or try `rocsys avail --verify`"
            ),
        };
        (percent > 0.0).then(|| Self { name: name.into(), parts, meaning })
    }

    /// The parts as fractions that add up to 1, which estimates need not do.
    pub fn fractions(&self) -> impl Iterator<Item = (Kind, f64)> {
        let sum: f64 = self.parts.iter().map(|it| it.1).sum();
        self.parts.iter().map(move |&(kind, percent)| (kind, percent / sum))
    }

    pub fn letters(&self, width: usize) -> String {
        let (mut text, mut end) = (String::new(), 0.0);
        for (kind, fraction) in self.fractions() {
            end += fraction * width as f64;
            text.extend(std::iter::repeat_n(
                kind.letter,
                (end.round() as usize).saturating_sub(text.len()),
            ));
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bar(values: &[(&str, f64)]) -> Option<Bar> {
        Bar::of("f", &values.iter().map(|&(name, value)| (name.into(), value)).collect())
    }

    #[test]
    fn the_back_end_is_split_where_that_is_known_and_the_largest_part_gives_the_meaning() {
        let first = [
            ("retiring", 30.0),
            ("bad_speculation", -1.0),
            ("frontend_bound", 10.0),
            ("backend_bound", 60.0),
        ];
        assert_eq!(bar(&first).unwrap().letters(10), "RRRFBBBBBB");
        let split =
            bar(&[&first[..], &[("memory_bound", 40.0), ("core_bound", 20.0)]].concat()).unwrap();
        assert_eq!(split.letters(10), "RRRFMMMMCC");
        assert!(split.meaning.starts_with("40% memory: it waits for data"));
        assert!(bar(&first[1..]).is_none());
        let too_many = bar(&[&first[..], &[("smt_contention", 50.0)]].concat()).unwrap();
        assert!(too_many.meaning.contains("add up to 150%"));
    }
}
