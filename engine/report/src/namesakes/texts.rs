//! Numbers the texts of samples anew, since the collector gives namesakes one text.

use std::sync::Arc;

use rocsys_format::recording::Samples;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Namesakes, Origin};
use crate::sampled::{NOT_TRACED, Sampled};

#[derive(Default)]
pub struct Texts {
    /// The origin of each module.
    origins: Vec<u32>,
    /// As the recording has them.
    recorded: Vec<Arc<str>>,
    /// The new numbers, by the recording's and for a function by its origin.
    numbers: FxHashMap<(u32, Option<u32>), u32>,
}

impl Texts {
    /// `name` gives the first text of a function, from its label and its origin.
    pub fn separate(
        &mut self,
        samples: &mut Samples,
        namesakes: &mut Namesakes,
        mut name: impl FnMut(&mut Namesakes, Arc<str>, u32) -> Arc<str>,
    ) {
        let Samples { texts, modules, locations, .. } = samples;
        self.recorded.extend(texts.drain(..).map(Arc::from));
        self.origins.extend(modules.iter().map(|it| namesakes.add_origin(Origin::of(it))));
        for location in locations {
            let origin = match std::mem::take(&mut location.longer_labels) {
                longer if !longer.is_empty() => Some(namesakes.add_origin(Origin::Script(longer))),
                _ => location.module.and_then(|it| self.origins.get(it as usize).copied()),
            };
            let mut renumber = |number: u32, origin: Option<u32>| {
                // A number that the recording does not define stays undefined.
                let Some(text) = self.recorded.get(number as usize) else { return u32::MAX };
                // Every file has a stub for the same function.
                let origin = origin.filter(|_| !text.ends_with("@plt"));
                let fresh = self.numbers.len() as u32;
                *self.numbers.entry((number, origin)).or_insert_with(|| {
                    let named = origin.map(|origin| name(namesakes, text.clone(), origin));
                    texts.push(named.as_ref().unwrap_or(text).to_string());
                    fresh
                })
            };
            for frame in &mut location.frames {
                frame.function = renumber(frame.function, origin);
                frame.file = frame.file.map(|file| renumber(file, None));
            }
        }
    }

    /// For how long the code of each origin was on the stack of a running thread.
    pub fn durations(&self, sampled: &Sampled) -> FxHashMap<u32, f64> {
        let mut durations = FxHashMap::default();
        for (key, tally) in
            sampled.tallies().into_iter().filter(|it| sampled.tells_of_running(it.0))
        {
            let locations = sampled.locations_of(key.stack);
            let modules = locations.filter_map(|it| sampled.locations[it as usize].module);
            for &origin in
                FxHashSet::from_iter(modules.filter_map(|it| self.origins.get(it as usize)))
            {
                *durations.entry(origin).or_default() += tally.ns as f64;
            }
        }
        durations
    }

    /// Gives the functions their final labels. One that has no row must not pass for a namesake.
    pub fn settle(&self, namesakes: &Namesakes, sampled: &mut Sampled) {
        for (&(recorded, origin), &number) in &self.numbers {
            let label = &self.recorded[recorded as usize];
            if let Some((origin, text)) = origin.zip(sampled.texts.get_mut(number as usize)) {
                *text = match namesakes.numbers.get(&(label.clone(), origin)) {
                    Some(&function) => namesakes.functions[function as usize].shown.clone(),
                    None => format!("{label}{NOT_TRACED}").into(),
                };
            }
        }
    }
}
