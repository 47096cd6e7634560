//! Gets the guest into a program, and holds the program until the recording begins.

mod child;
mod descriptors;
mod guest;
mod images;
mod memory;
mod signals;
mod spawn;
mod subject;
mod witness;

use std::ffi::OsStr;
use std::fs;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{SystemTime, UNIX_EPOCH};

use libc::{STDERR_FILENO, STDOUT_FILENO};
use rocsys_core::recorder::Category;
use rocsys_core::{Progress, Settings};
use rocsys_format::recording::{Process, SampledProcess};

pub use guest::Guest;
pub use images::{Images, path_to};
pub use memory::{Memory, anonymous_file};
pub use signals::exit_like;
pub use subject::{Farewell, Subject};

use self::child::Child;
use self::descriptors::Limit;
use self::spawn::{Gate, WithGuest};
use crate::collect::{Clock, Collector, Observers, Output, Policy, Retention, Sink, Sweep};
use crate::instrument::{Later, Stubs};
use crate::measures::{Measures, Needs};
use crate::sample::{self, Prepared, Sampler};
use crate::{Error, Instrumentation, LoadedModule, Program, context, monitor, procfs, program};

const LIMITS: &str = "raise the limits on file size and open files (ulimit -f, ulimit -n)";

fn system(action: &'static str, remedy: &'static str) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::System { action, source, remedy }
}

pub fn limited(action: &'static str) -> impl FnOnce(io::Error) -> Error {
    system(action, LIMITS)
}

fn no_thread(source: io::Error) -> Error {
    system("start a thread", "raise the limit on processes (ulimit -u)")(source)
}

/// What must be there before the guest is.
struct Equipment {
    policy: Policy,
    clock: Clock,
    memory: Memory,
    images: Images,
    image_paths: Vec<PathBuf>,
    sampler: Option<Prepared>,
}

impl Equipment {
    fn new(settings: &Settings, joined: Option<u32>) -> Result<Self, Error> {
        monitor::Plan::check(settings)?;
        let (policy, needs, clock) =
            (Policy::new(settings)?, Needs::of(settings)?, Clock::new(settings.event_clock));
        let memory = Memory::create(clock.uses_tsc()).map_err(limited("create shared memory"))?;
        let images = Images::unpack(&needs).map_err(limited("unpack the guest library"))?;
        let image_paths = images.paths().map_err(system("read /proc", "mount it"))?;
        let sampler = settings.use_sampling.then(|| Prepared::new(settings, joined)).transpose()?;
        Ok(Self { policy, clock, memory, images, image_paths, sampler })
    }
}

/// What keeps the program from running.
enum Hold {
    Guest(Guest),
    /// For a program into which nothing can be loaded, with its path.
    Gate(Gate, PathBuf),
}

/// A program that waits for the recording to begin. If it was launched, dropping this ends it.
pub struct Held {
    subject: Subject,
    hold: Hold,
    equipment: Equipment,
    sampler: Option<Sampler>,
    /// Kept only if the program is sampled.
    stubs: Stubs,
    polling: Option<monitor::Plan>,
    later: Option<Later>,
    modules: Vec<LoadedModule>,
    process: Process,
    warnings: Vec<String>,
    prints_profile: bool,
}

impl Held {
    /// Starts a program, and holds it before its first instruction. Must be called before this
    /// process starts any thread, since it takes over its signals.
    pub fn launch(program: &Program, settings: &Settings) -> Result<Self, Error> {
        let has_guest = program.obstacle.is_none() || !settings.use_sampling;
        if has_guest {
            program.check_preloadable()?
        } else {
            program.check_observable()?
        }
        let inherited = (signals::take_over(), Limit::raise());
        let mut equipment = Equipment::new(settings, None)?;
        let (socket, guests_socket) = UnixStream::pair().map_err(limited("create a socket"))?;
        let descriptors = [guests_socket.as_raw_fd(), equipment.memory.descriptor()];
        let guest = has_guest.then_some(WithGuest { images: &equipment.image_paths, descriptors });
        let mut timer = None;
        if let Some(sampler) = &mut equipment.sampler {
            timer = sampler.preload().map_err(system("read /proc", "mount it"))?;
            sampler.warnings.extend(timer.take_if(|_| !has_guest).map(|_| {
                "the timer cannot be loaded into this program, so only its waits have stacks".into()
            }));
        }
        let cannot_run = |source| Error::CannotRun { path: program.path.clone(), source };
        let (pid, gate) =
            spawn::spawn(program, guest.as_ref(), timer, inherited).map_err(cannot_run)?;
        drop(guests_socket);
        // Before the witness is forked. Lists of functions may still go to standard output.
        descriptors::let_go_except(&[STDOUT_FILENO, STDERR_FILENO]);
        let child = Child::watch(pid, equipment.memory.control()).map_err(no_thread)?;
        let command = program.command.iter().map(|word| word.as_os_str());
        Self::greet(Subject::Child(child), equipment, command, settings, || match has_guest {
            true => gate.open().map(|()| Ok(socket)).map_err(cannot_run),
            false => Ok(Err(Hold::Gate(gate, program.path.clone()))),
        })
    }

    /// For the process `pid`, which has started this one with a socket as its standard input. It
    /// gets a line with the path of the shared memory, and then those of the libraries to load.
    /// This process goes on as an orphan, so that the program never finds it among its children.
    pub fn join(pid: u32, settings: &Settings) -> Result<Self, Error> {
        let socket = io::stdin().as_fd().try_clone_to_owned().map_err(limited("use the socket"))?;
        nix::unistd::daemon(true, true)
            .map_err(io::Error::from)
            .map_err(system("fork", "try again"))?;
        descriptors::let_go_except(&[STDOUT_FILENO, STDERR_FILENO]);
        Limit::raise();
        let equipment = Equipment::new(settings, Some(pid))?;
        let memory = images::path_to(equipment.memory.descriptor())
            .map_err(system("read /proc", "mount it"))?;
        let paths: Vec<_> = [&memory]
            .into_iter()
            .chain(&equipment.image_paths)
            .map(|path| path.to_string_lossy())
            .collect();
        let mut socket = UnixStream::from(socket);
        writeln!(socket, "{}", paths.join(" ")).map_err(|_| Error::NotJoined)?;

        let words = fs::read(format!("/proc/{pid}/cmdline")).map_err(|_| Error::NotJoined)?;
        let command = words
            .strip_suffix(&[0])
            .unwrap_or(&words)
            .split(|&byte| byte == 0)
            .map(OsStr::from_bytes);
        let subject = Subject::Joined { pid, control: equipment.memory.control() };
        Self::greet(subject, equipment, command, settings, || Ok(Ok(socket)))
    }

    /// `proceed` lets the program get as far as its guest, and gives the socket to that. A program
    /// without one stays where it is.
    fn greet<'a>(
        mut subject: Subject,
        mut equipment: Equipment,
        command: impl Iterator<Item = &'a OsStr>,
        settings: &Settings,
        proceed: impl FnOnce() -> Result<Result<UnixStream, Hold>, Error>,
    ) -> Result<Self, Error> {
        let words: Vec<_> = command.collect();
        let (pid, called_as) =
            (subject.pid(), Path::new(words.first().copied().unwrap_or_default()));
        let command = Vec::from_iter(words.iter().map(|word| word.to_string_lossy().into_owned()));
        let name = called_as.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let warnings = equipment.sampler.as_ref().map_or(Vec::new(), |it| it.warnings.clone());
        let main = SampledProcess { pid, command: command.clone(), name: name.clone() };
        let sampler =
            equipment.sampler.take().map(|it| it.begin(main)).transpose().map_err(no_thread)?;

        let (hold, mut modules) = match proceed()? {
            Ok(socket) => Guest::greet(socket)
                .map(|(guest, modules)| (Hold::Guest(guest), modules))
                .map_err(|_| subject.early_end())?,
            Err(gate) => (gate, Vec::new()),
        };
        let process = Process {
            pid,
            rank: context::rank(),
            command,
            name,
            settings: settings.given().clone(),
            sampling: sampler.as_ref().map(Sampler::hold),
            ..Process::default()
        };
        // The executable has no name in the list, and the vDSO has one that is not a path.
        if let Some(main) = modules.first_mut() {
            main.path =
                fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_else(|_| called_as.into());
        }
        modules.retain(|module| {
            !equipment.image_paths.contains(&module.path)
                && module.path != Path::new("linux-vdso.so.1")
                && !sample::is_timer(&module.path)
        });
        let prints_profile = settings.cout_output;
        let mut held = Self {
            subject,
            hold,
            equipment,
            sampler,
            stubs: Stubs::default(),
            polling: None,
            later: None,
            modules,
            process,
            warnings,
            prints_profile,
        };
        held.configure(settings)?;
        Ok(held)
    }

    fn configure(&mut self, settings: &Settings) -> Result<(), Error> {
        let (memory, mut settings) = (&self.equipment.memory, settings.clone());
        let is_papi = |module: &LoadedModule| {
            module.path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"libpapi."))
        };
        // A thread can run only one event set, so one of ours would make the program's fail.
        if self.modules.iter().any(is_papi) && !settings.papi_events.0.is_empty() {
            settings.papi_library = rocsys_hw::NO_PAPI.into();
        }
        let measures = Measures::choose(&settings, matches!(self.subject, Subject::Joined { .. }))?;
        self.warnings.extend(measures.unsampled(self.process.sampling.as_ref()));
        let Measures { components, request, sampled, warnings, .. } = measures;
        self.warnings.extend(warnings);
        if settings.use_process_sampling {
            self.warnings.append(
                &mut self.polling.insert(monitor::Plan::new(&settings, &sampled)?).warnings,
            );
        }
        if matches!(self.hold, Hold::Gate(..)) {
            return Ok(());
        }
        self.process.components = components;
        let control = memory.control();
        if let Some((request, words)) = request {
            let id = memory
                .names()
                .intern(request.as_bytes(), 0)
                .ok_or(io::ErrorKind::FileTooLarge.into());
            control.meter_request.store(id.map_err(limited("pass on the components"))?, Relaxed);
            control.meter_words.store(words as u32, Relaxed);
        }
        control.starts_muted.store((settings.init_enabled.0 == Some(false)).into(), Relaxed);
        Ok(())
    }

    /// What is asked for but cannot be measured.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The program's process id.
    pub fn pid(&self) -> u32 {
        self.process.pid
    }

    /// The base name of the command's first word.
    pub fn name(&self) -> &str {
        &self.process.name
    }

    /// The executable, then the libraries that were loaded with it.
    pub fn modules(&self) -> &[LoadedModule] {
        &self.modules
    }

    /// Patches the selected functions of a program that passed [`Program::check_preloadable`].
    /// Those that cannot be patched after all get another verdict.
    pub fn install(
        &mut self,
        instrumentation: &mut Instrumentation,
        settings: &Settings,
        progress: &dyn Progress,
    ) -> Result<(), Error> {
        if settings.init_enabled.0.is_none()
            && self.modules.first().is_some_and(|main| program::switches_tracing(&main.path))
        {
            self.equipment.memory.control().starts_muted.store(1, Relaxed);
        }
        // Before glibc 2.34, the constructors of other libraries run before the guest's.
        let has_threads = procfs::threads(self.pid()).len() > 1;
        if has_threads {
            instrumentation
                .leave_out_libraries("threads were already running when rocsys was loaded");
        }
        let Hold::Guest(guest) = &mut self.hold else { return Ok(()) };
        let stubs = self.sampler.as_ref().map(|_| self.stubs.clone());
        instrumentation
            .install(guest, stubs.as_ref(), progress)
            .map_err(|_| self.subject.early_end())?;
        // Otherwise the summary tells how many libraries were left out.
        if !has_threads && crate::start_workers() {
            let control = self.equipment.memory.control();
            self.later = Later::listen(self.pid(), control, instrumentation, settings, stubs).ok();
        }
        Ok(())
    }

    /// Begins the recording and lets the program run.
    pub fn start<'a>(
        self,
        instrumentation: &'a Instrumentation,
        recording: &Path,
        retention: Retention,
    ) -> Result<Collector<'a>, Error> {
        let Self {
            mut subject,
            hold,
            equipment,
            sampler,
            stubs,
            polling,
            later,
            process,
            prints_profile,
            ..
        } = self;
        let Equipment { mut policy, mut clock, memory, images, .. } = equipment;
        let mut process = Process {
            info: context::info(),
            environment: context::environment(),
            modules: instrumentation.records(),
            memory_map: procfs::text(format!("/proc/{}/maps", process.pid))
                .filter(|_| matches!(hold, Hold::Guest(_)))
                .unwrap_or_default(),
            start_ns: clock.calibrate(),
            start_unix_ns: SystemTime::now()
                .duration_since(UNIX_EPOCH)
                .map_or(0, |time| time.as_nanos() as u64),
            ..process
        };
        let start_ns = process.start_ns;
        policy.start(process.pid, start_ns);
        process.lacks_root = !policy.admits(Category::HOST, start_ns);
        let pid = process.pid;
        let output = Output::create(recording, process, retention)
            .map_err(|source| Error::Output { path: recording.to_owned(), source })?;
        // Before the program can overwrite it.
        let words = memory.control().meter_words.load(Relaxed) as usize;
        sampler.iter().for_each(|it| it.release(start_ns, stubs.clone(), output.clone()));
        let arrivals = later.map(|later| later.serve(output.clone()));
        let sink = Sink::new(output.clone(), instrumentation);
        match hold {
            Hold::Guest(guest) => guest.start().map_err(|_| subject.early_end())?,
            Hold::Gate(gate, path) => {
                gate.open().map_err(|source| Error::CannotRun { path, source })?
            }
        }
        subject.release();
        let living = sampler.as_ref().map(Sampler::living);
        let monitor = polling.map(|plan| plan.start(pid, living, start_ns, output));
        if !prints_profile {
            descriptors::let_go_except(&[STDERR_FILENO]);
        }
        let sweep = Sweep { memory, clock, policy, sink, words };
        Ok(Collector::new(
            subject,
            sweep,
            Observers { sampler, monitor, arrivals },
            start_ns,
            images,
        ))
    }
}
