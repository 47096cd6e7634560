//! The loaded modules, in a table that a thread can search without the loader's lock.

use core::ops::Range;
use core::slice;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

use rocsys_abi::resources::call_path;

use super::cfi::UnwindTables;
use crate::module::Module;
use crate::process::Process;
use crate::sys::{self, Text};

/// Its fields are set before its end, which is 0 while the place is free.
struct Entry {
    end: AtomicU64,
    start: AtomicU64,
    bias: AtomicU64,
    /// The start and the size of the segment with the tables, and the address of their header.
    tables: [AtomicU64; 3],
    id: AtomicU32,
}

static ENTRIES: [Entry; 4096] = [const {
    Entry {
        end: AtomicU64::new(0),
        start: AtomicU64::new(0),
        bias: AtomicU64::new(0),
        tables: [const { AtomicU64::new(0) }; 3],
        id: AtomicU32::new(0),
    }
}; 4096];
static USED: AtomicUsize = AtomicUsize::new(0);
/// It rises whenever the table changes, which outdates what threads have remembered. It is never 0.
pub static GENERATION: AtomicU32 = AtomicU32::new(1);
/// The start and the end of CPython's main loop, if calls of Python are traced.
static MAIN_LOOP: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];

pub struct Found {
    pub id: u32,
    pub bias: u64,
    pub tables: UnwindTables<'static>,
}

/// The module that holds an address from the calling thread's stack, and so stays loaded.
pub fn find(address: u64) -> Option<Found> {
    let holds = |it: &&Entry| address < it.end.load(Acquire) && address >= it.start.load(Relaxed);
    let entry = ENTRIES.iter().take(USED.load(Acquire)).find(holds)?;
    let [start, size, header] = entry.tables.each_ref().map(|it| it.load(Relaxed));
    // SAFETY: `add` has taken these from a slice of the module's memory.
    let segment = unsafe { slice::from_raw_parts(start as *const u8, size as usize) };
    let (id, bias) = (entry.id.load(Relaxed), entry.bias.load(Relaxed));
    Some(Found { id, bias, tables: UnwindTables { segment, header } })
}

/// The program may change its directory before the collector opens the file, so the path is absolute.
fn intern(module: &Module, process: &Process, room: &mut [u8]) -> Option<u32> {
    let (mut text, build_id) = (Text::new(room), module.build_id());
    text.push(&[build_id.len().try_into().ok()?]).and_then(|()| text.push(build_id)).ok()?;
    match module.path() {
        [] => text.push_link(format_args!("/proc/thread-self/exe"))?,
        [b'/', ..] => {}
        _ => text
            .push_link(format_args!("/proc/thread-self/cwd"))
            .and_then(|()| text.push(b"/").ok())?,
    }
    text.push(module.path()).ok()?;
    process.names().intern(text.bytes(), call_path::MODULE)
}

/// The loader's lock must be held. Paths end at a module that could not be added.
pub fn add(module: &Module, process: &Process) -> Option<()> {
    const ROOM: usize = 3 * 4096;
    let place = ENTRIES.iter().position(|it| it.end.load(Relaxed) == 0)?;
    let (entry, Range { start, end }) = (&ENTRIES[place], module.extent()?);
    let id = sys::with_room(ROOM, |room| intern(module, process, room))??;
    let (segment, header) = module.unwind_tables().unwrap_or((&[], 0));
    let tables = [segment.as_ptr() as usize, segment.len(), header];
    entry.tables.iter().zip(tables).for_each(|(field, value)| field.store(value as u64, Relaxed));
    entry.id.store(id, Relaxed);
    entry.bias.store(module.bias as u64, Relaxed);
    entry.start.store(start as u64, Relaxed);
    entry.end.store(end as u64, Release);
    USED.fetch_max(place + 1, Release);
    GENERATION.fetch_add(1, Release);
    Some(())
}

/// For when libraries have been closed. `is_loaded` is asked about a bias.
pub fn forget_closed(is_loaded: impl Fn(u64) -> bool) {
    for entry in
        ENTRIES.iter().take(USED.load(Relaxed)).filter(|it| !is_loaded(it.bias.load(Relaxed)))
    {
        entry.end.store(0, Release);
    }
    GENERATION.fetch_add(1, Release);
}

pub fn set_main_loop(code: Range<usize>) {
    MAIN_LOOP[0].store(code.start as u64, Relaxed);
    MAIN_LOOP[1].store(code.end as u64, Relaxed);
}

#[inline]
pub fn main_loop() -> Range<u64> {
    MAIN_LOOP[0].load(Relaxed)..MAIN_LOOP[1].load(Relaxed)
}
