//! Tells where in its bytecode a frame of an interpreter's main loop is.

use gimli::Register;

use super::{Cache, remembered};
use crate::target::{GENERAL_COUNT, Registers};
use crate::x86_64::Place;
use crate::{Image, target, x86_64};

impl Image {
    /// The values in a frame that may be the interpreter's pointer into the bytecode, the likeliest
    /// first. The arguments are as for [`Self::step`], for an interpreter that fetches instructions
    /// of 16 bits and then jumps through a table, as CPython does.
    pub fn bytecode_pointers(
        &self,
        address: u64,
        registers: &Registers,
        cache: &mut Cache,
        read: &mut dyn FnMut(u64) -> Option<u64>,
    ) -> Vec<u64> {
        let find = || x86_64::bytecode_places(&self.elf, address);
        let places = remembered(&mut cache.bytecode_places, (self.id, address), find);
        // Between a fetch and its jump, and in a call or a return, there is no path to go by.
        let others = (0..GENERAL_COUNT as u16).map(|number| Place::Register(Register(number)));
        let value = |place| match place {
            Place::Register(register) => registers.get(register),
            // A frame pointer may be in use for anything else.
            Place::Slot(base, offset) => Some(registers.get(base)?.wrapping_add_signed(offset))
                .filter(|slot| slot.wrapping_sub(registers.sp) < target::PAGE_BYTES)
                .and_then(&mut *read),
        };
        places.into_iter().chain(others).filter_map(value).collect()
    }
}
