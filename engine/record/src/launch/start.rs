//! Patches a held program, and begins its recording.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{SystemTime, UNIX_EPOCH};

use libc::STDERR_FILENO;
use rocsys_abi::Category;
use rocsys_format::recording::Process;
use rocsys_profile::Progress;

use super::{SessionResources, StopMechanism, StoppedProcess};
use crate::collect::{
    AuxiliarySampler, COUNTED_CALL_PS, Collector, Costs, DrainContext, Governor, Limit, Observers,
    Sink, counter_ps, measure_sample,
};
use crate::instrument::{Image, Installer, Launched, PatchReason, Stubs};
use crate::job::Rank;
use crate::monitor::Log;
use crate::out_of_memory::KillCounter;
use crate::output::{Output, Retention};
use crate::resources::Tracker;
use crate::sample::Sampler;
use crate::serve::{Descriptors, Server};
use crate::subject::Subject;
use crate::supervise::descriptors;
use crate::{Error, Instrumentation, context, no_thread, procfs, program};

pub struct Installed {
    installer: Arc<Installer>,
    /// That of a program that waits for its start.
    image: Option<Arc<Image>>,
    server: Option<Server>,
}

impl StoppedProcess {
    fn limit(&self, timed_call_ps: u64) -> Option<Limit> {
        // A counter cannot tell whether its call began in a window of time.
        let is_possible = self.resources.policy.admits_all_functions();
        Limit::new(self.settings.tracing.max_overhead.0, timed_call_ps, self.settings.trace)
            .filter(|_| is_possible)
    }

    /// Patches the selected functions. Those that cannot be patched after all get another verdict.
    /// A running program gets only the stubs, and the patches at the start.
    pub fn install(
        &mut self,
        instrumentation: &'static Instrumentation,
        progress: &dyn Progress,
    ) -> Result<(), Error> {
        let has_areas = self.limit(1).is_some();
        let stubs = (self.sampler.is_some() || has_areas).then(Stubs::default);
        let SessionResources { memory, preloads, relaunch, .. } = &self.resources;
        let mut installer =
            Installer::new(instrumentation, stubs, has_areas, self.process.was_attached);
        installer.counter_limit = memory.counter_limit();
        let installer = Arc::new(installer);
        let mut descriptors = Descriptors::own(memory, preloads);
        if let Subject::Attached(attachment) = &mut self.subject {
            descriptors = attachment.hold(memory, preloads)?.unwrap_or(descriptors);
        }
        // Otherwise the summary tells what was left out.
        let is_joined = matches!(self.subject, Subject::Joined { .. });
        let server =
            (!is_joined && !matches!(self.hold, StopMechanism::Gate(..)) && crate::start_workers())
                .then(|| {
                    Server::start(
                        installer.clone(),
                        memory.control(),
                        descriptors,
                        &self.settings,
                        relaunch,
                    )
                    .inspect_err(|error| {
                        log::info!("later libraries and programs cannot be followed: {error}")
                    })
                    .ok()
                });

        let mut image = None;
        if let StopMechanism::Guest(guest) = &mut self.hold {
            let Process { pid, command, name, .. } = self.process.clone();
            let image = image.insert(installer.add_image(
                Launched { pid, parent_pid: 0, command, name },
                guest,
                false,
            ));
            image.add_modules(&self.modules);
            let modules = (&instrumentation.first[..], PatchReason::Launch);
            (installer.install((guest, image), modules, progress, &mut |outcome| {
                installer.account(&outcome, true)
            }))
            .map_err(|_| self.subject.early_end())?;
        } else if let Subject::Attached(attachment) = &mut self.subject {
            attachment.enter(&installer, descriptors, &self.settings, progress)?;
        }
        self.installed = Some(Installed { installer, image, server: server.flatten() });
        Ok(())
    }

    /// Begins the recording and lets the program run, after [`StoppedProcess::install`].
    pub fn start(mut self, recording: &Path, retention: Retention) -> Result<Collector, Error> {
        let Some(Installed { installer, image, server }) = self.installed.take() else {
            return Err(self.subject.early_end());
        };
        let costs = Costs::new(self.resources.clock.call_ps());
        let timed_call_ps = costs.probes_ps + self.readings_ps;
        let limit = self.limit(timed_call_ps);
        let Self {
            mut subject,
            hold,
            resources,
            settings,
            sampler,
            standby,
            polling,
            process,
            modules,
            mut totals,
            host_counters,
            ..
        } = self;
        let SessionResources { mut policy, mut clock, memory, preloads, requests, .. } = resources;
        let (pid, is_attached) = (process.pid, process.was_attached);
        let maps = procfs::text(format!("/proc/{pid}/maps"))
            .filter(|_| !matches!(hold, StopMechanism::Gate(..)));
        let (info, environment) =
            (context::info(), context::environment(is_attached.then_some(pid), &settings));
        let notes =
            Vec::from_iter(totals.count_host(&host_counters, Rank::find(&settings).as_ref()));
        let (start_ns, start) = (clock.calibrate(), SystemTime::now().duration_since(UNIX_EPOCH));
        if let Subject::Attached(attachment) = &mut subject {
            attachment.patch(start_ns)?;
        }
        policy.start(pid, start_ns);
        let has_roots = settings.has_root_rows();
        let process = Process {
            info,
            environment,
            modules: installer.instrumentation.records(),
            memory_map: maps.unwrap_or_default(),
            start_ns,
            start_unix_ns: start.map_or(0, |time| time.as_nanos() as u64),
            lacks_root: !policy.admits(Category::HOST, start_ns) || !has_roots,
            timed_call_ps,
            usable_cpus: crate::affinity::usable_cpus().map_or(0, |it| it.len() as u32),
            call_costs: costs.initial(),
            counted_call_ps: COUNTED_CALL_PS,
            tight_counted_call_ps: counter_ps(),
            ..process
        };
        let source =
            if memory.control().use_tsc.load(Relaxed) != 0 { "the TSC" } else { "CLOCK_MONOTONIC" };
        log::info!(
            "events are timed by {source}, and a timed call costs {} ns",
            timed_call_ps / 1000
        );
        let listed = process.modules.len();
        let output = Output::create(recording, process, retention)
            .map_err(|source| Error::Output { path: recording.to_owned(), source })?;
        // Before the program can overwrite it.
        let words = memory.control().meter_words.load(Relaxed) as usize;
        sampler.iter().for_each(|it| {
            it.heed_pauses(memory.control());
            it.release(start_ns, installer.stubs.clone().unwrap_or_default(), output.clone())
        });
        let mut sink = Sink::new(output.clone(), installer.clone(), listed, costs, &settings);
        sink.python = sampler.as_ref().map(|it| it.python());
        sink.teams = sampler.as_ref().and_then(Sampler::teams);
        let log = Arc::new(Log::new(output.clone()));
        sink.resources = Tracker::start(
            &settings,
            log.clone(),
            sink.python.clone(),
            sink.costs.probes_ps,
            start_ns,
        )
        .transpose()
        .map_err(no_thread)?;
        let kill_counter = KillCounter::of(pid);
        if let Subject::Child(child) = &subject {
            child.oversee(&settings).map_err(no_thread)?;
        }
        match (hold, image) {
            (StopMechanism::Guest(mut guest), Some(image)) => {
                let is_muted = program::starts_muted(&image, &modules, &settings);
                let stack_top = if matches!(subject, Subject::Joined { .. }) {
                    procfs::stack_top(pid)
                } else {
                    0
                };
                guest.start(&image, is_muted, stack_top).map_err(|_| subject.early_end())?;
            }
            (StopMechanism::Gate(gate, path), _) => {
                gate.open().map_err(|source| Error::CannotRun { path, source })?
            }
            _ => {}
        }
        subject.release();
        if let Some(sampler) = &sampler {
            measure_sample(sampler.uses_perf(), &output);
        }
        let living = sampler.as_ref().map(Sampler::living);
        let monitor = polling.map(|plan| plan.start(pid, living, start_ns, log));
        if !settings.output.prints_profile {
            descriptors::let_go_except(&[STDERR_FILENO]);
        }
        let drain_context = DrainContext { memory, clock, policy, sink, words };
        let auxiliary = AuxiliarySampler::new(&settings, standby);
        let governor = limit.map(|limit| Governor::new(limit, installer.clone(), auxiliary));
        let observers = Observers {
            sampler,
            monitor,
            server,
            installer,
            requests,
            totals,
            kill_counter,
            notes,
            _preloads: preloads,
        };
        Ok(Collector::new(
            subject,
            drain_context,
            observers,
            governor,
            start_ns,
            settings.tracing.child_timeout.nanoseconds(),
        ))
    }
}
