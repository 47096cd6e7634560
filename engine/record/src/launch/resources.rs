//! What must be there before the guest is.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rocsys_config::Settings;

use super::no_proc;
use crate::causal::ExperimentSetup;
use crate::collect::{Clock, Policy};
use crate::measures::Needs;
use crate::memory::Memory;
use crate::preloads::Preloads;
use crate::sample::Prepared;
use crate::supervise::requests::Requests;
use crate::{Error, limited, runtimes};

pub struct SessionResources {
    pub policy: Policy,
    pub clock: Clock,
    pub memory: Memory,
    pub preloads: Preloads,
    pub preload_paths: Vec<PathBuf>,
    pub sampler: Option<Prepared>,
    pub standby: Option<Prepared>,
    pub experiment_setup: Option<ExperimentSetup>,
    pub requests: Arc<Requests>,
    /// As [`Program::relaunch`](crate::Program::relaunch).
    pub relaunch: Vec<OsString>,
    /// The words that start rocsys in front of a program that a rank spawns.
    pub respawn: Vec<OsString>,
    /// As [`Program::title`](crate::Program::title).
    pub title: Option<PathBuf>,
}

impl SessionResources {
    /// `running` are the processes that were not launched.
    pub fn new(settings: &Settings, running: &[u32], has_counters: bool) -> Result<Self, Error> {
        if settings.causal.enabled && !running.is_empty() {
            return Err(Error::NotLaunched);
        }
        if settings.selection.counts_work && !has_counters {
            return Err(Error::NoCounters);
        }
        if settings.metrics.counts_whole_run && !running.is_empty() {
            return Err(Error::NotCountedWhole);
        }
        let (policy, needs, clock) = (
            Policy::new(settings)?,
            Needs::of(settings)?,
            Clock::new(settings.tracing.event_clock),
        );
        let memory = Memory::create(clock.uses_tsc(), has_counters)
            .map_err(limited("create shared memory"))?;
        let preloads = Preloads::unpack(&needs).map_err(limited("unpack the guest library"))?;
        let sampler =
            settings.sampling.enabled.then(|| Prepared::new(settings, running)).transpose()?;
        let preload_paths = preloads.paths().map_err(no_proc)?;
        let requests = Requests::new(memory.control(), settings);
        Ok(Self {
            policy,
            clock,
            memory,
            preloads,
            preload_paths,
            sampler,
            standby: None,
            experiment_setup: None,
            requests,
            relaunch: Vec::new(),
            respawn: Vec::new(),
            title: None,
        })
    }

    /// Has the guest wrap the parallel runtimes. Not for an attach, since no wrapper can be taken out.
    pub fn with_runtimes(mut self, settings: &Settings) -> Result<Self, Error> {
        let tools = runtimes::offer(&self.memory, settings)
            .map_err(limited("unpack the tools for runtimes"))?;
        self.preloads.offered = tools;
        Ok(self)
    }

    /// Has the guest take along the hidden timer of a sampler, if there is one.
    pub fn add_timer(&mut self) -> Result<(), Error> {
        let timer = self.sampler.iter().chain(&self.standby).next().map(Prepared::library);
        self.preloads.timer = timer.transpose().map_err(limited("unpack the timer"))?.flatten();
        self.preload_paths = self.preloads.paths().map_err(no_proc)?;
        Ok(())
    }

    /// Tells the meter what to read, and how many words that makes.
    pub fn ask_meter(&self, request: &str, words: usize) -> Result<(), Error> {
        let id = self
            .memory
            .names()
            .intern(request.as_bytes(), 0)
            .ok_or(io::ErrorKind::FileTooLarge.into());
        let control = self.memory.control();
        control.meter_request.store(id.map_err(limited("pass on the components"))?, Relaxed);
        control.meter_words.store(words as u32, Relaxed);
        Ok(())
    }
}
