//! Gives calls and kernels their part of what is known only once a whole run has been read: the
//! energy, and the time for which GPUs were idle.

use rocsys_format::recording::{Error, Module, Record};
use rocsys_profile::Layout;

use crate::analysis::Analyses;
use crate::analysis::energy::Kernels;
use crate::components::{Components, Source};
use crate::marks::Filter;
use crate::namesakes::Renamer;
use crate::playback::Consumer;
use crate::replay::{Profile, Replay};
use crate::run::Run;

pub struct Attribution {
    replay: Replay,
    renamer: Renamer,
    modules: Vec<Module>,
    energy: Option<Source>,
    idle: Option<Source>,
    kernels: Option<Kernels>,
    end_ns: u64,
}

impl Attribution {
    /// `None` if there is nothing to give.
    pub fn plan(run: &Run, analyses: &Analyses) -> Option<Self> {
        let mut clocks = Vec::new();
        let [energy, idle] = [analyses.energy.clock(run), analyses.gpu.clock(run)].map(|clock| {
            clocks.push(clock?);
            Some(Source::Readings(clocks.len() - 1))
        });
        let kernels = Kernels::new(&analyses.energy, run);
        (kernels.is_some() || !clocks.is_empty()).then_some(())?;
        let layout = Layout::new(clocks.iter().map(|it| it.description.clone()).collect())?;
        let profile = Profile::new(
            Components::new(Vec::new(), layout),
            run.settings.tables.row_per_call,
            &run.process,
        );
        let mut replay = Replay::new(profile, Filter::NONE, &run.settings, 0);
        replay.supply_readings(run.profile().components.words(), clocks);
        let renamer = Renamer::new(run.renamer.namesakes.clone(), run.renamer.is_off);
        Some(Self {
            replay,
            renamer,
            modules: run.process.modules.clone(),
            energy,
            idle,
            kernels,
            end_ns: run.profile().last_ns,
        })
    }

    pub fn finish(self, run: &Run, Analyses { energy, gpu, .. }: &mut Analyses) {
        let profile = &self.replay.outputs.profile;
        if let Some(source) = self.energy {
            energy.add_calls(profile, source, run);
        }
        if let Some(source) = self.idle {
            gpu.add_calls(profile, source);
        }
        gpu.kernel_energy = self.kernels.unwrap_or_default().finish(run.profile());
    }
}

impl Consumer for Attribution {
    fn add(&mut self, mut record: Record) -> Result<(), Error> {
        if let Record::Functions(new) = &mut record {
            self.renamer.rename(new, &self.modules);
        }
        let result = self.replay.add(record);
        let events = self.replay.outputs.events.drain(..);
        if let Some(kernels) = &mut self.kernels {
            events.for_each(|event| kernels.observe(&event));
        }
        result
    }

    fn end(&mut self, _: Option<&Error>) {
        self.replay.finish(self.end_ns);
    }
}
