//! Puts the workers of OpenMP below the call that opened their region, and shows a thread that spins
//! in OpenMP or MPI as waiting there.

use std::sync::Arc;

use rocsys_format::recording::stand_in;
use rustc_hash::FxHashMap;

use super::{Namer, Resolved, Ticked};
use crate::instrument::is_c_library;
use crate::openmp::{Activity, Moment, Teams};
use crate::sample::modules::Module;
use crate::sample::unwind::{Frame, Stack};

const MPI_LIBRARIES: [&str; 4] = ["libmpi", "libpmpi", "libopen-pal", "mca_"];
const OPENMP_LIBRARIES: [&str; 4] = ["libgomp", "libomp.", "libomp-", "libiomp5"];
/// The calls of MPI with one of these in their names may wait for another rank.
const WAITING_CALLS: [&str; 17] = [
    "wait",
    "test",
    "send",
    "recv",
    "probe",
    "barrier",
    "bcast",
    "reduce",
    "gather",
    "scatter",
    "alltoall",
    "scan",
    "win_fence",
    "win_flush",
    "lock",
    "comm_dup",
    "comm_split",
];
/// Inside those, functions or libraries with one of these in their names work on the data.
const DATA_MOVERS: [&str; 8] =
    ["memcpy", "memmove", "process_vm_", "_op_", "pack", "convertor", "MPIR_SUM", "MPIR_Typerep"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Library {
    OpenMp,
    Mpi,
    /// The C library or the vDSO.
    System,
    Other,
}

/// What a frame is to the runtimes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Code {
    /// With the number of its module, if it has one.
    Program(Option<u32>),
    /// The C library, the vDSO or a stand-in.
    System {
        moves_data: bool,
    },
    OpenMp {
        has_name: bool,
    },
    Mpi {
        moves_data: bool,
        may_wait: bool,
    },
}

fn may_wait(function: &str) -> bool {
    let Some(call) = function.trim_start_matches('P').strip_prefix("MPI_") else { return false };
    let call = call.to_lowercase();
    WAITING_CALLS.iter().any(|it| call.contains(it))
        && !["file_", "reduce_local"].iter().any(|it| call.starts_with(it))
        && (!call.starts_with('i') || call.ends_with("probe"))
        && !call.ends_with("_init")
}

impl Code {
    fn of(module: &Module, library: Library, address: u64) -> Self {
        let name = || module.image.as_ref().map_or(String::new(), |it| it.function(address).name);
        let moves_data = |name: &str| {
            let file = module.path.file_name().unwrap_or_default().to_string_lossy();
            DATA_MOVERS.iter().any(|it| name.contains(it) || file.contains(it))
        };
        match library {
            Library::OpenMp => Self::OpenMp { has_name: !name().contains("+0x") },
            Library::Mpi => {
                Self::Mpi { moves_data: moves_data(&name()), may_wait: may_wait(&name()) }
            }
            Library::System => Self::System { moves_data: moves_data(&name()) },
            Library::Other => Self::Program(Some(module.number)),
        }
    }

    fn is_of_openmp(self) -> bool {
        matches!(self, Self::OpenMp { .. })
    }
}

#[derive(Default)]
pub struct Runtimes {
    /// Without them, the stacks stay as they are.
    teams: Option<Arc<Teams>>,
    /// By the numbers of the modules.
    libraries: Vec<Library>,
    /// By the numbers of the locations.
    codes: FxHashMap<u32, Code>,
    /// By their ids, from 1.
    call_paths: Vec<Arc<Stack>>,
    /// The location of each label.
    regions: FxHashMap<Arc<str>, u32>,
}

impl Runtimes {
    pub fn new(teams: Option<Arc<Teams>>) -> Self {
        Self { teams, ..Self::default() }
    }

    pub fn add_module(&mut self, module: &Module) {
        let file = module.path.file_name().unwrap_or_default().to_string_lossy();
        let is_among = |stems: &[&str]| stems.iter().any(|it| file.starts_with(it));
        self.libraries.push(match () {
            () if is_among(&OPENMP_LIBRARIES) => Library::OpenMp,
            () if is_among(&MPI_LIBRARIES) => Library::Mpi,
            () if is_c_library(&module.path) || file == "[vdso]" => Library::System,
            () => Library::Other,
        });
    }

    pub fn add_call_path(&mut self, stack: Stack) {
        self.call_paths.push(stack.into());
    }

    pub fn forget(&self, tid: u32) {
        if let Some(teams) = &self.teams {
            teams.forget(tid);
        }
    }

    fn is_in(&self, stack: &Stack, library: Library) -> bool {
        let is_in_library = |frame: &Frame| matches!(*frame, Frame::InFile { module, .. } if self.libraries[module as usize] == library);
        self.teams.is_some() && stack.frames.iter().any(is_in_library)
    }

    /// A worker sleeps through the end of its region. Returns the ticks before that.
    pub fn before_end_of_team(&self, pid: u32, ticked: Ticked, stack: &Stack) -> Option<Ticked> {
        let teams = self
            .teams
            .as_ref()
            .filter(|_| stack.is_blocked && self.is_in(stack, Library::OpenMp))?;
        let end_ns = teams.at(pid, ticked.tid, ticked.time_ns)?.end_ns;
        let begin_ns = ticked.time_ns.saturating_sub(ticked.value);
        let part = end_ns.checked_sub(begin_ns)? as f64 / ticked.value.max(1) as f64;
        let count = (part * ticked.count as f64).round() as u64;
        (end_ns <= ticked.time_ns && count > 0)
            .then(|| Ticked { time_ns: end_ns.saturating_sub(1), ..ticked.with_count(count) })
    }

    /// The frames of Python have no entry.
    fn code(&self, location: u32) -> Code {
        self.codes.get(&location).copied().unwrap_or(Code::Program(None))
    }

    /// The number of frames up to the last that is neither the system's nor OpenMP's.
    fn own_depth(&self, path: &[u32]) -> usize {
        let is_own = |&it: &u32| matches!(self.code(it), Code::Program(_) | Code::Mpi { .. });
        path.iter().rposition(is_own).map_or(0, |last| last + 1)
    }

    /// Those frames without the runtime's. A worker's begin below the runtime.
    fn own_frames(&self, path: &[u32], is_of_worker: bool) -> Vec<u32> {
        let frames = path[..self.own_depth(path)].iter().copied();
        let frames = frames.skip_while(|&it| is_of_worker && !self.code(it).is_of_openmp());
        frames.filter(|&it| !self.code(it).is_of_openmp()).collect()
    }

    /// MPI libraries poll, so all in a call that can wait is waiting, except the work on its data.
    fn place_in_mpi(&self, stack: &Stack, Resolved { path, top, .. }: &mut Resolved) {
        let is_call = |&it: &u32| matches!(self.code(it), Code::Mpi { may_wait: true, .. });
        let Some(call) = path.iter().position(is_call) else { return };
        let (callers, callees) = path.split_at(call);
        let is_work = |&location: &u32| match self.code(location) {
            Code::System { moves_data } | Code::Mpi { moves_data, .. } => moves_data,
            // The program's own reduction or error handler has been called.
            code => callers.iter().any(|&it| self.code(it) == code),
        };
        if !callees.iter().any(is_work) {
            path.truncate(call + 1);
            *top = (!stack.is_blocked).then_some(stand_in::SPINNING);
        }
    }
}

impl Namer {
    fn learn_codes(&mut self, pid: u32, stack: &Stack) {
        let cut = stack.is_cut.then_some(Frame::StandIn(stand_in::CUT));
        for frame in stack.frames.iter().copied().chain(cut) {
            let location = self.locations.number(pid, frame, &mut self.unwritten);
            self.runtimes.codes.entry(location).or_insert_with(|| match frame {
                Frame::InFile { module, address } => {
                    let library = self.runtimes.libraries[module as usize];
                    Code::of(self.locations.module(module), library, address)
                }
                Frame::Generated { .. } => Code::Program(None),
                Frame::StandIn(_) => Code::System { moves_data: false },
            });
        }
    }

    /// The frames that opened a worker's regions, if all are known.
    fn callers_of_team(&mut self, pid: u32, ticked: Ticked, moment: &Moment) -> Option<Vec<u32>> {
        let mut callers = Vec::new();
        for (depth, id) in moment.call_paths.iter().enumerate() {
            let stack = self.runtimes.call_paths.get(id.checked_sub(1)? as usize)?.clone();
            self.learn_codes(pid, &stack);
            let path = match depth {
                0 => self.frames_of(pid, Ticked { tid: moment.master_tid, ..ticked }, &stack),
                _ => self.locations_of(pid, &stack),
            };
            callers.extend(self.runtimes.own_frames(&path, depth > 0));
        }
        (!callers.is_empty()).then_some(callers)
    }

    fn location_of_region(&mut self, label: Arc<str>) -> u32 {
        let regions = self.runtimes.regions.entry(label);
        *regions.or_insert_with_key(|label| self.locations.of_label(label, &mut self.unwritten))
    }

    fn place_in_openmp(&mut self, pid: u32, stack: &Stack, sample: &mut Resolved) -> Option<()> {
        let Resolved { ticked, path, top } = sample;
        let first = path.iter().position(|&it| self.runtimes.code(it).is_of_openmp())?;
        let teams = self.runtimes.teams.as_ref()?;
        let moment = teams.at(pid, ticked.tid, ticked.time_ns);
        let depth = self.runtimes.own_depth(path);
        let Some(moment) = moment.filter(|it| !matches!(it.activity, Activity::Idle)) else {
            // With none of the program's frames, it is a worker, if only before its first region.
            if depth == 0 && !stack.is_cut && teams.has_any() {
                let idle = Frame::StandIn(stand_in::IDLE);
                (*path, *top) = (vec![self.locations.number(0, idle, &mut self.unwritten)], None);
            } else if self.runtimes.code(path[first]) == (Code::OpenMp { has_name: true }) {
                // The function that the program has called says more than the offsets below it.
                path.retain(|&it| self.runtimes.code(it) != Code::OpenMp { has_name: false });
            }
            return Some(());
        };
        let callers = self.callers_of_team(pid, *ticked, &moment).filter(|_| !stack.is_cut);
        let (is_placed, runtimes) = (callers.is_some(), &self.runtimes);
        let mut placed = callers.unwrap_or_default();
        placed.extend(runtimes.own_frames(path, is_placed));
        // What follows is a call of the C library, of the runtime, or of one by the other.
        let rest = &path[if is_placed { depth.max(first) } else { depth }..];
        let (outside, inside) =
            rest.split_at(rest.iter().take_while(|&&it| !runtimes.code(it).is_of_openmp()).count());
        let is_nameless = |it: &u32| runtimes.code(*it) == Code::OpenMp { has_name: false };
        let named = Vec::from_iter(inside.iter().copied().filter(|it| !is_nameless(it)));
        let lacks_entry = inside.first().is_some_and(is_nameless);
        placed.extend(outside);
        match moment.activity {
            Activity::Waiting(label) if !inside.is_empty() => {
                placed.push(self.location_of_region(label));
                *top = (!stack.is_blocked).then_some(stand_in::SPINNING);
            }
            Activity::Working(label) if lacks_entry => {
                placed.push(self.location_of_region(label));
                placed.extend(named);
            }
            _ => placed.extend(named),
        }
        *path = placed;
        Some(())
    }

    pub(super) fn place_in_runtimes(&mut self, pid: u32, stack: &Stack, sample: &mut Resolved) {
        let [is_in_openmp, is_in_mpi] =
            [Library::OpenMp, Library::Mpi].map(|library| self.runtimes.is_in(stack, library));
        if is_in_openmp || is_in_mpi {
            self.learn_codes(pid, stack);
        }
        if is_in_openmp {
            self.place_in_openmp(pid, stack, sample);
        }
        if is_in_mpi {
            self.runtimes.place_in_mpi(stack, sample);
        }
    }
}
