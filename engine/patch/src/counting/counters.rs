//! The x86-64 code that counts a call in place of a probe.

use std::mem::offset_of;

use rocsys_abi::ring::Counts;

use super::Anchors;
use super::draft::Draft;
use super::x86_64::{
    IF_NOT_BELOW, IF_ZERO, RESTORE_FLAGS, RESTORE_RAX, SAVE_FLAGS, SAVE_RAX, Scratch,
};

/// Leaves the address of the thread's counts in `rax`. Returns what undoes that.
fn find_counts(draft: &mut Draft<'_>, anchors: Anchors, scratch: Scratch) -> Vec<&'static [u8]> {
    let mut tidy = Vec::new();
    if !scratch.rax {
        draft.put(SAVE_RAX);
    }
    if !scratch.flags {
        SAVE_FLAGS.into_iter().for_each(|instruction| draft.put(instruction));
        tidy.extend(RESTORE_FLAGS);
    }
    tidy.extend((!scratch.rax).then_some(RESTORE_RAX));
    // `mov rax, [running]; and rax, fs:[counts]`
    draft.put(&[&[0x48, 0xa1][..], &anchors.running.to_le_bytes()].concat());
    draft.put(&[&[0x64, 0x48, 0x23, 0x04, 0x25][..], &anchors.counts.to_le_bytes()].concat());
    draft.put_branch_to_probe(IF_ZERO, &tidy);
    tidy
}

/// A single `inc`, which no signal handler can get in the middle of.
pub fn count(
    draft: &mut Draft<'_>,
    anchors: Anchors,
    scratch: Scratch,
    place: usize,
) -> Option<()> {
    let offset = u32::try_from(offset_of!(Counts, calls) + place * size_of::<u64>()).ok()?;
    let tidy = find_counts(draft, anchors, scratch);
    draft.put(&[&[0x48, 0xff, 0x80][..], &offset.to_le_bytes()].concat());
    tidy.into_iter().for_each(|instruction| draft.put(instruction));
    Some(())
}

pub fn guard(draft: &mut Draft<'_>, anchors: Anchors) -> Option<()> {
    let offset = u8::try_from(offset_of!(Counts, lowest_timed)).ok()?;
    let tidy = find_counts(draft, anchors, Scratch::NOTHING);
    // `cmp rsp, [rax + offset]`
    draft.put(&[0x48, 0x3b, 0x60, offset]);
    draft.put_branch_to_probe(IF_NOT_BELOW, &tidy);
    tidy.into_iter().for_each(|instruction| draft.put(instruction));
    Some(())
}
