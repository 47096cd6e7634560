//! Gets the guest into a program, and holds the program until the recording begins.

mod experiments;
mod resources;
mod series;
mod spawn;
pub mod start;
mod untraced;

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use libc::{STDERR_FILENO, STDOUT_FILENO};
use rocsys_abi::names::MAX_TEXT_BYTES;
use rocsys_config::Settings;
use rocsys_format::recording::{Process, SampledProcess};
use rocsys_hw::HostCounters;
pub use series::Series;

use self::resources::SessionResources;
use self::spawn::{Gate, WithGuest};
use self::start::Installed;
use crate::attach::{Attaching, Attachment};
use crate::causal::ExperimentSetup;
use crate::collect::prepare_standby;
use crate::instrument::Launched;
use crate::instrument::guest::Guest;
use crate::job::Rank;
use crate::measures::Measures;
use crate::preloads::path_to;
use crate::sample::{Prepared, Sampler};
use crate::subject::Subject;
use crate::supervise::child::Child;
use crate::supervise::descriptors::Limit;
use crate::supervise::{descriptors, signals, stand_in};
use crate::totals::Totals;
use crate::{Choice, Error, LoadedModule, Program, limited, monitor, no_thread, procfs};

pub const LIMITS: &str = "raise the limits on file size and open files (ulimit -f, ulimit -n)";

pub fn system(action: &'static str, remedy: &'static str) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::System { action, source, remedy }
}

pub fn no_proc(source: io::Error) -> Error {
    system("read /proc", "mount it")(source)
}

/// What keeps the program from running.
enum StopMechanism {
    Guest(Guest),
    /// For a program into which nothing can be loaded, with its path.
    Gate(Gate, PathBuf),
    /// It is running.
    None,
}

/// A program that waits for the recording to begin. If it was launched, dropping this ends it.
pub struct StoppedProcess {
    subject: Subject,
    hold: StopMechanism,
    resources: SessionResources,
    settings: Settings,
    sampler: Option<Sampler>,
    /// Takes samples for the functions that come to be counted, where perf is refused.
    standby: Option<Sampler>,
    polling: Option<monitor::Plan>,
    installed: Option<Installed>,
    modules: Vec<LoadedModule>,
    process: Process,
    /// About what the readings of the components add to a call.
    readings_ps: u64,
    totals: Totals,
    host_counters: HostCounters,
    warnings: Vec<String>,
}

impl StoppedProcess {
    /// Starts a program, and holds it before its first instruction. Must be called before this
    /// process starts any thread, since it takes over its signals.
    pub fn launch(program: &Program, settings: &Settings) -> Result<Self, Error> {
        Self::launch_for(program, settings, None)
    }

    /// As [`StoppedProcess::launch`], for a program whose functions will be patched.
    pub fn launch_to_patch(
        program: &Program,
        settings: &Settings,
        choice: &Choice,
    ) -> Result<Self, Error> {
        Self::launch_for(program, settings, Some(choice))
    }

    fn launch_for(
        program: &Program,
        settings: &Settings,
        choice: Option<&Choice>,
    ) -> Result<Self, Error> {
        let patches = choice.is_some() || program.is_rewritten;
        let has_counters = choice.is_some_and(|it| it.selector.options.has_counters);
        let has_guest = !settings.metrics.counts_whole_run
            && (program.obstacle.is_none() || !settings.sampling.enabled);
        if has_guest {
            program.check_preloadable()?
        } else {
            program.check_observable()?
        }
        let (inherited, rank) = ((signals::take_over(), Limit::raise()), Rank::find(settings));
        if rank.is_some() {
            stand_in::leave_behind().map_err(system("fork", "try again"))?;
        }
        let mut resources =
            SessionResources::new(settings, &[], has_counters)?.with_runtimes(settings)?;
        if program.wants_python_lines && resources.sampler.is_none() {
            // The calls are worth having without the lines.
            resources.sampler = Prepared::for_lines(settings).ok();
        }
        resources.experiment_setup =
            settings.causal.enabled.then(|| ExperimentSetup::new(settings)).transpose()?;
        let mut timer = resources
            .experiment_setup
            .as_ref()
            .map_or(Ok(None), ExperimentSetup::preload)
            .map_err(no_proc)?;
        match &mut resources.sampler {
            Some(sampler) if has_guest => timer = sampler.preload().map_err(no_proc)?,
            Some(sampler) => sampler.do_without_library(),
            None if patches && timer.is_none() => resources.standby = prepare_standby(settings),
            None => {}
        }
        resources.add_timer()?;
        let (socket, guests_socket) = UnixStream::pair().map_err(limited("create a socket"))?;
        let descriptors = [guests_socket.as_raw_fd(), resources.memory.descriptor()];
        let guest =
            has_guest.then_some(WithGuest { images: &resources.preload_paths, descriptors });
        let cannot_run = |source| Error::CannotRun { path: program.path.clone(), source };
        let (pid, gate) =
            spawn::spawn(program, guest.as_ref(), timer, inherited).map_err(cannot_run)?;
        let guest = if has_guest { "with" } else { "without" };
        log::info!("started {} as pid {pid}, {guest} the guest library", program.path.display());
        drop(guests_socket);
        // Before the probe is forked. Lists of functions may still go to standard output.
        descriptors::let_go_except(&[STDOUT_FILENO, STDERR_FILENO]);
        rank.iter().for_each(Rank::share_cpus);
        let child = Child::watch(pid, resources.requests.clone()).map_err(no_thread)?;
        if rank.is_some() {
            resources.requests.outlast_signals();
            stand_in::leave_group();
        }
        *(if rank.is_some() { &mut resources.respawn } else { &mut resources.relaunch }) =
            program.relaunch.clone();
        resources.title = program.title.clone();
        let command =
            program.command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        Self::greet(Subject::Child(child), resources, command, settings, || match has_guest {
            true => gate
                .open()
                .map(|()| StopMechanism::Guest(Guest::new(socket, pid)))
                .map_err(cannot_run),
            false => Ok(StopMechanism::Gate(gate, program.path.clone())),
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
        Rank::find(settings).iter().for_each(Rank::share_cpus);
        // Its blocks and files so far are not known, and neither are the libraries that it closes later.
        let mut without_resources = settings.clone();
        without_resources.resources = Default::default();
        let resources =
            SessionResources::new(settings, &[pid], false)?.with_runtimes(&without_resources)?;
        let memory = path_to(resources.memory.descriptor()).map_err(no_proc)?;
        let paths: Vec<_> = [&memory]
            .into_iter()
            .chain(&resources.preload_paths)
            .map(|path| path.to_string_lossy())
            .collect();
        let mut socket = UnixStream::from(socket);
        writeln!(socket, "{}", paths.join(" ")).map_err(|_| Error::NotJoined)?;
        let subject = Subject::Joined { pid, control: resources.memory.control() };
        Self::greet(subject, resources, procfs::command(pid), settings, || {
            Ok(StopMechanism::Guest(Guest::new(socket, pid)))
        })
    }

    /// Checks that running processes can be recorded, and changes nothing in them yet. Must be
    /// called before this process starts any thread.
    pub fn attach(attaching: &Attaching, settings: &Settings) -> Result<Self, Error> {
        let next_signal = signals::take_over_all();
        Limit::raise();
        let mut attachment = Attachment::open(attaching)?;
        log::info!("attaching to the processes {:?}", attachment.pids);
        let resources = SessionResources::new(settings, &attachment.pids, false)?;
        let requests = resources.requests.clone();
        attachment.requests = Some(requests.clone());
        let listen = move || loop {
            match next_signal() {
                Some(signal) if requests.take_flight_signal(signal) => {}
                Some(libc::SIGWINCH | libc::SIGURG | libc::SIGTTIN | libc::SIGTTOU) | None => {}
                Some(signal) => requests.stop_by(signal),
            }
        };
        thread::Builder::new().name("signals".into()).spawn(listen).map_err(no_thread)?;
        let (modules, command) = (attachment.first_modules()?, procfs::command(attachment.pids[0]));
        let stopped =
            Self::greet(Subject::Attached(attachment), resources, command, settings, || {
                Ok(StopMechanism::None)
            })?;
        Ok(Self { modules, ..stopped })
    }

    /// `proceed` lets the program get as far as its guest. A program without one stays where it is.
    fn greet(
        mut subject: Subject,
        mut resources: SessionResources,
        command: Vec<String>,
        settings: &Settings,
        proceed: impl FnOnce() -> Result<StopMechanism, Error>,
    ) -> Result<Self, Error> {
        let Launched { pid, command, name, .. } =
            Launched::new(subject.pid(), 0, command, resources.title.as_deref());
        let warnings = resources.sampler.as_ref().map_or(Vec::new(), |it| it.warnings.clone());
        let main = SampledProcess { pid, command: command.clone(), name: name.clone() };
        let standby = resources.standby.take().and_then(|it| it.begin_auxiliary(main.clone()).ok());
        let sampler =
            resources.sampler.take().map(|it| it.begin(main)).transpose().map_err(no_thread)?;

        let (mut hold, mut modules) = (proceed()?, Vec::new());
        if let StopMechanism::Guest(guest) = &mut hold {
            modules = guest.modules(None).map_err(|_| subject.early_end())?;
            LoadedModule::spare_running_libraries(&mut modules, pid);
            log::info!("pid {pid} has loaded {} modules", modules.len());
            modules
                .iter()
                .for_each(|it| log::debug!("module {} at {:#x}", it.path.display(), it.bias));
        }
        let process = Process {
            pid,
            rank: Rank::find(settings).map_or(0, |rank| rank.number),
            command,
            name,
            settings: (settings.given().iter())
                .map(|(name, value)| (name.clone(), crate::secrets::masked_text(value)))
                .collect(),
            sampling: sampler.as_ref().map(Sampler::hold),
            was_attached: matches!(subject, Subject::Attached(_)),
            ..Process::default()
        };
        let (settings, (polling, installed, readings_ps)) = (settings.clone(), Default::default());
        let mut stopped = Self {
            subject,
            hold,
            resources,
            settings,
            sampler,
            standby,
            polling,
            installed,
            modules,
            process,
            readings_ps,
            totals: Totals::default(),
            host_counters: HostCounters::default(),
            warnings,
        };
        stopped.configure()?;
        Ok(stopped)
    }

    fn configure(&mut self) -> Result<(), Error> {
        let mut settings = self.settings.clone();
        let is_papi = |module: &LoadedModule| {
            module.path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"libpapi."))
        };
        // A thread can run only one event set, so one of ours would make the program's fail.
        if self.modules.iter().any(is_papi) && settings.asks_for_counters() {
            settings.counters.papi_library = rocsys_config::CounterOptions::NO_PAPI.into();
        }
        let (is_launched, has_timeout) = (
            matches!(self.subject, Subject::Child(_)),
            settings.diagnostics.timeout.nanoseconds() > 0,
        );
        let is_rank = Rank::find(&settings).is_some_and(|rank| rank.size != 1);
        // Ranks that share CPUs would all choose the same ones.
        self.settings.runtimes.binds_threads &= !is_rank;
        let wants_resources = settings.resources.heap || settings.resources.files;
        let can_wrap = is_launched && matches!(self.hold, StopMechanism::Guest(_));
        if !can_wrap {
            self.settings.resources = Default::default();
        }
        let idle = [
            (
                wants_resources && !can_wrap,
                "--heap and --io: they need a dynamically linked program that `sample`, `run`, `instrument` or `python` starts",
            ),
            (
                settings.runtimes.binds_threads && is_rank,
                "CPU_AFFINITY: in a job, bind with the launcher's flags or OMP_PROC_BIND",
            ),
            (
                settings.runtimes.binds_threads && !is_launched,
                "CPU_AFFINITY: rocsys did not launch the program",
            ),
            (has_timeout && !is_launched, "CI_TIMEOUT: rocsys did not launch the program"),
            (
                has_timeout && is_launched && !settings.diagnostics.is_strict,
                "CI_TIMEOUT: CI is off",
            ),
        ];
        self.warnings.extend(idle.iter().filter(|it| it.0).map(|it| format!("ignoring {}", it.1)));
        let sampled = self.sampler.as_ref().and_then(Sampler::metrics);
        let measures = Measures::choose(&settings, self.subject.entry(), sampled)?;
        self.warnings.extend(measures.unsampled(self.process.sampling.as_ref()));
        let Measures {
            components,
            metrics,
            counters,
            host,
            request,
            readings_ps,
            sensors,
            warnings,
            ..
        } = measures;
        self.warnings.extend(warnings);
        (self.process.metrics, self.host_counters) = (metrics, host);
        if settings.metrics.counts_whole_run {
            self.warnings.extend(self.totals.count_process(&counters, self.process.pid));
        }
        if settings.polling.enabled {
            self.warnings
                .append(&mut self.polling.insert(monitor::Plan::new(&settings, &sensors)).warnings);
        }
        if matches!(self.hold, StopMechanism::Gate(..)) {
            return Ok(());
        }
        (self.process.components, self.readings_ps) = (components, readings_ps);
        request.map_or(Ok(()), |(request, words)| self.resources.ask_meter(&request, words))
    }

    /// Makes the recording that of a rank in the job with this id.
    pub fn set_job(&mut self, rank: &Rank, id: &str) {
        self.process.job = Some(rank.job(id));
    }

    /// Has `MPI_Comm_spawn` start its programs under rocsys, as this rank was but with further flags.
    pub fn record_spawned_ranks(&self, flags: &[OsString]) {
        let SessionResources { respawn, memory, .. } = &self.resources;
        let Some((dashes, own)) = respawn.split_last() else { return };
        let words = own.iter().chain(flags).chain([dashes]);
        let bytes =
            Vec::from_iter(words.flat_map(|word| word.as_bytes().iter().copied().chain([0])));
        let id = (bytes.len() <= MAX_TEXT_BYTES).then(|| memory.names().intern(&bytes, 0));
        memory.control().spawn_prefix.store(id.flatten().unwrap_or(0), Relaxed);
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

    /// Gives a function that ends the recording.
    pub fn stopper(&self) -> impl FnOnce() + Send + use<> {
        let requests = self.resources.requests.clone();
        move || requests.stop()
    }
}
