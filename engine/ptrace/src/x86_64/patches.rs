//! Tells the kinds of patches apart by their bytes.

use rocsys_abi::patch::Patch;

use crate::code::len;

const JUMP: u8 = 0xe9;
const SHORT_JUMP: u8 = 0xeb;
const BREAKPOINT: u8 = 0xcc;
/// The length of a patch that replaces only the displacement of a branch.
const DISPLACEMENT_BYTES: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It leads to a stub by itself.
    Direct,
    /// A jump for a short jump to reach, in bytes that a direct patch may have to free first.
    Island,
    ShortJump,
}

impl Role {
    /// Each relies on those before it.
    pub const IN_ORDER: [Self; 3] = [Self::Direct, Self::Island, Self::ShortJump];
}

/// The sorted patches of a module, each with its role.
pub struct Roles<'a> {
    patches: &'a [Patch],
    roles: Vec<Role>,
}

impl<'a> Roles<'a> {
    pub fn of(patches: &'a [Patch]) -> Self {
        let mut this = Self { patches, roles: vec![Role::Direct; patches.len()] };
        for (index, patch) in patches.iter().enumerate() {
            if let (2, [SHORT_JUMP, distance, ..]) = (patch.len, patch.after) {
                this.roles[index] = Role::ShortJump;
                let target = patch.address.wrapping_add_signed(2 + i32::from(distance as i8));
                if let Some(island) = this.starting_at(target) {
                    this.roles[island] = Role::Island;
                }
            }
        }
        this
    }

    fn starting_at(&self, address: u32) -> Option<usize> {
        self.patches.binary_search_by_key(&address, |patch| patch.address).ok()
    }

    pub fn with(&self, wanted: Role) -> impl Iterator<Item = &'a Patch> {
        let patches = self.patches.iter().zip(&self.roles);
        patches.filter(move |&(_, &role)| role == wanted).map(|(patch, _)| patch)
    }

    /// Whether a patch starts here that stands for the instruction that it replaces.
    pub fn is_way_in(&self, address: u32) -> bool {
        self.starting_at(address).is_some_and(|index| self.roles[index] != Role::Island)
    }

    pub fn island(&self, address: u32) -> Option<&'a Patch> {
        let index = self.starting_at(address).filter(|&index| self.roles[index] == Role::Island);
        index.map(|index| &self.patches[index])
    }

    pub fn overwrites(&self, address: u32) -> bool {
        let before = &self.patches[..self.patches.partition_point(|it| it.address <= address)];
        before.last().is_some_and(|patch| ((address - patch.address) as usize) < len(patch))
    }
}

/// Where the code at `address` leads, if it is a long jump.
pub fn jump_target(address: u64, code: &[u8]) -> Option<u64> {
    let &[JUMP, a, b, c, d] = code else { return None };
    Some(address.wrapping_add_signed(5 + i64::from(i32::from_le_bytes([a, b, c, d]))))
}

/// Whether what is `present` in the place of a patch can be neither the file's nor ours.
pub fn is_foreign(patch: &Patch, present: &[u8]) -> bool {
    let known = [patch.before[0], patch.after[0], JUMP, SHORT_JUMP, BREAKPOINT];
    present.len() != DISPLACEMENT_BYTES && present.first().is_some_and(|it| !known.contains(it))
}

/// What to write in the place of a patch to undo it, unless that is `present` already.
///
/// A breakpoint of someone else stays, but the same byte may be a part of our displacement.
pub fn restored(patch: &Patch, present: &[u8]) -> Option<[u8; 5]> {
    let mut bytes = patch.before;
    if present.len() != DISPLACEMENT_BYTES {
        let is_patched = present.first() == Some(&patch.after[0])
            || present.iter().zip(bytes).any(|(&now, then)| now != then && now != BREAKPOINT);
        let opcodes = if is_patched { 1 } else { present.len() };
        (bytes.iter_mut().zip(present).take(opcodes))
            .filter(|&(_, &now)| now == BREAKPOINT)
            .for_each(|(byte, _)| *byte = BREAKPOINT);
    }
    (present != &bytes[..present.len()]).then_some(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_breakpoints_of_others_stay() {
        let before = [0x55, 0x48, 0x89, 0xe5, 0x53];
        let patch = Patch { address: 0, len: 5, before, after: [JUMP, 1, 2, 3, 4] };
        assert_eq!(restored(&patch, &before), None);
        assert_eq!(restored(&patch, &[0x55, BREAKPOINT, 0x89, 0xe5, 0x53]), None);
        assert_eq!(restored(&patch, &[JUMP, BREAKPOINT, 7, 8, 9]), Some(before));
        let under_breakpoint = restored(&patch, &[BREAKPOINT, BREAKPOINT, 7, 8, 9]);
        assert_eq!(under_breakpoint, Some([BREAKPOINT, 0x48, 0x89, 0xe5, 0x53]));
        assert_eq!(restored(&Patch { len: 4, ..patch }, &[BREAKPOINT, 7, 8, 9]), Some(before));
    }
}
