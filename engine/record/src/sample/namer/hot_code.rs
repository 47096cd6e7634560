//! Finds the functions that have most samples, and describes their code for the recording.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rocsys_format::recording::Procedure;
use rocsys_patch::Listing;
use rocsys_sort::DynSort;
use rustc_hash::FxHashMap;

use super::Ticked;
use super::locations::Locations;
use crate::code::{Describer, MAX_LISTED, MIN_LISTED_SHARE, arrays_of};
use crate::sample::modules::Owner;
use crate::sample::plan::Plan;

/// So many samples keep their registers, and they are spread evenly over the run.
const MAX_SNAPSHOTS: usize = 16_384;
/// Fewer samples say nothing about the parts of a function.
const MIN_SAMPLES: u64 = 3;
/// Decoding a larger function would take long, and its listing would fill a recording.
const MAX_BYTES: u64 = 256 << 10;

/// A module's number, and an address in its file.
type Place = (u32, u64);

#[derive(Default)]
pub struct HotCode {
    counts: FxHashMap<Place, u64>,
    /// Each with its thread.
    snapshots: Vec<(Place, u32, [u64; 16])>,
    seen: u64,
    /// How often the snapshots have been halved.
    halvings: u32,
}

impl HotCode {
    pub fn add(&mut self, ticked: Ticked, place: Place, registers: Option<[u64; 16]>) {
        let count = self.counts.entry(place).or_default();
        *count = count.saturating_add(ticked.count);
        self.seen += 1;
        if self.snapshots.len() == MAX_SNAPSHOTS {
            self.snapshots = self.snapshots.iter().step_by(2).copied().collect();
            self.halvings += 1;
        }
        let registers = registers.filter(|_| self.seen.trailing_zeros() >= self.halvings);
        self.snapshots.extend(registers.map(|it| (place, ticked.tid, it)));
    }

    /// The entry of each hot function, with its sampled addresses.
    fn hot_functions(&self, locations: &Locations) -> Vec<(Place, Vec<u64>)> {
        let mut functions = BTreeMap::<Place, (u64, Vec<u64>)>::new();
        for (&(number, address), &count) in &self.counts {
            let module = Some(locations.module(number)).filter(|it| it.owner == Owner::Program);
            if let Some(image) = module.and_then(|it| it.image.as_ref()) {
                let (sum, addresses) =
                    functions.entry((number, image.function(address).start)).or_default();
                *sum = sum.saturating_add(count);
                addresses.push(address);
            }
        }
        let whole: f64 = self.counts.values().map(|&it| it as f64).sum();
        let least = ((whole * MIN_LISTED_SHARE) as u64).max(MIN_SAMPLES);
        let mut hot = Vec::from_iter(functions.into_iter().filter(|it| it.1.0 >= least));
        hot.dyn_sort_by_key(|it| Reverse(it.1.0));
        hot.into_iter().take(MAX_LISTED).map(|(entry, (_, addresses))| (entry, addresses)).collect()
    }

    pub fn describe(&self, locations: &Locations, plan: &Plan) -> Vec<Procedure> {
        let describe = |((number, entry), addresses): (Place, Vec<u64>)| {
            let module = locations.module(number);
            let image = module.image.as_ref()?;
            let extent_at = |address| image.extent_at(address).map(|it| (it.start, it.end));
            let cold = BTreeSet::from_iter(addresses.into_iter().filter_map(extent_at));
            let own = extent_at(entry)?;
            let extents = [own].into_iter().chain(cold.into_iter().filter(|&it| it != own));
            let read = |(start, end): (u64, u64)| {
                let is_in_range = end - start <= MAX_BYTES && end <= i32::MAX as u64;
                is_in_range.then(|| (start as u32, image.code(start..end)))
            };
            let parts = extents.map(read).collect::<Option<Vec<_>>>()?;
            let listing = Listing::read(&Vec::from_iter(parts.iter().map(|it| (it.0, &it.1[..]))))?;

            let function = image.function(entry);
            let label = if plan.merges_namesakes { function.name } else { function.label };
            let describer = Describer::new(&module.path, Some(image), plan.keeps_code);
            let mut procedure = describer.procedure(&listing, entry, label, true);
            let (holders, mut snapshots) =
                (listing.holders(), vec![Vec::new(); listing.scopes.len()]);
            for ((_, address), tid, registers) in
                self.snapshots.iter().filter(|it| it.0.0 == number)
            {
                let address = *address as u32;
                if let Some(index) = listing.within(address..address.saturating_add(1)).next() {
                    snapshots[holders[index]].push((*tid, registers));
                }
            }
            for (index, (scope, snapshots)) in
                procedure.scopes.iter_mut().zip(snapshots).enumerate()
            {
                scope.has_recurrence = !snapshots.is_empty() && listing.has_recurrence(index);
                scope.arrays = arrays_of(&listing.streams(index).0, snapshots);
            }
            Some(procedure)
        };
        self.hot_functions(locations).into_iter().filter_map(describe).collect()
    }
}
