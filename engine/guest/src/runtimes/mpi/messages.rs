//! Sends, receives, and the requests that are pending between the two ends of a receive.
//!
//! Each function is unsafe because the call must have the role in its name.

use core::mem::MaybeUninit;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use rocsys_abi::fact::{ANY, Fact, FactKind};
use rocsys_abi::runtimes::trouble;

use super::Outcome;
use super::abi::{Arguments, Status, StatusRoom};
use super::communicators::{self, Communicator};
use super::table::Completes;
use crate::runtimes::map::{Map, Spin};
use crate::runtimes::region;
use crate::thread;

/// A receive that is pending, or a persistent request.
#[derive(Clone, Copy)]
struct Request {
    communicator: Communicator,
    /// What starting it tells. Its order is 0 while no receive is pending.
    start: Fact,
    is_persistent: bool,
}

static REQUESTS: Spin<Map<Request>> = Spin::new(Map::new());

fn key(handle: usize, is_message: bool) -> u64 {
    (handle as u64) << 2 | 2 | u64::from(is_message)
}

fn keep(key: u64, request: Request) {
    if REQUESTS.with(|requests| requests.insert(key, request)).is_none() {
        crate::runtimes::tell_of(trouble::NOT_WRAPPED);
    }
}

#[inline]
fn next_order() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Relaxed) + 1
}

/// For a call whose first arguments are those of `MPI_Send`. `None` if it goes to no known rank.
#[inline]
unsafe fn sent(
    given: Arguments<'_>,
    communicator: &Communicator,
    kind: FactKind,
    order: u64,
) -> Option<Fact> {
    // SAFETY: passed on to the caller.
    unsafe {
        let peer = Some(communicator.world_rank(given.int(3))).filter(|&peer| peer >= 0)?;
        Some(Fact {
            peer,
            tag: given.int(4),
            communicator: communicator.id,
            amount: given.block(1),
            order,
            ..Fact::of(kind)
        })
    }
}

/// `None` if nothing can come, or only from another world.
#[inline]
fn posted(
    given: Arguments<'_>,
    communicator: Communicator,
    (source, tag): (i32, i32),
    order: u64,
) -> Option<Request> {
    let peer = communicator.world_rank(source);
    let start = Fact {
        peer,
        tag: tag.max(ANY),
        communicator: communicator.id,
        order,
        ..Fact::of(FactKind::Post)
    };
    (peer >= 0 || source == given.abi.any_source()).then_some(Request {
        communicator,
        start,
        is_persistent: false,
    })
}

#[inline]
fn received(communicator: &Communicator, status: Status, order: u64) -> Fact {
    let (peer, tag, amount) = (communicator.world_rank(status.source), status.tag, status.bytes);
    let kind = if status.is_cancelled || peer < 0 { FactKind::Cancel } else { FactKind::Receive };
    Fact { peer, tag, communicator: communicator.id, amount, order, ..Fact::of(kind) }
}

#[inline]
pub unsafe fn send(given: Arguments<'_>, may_wait: bool) -> Outcome {
    let (order, outcome) = (next_order(), Outcome::of(given.call));
    let kind = if may_wait { FactKind::BlockingSend } else { FactKind::Send };
    // SAFETY: passed on to the caller.
    outcome.telling(|| unsafe {
        sent(given, &communicators::find(given.abi, given.handle(5))?, kind, order)
    })
}

/// The source has this index, and the tag, the communicator and the status or request follow it.
#[inline]
pub unsafe fn receive(
    given: Arguments<'_>,
    source: usize,
    is_posted: bool,
    also_sends: bool,
) -> Outcome {
    let (order, mut room) = (next_order(), StatusRoom::default());
    let sent_order = if also_sends { next_order() } else { 0 };
    // SAFETY: passed on to the caller.
    unsafe {
        let status = if is_posted { 0 } else { given.require_status(source + 3, &mut room) };
        let outcome = Outcome::of(given.call);
        let (handle, wanted) =
            (given.handle(source + 2), (given.int(source), given.int(source + 1)));
        if !outcome.is_good() {
            // One that was too long is taken all the same, so this stays pending.
            let request = communicators::known(given.abi, handle)
                .and_then(|it| posted(given, it, wanted, order));
            request
                .filter(|_| !is_posted)
                .inspect(|request| region::tell(request.start, outcome.time));
            return outcome;
        }
        let Some(communicator) = communicators::find(given.abi, handle) else { return outcome };
        let outcome = outcome.telling(|| {
            also_sends.then(|| sent(given, &communicator, FactKind::Send, sent_order)).flatten()
        });
        let request = posted(given, communicator, wanted, order);
        outcome.telling(|| match is_posted {
            // MPICH does not fill in the status of such a request.
            true if also_sends => request.map(|it| it.start),
            true => request
                .inspect(|&it| keep(key(given.stored_handle(source + 3, 0), false), it))
                .map(|it| it.start),
            false => {
                request.map(|_| received(&communicator, given.abi.status_in(status, 0), order))
            }
        })
    }
}

pub unsafe fn prepare(given: Arguments<'_>, is_send: bool) -> Outcome {
    // SAFETY: passed on to the caller.
    Outcome::of(given.call).telling(|| unsafe {
        let communicator = communicators::find(given.abi, given.handle(5))?;
        let start = match is_send {
            true => sent(given, &communicator, FactKind::Send, 0)?,
            false => posted(given, communicator, (given.int(3), given.int(4)), 0)?.start,
        };
        keep(
            key(given.stored_handle(6, 0), false),
            Request { communicator, start, is_persistent: true },
        );
        None
    })
}

/// The argument with this index has so many requests. Open MPI may give one a new handle.
pub unsafe fn start(given: Arguments<'_>, index: usize, count: usize) -> Outcome {
    // SAFETY: passed on to the caller.
    unsafe {
        let Some(before) = look_up(given, index, count, 0) else { return Outcome::of(given.call) };
        (0..).zip(&*before).fold(Outcome::of(given.call), |outcome, (place, known)| {
            outcome.telling(|| {
                let (old, mut request) = (*known)?;
                let start = Fact { order: next_order(), ..request.start };
                request.start.order = if start.kind == FactKind::Post { start.order } else { 0 };
                REQUESTS.with(|requests| requests.remove(old));
                keep(key(given.stored_handle(index, place), false), request);
                Some(start)
            })
        })
    }
}

pub unsafe fn free_request(given: Arguments<'_>) -> Outcome {
    // SAFETY: passed on to the caller.
    unsafe {
        if given.pointer(0) != 0 {
            REQUESTS.with(|requests| requests.remove(key(given.stored_handle(0, 0), false)));
        }
    }
    Outcome::of(given.call)
}

pub unsafe fn free_communicator(given: Arguments<'_>) -> Outcome {
    // SAFETY: passed on to the caller.
    let handle = unsafe { (given.pointer(0) != 0).then(|| given.stored_handle(0, 0)) };
    if let Some((handle, freed)) =
        handle.and_then(|it| Some((it, communicators::known(given.abi, it)?)))
    {
        // A pending wildcard may yet get a message from any peer, of whom nothing could be asked then.
        let is_wild = |it: Request| it.communicator.group == freed.group && it.start.peer == ANY;
        if freed.group != 0 && REQUESTS.with(|requests| requests.values().any(is_wild)) {
            (0..freed.size).for_each(|rank| _ = freed.world_rank(rank));
        }
        communicators::forget(handle);
    }
    Outcome::of(given.call)
}

/// A matching probe is the post of its receive.
pub unsafe fn probe(given: Arguments<'_>, has_flag: bool) -> Outcome {
    let (message, order, mut room) =
        (3 + usize::from(has_flag), next_order(), StatusRoom::default());
    // SAFETY: passed on to the caller.
    unsafe {
        let status = given.require_status(message + 1, &mut room);
        Outcome::of(given.call).telling(|| {
            (!has_flag || given.stored_int(3, 0) != 0).then_some(())?;
            let (communicator, status) =
                (communicators::find(given.abi, given.handle(2))?, given.abi.status_in(status, 0));
            let request = posted(given, communicator, (status.source, status.tag), order)?;
            keep(key(given.stored_handle(message, 0), true), request);
            Some(Fact { kind: FactKind::Match, ..request.start })
        })
    }
}

pub unsafe fn wait_for_message(given: Arguments<'_>) -> Outcome {
    let mut room = StatusRoom::default();
    // SAFETY: passed on to the caller.
    unsafe {
        let status = given.require_status(3, &mut room);
        Outcome::of(given.call).telling(|| {
            let found = received(
                &communicators::find(given.abi, given.handle(2))?,
                given.abi.status_in(status, 0),
                0,
            );
            (found.peer >= 0).then_some(Fact { kind: FactKind::Probe, ..found })
        })
    }
}

pub unsafe fn receive_matched(given: Arguments<'_>, is_posted: bool) -> Outcome {
    let mut room = StatusRoom::default();
    // SAFETY: passed on to the caller.
    unsafe {
        let take =
            || REQUESTS.with(|requests| requests.remove(key(given.stored_handle(3, 0), true)));
        let request = (given.pointer(3) != 0).then(take).flatten();
        let status = if is_posted { 0 } else { given.require_status(4, &mut room) };
        Outcome::of(given.call).telling(|| {
            let request = request?;
            if is_posted {
                keep(key(given.stored_handle(4, 0), false), request);
            }
            (!is_posted).then(|| {
                received(&request.communicator, given.abi.status_in(status, 0), request.start.order)
            })
        })
    }
}

/// The key of a request, and what is known of it.
type Found = Option<(u64, Request)>;

/// What is known of each request before the call, after which its handle may go to another thread.
/// `None` if nothing is. Room for so many statuses follows the result.
#[inline]
unsafe fn look_up<'a>(
    given: Arguments<'_>,
    index: usize,
    count: usize,
    statuses: usize,
) -> Option<&'a mut [Found]> {
    let bytes = count * size_of::<Found>() + statuses * size_of::<StatusRoom>();
    // SAFETY: the room is this thread's, whose wrappers do not nest, and the call has so many requests.
    unsafe {
        (count > 0 && given.pointer(index) != 0).then_some(())?;
        let room = thread::current().runtimes.room.get((bytes / 8).next_power_of_two().max(512));
        let room = room.map_err(|_| crate::runtimes::tell_of(trouble::NOT_WRAPPED)).ok()?;
        let found =
            core::slice::from_raw_parts_mut(room.as_mut_ptr().cast::<MaybeUninit<Found>>(), count);
        let known = REQUESTS.with(|requests| {
            let keys = (0..count).map(|place| key(given.stored_handle(index, place), false));
            keys.zip(&mut *found)
                .filter_map(|(key, place)| *place.write(requests.get(key).map(|it| (key, it))))
                .count()
        });
        (known > 0).then(|| core::slice::from_raw_parts_mut(found.as_mut_ptr().cast(), count))
    }
}

/// Unless another request has its handle by now.
#[inline]
fn retire(key: u64, request: Request) {
    REQUESTS.with(|requests| {
        requests.get(key).filter(|it| it.start.order == request.start.order)?;
        match request.is_persistent {
            true => requests
                .insert(key, Request { start: Fact { order: 0, ..request.start }, ..request }),
            false => requests.remove(key).map(drop),
        }
    });
}

#[inline]
pub unsafe fn complete(given: Arguments<'_>, completes: Completes, flag: Option<usize>) -> Outcome {
    // SAFETY: passed on to the caller.
    unsafe {
        let (index, count) =
            if completes == Completes::One { (0, 1) } else { (1, given.int(0).max(0) as usize) };
        let Some(found) = look_up(given, index, count, count) else {
            return Outcome::of(given.call);
        };
        let status = match completes {
            Completes::One | Completes::All => index + 1,
            Completes::Any => 3,
            Completes::Several => 4,
        };
        let statuses = given.require_status(
            status + usize::from(flag.is_some()),
            found.as_mut_ptr_range().end.cast(),
        );
        let outcome = Outcome::of(given.call);
        if !outcome.is_good() {
            let is_freed = |&(place, (old, _)): &(usize, (u64, _))| {
                key(given.stored_handle(index, place), false) != old
            };
            let known = (0..).zip(&*found).filter_map(|(place, it)| Some((place, (*it)?)));
            known.filter(is_freed).for_each(|(_, (key, request))| retire(key, request));
            return outcome;
        }
        let done = match completes {
            _ if flag.is_some_and(|flag| given.stored_int(flag, 0) == 0) => 0,
            Completes::One | Completes::Any => 1,
            Completes::All => count,
            Completes::Several => given.stored_int(2, 0).max(0) as usize,
        };
        (0..done).fold(outcome, |outcome, turn| {
            let place = match completes {
                Completes::One | Completes::All => turn,
                Completes::Any => given.stored_int(2, 0) as usize,
                Completes::Several => given.stored_int(3, turn) as usize,
            };
            outcome.telling(|| {
                let (key, request) = (*found.get(place)?).filter(|(_, it)| it.start.order != 0)?;
                retire(key, request);
                Some(received(
                    &request.communicator,
                    given.abi.status_in(statuses, turn),
                    request.start.order,
                ))
            })
        })
    }
}
