//! The KokkosP interface, with upstream's labels.

use core::ffi::{CStr, c_char};
use core::fmt::{self, Write};
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use core::sync::atomic::{AtomicI64, AtomicU32};

use rocsys_abi::Category;
use rocsys_abi::fact::{Fact, FactKind};
use rocsys_abi::runtimes::{Derived, wanted};

use super::region;
use super::region::{Label, Region};
use crate::sys::{self, Text};

/// A longer label is cut, and counted.
const MAX_LABEL_BYTES: usize = 4096;
const MAX_SPACES: usize = 64;

static PROFILE_REGION: Label = Label::new("region", Category::KOKKOS);
static DEEP_COPY: Label = Label::new("deep_copy", Category::KOKKOS);

/// A C string, or null.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Name(*const c_char);

impl Name {
    fn bytes(&self) -> &[u8] {
        // SAFETY: only Kokkos makes one.
        if self.0.is_null() { &[] } else { unsafe { CStr::from_ptr(self.0) }.to_bytes() }
    }
}

#[repr(C)]
struct Space([u8; 64]);

impl Space {
    fn bytes(&self) -> &[u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}

/// The id of the parts together, with the user's prefix if `is_prefixed`; or 0.
fn label(is_prefixed: bool, parts: &[&[u8]], end: fmt::Arguments<'_>) -> u32 {
    let Some(process) = super::recording(wanted::ANY) else { return 0 };
    let mut bytes = [0; MAX_LABEL_BYTES];
    let mut text = Text::new(&mut bytes);
    let names = process.names();
    if let Some((_, length, words)) =
        names.get(process.control.kokkos_prefix.load(Relaxed)).filter(|_| is_prefixed)
    {
        let prefix =
            words.iter().flat_map(|word| word.load(Relaxed).to_le_bytes()).take(length.min(256));
        let _ = prefix.chain(*b" ").try_for_each(|byte| text.push(&[byte]));
    }
    for part in parts {
        let room = (MAX_LABEL_BYTES - 64).saturating_sub(text.bytes().len());
        if part.len() > room {
            process.control.texts_cut.fetch_add(1, Relaxed);
        }
        let _ = text.push(&part[..part.len().min(room)]);
    }
    let _ = text.write_fmt(end);
    let id = region::intern(text.bytes(), Category::KOKKOS);
    if process.runtimes & wanted::KOKKOS_LOG != 0 && text.push(b"\n").is_ok() {
        sys::write_to_stderr(text.bytes());
    }
    id
}

extern "C" fn begin_kernel<const KIND: usize>(name: Name, device: u32, id: &mut u64) {
    let kind = ["for", "reduce", "scan", "fence"][KIND];
    let limit =
        super::recording(wanted::ANY).map_or(0, |it| it.control.kokkos_name_limit.load(Relaxed));
    let name = match device {
        _ if limit != 0 && name.bytes().len() > limit as usize => 0,
        ..=0xffff => label(true, &[name.bytes()], format_args!(" [{kind}][dev{device}]")),
        _ => label(true, &[name.bytes()], format_args!(" [{kind}]")),
    };
    *id = Region::begin(name).0.into();
}

extern "C" fn end(id: u32) {
    Region(id).end();
}

extern "C" fn begin(id: u32) {
    Region::begin(id);
}

/// For a region that ends without its name.
fn begin_in(family: &Label, stem: u32) {
    let stem = if stem == 0 { family.id() } else { stem };
    Region::begin(region::derive(Derived { stem, closer: family.id(), ..Derived::default() }));
}

extern "C" fn push_region(name: Name) {
    begin_in(&PROFILE_REGION, label(false, &[name.bytes()], format_args!("")));
}

extern "C" fn pop_region() {
    PROFILE_REGION.end();
}

extern "C" fn create_section(name: Name, id: &mut u32) {
    *id = label(false, &[name.bytes()], format_args!(""));
}

extern "C" fn ignore() {}

/// Returns the bytes that the space with this name then has in use.
fn account(space: u32, change: i64) -> Option<i64> {
    static SPACES: [(AtomicU32, AtomicI64); MAX_SPACES] =
        [const { (AtomicU32::new(0), AtomicI64::new(0)) }; MAX_SPACES];
    let is_own = |name: &AtomicU32| {
        name.compare_exchange(0, space, AcqRel, Acquire).err().is_none_or(|it| it == space)
    };
    SPACES
        .iter()
        .find(|(name, _)| is_own(name))
        .map(|(_, bytes)| bytes.fetch_add(change, Relaxed).wrapping_add(change))
}

extern "C" fn change_memory<const IS_TAKEN: bool>(space: Space, name: Name, _: usize, bytes: u64) {
    let (kind, word, change) = match IS_TAKEN {
        true => (FactKind::Allocate, "allocate", bytes as i64),
        false => (FactKind::Deallocate, "deallocate", (bytes as i64).wrapping_neg()),
    };
    let region = Region::begin(label(
        true,
        &[name.bytes(), b" [", space.bytes()],
        format_args!("][{word}]"),
    ));
    let (name, mut counter) = (region::intern(space.bytes(), Category::KOKKOS), [0; 96]);
    let in_use =
        (name != 0).then(|| account(name, change)).flatten().map(|bytes| bytes.max(0) as u64);
    let mut text = Text::new(&mut counter);
    let _ = [b"Kokkos Memory [", space.bytes(), b"]"].iter().try_for_each(|part| text.push(part));
    in_use.inspect(|&bytes| {
        region::count(region::intern(text.bytes(), Category::KOKKOS), bytes as f64)
    });
    region::end_with(
        region,
        in_use.map(|order| Fact { amount: bytes, order, name, ..Fact::of(kind) }),
        0,
    );
}

extern "C" fn begin_copy(
    to_space: Space,
    to: Name,
    _: usize,
    from_space: Space,
    from: Name,
    _: usize,
    bytes: u64,
) {
    if super::recording(wanted::KOKKOS_COPIES).is_some() {
        let parts =
            [to_space.bytes(), b"=", to.bytes(), b" <- ", from_space.bytes(), b"=", from.bytes()];
        begin_in(&DEEP_COPY, label(true, &parts, format_args!(" [deep_copy]")));
        region::tell(Fact { amount: bytes, ..Fact::of(FactKind::Transfer) }, region::now());
    }
}

extern "C" fn end_copy() {
    super::recording(wanted::KOKKOS_COPIES).inspect(|_| DEEP_COPY.end());
}

extern "C" fn event(name: Name) {
    region::mark(label(false, &[name.bytes()], format_args!("")), None);
}

extern "C" fn use_dual_view<const IS_SYNC: bool>(name: Name, _: usize, is_device: bool) {
    static TARGET: Label = Label::new("target", Category::KOKKOS);
    let name = label(
        true,
        &[name.bytes()],
        format_args!(" [dual_view_{}]", if IS_SYNC { "sync" } else { "modify" }),
    );
    region::mark(name, Some((TARGET.id(), if is_device { "device" } else { "host" })));
}

extern "C" fn declare_metadata(key: Name, value: Name) {
    let mut bytes = [0; MAX_LABEL_BYTES];
    let mut text = Text::new(&mut bytes);
    let _ = [key.bytes(), b"\n", value.bytes()].iter().try_for_each(|part| text.push(part));
    if let name @ 1.. = region::intern(text.bytes(), Category::KOKKOS) {
        region::tell(Fact { name, ..Fact::of(FactKind::Metadata) }, region::now());
    }
}

/// A fence around every kernel would change how the program runs.
extern "C" fn request_settings(_: u32, needs_global_fences: &mut bool) {
    *needs_global_fences = false;
}

extern "C" fn print_help() {
    sys::write_to_stderr(b"rocsys takes no arguments from Kokkos; `rocsys avail -S --advanced -r KOKKOS` lists its settings\n");
}

#[repr(C)]
pub struct Functions([*const (); 22]);

// SAFETY: they are addresses of functions.
unsafe impl Sync for Functions {}

/// In the order of `export_kokkos_functions`.
#[cfg_attr(guest_image, unsafe(no_mangle))]
#[allow(non_upper_case_globals)]
#[rustfmt::skip]
pub static rocsys_guest_kokkos_1: Functions = Functions([
    begin_kernel::<0> as _, begin_kernel::<1> as _, begin_kernel::<2> as _, begin_kernel::<3> as _, end as _,
    push_region as _, pop_region as _, create_section as _, begin as _, end as _, ignore as _,
    change_memory::<true> as _, change_memory::<false> as _, begin_copy as _, end_copy as _, event as _,
    use_dual_view::<true> as _, use_dual_view::<false> as _, declare_metadata as _, request_settings as _,
    print_help as _, ignore as _,
]);
