//! The arguments of the calls that copy, allocate and launch.
//!
//! CUPTI, rocprofiler-sdk and HIP's hook all give them as a structure in the order of the call's own,
//! and the calls of both vendors are alike.

use std::sync::OnceLock;

use rocsys_abi::event::Note;
use rocsys_abi::gpu::Functions;

use self::Field::*;
use super::Record;

#[derive(Clone, Copy)]
enum Field {
    Address(Key),
    Size(Key),
    Int(Key),
    /// Where the call stores the address of what it allocates.
    Allocation,
    Direction,
    Grid,
    Block,
    /// The kernel's own arguments, or a further result.
    Indirect,
    Unused,
    /// The address of a structure with these fields.
    Within(&'static [Field]),
}

macro_rules! keys {
    ($($key:ident = $text:literal,)*) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        enum Key { $($key,)* }
        const KEYS: &[&str] = &[$($text,)*];
    };
}

keys! {
    Dst = "dst", Src = "src", Bytes = "bytes", Stream = "stream", Place = "address", Kind = "kind",
    Value = "value", Flags = "flags", Count = "count", Offset = "offset",
    DstDevice = "dst_device", SrcDevice = "src_device", DstPitch = "dst_pitch", SrcPitch = "src_pitch",
    Width = "width", Height = "height", Function = "function", Graph = "graph", Shared = "shared_bytes",
    GridX = "grid_x", GridY = "grid_y", GridZ = "grid_z", BlockX = "block_x", BlockY = "block_y",
    BlockZ = "block_z", GlobalX = "global_x", GlobalY = "global_y", GlobalZ = "global_z",
}

const DST: Field = Address(Key::Dst);
const SRC: Field = Address(Key::Src);
const BYTES: Field = Size(Key::Bytes);
const STREAM: Field = Address(Key::Stream);
const KERNEL: Field = Address(Key::Function);
const RECTANGLE: [Field; 2] = [Size(Key::Width), Size(Key::Height)];

/// The runtimes' calls without `hip` or `cuda`, and the driver's whole. A stream at the end of a row
/// counts only for a call that is asynchronous or launches.
#[rustfmt::skip]
const LAYOUTS: [(&str, &[Field]); 22] = [
    ("Memcpy MemcpyAsync MemcpyWithStream", &[DST, SRC, BYTES, Direction, STREAM]),
    ("MemcpyHtoD MemcpyHtoDAsync MemcpyDtoH MemcpyDtoHAsync MemcpyDtoD MemcpyDtoDAsync cuMemcpy cuMemcpyAsync
      cuMemcpyHtoD_v2 cuMemcpyHtoDAsync_v2 cuMemcpyDtoH_v2 cuMemcpyDtoHAsync_v2 cuMemcpyDtoD_v2
      cuMemcpyDtoDAsync_v2", &[DST, SRC, BYTES, STREAM]),
    ("MemcpyPeer MemcpyPeerAsync", &[DST, Int(Key::DstDevice), SRC, Int(Key::SrcDevice), BYTES, STREAM]),
    ("MemcpyToSymbol MemcpyToSymbolAsync MemcpyFromSymbol MemcpyFromSymbolAsync",
     &[DST, SRC, BYTES, Size(Key::Offset), Direction, STREAM]),
    ("Memcpy2D Memcpy2DAsync",
     &[DST, Size(Key::DstPitch), SRC, Size(Key::SrcPitch), RECTANGLE[0], RECTANGLE[1], Direction, STREAM]),
    ("Memset MemsetAsync", &[DST, Int(Key::Value), BYTES, STREAM]),
    ("MemsetD8 MemsetD8Async cuMemsetD8_v2 cuMemsetD8Async", &[DST, Unused, BYTES, STREAM]),
    ("MemsetD32 MemsetD32Async cuMemsetD32_v2 cuMemsetD32Async", &[DST, Int(Key::Value), Size(Key::Count), STREAM]),
    ("Memset2D Memset2DAsync", &[DST, Size(Key::DstPitch), Int(Key::Value), RECTANGLE[0], RECTANGLE[1], STREAM]),
    ("MemPrefetchAsync", &[Address(Key::Place), BYTES]),
    ("Malloc MallocHost MallocAsync cuMemAlloc_v2 cuMemAllocHost_v2 cuMemAllocAsync", &[Allocation, BYTES, STREAM]),
    ("HostMalloc HostAlloc MallocManaged ExtMallocWithFlags cuMemHostAlloc cuMemAllocManaged",
     &[Allocation, BYTES, Int(Key::Flags)]),
    ("MallocFromPoolAsync cuMemAllocFromPoolAsync", &[Allocation, BYTES, Unused, STREAM]),
    ("MallocPitch cuMemAllocPitch_v2", &[Allocation, Indirect, RECTANGLE[0], RECTANGLE[1]]),
    ("Free FreeHost HostFree FreeAsync cuMemFree_v2 cuMemFreeHost cuMemFreeAsync", &[Address(Key::Place), STREAM]),
    ("LaunchKernel ExtLaunchKernel", &[KERNEL, Grid, Block, Indirect, Size(Key::Shared), STREAM]),
    // HIP's size is the shorter, and CUDA's fits into its first half.
    ("LaunchCooperativeKernel", &[KERNEL, Grid, Block, Indirect, Int(Key::Shared), STREAM]),
    ("ModuleLaunchKernel ModuleLaunchCooperativeKernel cuLaunchKernel cuLaunchCooperativeKernel",
     &[KERNEL, Grid, Block, Int(Key::Shared), STREAM]),
    ("ExtModuleLaunchKernel HccModuleLaunchKernel",
     &[KERNEL, Int(Key::GlobalX), Int(Key::GlobalY), Int(Key::GlobalZ), Block, Size(Key::Shared), STREAM]),
    ("cudaLaunchKernelExC", &[Within(&[Grid, Block, Size(Key::Shared), STREAM]), KERNEL]),
    ("cuLaunchKernelEx", &[Within(&[Grid, Block, Int(Key::Shared), STREAM]), KERNEL]),
    ("GraphLaunch cuGraphLaunch", &[Address(Key::Graph), STREAM]),
];

/// A row of the table, less the stream if the call has none.
#[derive(Clone, Copy)]
pub struct Layout(pub u8);

impl Layout {
    const HAS_STREAM: u8 = 1 << 7;
    pub const NONE: Self = Self(0x7f);

    pub fn of(name: &str) -> Self {
        // These endings mean only that each thread has a default stream.
        let name =
            ["_ptsz", "_ptds", "_spt"].iter().fold(name, |name, it| name.trim_end_matches(it));
        let short = name.strip_prefix("hip").or(name.strip_prefix("cuda")).unwrap_or(name);
        let has_name =
            |(names, _): &(&str, _)| names.split_whitespace().any(|it| it == name || it == short);
        let has_stream = ["Async", "Launch", "WithStream"].iter().any(|it| name.contains(it));
        let row = LAYOUTS.iter().position(has_name).map_or(Self::NONE.0, |row| row as u8);
        Self(row | if has_stream { Self::HAS_STREAM } else { 0 })
    }

    fn fields(self) -> &'static [Field] {
        match LAYOUTS.get(usize::from(self.0 & !Self::HAS_STREAM)).map_or(&[][..], |it| it.1) {
            [rest @ .., Address(Key::Stream)] if self.0 & Self::HAS_STREAM == 0 => rest,
            all => all,
        }
    }

    pub fn is_empty(self) -> bool {
        self.fields().is_empty()
    }
}

/// Those of one call, as a route gives them.
#[derive(Clone, Copy)]
pub struct Arguments {
    pub start: Record,
    /// HIP's hook has room for a value behind each pointer to a pointer or a number.
    pub has_values: bool,
    /// Whether the call may have stored its results.
    pub has_results: bool,
}

impl Arguments {
    pub const NONE: Self = Self::at(std::ptr::null());

    pub const fn at(start: *const u8) -> Self {
        Self { start: Record(start), has_values: false, has_results: true }
    }

    /// # Safety
    /// They must have these fields.
    unsafe fn walk(self, fields: &[Field], visit: &mut impl FnMut(Key, u32, u64)) {
        let mut end = 0_usize;
        for &field in fields.iter().filter(|_| !self.start.0.is_null()) {
            let (bytes, alignment) = match field {
                Int(_) | Direction => (4, 4),
                Grid | Block => (12, 4),
                Allocation | Indirect if self.has_values => (16, 8),
                _ => (8, 8),
            };
            let offset = end.next_multiple_of(alignment);
            end = offset + bytes;
            // SAFETY: passed on to the caller. The call itself follows the same pointers.
            unsafe {
                let word = || self.start.at::<u64>(offset);
                let mut sizes = |keys: [Key; 3]| {
                    let sizes = keys.into_iter().zip(self.start.at::<[u32; 3]>(offset)).enumerate();
                    let given = sizes.filter(|&(axis, (_, size))| axis == 0 || size != 1);
                    given.for_each(|(_, (key, size))| visit(key, Note::UNSIGNED, size.into()));
                };
                match field {
                    Grid => sizes([Key::GridX, Key::GridY, Key::GridZ]),
                    Block => sizes([Key::BlockX, Key::BlockY, Key::BlockZ]),
                    Address(key) => visit(key, Note::POINTER, word()),
                    Size(key) => visit(key, Note::UNSIGNED, word()),
                    Int(key) => {
                        visit(key, Note::SIGNED, i64::from(self.start.at::<i32>(offset)) as u64)
                    }
                    Direction => visit(Key::Kind, Note::TEXT, self.start.at::<u32>(offset).into()),
                    Allocation if self.has_results && word() != 0 => {
                        visit(Key::Place, Note::POINTER, Record(word() as _).at(0))
                    }
                    Within(inner) if self.has_results => Self::at(word() as _).walk(inner, visit),
                    _ => {}
                }
            }
        }
    }

    /// Annotates the open region with this name.
    ///
    /// # Safety
    /// They must have this layout.
    pub unsafe fn record(self, layout: Layout, name: u32, category: u32, guest: &Functions) {
        const DIRECTIONS: [&str; 5] =
            ["host to host", "host to device", "device to host", "device to device", "default"];
        static IDS: OnceLock<Vec<u32>> = OnceLock::new();
        let ids = IDS
            .get_or_init(|| KEYS.iter().map(|it| (guest.name)(it.as_bytes(), category)).collect());
        let mut visit = |key, kind, value| match (key, DIRECTIONS.get(value as usize)) {
            (Key::Kind, Some(text)) => (guest.annotate_text)(name, ids[key as usize], text),
            (Key::Kind, None) => {}
            (Key::Shared, _) if value == 0 => {}
            _ => (guest.annotate)(name, ids[key as usize], kind, value),
        };
        // SAFETY: passed on to the caller.
        unsafe { self.walk(layout.fields(), &mut visit) }
    }

    /// The address of the block that a call has allocated or freed, and the size of a new one.
    ///
    /// # Safety
    /// They must have this layout.
    pub unsafe fn block(self, layout: Layout) -> Option<(u64, Option<u64>)> {
        let (mut address, mut bytes) = (None, None);
        let mut visit = |key, _, value: u64| match key {
            Key::Place => address = Some(value),
            Key::Bytes | Key::Width | Key::Height => {
                bytes = Some(value.saturating_mul(bytes.unwrap_or(1)))
            }
            _ => {}
        };
        // SAFETY: passed on to the caller.
        unsafe { self.walk(layout.fields(), &mut visit) };
        Some((address?, bytes))
    }

    /// The bytes that a copy or a fill moves, and the number of its direction if it has one.
    ///
    /// # Safety
    /// They must have this layout.
    pub unsafe fn transfer(self, layout: Layout) -> Option<(u64, Option<u8>)> {
        let (mut bytes, mut direction, mut has_target) = (1_u64, None, false);
        let mut visit = |key, _, value: u64| match key {
            Key::Dst => has_target = true,
            Key::Bytes | Key::Width | Key::Height => bytes = bytes.saturating_mul(value),
            Key::Count => bytes = value.saturating_mul(4),
            Key::Kind => direction = Some(value as u8),
            _ => {}
        };
        // SAFETY: passed on to the caller.
        unsafe { Self { has_results: false, ..self }.walk(layout.fields(), &mut visit) };
        has_target.then_some((bytes, direction))
    }
}
