//! Which call paths are known to enter the kernel.
//!
//! A tick that perf skips there has no stack, and the samples around it may well be from a function
//! that never makes a system call: one that reads a large file is hardly ever seen in user mode.
//! So such ticks go only to paths that were seen at a system call, and only so many for each time.

use rocsys_profile::CallTree;

/// The ticks for which one sighting vouches. A longer call gives fewer sightings for its time, so
/// this is about where they stop being frequent enough to trust.
const TICKS_PER_SIGHTING: u64 = 32;
const MAX_TICKS: u64 = 4 * TICKS_PER_SIGHTING;

/// For each path of functions, the ticks that it may still be given.
#[derive(Default)]
pub struct Callers(CallTree<u64>);

impl Callers {
    pub fn sight(&mut self, functions: impl Iterator<Item = u32>) {
        functions.fold(self.0.root(), |caller, function| {
            let node = self.0.child(caller, function);
            self.0[node] = (self.0[node] + TICKS_PER_SIGHTING).min(MAX_TICKS);
            node
        });
    }

    /// How many of these functions, from the outermost, can be given the ticks.
    pub fn charge(&mut self, functions: impl Iterator<Item = u32>, ticks: u64) -> usize {
        let mut node = self.0.root();
        let charge = |function| {
            node = self.0.find(node, function)?;
            self.0[node] = self.0[node].checked_sub(ticks)?;
            Some(())
        };
        functions.map_while(charge).count()
    }
}
