//! The shifts of all members' clocks in one file, from which a task reads those that it needs.

use std::collections::hash_map::Entry;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use rustc_hash::FxHashMap;

use super::MergeDirectory;
use crate::error::Error;
use crate::export::timeline::Shift;

const NAME: &str = "shifts";
/// Before the offsets of each.
const FIELDS: usize = 3;
const MAX_CACHED_WORDS: usize = 1 << 20;

pub struct Shifts {
    file: File,
    /// Those of each, which is the first word of the file.
    words: usize,
    cache: FxHashMap<u32, Shift>,
}

impl Shifts {
    /// All have as many offsets as the first.
    pub fn store(shifts: &[Shift], merge_dir: &MergeDirectory) -> Result<(), Error> {
        merge_dir.write(NAME, |file| {
            file.write_all(&(FIELDS + shifts[0].offsets_ns.len()).to_ne_bytes())?;
            shifts.iter().try_for_each(|shift| {
                let fields = [shift.base_ns, shift.origin_ns, shift.step_bits.into()];
                file.write_all(bytemuck::cast_slice(&fields))?;
                file.write_all(bytemuck::cast_slice(&shift.offsets_ns))
            })
        })
    }

    pub fn open(merge_dir: &MergeDirectory) -> io::Result<Self> {
        let (file, mut words) = (File::open(merge_dir.path(NAME))?, [0; size_of::<usize>()]);
        file.read_exact_at(&mut words, 0)?;
        Ok(Self { file, words: usize::from_ne_bytes(words), cache: FxHashMap::default() })
    }

    pub fn get(&mut self, member: u32) -> io::Result<&Shift> {
        if self.cache.len() * self.words > MAX_CACHED_WORDS {
            self.cache.clear();
        }
        let vacant = match self.cache.entry(member) {
            Entry::Occupied(known) => return Ok(known.into_mut()),
            Entry::Vacant(vacant) => vacant,
        };
        let (mut words, offset) = (vec![0_i64; self.words], 8 * (1 + member as usize * self.words));
        self.file.read_exact_at(bytemuck::cast_slice_mut(&mut words), offset as u64)?;
        let (offsets_ns, step_bits) = (words.split_off(FIELDS), words[2] as u32);
        Ok(vacant.insert(Shift { base_ns: words[0], origin_ns: words[1], step_bits, offsets_ns }))
    }
}
