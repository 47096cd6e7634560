//! The hot spots of a job, from those of its ranks.

use super::{Function, HotSpots, Line, Wait, add};
use crate::analysis::rows::Rows;

/// The rows of the ranks so far.
#[derive(Default)]
pub struct Merged {
    functions: Rows<(String, Option<String>), Function>,
    lines: Rows<(String, u32, String), Line>,
    waits: Rows<(Vec<String>, String, bool, bool), Wait>,
}

impl HotSpots {
    pub(super) fn add_rank(&mut self, spots: Self, ranks: &[u32]) {
        add(&mut self.count, spots.count);
        self.shares.add(spots.shares);
        add(&mut self.running, spots.running);
        add(&mut self.waiting_ns, spots.waiting_ns);
        (self.threads, self.processes) =
            (self.threads + spots.threads, self.processes + spots.processes);
        for Function { name, module, own, total, share, depth, across } in spots.functions {
            let blank = || Function {
                name: name.clone(),
                module: module.clone(),
                depth,
                ..Function::default()
            };
            let sum = self.merged.functions.row((name.clone(), module.clone()), blank);
            add(&mut sum.own, own);
            add(&mut sum.total, total);
            sum.share.leave_out(share.left_out());
            sum.across.add_rank(share.kept([own, total]), across, ranks);
        }
        for line in spots.lines {
            let (key, amounts) =
                ((line.file.clone(), line.line, line.function.clone()), line.amounts);
            self.merged
                .lines
                .row(key, || Line { amounts: Default::default(), ..line })
                .amounts
                .add(amounts);
        }
        for wait in spots.waits {
            let (key, ns) = (
                (wait.frames.clone(), wait.thread.clone(), wait.is_main_thread, wait.is_idle),
                wait.ns,
            );
            add(&mut self.merged.waits.row(key, || Wait { ns: 0, ..wait }).ns, ns);
        }
    }

    pub(super) fn settle_job(&mut self, ranks: &[u32]) {
        let Merged { functions, lines, waits } = std::mem::take(&mut self.merged);
        (self.functions, self.lines, self.waits) = (functions.rows, lines.rows, waits.rows);
        self.functions.iter_mut().for_each(|it| it.across.complete(ranks, self.threads));
        self.settle();
    }

    /// The sum of a rank's function over the ranks so far.
    pub fn merged_function(&self, function: &Function) -> Option<&Function> {
        self.merged.functions.get(&(function.name.clone(), function.module.clone()))
    }
}
