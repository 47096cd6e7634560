//! The library or executable that each function is in.

use std::collections::BTreeMap;
use std::sync::Arc;

use rocsys_profile::CallTree;

use super::{Amount, Labels, Measure, RunProfile};
use crate::run::Run;
use crate::sampled::{Sampled, is_start_up};

/// The module of each label, by the label's number. Samples and calls may differ: `MPI_Send` is a
/// function of a library in the one, and a region in the other.
#[derive(Default)]
pub struct Modules {
    pub of_calls: BTreeMap<u32, Arc<str>>,
    pub of_samples: BTreeMap<u32, Arc<str>>,
}

fn file_name(path: &str) -> Arc<str> {
    path.rsplit('/').next().unwrap_or(path).into()
}

impl RunProfile {
    /// For the labels that the run profile has by now.
    pub(super) fn add_modules(&mut self, run: &Run) {
        let profile = run.profile();
        let traced = Vec::from_iter(run.process.modules.iter().map(|it| file_name(&it.path)));
        for (known, name) in profile.known.iter().zip(&profile.names) {
            let module = match known.is_region {
                true => Some(format!("[{}]", name.category).into()),
                false => traced.get(known.module as usize).cloned(),
            };
            if let Some((label, module)) =
                self.labels.find(&profile.labels[known.label as usize]).zip(module)
            {
                self.modules.of_calls.entry(label).or_insert(module);
            }
        }
        self.add_modules_of(&run.sampled);
        self.add_modules_of(&run.resources.stacks);
    }

    fn add_modules_of(&mut self, sampled: &Sampled) {
        let names = Vec::from_iter(sampled.modules.iter().map(|it| file_name(&it.path)));
        for location in &sampled.locations {
            let Some(module) = location.module.map(|it| &names[it as usize]) else { continue };
            for frame in &location.frames {
                if let Some(label) = self.labels.find(sampled.text(frame.function)) {
                    self.modules.of_samples.entry(label).or_insert_with(|| module.clone());
                }
            }
        }
    }

    /// The paths with each function's module in its place. A stand-in such as `[kernel]` is a
    /// module of its own.
    pub(crate) fn by_module(&self, measure: &Measure) -> (Labels, Measure) {
        let Modules { of_calls, of_samples } = &self.modules;
        let has_stacks = measure.has_stacks();
        let (modules, other) = (if has_stacks { of_samples } else { of_calls }, "[other]".into());
        let (mut labels, mut merged) = (Labels::default(), measure.with_tree(CallTree::new()));
        merged.add_rows(measure.paths().map(|(node, depth)| {
            let label = measure.tree.label(node);
            let (text, mut amount) = (&self.labels.all()[label as usize], measure.tree[node]);
            // Or the C library would have all the time, for calling `main`.
            if has_stacks && is_start_up(text) {
                let left_out = [amount.left_out[0]; 2];
                amount =
                    Amount { own: amount.own, total: amount.own, left_out, ..Amount::default() };
            }
            let module = modules.get(&label).or(Some(text).filter(|it| it.starts_with('[')));
            (depth, labels.number(module.unwrap_or(&other)), amount)
        }));
        (labels, merged)
    }
}
