//! The analyses. Each observes the events of a run, finishes, and merges with those of other ranks.
//!
//! To add one, write a module with a type that implements [`Analysis`], and give it a row below.
//! It is then in `summary.json` under that name, on the terminal and on the page.

pub mod amounts;
mod coroutines;
mod devices;
pub mod efficiency;
pub mod energy;
pub mod files;
pub mod gpu;
mod heap;
pub mod history;
pub mod hot_spots;
pub mod loops;
mod losses;
mod memory;
pub mod metrics;
mod overhead;
mod resident;
pub mod rows;
pub mod spread;
pub mod spread_text;
pub mod totals;
pub mod waiting;

use std::fmt::{self, Formatter};

use rocsys_profile::table::Table;
use serde::{Deserialize, Serialize};

use self::totals::Totals;
use crate::event::Event;
use crate::run::Run;

/// What the rest of the summary says, for an analysis that puts its results in words.
pub struct Context {
    /// The time that the shares of calls are of, and the part of it that was not paused.
    pub whole_ns: u64,
    pub recorded_ns: u64,
    /// Whether the run has calls that are worth showing.
    pub has_calls: bool,
    /// How far the busiest rank is above the others.
    pub rank_imbalance: Option<String>,
}

/// One question about a run, and its answer. By default, each method does nothing.
pub trait Analysis: Default {
    /// Takes an event of any thread. A flight recorder drops old events, but `run` has their totals.
    fn observe(&mut self, _event: &Event, _run: &Run) {}

    /// Works out the results, once all events have come.
    fn finish(&mut self, _run: &Run, _functions: &[Totals]) {}

    /// Adds the results of the last of these ranks, which come in order.
    fn merge(&mut self, _other: Self, _ranks: &[u32]) {}

    /// Settles the results of a job, once all its ranks are merged.
    fn finish_job(&mut self, _ranks: &[u32]) {}

    /// Tables of call paths, each with the id of its process. They become files and components.
    fn profiles(&self, _run: &Run) -> Vec<(u32, Table)> {
        Vec::new()
    }

    /// What a reader must know so as not to misread the results.
    fn notes(&self, _run: &Run) -> Vec<String> {
        Vec::new()
    }

    /// Writes its tables for the terminal, each after an empty line.
    fn write_tables(&self, _output: &mut Formatter<'_>, _context: &Context) -> fmt::Result {
        Ok(())
    }

    /// Its lines below the tables, each with a heading.
    fn lines(&self, _context: &Context) -> Vec<(&'static str, String)> {
        Vec::new()
    }
}

macro_rules! analyses {
    ($($(#[$attribute:meta])* $name:ident: $type:ty,)*) => {
        /// Every analysis, in the order of their tables and lines.
        #[derive(Default, Serialize, Deserialize)]
        pub struct Analyses {
            $($(#[$attribute])* pub $name: $type,)*
        }

        impl Analyses {
            #[inline]
            pub fn observe(&mut self, event: &Event, run: &Run) {
                $(self.$name.observe(event, run);)*
            }

            pub fn finish(&mut self, run: &Run, functions: &[Totals]) {
                $(self.$name.finish(run, functions);)*
            }

            pub fn merge(&mut self, other: Self, ranks: &[u32]) {
                $(self.$name.merge(other.$name, ranks);)*
            }

            pub fn finish_job(&mut self, ranks: &[u32]) {
                $(self.$name.finish_job(ranks);)*
            }

            pub fn profiles(&self, run: &Run) -> impl Iterator<Item = (u32, Table)> {
                [$(self.$name.profiles(run),)*].into_iter().flatten()
            }

            pub fn notes(&self, run: &Run) -> Vec<String> {
                [$(self.$name.notes(run),)*].concat()
            }

            pub fn write_tables(&self, output: &mut Formatter<'_>, context: &Context) -> fmt::Result {
                $(self.$name.write_tables(output, context)?;)*
                Ok(())
            }

            pub fn lines(&self, context: &Context) -> Vec<(&'static str, String)> {
                [$(self.$name.lines(context),)*].concat()
            }
        }
    };
}

analyses! {
    samples: Option<hot_spots::HotSpots>,
    #[serde(default, skip_serializing_if = "metrics::Metrics::is_empty")]
    metrics: metrics::Metrics,
    #[serde(default, skip_serializing_if = "loops::Loops::is_empty")]
    code: loops::Loops,
    coroutines: coroutines::Coroutines,
    efficiency: Option<efficiency::Efficiency>,
    waiting: waiting::Waiting,
    gpu: gpu::Gpu,
    memory_spaces: memory::Spaces,
    #[serde(default, skip_serializing_if = "heap::Heap::is_empty")]
    heap: heap::Heap<false>,
    #[serde(default, skip_serializing_if = "heap::Heap::is_empty")]
    gpu_heap: heap::Heap<true>,
    #[serde(flatten)]
    resident: resident::Resident,
    #[serde(flatten)]
    files: files::Files,
    #[serde(skip)]
    amounts: amounts::Amounts,
    // Ranks share devices, so each keeps its own figures.
    #[serde(skip_deserializing)]
    devices: devices::Devices,
    #[serde(skip)]
    energy: energy::Energy,
    overhead: overhead::Overhead,
    losses_in: losses::LossesIn,
    #[serde(skip)]
    history: history::Observer,
}
