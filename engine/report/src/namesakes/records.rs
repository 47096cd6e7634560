//! Changes the labels in the records of one reading.

use std::sync::Arc;

use rocsys_format::recording::{Function, Functions, Module, Samples};
use rustc_hash::FxHashMap;

use super::texts::Texts;
use super::{Namesakes, Origin};
use crate::names::runtime_of;
use crate::replay::{Profile, Replay};
use crate::sampled::Sampled;

#[derive(Default)]
pub struct Renamer {
    pub namesakes: Namesakes,
    /// Upstream merges the functions of one name.
    pub is_off: bool,
    /// For each function or region of the calls, its number among the namesakes.
    traced: Vec<Option<u32>>,
    /// The origins of the modules, by their numbers in the calls.
    traced_modules: Vec<u32>,
    sampled: Texts,
    auxiliary: Texts,
    call_paths: Texts,
    /// The functions that are on the timeline, with their labels there.
    on_timeline: Vec<(u32, Arc<str>)>,
}

/// For totals that are kept by the numbers of functions, so that any label will do if it is unique.
pub fn separate_for_totals(functions: &mut Functions) {
    let has_origin = |it: &&mut Function| it.category.is_empty() || !it.longer_labels.is_empty();
    for Function { label, module, longer_labels, .. } in
        functions.functions.iter_mut().filter(has_origin)
    {
        *label += &format!(" [{module}] {}", longer_labels.last().map_or("", String::as_str));
    }
}

impl Renamer {
    /// With the `namesakes` of an earlier pass, the labels are final from the start.
    pub fn new(namesakes: Namesakes, is_off: bool) -> Self {
        Self { namesakes, is_off, ..Self::default() }
    }

    fn add_traced(&mut self, function: &mut Function, modules: &[Module]) -> Option<u32> {
        let origin = if !function.longer_labels.is_empty() {
            self.namesakes.add_origin(Origin::Script(std::mem::take(&mut function.longer_labels)))
        } else if function.category.is_empty() {
            let new = modules.iter().skip(self.traced_modules.len());
            self.traced_modules.extend(new.map(|it| self.namesakes.add_origin(Origin::of(it))));
            *self.traced_modules.get(function.module as usize)?
        } else {
            let is_call = runtime_of(&function.category).is_some_and(|it| it.labels_are_symbols);
            *self.namesakes.regions.entry(function.label.as_str().into()).or_default() |= is_call;
            return None;
        };
        Some(self.namesakes.add(function.label.as_str().into(), origin, true))
    }

    /// Gives the functions the labels that they have so far.
    pub fn rename(&mut self, functions: &mut Functions, modules: &[Module]) {
        if self.is_off {
            return;
        }
        for function in &mut functions.functions {
            let number = self.add_traced(function, modules);
            self.traced.push(number);
            if let Some(number) = number {
                function.label = self.namesakes.functions[number as usize].shown.to_string();
            }
        }
    }

    /// Names the functions to the profile, so that each has rows of its own whatever comes later.
    pub fn add_functions(
        &mut self,
        mut functions: Functions,
        modules: &[Module],
        profile: &mut Profile,
    ) {
        let first = self.traced.len();
        self.rename(&mut functions, modules);
        // The profile merges by text, and a later region may have that of a function.
        for (function, number) in functions.functions.iter_mut().zip(&self.traced[first..]) {
            function.label.extend(number.map(|number| format!("\0{number}")));
        }
        profile.add_functions(functions);
        self.label_calls(first, profile);
        for index in first..self.traced.len() {
            if let Some(number) = self.traced[index] {
                profile.names[index].text = self.namesakes.label_on_timeline(number).clone();
                self.on_timeline.push((number, profile.names[index].text.clone()));
            }
        }
    }

    fn label_calls(&self, first: usize, profile: &mut Profile) {
        for (known, number) in profile.known.iter().zip(&self.traced).skip(first) {
            if let Some(number) = number {
                let shown = &self.namesakes.functions[*number as usize].shown;
                profile.labels[known.label as usize] = shown.clone();
            }
        }
    }

    /// Gives each function a text of its own.
    pub fn rename_samples(&mut self, samples: &mut Samples) {
        if !self.is_off {
            self.sampled.separate(samples, &mut self.namesakes, |namesakes, label, origin| {
                let number = namesakes.add(label, origin, false);
                self.on_timeline.push((number, namesakes.label_on_timeline(number).clone()));
                namesakes.label_on_timeline(number).clone()
            });
        }
    }

    /// The functions of auxiliary samples have no rows, so they lengthen no label.
    pub fn rename_auxiliary_samples(&mut self, samples: &mut Samples) {
        if !self.is_off {
            self.auxiliary.separate(samples, &mut self.namesakes, |_, label, _| label);
        }
    }

    /// For the stacks of heaps and files, which are on no timeline.
    pub fn rename_call_paths(&mut self, stacks: &mut Samples) {
        if !self.is_off {
            self.call_paths.separate(stacks, &mut self.namesakes, |namesakes, label, origin| {
                namesakes.add(label.clone(), origin, false);
                label
            });
        }
    }

    /// Gives the final labels, once the recording has been read.
    pub fn settle(&mut self, replay: &mut Replay, sampled: &mut Sampled, call_paths: &mut Sampled) {
        self.namesakes.choose_main_program(|namesakes| {
            let mut durations = self.sampled.durations(sampled);
            let profile = &replay.outputs.profile;
            let origins = profile.known.iter().zip(&self.traced).filter_map(|(known, number)| {
                Some((known.label, namesakes.functions[(*number)? as usize].origin))
            });
            let origins = FxHashMap::from_iter(origins);
            let calls =
                profile.threads.values().flat_map(|root| profile.tree.walk(root.node).skip(1));
            for (node, _) in calls {
                if let Some(&origin) = origins.get(&profile.tree.label(node)) {
                    let longest = durations.entry(origin).or_default();
                    *longest = longest.max(profile.tree[node].inclusive.sum());
                }
            }
            durations
        });
        self.namesakes.settle();
        self.label_calls(0, &mut replay.outputs.profile);
        self.sampled.settle(&self.namesakes, sampled);
        self.call_paths.settle(&self.namesakes, call_paths);
        if let Some(auxiliary) = replay.auxiliary_samples() {
            self.auxiliary.settle(&self.namesakes, auxiliary);
        }
    }

    /// Whether a function on the timeline has got another label since it was put there.
    pub fn is_timeline_outdated(&self) -> bool {
        self.on_timeline
            .iter()
            .any(|(number, label)| self.namesakes.label_on_timeline(*number) != label)
    }
}
