//! Which code lies where in one process.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::mappings::mappings;
use super::modules::{Module, Modules, Owner};
use super::perf::Mapping;

#[derive(Clone)]
pub struct Region {
    end: u64,
    /// What an address in the process exceeds the one in the file by.
    pub bias: u64,
    /// `None` for code that was made at run time.
    pub module: Option<Arc<Module>>,
}

#[derive(Clone, Default)]
pub struct Space {
    /// By their starts. The kernel does not tell of unmapping, so one stays until it is replaced.
    regions: BTreeMap<u64, Region>,
    /// The process that loaded the program, of which this may be a forked copy.
    pub origin: u32,
    /// The guest, and the address in it of the routine of which every stub region has a copy.
    pub routine: Option<(Arc<Module>, u64)>,
}

impl Space {
    pub fn new(origin: u32) -> Self {
        Self { origin, ..Self::default() }
    }

    pub fn find(&self, address: u64) -> Option<&Region> {
        let (_, region) = self.regions.range(..=address).next_back()?;
        (address < region.end).then_some(region)
    }

    pub fn add(&mut self, pid: u32, mapping: &Mapping, modules: &mut Modules) {
        let module = modules.of(pid, mapping);
        let image = module.as_ref().and_then(|module| module.image.as_ref());
        let address = image.and_then(|image| image.address_of(mapping.offset));
        if let Some(guest) = module.as_ref().filter(|it| it.owner == Owner::Probes)
            && guest.path.ends_with("memfd:rocsys-guest")
        {
            let routine = image.and_then(|image| image.symbol_address("rocsys_routine"));
            self.routine = routine.map(|routine| (guest.clone(), routine));
        }
        let bias = mapping.start.wrapping_sub(address.unwrap_or(mapping.offset));
        self.insert(mapping.start, Region { end: mapping.end, bias, module });
    }

    fn insert(&mut self, start: u64, region: Region) {
        if let Some(beyond) = self.find(region.end).cloned() {
            self.regions.insert(region.end, beyond);
        }
        while let Some((&covered, _)) = self.regions.range(start..region.end.max(start)).next() {
            self.regions.remove(&covered);
        }
        if let Some((_, before)) = self.regions.range_mut(..start).next_back() {
            before.end = before.end.min(start);
        }
        self.regions.insert(start, region);
    }

    /// Takes in what the process has mapped just now. What it has unmapped stays known.
    pub fn scan(&mut self, pid: u32, modules: &mut Modules) {
        mappings(pid).iter().for_each(|mapping| self.add(pid, mapping, modules));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_region_replaces_just_what_it_covers() {
        let mut space = Space::default();
        for (start, end, bias) in [(10, 50, 1), (20, 30, 2), (45, 60, 3), (5, 22, 4)] {
            space.insert(start, Region { end, bias, module: None });
        }
        let found =
            [4, 5, 21, 22, 30, 44, 45, 59, 60].map(|at| space.find(at).map_or(0, |it| it.bias));
        assert_eq!(found, [0, 4, 4, 2, 1, 1, 3, 3, 0]);
    }
}
