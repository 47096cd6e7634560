//! The ranges and marks of NVTX. The numbers are those of `nvtxTypes.h`.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::c_char;
use std::sync::{Mutex, OnceLock, PoisonError};

use rocsys_abi::fact::work;
use rocsys_abi::gpu::{Work, category};

use super::{Record, guest, name_of, system};

/// The name of a range, and its start.
type Started = (u32, u64);

/// The last id, and each range that any thread may end.
static STARTED: Mutex<(u64, BTreeMap<u64, Started>)> = Mutex::new((0, BTreeMap::new()));

thread_local! {
    static DEPTH: Cell<i32> = const { Cell::new(0) };
}

/// The id of the name of the default domain.
fn unnamed() -> u32 {
    static ID: OnceLock<u32> = OnceLock::new();
    // SAFETY: it is a C string.
    *ID.get_or_init(|| unsafe { name_of(c"range".as_ptr(), category::NVTX) })
}

/// Turns the argument of a function into the id of a name.
type Naming = unsafe extern "C" fn(usize) -> u32;
const NAMINGS: [Naming; 3] = [of_attributes, of_bytes, of_wide];

unsafe extern "C" fn of_bytes(text: usize) -> u32 {
    // SAFETY: NVTX passes a C string.
    unsafe { name_of(text as *const c_char, category::NVTX) }
}

unsafe extern "C" fn of_wide(text: usize) -> u32 {
    // SAFETY: NVTX passes a string of `wchar_t` that ends with 0.
    let letters = (0..)
        .map_while(|index| (text != 0).then(|| unsafe { *(text as *const u32).add(index) }))
        .take_while(|&it| it != 0);
    let text = String::from_iter(
        letters.map(|it| char::from_u32(it).unwrap_or(char::REPLACEMENT_CHARACTER)),
    );
    guest().map_or(0, |guest| (guest.name)(text.as_bytes(), category::NVTX))
}

unsafe extern "C" fn of_attributes(attributes: usize) -> u32 {
    let record = Record(attributes as *const u8);
    // SAFETY: `nvtxEventAttributes_t` says its size, and the type of its message.
    unsafe {
        match (attributes != 0 && record.at::<u16>(2) >= 48)
            .then(|| (record.at::<i32>(32), record.at::<usize>(40)))
        {
            Some((1, text)) => of_bytes(text),
            Some((2, text)) => of_wide(text),
            Some((3, registered)) => registered as u32,
            _ => 0,
        }
    }
}

/// The handle of a domain or of a registered string is the id of its name.
unsafe extern "C" fn register<const HOW: usize>(_: usize, text: usize) -> usize {
    // SAFETY: the table pairs each function with its kind of argument.
    unsafe { NAMINGS[HOW](text) as usize }
}

unsafe extern "C" fn create_domain<const HOW: usize>(text: usize) -> usize {
    // SAFETY: as above.
    unsafe { register::<HOW>(0, text) }
}

unsafe extern "C" fn mark_in<const HOW: usize>(_: usize, text: usize) {
    // SAFETY: as above.
    guest().inspect(|guest| (guest.mark)(unsafe { NAMINGS[HOW](text) }));
}

/// Each domain has a stack of its own, so its name is what ends a range.
unsafe extern "C" fn push_in<const HOW: usize>(domain: usize, text: usize) -> i32 {
    // SAFETY: as above.
    let name = unsafe { NAMINGS[HOW](text) };
    // NCCL marks each of its calls, which has a slice already.
    guest()
        .filter(|guest| !(guest.is_in_rccl)())
        .inspect(|guest| (guest.begin)(name, if domain == 0 { unnamed() } else { domain as u32 }));
    DEPTH.replace(DEPTH.get() + 1)
}

extern "C" fn pop_in(domain: usize) -> i32 {
    guest()
        .filter(|guest| !(guest.is_in_rccl)())
        .inspect(|guest| (guest.end)(if domain == 0 { unnamed() } else { domain as u32 }, 0));
    DEPTH.replace((DEPTH.get() - 1).max(0)) - 1
}

unsafe extern "C" fn start_in<const HOW: usize>(_: usize, text: usize) -> u64 {
    // SAFETY: as above.
    let name = Some(unsafe { NAMINGS[HOW](text) }).filter(|&it| it != 0).unwrap_or_else(unnamed);
    let (last, started) = &mut *STARTED.lock().unwrap_or_else(PoisonError::into_inner);
    *last += 1;
    guest().inspect(|guest| (guest.open_ranges)(1));
    started.insert(*last, (name, system::monotonic_ns()));
    *last
}

extern "C" fn end_in(_: usize, id: u64) {
    let started = STARTED.lock().unwrap_or_else(PoisonError::into_inner).1.remove(&id);
    if let Some(((name, begin_ns), guest)) = started.zip(guest()) {
        (guest.open_ranges)(-1);
        (guest.work)(&Work {
            kind: work::RANGE,
            name,
            begin_ns,
            end_ns: system::monotonic_ns(),
            ..Work::default()
        });
    }
}

macro_rules! in_default_domain {
    ($($name:ident = $inner:ident -> $result:ty;)*) => {$(
        unsafe extern "C" fn $name<const HOW: usize>(text: usize) -> $result {
            // SAFETY: as above.
            unsafe { $inner::<HOW>(0, text) }
        }
    )*};
}

in_default_domain! {
    mark = mark_in -> ();
    push = push_in -> i32;
    start = start_in -> u64;
}

extern "C" fn pop() -> i32 {
    pop_in(0)
}

extern "C" fn end(id: u64) {
    end_in(0, id);
}

/// `NvtxExportTableCallbacks`
#[repr(C)]
struct Callbacks {
    size: usize,
    slots_of: unsafe extern "C" fn(u32, &mut *const *mut *const (), &mut u32) -> i32,
}

/// Every library that uses NVTX calls this for its own copy of the tables.
#[cfg_attr(guest_image, unsafe(export_name = "InitializeInjectionNvtx2"))]
unsafe extern "C" fn initialize(
    table: unsafe extern "C" fn(u32) -> Option<&'static Callbacks>,
) -> i32 {
    #[rustfmt::skip]
    let modules: [(u32, &[(u32, *const ())]); 2] = [
        (1, &[
            (1, mark::<0> as _), (2, mark::<1> as _), (3, mark::<2> as _), (4, start::<0> as _), (5, start::<1> as _),
            (6, start::<2> as _), (7, end as _), (8, push::<0> as _), (9, push::<1> as _), (10, push::<2> as _), (11, pop as _),
        ]),
        (5, &[
            (1, mark_in::<0> as _), (2, start_in::<0> as _), (3, end_in as _), (4, push_in::<0> as _), (5, pop_in as _),
            (10, register::<1> as _), (11, register::<2> as _), (12, create_domain::<1> as _), (13, create_domain::<2> as _),
        ]),
    ];
    // SAFETY: each slot gets a function of its type, and the table has so many.
    unsafe {
        let Some(callbacks) =
            table(1).filter(|it| it.size >= size_of::<Callbacks>() && guest().is_some())
        else {
            return 0;
        };
        for (module, functions) in modules {
            let (mut slots, mut count) = (std::ptr::null(), 0);
            if (callbacks.slots_of)(module, &mut slots, &mut count) != 0 {
                for &(number, function) in functions.iter().filter(|it| it.0 <= count) {
                    (*slots.add(number as usize))
                        .as_mut()
                        .into_iter()
                        .for_each(|slot| *slot = function);
                }
            }
        }
    }
    1
}
