//! Writes the part of the timeline that one rank has.

use rocsys_core::Settings;
use serde::{Deserialize, Serialize};

use super::board::Task;
use super::plan::{self, Plan};
use super::{Board, Member, labels};
use crate::Error;
use crate::output::written;
use crate::pass::Pass;
use crate::summary::Slices;

#[derive(Clone, Serialize, Deserialize)]
pub struct Outcome {
    pub slices: Slices,
    pub notes: Vec<String>,
}

impl Outcome {
    pub fn failed() -> Self {
        Self {
            slices: Slices::default(),
            notes: vec!["its part of the timeline could not be written".into()],
        }
    }
}

/// The name of the file with the part itself.
pub fn bytes(rank: u32) -> String {
    format!("{rank}.part")
}

pub fn write(member: &Member, board: &Board, settings: &Settings) -> Result<(), Error> {
    let (Plan { placement, filter, max_points }, flows) = board.load(&plan::name(member.rank))?;
    let (path, mut settings) = (board.path(&bytes(member.rank)), settings.clone());
    settings.trace_max_slices = max_points;
    let mut pass =
        Pass::new(labels::open(member, board)?, Some((&path, placement)), filter, &settings);
    pass.replay.outputs.profile.facts.log.flows = flows;
    pass.read_rest("", &[], &());
    let mut slices = Slices::default();
    let result = pass.take_timeline().map_or(Ok(()), |timeline| {
        let timeline = timeline?;
        slices = Slices { all: timeline.slices(), of_calls: timeline.calls() };
        timeline.finish([])
    });
    written(path, result)?;
    board.post_note(
        &Task::Part.result(member.rank),
        &Outcome { slices, notes: pass.omissions(&settings) },
    )
}
