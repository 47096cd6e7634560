//! An `.eh_frame_hdr` and `.eh_frame` that cover one address in a stub.

use core::mem::offset_of;

const RSP: u8 = 7;
const RIP: u8 = 16;

const DW_EH_PE_PCREL_SDATA4: u8 = 0x1b;
const DW_EH_PE_OMIT: u8 = 0xff;
const DW_CFA_DEF_CFA: u8 = 0x0c;
const DW_CFA_VAL_EXPRESSION: u8 = 0x16;
const DW_OP_CONST8U: u8 = 0x0e;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct StubTables {
    header: [u8; 4],
    distance_to_cie: u32,
    cie_length: u32,
    cie_id: u32,
    cie: [u8; 16],
    fde_length: u32,
    distance_from_cie: u32,
    first_address: u64,
    address_count: u64,
    rules: [u8; 9],
    original: [u8; 8],
    nops: [u8; 7],
    terminator: u64,
}

const fn distance(from: usize, to: usize) -> u32 {
    (to - from) as u32
}

impl StubTables {
    /// Tables which say that the "caller" of `address` is at `original`, with a stack pointer
    /// `stack_offset` higher and every other register the same.
    ///
    /// It is not a signal frame, since libgcc could not tell that from the stub's own. Unwinders
    /// step back a byte from a return address, so this one lies a byte further on.
    pub fn new(address: u64, original: u64, stack_offset: u32) -> Self {
        // Version 1; augmentation "z", which leaves addresses absolute; alignments 1 and -8.
        let cie = [1, b'z', 0, 1, 0x78, RIP, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
        let (low, high) = (stack_offset as u8 | 0x80, (stack_offset >> 7) as u8);
        // No augmentation data; the new stack pointer; then the 9 bytes that give the new `rip`.
        let rules =
            [0, DW_CFA_DEF_CFA, RSP, low, high, DW_CFA_VAL_EXPRESSION, RIP, 9, DW_OP_CONST8U];
        Self {
            header: [1, DW_EH_PE_PCREL_SDATA4, DW_EH_PE_OMIT, DW_EH_PE_OMIT],
            distance_to_cie: distance(
                offset_of!(Self, distance_to_cie),
                offset_of!(Self, cie_length),
            ),
            cie_length: distance(offset_of!(Self, cie_id), offset_of!(Self, fde_length)),
            cie_id: 0,
            cie,
            fde_length: distance(offset_of!(Self, distance_from_cie), offset_of!(Self, terminator)),
            distance_from_cie: distance(
                offset_of!(Self, cie_length),
                offset_of!(Self, distance_from_cie),
            ),
            first_address: address,
            address_count: 1,
            rules,
            original: (original + 1).to_le_bytes(),
            nops: [0; 7],
            terminator: 0,
        }
    }
}
