//! The callers that the workers of OpenMP have from the thread that opened their region. In a
//! worker's tree those have no calls and no own time, but the total of what lies below them.

use rocsys_profile::description::Description;
use rocsys_profile::table::Row;
use rustc_hash::FxHashMap;

/// Nested regions could otherwise make each path longer than the last.
const MAX_CALLERS: usize = 4096;

/// The numbers of the callers of each implicit task that has some, from the outermost.
#[derive(Default)]
pub struct InheritedCallers(FxHashMap<u32, Vec<u32>>);

impl InheritedCallers {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn of(&self, task: u32) -> &[u32] {
        self.0.get(&task).map_or(&[], Vec::as_slice)
    }

    /// The outermost caller may be the task of a worker in turn.
    pub fn add(&mut self, task: u32, callers: &[u32]) {
        let Some(outermost) = callers.first() else { return };
        let all = [self.of(*outermost), callers].concat();
        if all.len() <= MAX_CALLERS && callers.iter().all(|&caller| caller < task) {
            self.0.insert(task, all);
        }
    }
}

/// Gives their totals to the rows of one worker that only hold others.
pub fn add_totals(rows: &mut [Row], description: &Description) {
    for (place, _) in description.columns.iter().enumerate().filter(|it| it.1.is_additive()) {
        let mut below = Vec::new();
        for row in rows.iter_mut().rev() {
            below.resize(row.depth + 2, 0.0);
            let (callees, is_holder) = (
                std::mem::take(&mut below[row.depth + 1]),
                row.all_calls() == 0 && !row.is_estimate,
            );
            let inclusive = &mut row.cells[place].inclusive;
            if is_holder {
                *inclusive = inclusive.with_sum(callees, 0);
            }
            below[row.depth] += inclusive.sum();
        }
    }
}
