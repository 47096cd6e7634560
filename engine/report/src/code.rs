//! The machine code that a recording has, with the samples of each function, loop and instruction.

use std::collections::BTreeMap;

use itertools::Itertools;
use rocsys_format::recording::{self, Error, Machine, Procedure, Roofs, TriggerKind};
use rustc_hash::FxHashMap;

use crate::sampled::{Key, Sampled, Tally};

#[derive(Default)]
pub struct Code {
    /// Each once, with all that is known of it.
    pub procedures: Vec<Procedure>,
    /// The latest place among those of each entry in each file.
    places: FxHashMap<(String, u64), usize>,
    pub machine: Option<Machine>,
    pub roofs: Option<Roofs>,
    /// Whether work was counted, in this run or for its roofline.
    pub has_work: bool,
}

pub fn is_counted(procedure: &Procedure) -> bool {
    !procedure.blocks.is_empty()
}

fn is_valid(procedure: &Procedure) -> bool {
    let Procedure { scopes, instructions, files, .. } = procedure;
    !scopes.is_empty()
        && scopes.iter().enumerate().skip(1).all(|(place, it)| (it.parent as usize) < place)
        && instructions.iter().all(|it| it.line == 0 || (it.file as usize) < files.len())
        && instructions.is_sorted_by_key(|it| it.address)
}

/// Adds what the samples tell of a function to what was counted in it.
fn combined(mut counted: Procedure, sampled: Procedure) -> Procedure {
    for scope in &mut counted.scopes {
        let same = sampled.scopes.iter().find(|it| it.stretches == scope.stretches);
        scope.arrays = same.map_or(Vec::new(), |it| it.arrays.clone());
        scope.has_recurrence = same.is_some_and(|it| it.has_recurrence);
    }
    if counted.instructions.is_empty() {
        (counted.instructions, counted.files) = (sampled.instructions, sampled.files);
    }
    counted
}

/// The samples whose innermost frame is one instruction, or a stand-in.
pub struct Hit {
    pub key: Key,
    pub tally: Tally,
    pub location: u32,
    /// The places of its procedure and of its scope there, if the recording has them.
    pub scope: Option<(usize, usize)>,
}

impl Code {
    pub fn add(&mut self, code: recording::Code) -> Result<(), Error> {
        self.has_work |= code.is_counted;
        self.machine = code.machine.or(self.machine.take());
        self.roofs = code.roofs.or(self.roofs.take());
        for new in code.procedures {
            is_valid(&new).then_some(()).ok_or(Error::Damaged("its code does not fit together"))?;
            let (key, end) = ((new.module.clone(), new.address), self.procedures.len());
            let known = self.places.get(&key).map(|&place| &mut self.procedures[place]);
            // A file that was replaced during the run has other functions at the same addresses.
            match known.filter(|it| is_counted(it) != is_counted(&new)) {
                Some(known) if is_counted(known) => *known = combined(std::mem::take(known), new),
                Some(known) => *known = combined(new, std::mem::take(known)),
                None => {
                    self.places.insert(key, end);
                    self.procedures.push(new);
                }
            }
        }
        Ok(())
    }

    /// The samples of CPU time that have a share, and those of events.
    pub fn hits(&self, sampled: &Sampled, leaves_out: impl Fn(Key) -> bool) -> Vec<Hit> {
        let mut stretches = BTreeMap::new();
        for (place, procedure) in self.procedures.iter().enumerate() {
            for (index, scope) in procedure.scopes.iter().enumerate() {
                let entry = |it: &recording::Stretch| {
                    ((&*procedure.module, it.start), (it.bytes, (place, index)))
                };
                stretches.extend(scope.stretches.iter().map(entry));
            }
        }
        let scope_at = |location: &recording::Location| {
            let (module, address) =
                (&*sampled.modules[location.module? as usize].path, location.address);
            let (&(_, start), &(bytes, scope)) =
                stretches.range((module, 0)..=(module, address)).next_back()?;
            (address - start < bytes.into()).then_some(scope)
        };
        let is_wanted = |key| sampled.kind(key) != TriggerKind::Waiting && !leaves_out(key);
        let hit = |(key, tally): (Key, Tally)| {
            let location = sampled.locations_of(key.stack).next()?;
            Some(Hit {
                key,
                tally,
                location,
                scope: scope_at(&sampled.locations[location as usize]),
            })
        };
        sampled.tallies().into_iter().filter(|it| is_wanted(it.0)).filter_map(hit).collect()
    }

    /// The label of each procedure, as its samples have it. Others are told apart by their files.
    pub fn labels(&self, sampled: &Sampled, hits: &[Hit]) -> Vec<String> {
        let files =
            self.procedures.iter().map(|it| (&it.label, &it.module)).unique().counts_by(|it| it.0);
        let mut labels = Vec::from_iter(self.procedures.iter().map(|it| match files[&it.label] {
            1 => it.label.clone(),
            _ => format!("{} [{}]", it.label, base_name(&it.module)),
        }));
        for (hit, (place, _)) in hits.iter().filter_map(|it| Some((it, it.scope?))) {
            sampled.text(sampled.function_at(hit.location)).as_ref().clone_into(&mut labels[place]);
        }
        labels
    }
}

pub fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// What follows a function's label in that of each of its scopes.
pub fn scope_suffixes(procedure: &Procedure) -> Vec<String> {
    let mut seen = FxHashMap::<_, u32>::default();
    let suffix = |scope: &recording::Scope| {
        let start = scope.stretches.first().map_or(0, |it| it.start);
        let place = match scope.line {
            0 => format!("{start:#x}"),
            line => format!("{}:{line}", base_name(&scope.file)),
        };
        // A compiler makes several loops of one, as for the remainder after the vectors.
        match *seen.entry(place.clone()).and_modify(|count| *count += 1).or_insert(1) {
            1 => format!(" [loop at {place}]"),
            number => format!(" [loop at {place}, #{number}]"),
        }
    };
    [String::new()].into_iter().chain(procedure.scopes[1..].iter().map(suffix)).collect()
}
