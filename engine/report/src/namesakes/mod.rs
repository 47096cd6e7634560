//! Keeps apart the functions of one label that lie in different files.
//!
//! Within a native file the collector has made the labels unique. Which files meet, in a run or in
//! the ranks of a job, is known only here. A function is told from those that came before it as soon
//! as it is named, and all get their final labels when the recording has been read.

mod records;
mod texts;

use std::sync::Arc;

use rocsys_config::Settings;
use rocsys_format::recording::Module;
use rocsys_profile::table::Table;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

pub use self::records::{Renamer, separate_for_totals};

/// Files that only start a program or serve it, by their names up to any dot.
#[rustfmt::skip]
const HELPER_PROGRAMS: &[&str] = &[
    "sh", "dash", "bash", "zsh", "ksh", "csh", "tcsh", "busybox", "env", "timeout", "time", "nice",
    "nohup", "setsid", "stdbuf", "taskset", "numactl", "xargs", "make", "mpirun", "mpiexec",
    "orterun", "orted", "prterun", "prted", "srun", "hydra_pmi_proxy", "ld-linux-x86-64", "[vdso]",
];

/// Where a function is from.
#[derive(Clone, Serialize, Deserialize)]
pub enum Origin {
    /// A file is known by either of these.
    Native { path: String, build_id: String },
    /// With its ever longer labels. No other function has the last.
    Script(Vec<String>),
}

impl Origin {
    fn of(module: &Module) -> Self {
        let build_id = module.build_id.iter().map(|byte| format!("{byte:02x}")).collect();
        Self::Native { path: module.path.clone(), build_id }
    }

    fn keys(&self) -> impl Iterator<Item = &str> {
        let keys = match self {
            Self::Native { path, build_id } => [Some(path), Some(build_id)],
            Self::Script(labels) => [labels.last(), None],
        };
        keys.into_iter().flatten().map(String::as_str).filter(|key| !key.is_empty())
    }

    fn file_name(&self) -> Option<&str> {
        if let Self::Native { path, .. } = self { path.rsplit('/').next() } else { None }
    }

    fn is_program(&self) -> bool {
        self.file_name().is_some_and(|name| !name.contains(".so") && !name.starts_with('['))
    }

    fn is_helper_program(&self) -> bool {
        self.file_name()
            .and_then(|name| name.split('.').next())
            .is_some_and(|it| HELPER_PROGRAMS.contains(&it))
    }

    /// From the shortest.
    fn longer_labels(&self, label: &str) -> Vec<String> {
        let (path, name) = match self {
            Self::Script(labels) => return labels.clone(),
            Self::Native { path, .. } => (path, self.file_name().unwrap_or_default()),
        };
        // Traces know a library by a link to it, and samples by its own longer name.
        let unversioned = name.find(".so.").map_or(name, |dot| &name[..dot + 3]);
        let tails = path.rmatch_indices('/').map(|(slash, _)| &path[slash + 1..]);
        let places =
            [unversioned.trim_matches(['[', ']'])].into_iter().chain(tails).chain([&**path]);
        places.map(|place| format!("{label} [{place}]")).collect()
    }
}

/// A function that has run.
#[derive(Clone)]
struct Function {
    /// As the collector gave it.
    label: Arc<str>,
    origin: u32,
    /// Samples have no regions, which a function could be taken for.
    is_traced: bool,
    shown: Arc<str>,
}

/// The functions of a rank, for the other ranks.
#[derive(Default, Serialize, Deserialize)]
pub struct FunctionList {
    main_program: Option<u32>,
    origins: Vec<Origin>,
    /// The label of each, its origin, and its final label if that is longer.
    functions: Vec<(String, u32, Option<String>)>,
    /// The labels of the traced functions that a region has too.
    reserved: Vec<(String, bool)>,
}

/// All functions so far, and what they are called.
#[derive(Clone, Default)]
pub struct Namesakes {
    origins: Vec<Origin>,
    origin_by_key: FxHashMap<String, u32>,
    /// The program that the run is about, once that is known.
    main_program: Option<u32>,
    functions: Vec<Function>,
    numbers: FxHashMap<(Arc<str>, u32), u32>,
    by_label: FxHashMap<Arc<str>, Vec<u32>>,
    /// The labels of regions, and whether each stands for the calls of a runtime's function.
    regions: FxHashMap<Arc<str>, bool>,
    /// The longer labels that have been given, each with the short one, and whether it is in a program.
    lengthened: FxHashMap<Arc<str>, (Arc<str>, bool)>,
}

impl Namesakes {
    fn add_origin(&mut self, origin: Origin) -> u32 {
        let known = origin.keys().find_map(|key| self.origin_by_key.get(key).copied());
        let number = known.unwrap_or(self.origins.len() as u32);
        for key in origin.keys() {
            self.origin_by_key.entry(key.into()).or_insert(number);
        }
        if known.is_none() {
            self.origins.push(origin);
        }
        number
    }

    /// Returns the function's number.
    fn add(&mut self, label: Arc<str>, origin: u32, is_traced: bool) -> u32 {
        if let Some(&number) = self.numbers.get(&(label.clone(), origin)) {
            self.functions[number as usize].is_traced |= is_traced;
            return number;
        }
        let number = self.functions.len() as u32;
        self.numbers.insert((label.clone(), origin), number);
        self.functions.push(Function {
            label: label.clone(),
            origin,
            is_traced,
            shown: label.clone(),
        });
        let namesakes = self.by_label.entry(label.clone()).or_default();
        namesakes.push(number);
        if namesakes.len() > 1 || self.yields_to_region(number) {
            let mut longer = self.origin(number).longer_labels(&label).into_iter();
            let is_free = |it: &String| **it != *label && !self.lengthened.contains_key(&**it);
            let free = longer.find(is_free).unwrap_or_else(|| format!("{label} [#{number}]"));
            self.show(number, free.into());
        }
        number
    }

    fn origin(&self, number: u32) -> &Origin {
        &self.origins[self.functions[number as usize].origin as usize]
    }

    fn show(&mut self, number: u32, shown: Arc<str>) {
        let is_in_program = self.origin(number).is_program();
        let function = &mut self.functions[number as usize];
        if shown != function.label {
            self.lengthened.insert(shown.clone(), (function.label.clone(), is_in_program));
        }
        function.shown = shown;
    }

    /// Each program has tracks of its own, so there its functions keep their short labels.
    fn label_on_timeline(&self, number: u32) -> &Arc<str> {
        let function = &self.functions[number as usize];
        if self.origin(number).is_program() { &function.label } else { &function.shown }
    }

    /// A library that wraps a runtime's function would otherwise count each of its calls again.
    fn yields_to_region(&self, number: u32) -> bool {
        let function = &self.functions[number as usize];
        let is_script = matches!(self.origin(number), Origin::Script(_));
        function.is_traced && self.regions.get(&function.label).is_some_and(|&it| it || is_script)
    }

    /// Takes the first program that does more than start another, or help a script for a moment.
    /// `durations` gives about how long the code of each origin was on a stack.
    fn choose_main_program(&mut self, durations: impl FnOnce(&Self) -> FxHashMap<u32, f64>) {
        const LEAST_SHARE: f64 = 0.2;
        let programs =
            (0..).zip(&self.origins).filter(|it| it.1.is_program() && !it.1.is_helper_program());
        let mut programs = Vec::from_iter(programs.map(|(number, _)| number));
        if programs.len() > 1 && self.main_program.is_none() {
            let durations = durations(self);
            let of = |program: &u32| durations.get(program).copied().unwrap_or(0.0);
            let longest = programs.iter().map(of).fold(0.0, f64::max);
            programs.retain(|program| of(program) >= LEAST_SHARE * longest);
        }
        self.main_program = self.main_program.or(programs.first().copied());
    }

    /// The function with the least keeps the short label, if no other has as little.
    fn precedence(&self, number: u32) -> u8 {
        match self.origin(number) {
            Origin::Script(_) => 0,
            _ if Some(self.functions[number as usize].origin) == self.main_program => 1,
            origin if !origin.is_helper_program() => 2,
            _ => 3,
        }
    }

    /// Gives each function the shortest label that tells it from all others.
    pub fn settle(&mut self) {
        self.lengthened.clear();
        let by_label = std::mem::take(&mut self.by_label);
        for (label, numbers) in &by_label {
            match numbers[..] {
                [only] if !self.yields_to_region(only) => self.show(only, label.clone()),
                _ => self.settle_label(label, numbers),
            }
        }
        self.by_label = by_label;
    }

    fn settle_label(&mut self, label: &Arc<str>, numbers: &[u32]) {
        let least = numbers.iter().map(|&number| self.precedence(number)).min();
        let first =
            Vec::from_iter(numbers.iter().filter(|&&it| Some(self.precedence(it)) == least));
        let keeper = if let [&only] = first[..] { Some(only) } else { None };
        let ladders =
            Vec::from_iter(numbers.iter().map(|&it| self.origin(it).longer_labels(label)));
        let mut uses = FxHashMap::<&str, u32>::default();
        for ladder in &ladders {
            FxHashSet::from_iter(ladder)
                .into_iter()
                .for_each(|it| *uses.entry(it).or_default() += 1);
        }
        for (&number, ladder) in numbers.iter().zip(&ladders) {
            let yields = self.yields_to_region(number);
            let is_own = |it: &&String| uses[it.as_str()] == 1 && !(yields && ***it == **label);
            let shown = match ladder.iter().find(is_own).or(ladder.last()) {
                Some(longer) if keeper != Some(number) || yields => longer.as_str().into(),
                _ => label.clone(),
            };
            self.show(number, shown);
        }
    }

    /// A process has files of its own, in which a program's labels need no more than that process does.
    pub fn within_process(&self, table: Table, settings: &Settings) -> Table {
        if !self.lengthened.values().any(|&(_, is_in_program)| is_in_program) {
            return table;
        }
        let mut uses = FxHashMap::<&str, u32>::default();
        for label in FxHashSet::from_iter(table.rows().iter().map(|row| &row.label)) {
            *uses.entry(self.lengthened.get(label).map_or(label, |it| &it.0)).or_default() += 1;
        }
        let mut rows = table.rows().to_vec();
        for row in &mut rows {
            if let Some((short, true)) = self.lengthened.get(&row.label)
                && uses[&**short] == 1
            {
                row.label = short.clone();
            }
        }
        Table::new(table.description().clone(), rows).shaped(&settings.tables)
    }

    pub fn function_list(&self) -> FunctionList {
        let describe = |it: &Function| {
            (it.label.to_string(), it.origin, (it.shown != it.label).then(|| it.shown.to_string()))
        };
        let yielding = (0..self.functions.len() as u32).filter(|&it| self.yields_to_region(it));
        let reserved = yielding.map(|it| &self.functions[it as usize].label);
        FunctionList {
            main_program: self.main_program,
            origins: self.origins.clone(),
            functions: self.functions.iter().map(describe).collect(),
            reserved: reserved.map(|label| (label.to_string(), self.regions[label])).collect(),
        }
    }

    /// Takes in the functions of a rank. Gives each one's number, and its longer label in that rank.
    pub fn add_function_list(&mut self, function_list: FunctionList) -> Vec<(u32, Option<String>)> {
        let origins =
            Vec::from_iter(function_list.origins.into_iter().map(|it| self.add_origin(it)));
        let main_program =
            function_list.main_program.and_then(|it| origins.get(it as usize).copied());
        self.main_program = self.main_program.or(main_program);
        self.regions.extend(
            function_list.reserved.into_iter().map(|(label, is_call)| (label.into(), is_call)),
        );
        let add = |(label, origin, shown): (String, u32, _)| {
            let is_traced = self.regions.contains_key(&*label);
            Some((self.add(label.into(), *origins.get(origin as usize)?, is_traced), shown))
        };
        function_list.functions.into_iter().filter_map(add).collect()
    }

    /// Whether a rank has given a function the label that it has among all ranks.
    pub fn is_final(&self, (number, longer): &(u32, Option<String>)) -> bool {
        let function = &self.functions[*number as usize];
        // The loader has copies of the C library's functions, which are worth no second reading.
        let origin = self.origin(*number);
        origin.is_helper_program() && !origin.is_program()
            || longer.as_deref().unwrap_or(&function.label) == &*function.shown
    }
}
