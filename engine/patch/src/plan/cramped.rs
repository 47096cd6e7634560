//! Finds room for the functions that have none of their own. Small ones at `-O0` and `-Os` need
//! this: they have neither padding nor long stretches between calls.

use super::Options;
use super::body::Body;
use super::segments::SHORT_REACH;
use super::windows::{self, Arrangement};
use crate::elf::Elf;

/// A unit gains no further function once it has so many, since each has all arranged anew, and a
/// slide takes time and stack for each.
const MAX_FUNCTIONS: usize = 512;

/// What becomes one unit.
pub struct Arranged {
    pub body: Body,
    pub arrangement: Arrangement,
    /// Such a one has no room for the probes of sites.
    pub is_tight: bool,
}

impl Arranged {
    fn of(elf: &Elf<'_>, body: Body, is_tight: bool) -> Option<Self> {
        let body = if is_tight { body.with_short_calls() } else { body };
        Some(Self { arrangement: windows::arrange(elf, &body, is_tight).ok()?, body, is_tight })
    }
}

/// Tries to arrange a function that lacks room at `address` together with a neighbour.
fn borrow_room(
    elf: &Elf<'_>,
    (address, body): &(u32, Body),
    arranged: &mut [Arranged],
    is_tight: bool,
) -> bool {
    let is_host = |host: &&mut Arranged| {
        host.body.entries.len() < MAX_FUNCTIONS
            && host.body.instructions.iter().any(|it| it.address.abs_diff(*address) < SHORT_REACH)
    };
    arranged.iter_mut().filter(is_host).any(|host| {
        let joined = Arranged::of(elf, host.body.joined(body), is_tight || host.is_tight);
        joined.map(|joined| *host = joined).is_some()
    })
}

/// Each function comes with the address at which it lacks room. Returns those for which there is none.
pub fn arrange(
    elf: &Elf<'_>,
    mut cramped: Vec<(u32, Body)>,
    arranged: &mut Vec<Arranged>,
    options: Options,
) -> impl Iterator<Item = Body> + use<> {
    cramped.retain(|function| !borrow_room(elf, function, arranged, false));
    // A tight arrangement has no room for sites, so it is of use only for timing.
    if !options.is_running && !options.is_untimed {
        cramped.retain(|(_, body)| {
            Arranged::of(elf, body.clone(), true).map(|alone| arranged.push(alone)).is_none()
        });
        // A neighbour must not lose its sites for this.
        if !options.has_sites() {
            // A function that slides needs the next one to be there already.
            cramped.reverse();
            cramped.retain(|function| !borrow_room(elf, function, arranged, true));
        }
    }
    cramped.into_iter().map(|(_, body)| body)
}
