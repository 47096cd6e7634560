//! Places the stubs of the wanted functions at an address.

use rocsys_abi::event::{Kind, MAX_PAYLOAD, Tag};
use rocsys_abi::patch::{NO_JOURNAL, OriginRow, PROBE_BYTES, Patch, ROUTINE_BYTES, RegionHeader};
use rocsys_abi::ring::PAGE;

use crate::plan::{Function, Plan, Site, UnitItems};
use crate::x86_64::encode;

/// Gathers the stubs of some functions of a file.
pub struct Linker<'a> {
    plan: &'a Plan,
    /// For each function and then each site of the plan, the id that its events carry, if it is wanted.
    ids: &'a [Option<u32>],
    units: Vec<usize>,
    counters: CounterPlace,
}

/// Where the counters of a file's sites are, if its plan has any.
#[derive(Clone, Copy, Debug, Default)]
pub struct CounterPlace {
    /// How far from the thread pointer the address of a thread's counters is.
    pub thread_offset: i32,
    /// How many counters come before that of the first site.
    pub first: u32,
}

/// What the guest installs.
pub struct Linked {
    /// A header, the stubs and their rows.
    pub region: Vec<u8>,
    /// Sorted by address.
    pub patches: Vec<Patch>,
    /// The wanted functions whose stubs cannot reach their code or data from this address.
    pub out_of_reach: Vec<usize>,
    /// The wanted sites in such stubs, as indices in [`Plan::sites`].
    pub sites_out_of_reach: Vec<usize>,
}

impl Linked {
    /// Puts a copy of the patches at the end of the region.
    pub fn add_journal(&mut self) {
        let count = (self.patches.len() as u64).to_le_bytes();
        self.region[std::mem::offset_of!(RegionHeader, journal_count)..][..8]
            .copy_from_slice(&count);
        self.region.extend(bytemuck::cast_slice(&self.patches));
    }
}

fn field(bytes: &mut [u8], offset: usize) -> &mut [u8; 4] {
    bytes[offset..].first_chunk_mut().expect("the plan names fields within its code")
}

/// The displacement that leads to `target` from a field at `place`.
fn displacement(place: i64, target: i64) -> Option<[u8; 4]> {
    i32::try_from(target - (place + 4)).ok().map(i32::to_le_bytes)
}

/// The index in `ids` and the unit of each wanted function and site that has a stub.
fn wanted(plan: &Plan, ids: &[Option<u32>]) -> impl Iterator<Item = (usize, usize)> {
    let units =
        (plan.functions().iter().map(Function::unit)).chain(plan.sites().iter().map(Site::unit));
    units.zip(ids).enumerate().filter_map(|(index, (unit, id))| Some((index, id.and(unit)?)))
}

impl<'a> Linker<'a> {
    /// `ids` has an item for each function of the plan, and then for each site: the id for its
    /// events, if it is wanted. Those past its end are not wanted.
    pub fn new(plan: &'a Plan, ids: &'a [Option<u32>]) -> Self {
        let mut units: Vec<_> = wanted(plan, ids).map(|(_, unit)| unit).collect();
        units.sort_unstable();
        units.dedup();
        Self { plan, ids, units, counters: CounterPlace::default() }
    }

    /// For a plan with counters.
    #[must_use]
    pub fn with_counters(self, counters: CounterPlace) -> Self {
        Self { counters, ..self }
    }

    /// The bytes to reserve for the region: a multiple of the page size.
    pub fn region_size(&self) -> usize {
        let unit_size = |unit: UnitItems<'_>| unit.code.len() + size_of_val(unit.rows);
        let units: usize = self.units.iter().map(|&unit| unit_size(self.plan.unit(unit))).sum();
        (size_of::<RegionHeader>() + units + align_of::<OriginRow>()).next_multiple_of(PAGE)
    }

    /// The bytes that [`Linked::add_journal`] adds at most.
    pub fn journal_size(&self) -> usize {
        self.units.iter().map(|&unit| size_of_val(self.plan.unit(unit).patches)).sum()
    }

    /// Links for a region at `address` and a file loaded with `bias`.
    pub fn link(&self, address: u64, bias: u64) -> Linked {
        let mut region = Vec::with_capacity(self.region_size());
        region.resize(size_of::<RegionHeader>(), 0);
        // A list that grows would be copied into fresh pages several times.
        let total = |count: fn(UnitItems<'_>) -> usize| {
            self.units.iter().map(|&unit| count(self.plan.unit(unit))).sum()
        };
        let mut rows = Vec::with_capacity(total(|unit| unit.rows.len()));
        let (mut patches, mut failed) =
            (Vec::with_capacity(total(|unit| unit.patches.len())), Vec::new());
        for &index in &self.units {
            let (unit, start, patch_count) = (self.plan.unit(index), region.len(), patches.len());
            region.extend(unit.code);
            patches.extend(unit.patches);
            let place = address.wrapping_sub(bias) as i64 + start as i64;
            let (code, own_patches) = (&mut region[start..], &mut patches[patch_count..]);
            if start + code.len() <= OriginRow::MAX_OFFSET as usize
                && relocate(&unit, place, code, own_patches).is_some()
            {
                self.set_probes(&unit, start, code);
                self.set_counters(&unit, code);
                rows.extend(unit.rows.iter().map(|row| row.shifted(start as u32)));
            } else {
                region.truncate(start);
                patches.truncate(patch_count);
                failed.push(index);
            }
        }
        region.resize(region.len().next_multiple_of(align_of::<OriginRow>()), 0);
        let header = RegionHeader {
            routine: [0; ROUTINE_BYTES],
            previous: 0,
            bias,
            rows_offset: region.len() as u32,
            row_count: rows.len() as u32,
            journal_count: NO_JOURNAL,
        };
        region[..size_of::<RegionHeader>()].copy_from_slice(bytemuck::bytes_of(&header));
        region.extend(bytemuck::cast_slice(&rows));
        patches.sort_unstable_by_key(|patch| patch.address);

        let (mut out_of_reach, mut sites_out_of_reach) = (Vec::new(), Vec::new());
        let has_failed = |(_, unit): &(usize, usize)| failed.binary_search(unit).is_ok();
        for (index, _) in wanted(self.plan, self.ids).filter(has_failed) {
            match index.checked_sub(self.plan.functions().len()) {
                Some(site) => sites_out_of_reach.push(site),
                None => out_of_reach.push(index),
            }
        }
        Linked { region, patches, out_of_reach, sites_out_of_reach }
    }

    fn set_counters(&self, unit: &UnitItems<'_>, code: &mut [u8]) {
        let CounterPlace { thread_offset, first } = self.counters;
        for field in unit.fields {
            field.update(code, |value| match field.is_of_site() {
                true => 8 * (first + value),
                false => value.wrapping_add_signed(thread_offset),
            });
        }
    }

    /// Gives each probe its id and the way to the routine at the region's start, or turns it off.
    fn set_probes(&self, unit: &UnitItems<'_>, start: usize, code: &mut [u8]) {
        for offset in
            unit.rows.iter().filter(|row| row.has_probe()).map(|row| row.offset() as usize)
        {
            let probe = &mut code[offset..][..PROBE_BYTES as usize];
            let tag = encode::tag_of(probe);
            let id_at = |first: usize| self.ids.get(first + tag.payload() as usize).copied();
            let id = match tag.kind() {
                Some(Kind::Checkpoint) => Some(0),
                Some(Kind::Site | Kind::LoopEnd) => id_at(self.plan.functions().len()).flatten(),
                _ => id_at(0).flatten(),
            };
            match id {
                Some(id) => {
                    encode::set_tag(probe, Tag(tag.0 & !MAX_PAYLOAD | id));
                    let to_routine = -((start + offset) as i32 + PROBE_BYTES as i32);
                    *field(probe, encode::PROBE_TARGET) = to_routine.to_le_bytes();
                }
                None => probe[..encode::SKIP_PROBE.len()].copy_from_slice(&encode::SKIP_PROBE),
            }
        }
    }
}

/// Turns addresses and offsets into displacements, for code at `place` in the file's address space.
fn relocate(
    unit: &UnitItems<'_>,
    place: i64,
    code: &mut [u8],
    patches: &mut [Patch],
) -> Option<()> {
    for &offset in unit.fixups {
        let field = field(code, offset as usize);
        *field = displacement(place + i64::from(offset), i32::from_le_bytes(*field).into())?;
    }
    for patch in patches {
        if let Some(offset) = patch.len.checked_sub(4) {
            let field = field(&mut patch.after, offset.into());
            let from = i64::from(patch.address) + i64::from(offset);
            *field = displacement(from, place + i64::from(u32::from_le_bytes(*field)))?;
        }
    }
    Some(())
}
