//! The recording, as the threads that drain rings share it.

use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};

use rocsys_abi::Category;
use rocsys_abi::names::Names;
use rocsys_abi::ring::COUNTS;
use rocsys_abi::runtimes::Derived;
use rocsys_config::Settings;
use rocsys_format::manifest::{Probe, Role};
use rocsys_format::recording::{Calls, Coverage, Function, Functions, Record, Visits};
use rustc_hash::FxHashMap;

use super::Costs;
use super::call::Call;
use super::places::Places;
use super::team_paths::TeamPaths;
use crate::code::WorkTally;
use crate::instrument::{Installer, Library};
use crate::openmp::Teams;
use crate::output::{Output, Retention};
use crate::resources::Tracker;
use crate::{lock, python};

const UNNAMED: u32 = u32::MAX;
/// Keeps a record of names well within the size of a chunk.
const NAMES_PER_RECORD: usize = 1000;
const VISITS_PER_RECORD: usize = 100_000;
/// Visits are written rarely, since a program that goes on visits the same points again.
const VISITS_NS: u64 = 5_000_000_000;

/// What becomes of the events with one id.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Timed,
    /// With its place among a thread's counts.
    Counted(u16),
    Loop,
    /// With its number in the recording.
    Point(u32),
}

/// What draining needs to know of a function or a loop.
struct Known {
    /// Its number in the recording, from its first call for as long as it is timed.
    number: AtomicU32,
    entry_stack_offset: u32,
    frame_bytes: u32,
}

impl Known {
    #[inline]
    fn call(&self, id: u32, number: u32) -> Call {
        Call { id, number, frame_bytes: self.frame_bytes, stack_offset: self.entry_stack_offset }
    }
}

/// What draining needs to know of the name of a region or a note.
#[derive(Clone, Copy)]
pub struct Named {
    pub number: u32,
    pub category: Category,
    /// The id whose pop ends its region.
    pub closer: u32,
    /// Whether a list of calls leaves it out.
    pub is_rejected: bool,
    /// Whether it is one of `SELECTED_REGIONS`.
    pub is_selected: bool,
}

#[derive(Default)]
struct Naming {
    unwritten: Vec<Function>,
    /// By their numbers: the id of each that is a function or a loop.
    ids: Vec<Option<u32>>,
    /// By the id in events.
    texts: FxHashMap<u32, Named>,
    /// The labels of OpenMP's regions, by their numbers.
    of_openmp: FxHashMap<u32, String>,
    places: Places,
    callees: python::Callees,
    /// What `place` has given, by id.
    described: FxHashMap<u32, String>,
}

pub struct Sink {
    installer: Arc<Installer>,
    /// In the order of their ids.
    libraries: Vec<&'static Library>,
    /// How many of them the first record has.
    listed: usize,
    /// Both by the id in events.
    functions: Vec<Known>,
    uses: Vec<Use>,
    /// The id and number of the function at each place among a thread's counts.
    counted: Vec<(u32, u32)>,
    /// Those of each coverage point that are not written yet.
    visits: Vec<AtomicU64>,
    /// When to write them next.
    visits_due_ns: u64,
    has_coverage: bool,
    settings: Settings,
    naming: Mutex<Naming>,
    pub output: Output,
    pub costs: Costs,
    /// If there are samples.
    pub python: Option<Arc<python::Stacks>>,
    pub teams: Option<Arc<Teams>>,
    pub team_paths: TeamPaths,
    pub work: Mutex<WorkTally>,
    /// If the heap or files are recorded.
    pub resources: Option<Tracker>,
}

impl Naming {
    fn add(&mut self, function: Function, id: Option<u32>, output: &Output) -> u32 {
        self.unwritten.push(function);
        if self.unwritten.len() >= NAMES_PER_RECORD {
            self.write(output);
        }
        self.ids.push(id);
        self.ids.len() as u32 - 1
    }

    fn write(&mut self, output: &Output) {
        if !self.unwritten.is_empty() {
            let functions = std::mem::take(&mut self.unwritten);
            output.write(Record::Functions(Functions { functions }));
        }
    }
}

impl Sink {
    pub fn new(
        output: Output,
        installer: Arc<Installer>,
        listed: usize,
        costs: Costs,
        settings: &Settings,
    ) -> Self {
        let (libraries, functions, uses, counted, visits, naming) = Default::default();
        let has_coverage = settings.heeds_embedded_coverage();
        // A bounded recording could drop none of these records.
        let is_bounded = Retention::is_flight_in(settings) || settings.recording.max_mb.0 > 0.0;
        let visits_due_ns = if is_bounded { u64::MAX } else { 0 };
        Self {
            python: None,
            teams: None,
            team_paths: TeamPaths::default(),
            work: Mutex::default(),
            resources: None,
            installer,
            libraries,
            listed,
            functions,
            uses,
            counted,
            visits,
            visits_due_ns,
            has_coverage,
            settings: settings.clone(),
            naming,
            output,
            costs,
        }
    }

    /// Takes in the libraries that have been loaded since the last call.
    pub fn catch_up(&mut self) {
        while let Some(library) = self.installer.instrumentation.library(self.libraries.len()) {
            if self.libraries.len() >= self.listed {
                self.output.write(Record::Module(library.record()));
            }
            self.libraries.push(library);
            let (probes, points, first_point) =
                (&library.manifest.probes, &library.manifest.points, self.visits.len() as u32);
            self.functions.extend(probes.iter().map(|probe| Known {
                number: UNNAMED.into(),
                entry_stack_offset: probe.stack_offset,
                frame_bytes: probe.frame_bytes,
            }));
            self.uses.extend(probes.iter().map(|probe| match probe.role() {
                Role::Function => Use::Timed,
                Role::Loop => Use::Loop,
                Role::Point => Use::Point(first_point + probe.point),
            }));
            self.visits.resize_with(self.visits.len() + points.len(), AtomicU64::default);
            for points in points.chunks(NAMES_PER_RECORD).filter(|_| self.has_coverage) {
                self.output.write(Record::Coverage(Coverage {
                    points: points.into(),
                    visits: Vec::new(),
                }));
            }
        }
    }

    #[inline]
    pub fn use_of(&self, id: u32) -> Option<Use> {
        self.uses.get(id as usize).copied()
    }

    /// The library that has this id, and the index of its probe there.
    pub fn owner(&self, id: u32) -> (&'static Library, usize) {
        let library = self.libraries[self.libraries.partition_point(|it| it.ids().end <= id)];
        (library, (id - library.ids().start) as usize)
    }

    /// The id of the function with this number, if overhead control may stop timing it.
    pub fn countable(&self, number: u32) -> Option<u32> {
        let id = (*lock(&self.naming).ids.get(number as usize)?)?;
        let (library, index) = self.owner(id);
        let is_countable =
            library.manifest.probes[index].may_be_counted && !library.must_be_timed.load(Relaxed);
        (is_countable && self.use_of(id) == Some(Use::Timed) && self.counted.len() < COUNTS)
            .then_some(id)
    }

    /// From now on, no call of this function begins in the steps. Returns its place.
    pub fn stop_timing(&mut self, number: u32) -> Option<u16> {
        let (id, place) = (self.countable(number)?, self.counted.len() as u16);
        self.counted.push((id, number));
        self.uses[id as usize] = Use::Counted(place);
        self.functions[id as usize].number = UNNAMED.into();
        Some(place)
    }

    /// The id and number of the function at each place among a thread's counts.
    pub fn counted(&self) -> &[(u32, u32)] {
        &self.counted
    }

    #[inline]
    pub fn visit(&self, point: u32, count: u64) {
        self.visits[point as usize].fetch_add(count, Relaxed);
    }

    /// Takes in what a thread has added to its counters of basic blocks, by their numbers in order.
    /// For work, that must be all that it ever added.
    pub fn add_counters(&self, thread: (u32, u32), counters: &[(usize, u64)]) {
        for library in &self.libraries {
            let (numbers, Some(module)) = (library.counters(), library.module()) else { continue };
            let [from, to] = [numbers.start, numbers.end]
                .map(|number| counters.partition_point(|it| it.0 < number as usize));
            let own = counters[from..to].iter().map(|it| (it.0 - numbers.start as usize, it.1));
            if module.selector.options.work {
                lock(&self.work).add(library, thread, &Vec::from_iter(own));
                continue;
            }
            for (probe, count) in own.filter_map(|it| Some((module.probe_of_point(it.0)?, it.1))) {
                if let Some(Use::Point(point)) = self.use_of(library.ids().start + probe as u32) {
                    self.visit(point, count);
                }
            }
        }
    }

    pub fn write_work(&self) {
        std::mem::take(&mut *lock(&self.work)).write(&self.output, &self.settings);
    }

    /// Whether visits are counted, and are to be written now.
    pub fn wants_visits(&self, is_urgent: bool, now_ns: u64) -> bool {
        let counts_visits = self.has_coverage && !self.settings.selection.counts_work;
        counts_visits && (is_urgent || now_ns >= self.visits_due_ns)
    }

    pub fn write_visits(&mut self, is_urgent: bool, now_ns: u64) {
        if self.wants_visits(is_urgent, now_ns) {
            self.visits_due_ns = self.visits_due_ns.max(now_ns + VISITS_NS);
            let all = (0..)
                .zip(&self.visits)
                .map(|(point, count)| Visits { point, count: count.swap(0, Relaxed) });
            for visits in Vec::from_iter(all.filter(|it| it.count > 0)).chunks(VISITS_PER_RECORD) {
                self.output.write(Record::Coverage(Coverage {
                    points: Vec::new(),
                    visits: visits.into(),
                }));
            }
        }
    }

    /// Gives a function that describes a call of a function that has been called before.
    #[inline]
    pub fn familiar_calls(&self) -> impl Fn(u32) -> Option<Call> {
        let functions = self.functions.as_slice();
        move |id| {
            let known = functions.get(id as usize)?;
            Some(known.call(id, known.number.load(Acquire))).filter(|call| call.number != UNNAMED)
        }
    }

    /// Describes a call, if there is such a function. Only those that are called get a name in
    /// the recording.
    pub fn call(&self, id: u32) -> Option<Call> {
        self.familiar_calls()(id).or_else(|| {
            let known = self.functions.get(id as usize)?;
            Some(known.call(id, self.name(id, known)))
        })
    }

    /// The number of a function that has been called.
    pub fn number_of(&self, id: u32) -> Option<u32> {
        match self.use_of(id)? {
            Use::Counted(place) => Some(self.counted[usize::from(place)].1),
            _ => self.familiar_calls()(id).map(|call| call.number),
        }
    }

    /// Whether workers lie below the call that opened their region.
    pub fn links_teams(&self) -> bool {
        self.settings.defaults.links_teams()
    }

    /// Gives another number to the implicit task with this one, for when it has these callers.
    pub fn name_task(&self, task: u32, callers: &[u32]) -> u32 {
        let mut naming = lock(&self.naming);
        let Some(label) = naming.of_openmp.get(&task).cloned() else { return task };
        let (category, callers) = (Category::OMPT.name().into(), callers.into());
        let function = Function { label: label.clone(), category, callers, ..Function::default() };
        let number = naming.add(function, None, &self.output);
        if let Some(teams) = &self.teams {
            teams.add_region(number, &label);
        }
        number
    }

    #[cold]
    fn name(&self, id: u32, known: &Known) -> u32 {
        let (library, index) = self.owner(id);
        let Probe { address, .. } = library.manifest.probes[index];
        let function = Function {
            label: library.label(index),
            module: library.number,
            address: address.into(),
            ..Function::default()
        };
        let mut naming = lock(&self.naming);
        if known.number.load(Acquire) == UNNAMED {
            known.number.store(naming.add(function, Some(id), &self.output), Release);
        }
        known.number.load(Acquire)
    }

    fn rejects(&self, category: Category, label: &str) -> bool {
        let (settings, name) = (&self.settings, label.split([' ', '(']).next().unwrap_or(label));
        let (permitted, rejected) = match category {
            Category::MPI => {
                (&settings.runtimes.allowed_mpi_calls.0, &settings.runtimes.denied_mpi_calls.0[..])
            }
            Category::RCCL => {
                (&settings.gpu.allowed_rccl_calls.0, &settings.gpu.denied_rccl_calls.0[..])
            }
            Category::HSA => (&settings.gpu.allowed_hsa_calls.0, &[][..]),
            _ => return false,
        };
        let is_among = |names: &[String]| names.iter().any(|it| it.eq_ignore_ascii_case(name));
        !permitted.is_empty() && !is_among(permitted) || is_among(rejected)
    }

    /// The function and line at the address of the derived name with this id.
    pub fn place(&self, id: u32, names: Names<'_>) -> String {
        let Naming { places, described, .. } = &mut *lock(&self.naming);
        let mut describe = || {
            let derived = Derived::from_bytes(&names.read(id)?.1)?;
            places.of(&derived, &self.installer).or(Some(format!("{:#x}", derived.address)))
        };
        described.entry(id).or_insert_with(|| describe().unwrap_or_else(|| "?".into())).clone()
    }

    /// Gives a number to the text with this id, if there is one.
    #[cold]
    pub fn name_text(&self, id: u32, names: Names<'_>) -> Option<Named> {
        let mut naming = lock(&self.naming);
        naming.texts.get(&id).copied().or_else(|| {
            let (category, text) = names.read(id)?;
            let derived = Derived::from_bytes(&text).filter(|_| category == Derived::CATEGORY);
            let (category, text) =
                derived.map_or(Some((category, text)), |it| names.read(it.stem))?;
            let category = Category::from_number(category)?;
            let of_python = match category {
                Category::PYTHON => Some(naming.callees.calls(id, &text, names)?),
                _ => None,
            };
            let mut label = match category {
                Category::PYTHON => of_python.as_ref()?.label().into(),
                Category::DEVICE_HIP | Category::DEVICE_CUDA => {
                    naming.places.of_kernel(&text, &self.installer)
                }
                _ => String::from_utf8_lossy(&text).into_owned(),
            };
            derived.inspect(|derived| naming.places.complete(&mut label, derived, &self.installer));
            let is_rejected = self.rejects(category, &label)
                || of_python.as_ref().is_some_and(python::Calls::are_for_calibration);
            let is_selected =
                self.settings.tracing.selected_regions.split(',').any(|name| name.trim() == label);
            let closer = derived.map_or(id, |derived| derived.closer);
            let longer_labels = of_python.as_ref().map_or(Vec::new(), python::Calls::longer_labels);
            let of_openmp = (category == Category::OMPT).then(|| label.clone());
            let category_name = category.name().into();
            let number = naming.add(
                Function { label, longer_labels, category: category_name, ..Function::default() },
                None,
                &self.output,
            );
            if let Some((teams, label)) = self.teams.as_ref().zip(of_openmp.as_ref()) {
                teams.add_region(number, label);
            }
            naming.of_openmp.extend(of_openmp.map(|label| (number, label)));
            if let Some((stacks, calls)) = self.python.as_ref().zip(of_python) {
                stacks.add_calls(number, calls);
            }
            Some(*naming.texts.entry(id).or_insert(Named {
                number,
                category,
                closer,
                is_rejected,
                is_selected,
            }))
        })
    }

    /// Writes steps among which `entered` calls begin.
    pub fn write_calls(&self, calls: io::Result<Calls>, entered: u64) {
        lock(&self.naming).write(&self.output);
        let calls = calls.map_err(|error| self.output.fail(error));
        self.output.write_calls(calls.unwrap_or_default(), entered);
    }

    pub fn lose(&self, cause: &str, count: u64) {
        self.output.lose(cause, count);
    }
}
