//! The files that the loader has mapped, and their dynamic symbols and relocations.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ops::Range;
use core::{iter, ptr, slice};

use rocsys_abi::ring::PAGE;

use crate::sys::{self, EXECUTE, READ, WRITE};
use crate::{linker, x86_64};

const PT_LOAD: u32 = 1;
const PT_DYNAMIC: u32 = 2;
const PT_NOTE: u32 = 4;
const PT_TLS: u32 = 7;
const PT_GNU_EH_FRAME: u32 = 0x6474_e550;
const PF_X: u32 = 1;
const PF_W: u32 = 2;
const PF_R: u32 = 4;

/// `Elf64_Phdr`
#[repr(C)]
struct ProgramHeader {
    kind: u32,
    flags: u32,
    offset: u64,
    address: usize,
    physical: u64,
    file_bytes: usize,
    bytes: usize,
    alignment: u64,
}

/// The start of `struct dl_phdr_info`. Only the loader makes one, so it describes mapped memory.
#[repr(C)]
pub struct Module {
    pub bias: usize,
    name: *const c_char,
    headers: *const ProgramHeader,
    header_count: u16,
    /// How many modules the loader has ever loaded.
    pub loads: u64,
}

pub fn for_each_module(mut visit: &mut dyn FnMut(&Module)) {
    type Visit<'a> = &'a mut dyn FnMut(&Module);
    type Callback = unsafe extern "C" fn(&Module, usize, *mut c_void) -> c_int;
    type Iterate = unsafe extern "C" fn(Callback, *mut c_void) -> c_int;
    unsafe extern "C" fn callback(module: &Module, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: this is the pointer given below.
        unsafe { (*visit.cast::<Visit<'_>>())(module) };
        0
    }
    // SAFETY: that is its type.
    let found =
        unsafe { linker::libc_function::<Iterate>(c"dl_iterate_phdr", x86_64::FIRST_GLIBC) };
    let Some(iterate) = found else { return };
    // SAFETY: `visit` outlives the call.
    unsafe { iterate(callback, ptr::from_mut(&mut visit).cast()) };
}

impl Module {
    /// Empty for the executable.
    pub fn path(&self) -> &[u8] {
        // SAFETY: the loader gives each module a C string.
        unsafe { CStr::from_ptr(self.name) }.to_bytes()
    }

    fn headers(&self, kind: u32) -> impl Iterator<Item = &ProgramHeader> {
        // SAFETY: the loader gives each module its program headers.
        let all = unsafe { slice::from_raw_parts(self.headers, self.header_count.into()) };
        all.iter().filter(move |header| header.kind == kind)
    }

    /// In the file.
    pub fn dynamic_address(&self) -> Option<usize> {
        self.headers(PT_DYNAMIC).next().map(|header| header.address)
    }

    /// The address of the values with which the loader starts each thread's variables.
    pub fn thread_local_image(&self) -> Option<usize> {
        self.headers(PT_TLS).next().map(|header| self.bias.wrapping_add(header.address))
    }

    fn segment_at(&self, address: usize) -> Option<&ProgramHeader> {
        self.headers(PT_LOAD)
            .find(|it| address.wrapping_sub(self.bias).wrapping_sub(it.address) < it.bytes)
    }

    pub fn contains(&self, address: usize) -> bool {
        self.segment_at(address).is_some()
    }

    /// From its lowest address to its highest.
    pub fn extent(&self) -> Option<Range<usize>> {
        let start = self.headers(PT_LOAD).map(|it| it.address).min()?;
        let end = self.headers(PT_LOAD).map(|it| it.address + it.bytes).max()?;
        Some(self.bias.wrapping_add(start)..self.bias.wrapping_add(end))
    }

    /// The readable segment that holds what a header describes, and the address of that.
    fn segment_with(&self, header: &ProgramHeader) -> Option<(&[u8], usize)> {
        let address = self.bias.wrapping_add(header.address);
        let segment = self.segment_at(address).filter(|it| it.flags & PF_R != 0)?;
        let start = self.bias.wrapping_add(segment.address) as *const u8;
        // SAFETY: it is mapped and readable.
        Some((unsafe { slice::from_raw_parts(start, segment.file_bytes) }, address))
    }

    /// The segment with its `.eh_frame_hdr`, and the address of that.
    pub fn unwind_tables(&self) -> Option<(&[u8], usize)> {
        self.segment_with(self.headers(PT_GNU_EH_FRAME).next()?)
    }

    /// Empty if it has none.
    pub fn build_id(&self) -> &[u8] {
        const TYPE_AND_NAME: &[u8] = b"\x03\0\0\0GNU\0";
        let in_notes = |header: &ProgramHeader| {
            let (segment, address) = self.segment_with(header)?;
            let notes =
                segment.get(address - segment.as_ptr() as usize..)?.get(..header.file_bytes)?;
            let start =
                (4..notes.len()).step_by(4).find(|&at| notes[at..].starts_with(TYPE_AND_NAME))?;
            notes.get(start + TYPE_AND_NAME.len()..)?.get(..notes[start - 4].into())
        };
        self.headers(PT_NOTE).find_map(in_notes).unwrap_or_default()
    }

    /// Its code and constants.
    pub fn read_only_segments(&self) -> impl Iterator<Item = &[u8]> {
        // SAFETY: they are mapped and readable.
        let bytes = |it: &ProgramHeader| unsafe {
            slice::from_raw_parts(self.bias.wrapping_add(it.address) as *const u8, it.file_bytes)
        };
        self.headers(PT_LOAD).filter(|it| it.flags & (PF_R | PF_W) == PF_R).map(bytes)
    }

    /// Changes an aligned word, even in a page that is protected. False if the system refuses.
    ///
    /// # Safety
    /// The program must work with the new value.
    pub unsafe fn overwrite(&self, address: usize, value: usize, open: &mut OpenPages) -> bool {
        let (page, Some(segment)) = (address & !(PAGE - 1), self.segment_at(address)) else {
            return false;
        };
        if !open.pages.iter().any(|it| it.address == page) {
            open.turn = (open.turn + 1) % open.pages.len();
            let place = &mut open.pages[open.turn];
            *place = OpenPage::default();
            if !sys::is_writable(address) {
                let permissions = READ | if segment.flags & PF_X != 0 { EXECUTE } else { 0 };
                // SAFETY: no permission is taken.
                if unsafe { sys::protect(page, PAGE, permissions | WRITE) }.is_err() {
                    return false;
                }
                place.permissions = Some(permissions);
            }
            place.address = page;
        }
        // SAFETY: the word is writable now.
        unsafe { (address as *mut usize).write_volatile(value) };
        true
    }

    pub fn tables(&self) -> Option<Tables<'_>> {
        const TAGS: [usize; 9] = [4, 0x6fff_fef5, 5, 6, 7, 8, 0x6fff_fff9, 23, 2];
        let (first, mut values) =
            (self.bias.wrapping_add(self.dynamic_address()?) as *const [usize; 2], [0; TAGS.len()]);
        // SAFETY: the section is mapped, and ends with a tag of 0.
        let entry = |index| unsafe { *first.add(index) };
        for [tag, value] in (0..).map(entry).take_while(|it| it[0] != 0) {
            TAGS.iter()
                .position(|&it| it == tag)
                .into_iter()
                .for_each(|index| values[index] = value);
        }
        let [hash, gnu_hash, strings, symbols, data, data_bytes, relative, calls, call_bytes] =
            values;
        // The loader adds the bias in place, unless the section is read-only.
        let place = |value: usize| {
            if value == 0 || self.contains(value) { value } else { value.wrapping_add(self.bias) }
        };
        let relocations = |start, bytes: usize| match place(start) {
            0 => &[][..],
            // SAFETY: the loader uses the same table.
            start => unsafe {
                slice::from_raw_parts(start as *const Relocation, bytes / size_of::<Relocation>())
            },
        };
        (symbols != 0 && strings != 0).then(|| Tables {
            module: self,
            hash: place(hash) as _,
            gnu_hash: place(gnu_hash) as _,
            strings: place(strings) as _,
            symbols: place(symbols) as _,
            relocations: [
                relocations(data, data_bytes).get(relative..).unwrap_or_default(),
                relocations(calls, call_bytes),
            ],
        })
    }
}

/// The pages that were written last. Symbols lie in no order, and a change of protection takes long.
#[derive(Default)]
pub struct OpenPages {
    pages: [OpenPage; 32],
    turn: usize,
}

/// It gets its protection back when this is dropped.
#[derive(Default)]
struct OpenPage {
    address: usize,
    permissions: Option<usize>,
}

impl Drop for OpenPage {
    fn drop(&mut self) {
        // SAFETY: these are the permissions that it had.
        self.permissions
            .map(|permissions| unsafe { sys::protect(self.address, PAGE, permissions) });
    }
}

/// `Elf64_Sym`
#[derive(Clone, Copy)]
#[repr(C)]
struct Symbol {
    name: u32,
    info: u8,
    other: u8,
    section: u16,
    value: usize,
    size: usize,
}

/// `Elf64_Rela`
#[repr(C)]
struct Relocation {
    offset: usize,
    kind: u32,
    symbol: u32,
    addend: isize,
}

/// One version of an exported symbol.
pub struct Export {
    pub address: usize,
    pub size: usize,
    pub is_function: bool,
    /// The word from which the loader takes the address, less the bias.
    pub entry: usize,
}

/// The loader trusts the same tables, so they are taken to be whole.
pub struct Tables<'a> {
    pub module: &'a Module,
    hash: *const u32,
    gnu_hash: *const u32,
    strings: *const c_char,
    symbols: *const Symbol,
    relocations: [&'a [Relocation]; 2],
}

impl Tables<'_> {
    fn symbol(&self, index: u32) -> Symbol {
        // SAFETY: the index comes from the module's own tables.
        unsafe { *self.symbols.add(index as usize) }
    }

    fn name(&self, index: u32) -> &[u8] {
        // SAFETY: each symbol has a C string there.
        unsafe { CStr::from_ptr(self.strings.add(self.symbol(index).name as usize)) }.to_bytes()
    }

    /// The symbols that may have this name.
    fn chain(&self, name: &[u8]) -> impl Iterator<Item = u32> {
        let is_gnu = !self.gnu_hash.is_null();
        let table = if is_gnu { self.gnu_hash } else { self.hash };
        let word = move |index: u32| {
            // SAFETY: the indices follow the layout of the table.
            if table.is_null() { 0 } else { unsafe { *table.add(index as usize) } }
        };
        let (count, buckets) = (word(0), if is_gnu { 4 + 2 * word(2) } else { 2 });
        let hash = match is_gnu {
            true => name
                .iter()
                .fold(5381_u32, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into())),
            false => name.iter().fold(0_u32, |hash, &byte| {
                let hash = (hash << 4).wrapping_add(byte.into());
                (hash ^ hash >> 24 & 0xf0) & 0x0fff_ffff
            }),
        };
        let first = hash.checked_rem(count).map(|bucket| word(buckets + bucket));
        let next = move |&index: &u32| match is_gnu {
            true => (word(buckets + count + index - word(1)) & 1 == 0).then_some(index + 1),
            false => Some(word(buckets + count + index)).filter(|&next| next != 0),
        };
        iter::successors(first.filter(|&index| index != 0), next)
    }

    pub fn exports(&self, name: &[u8]) -> impl Iterator<Item = Export> {
        const STT_FUNC: u8 = 2;
        let defined = self
            .chain(name)
            .filter(move |&it| self.symbol(it).section != 0 && self.name(it) == name);
        defined.map(|index| Export {
            address: self.module.bias.wrapping_add(self.symbol(index).value),
            size: self.symbol(index).size,
            is_function: self.symbol(index).info & 0xf == STT_FUNC,
            entry: self.symbols.wrapping_add(index as usize) as usize
                + core::mem::offset_of!(Symbol, value),
        })
    }

    pub fn address_of(&self, name: &str) -> Option<usize> {
        self.exports(name.as_bytes()).next().map(|export| export.address)
    }

    /// The place, the content and the symbol of each word that the loader fills with an address, if
    /// that content `is_wanted`.
    pub fn imports(
        &self,
        is_wanted: impl Fn(usize) -> bool,
    ) -> impl Iterator<Item = (usize, usize, &[u8])> {
        let plain = self
            .relocations
            .into_iter()
            .flatten()
            .filter(|it| it.addend == 0 && x86_64::ADDRESS_RELOCATIONS.contains(&it.kind));
        plain.filter(|it| it.offset.is_multiple_of(size_of::<usize>())).filter_map(move |it| {
            let place = self.module.bias.wrapping_add(it.offset);
            // SAFETY: the loader writes that word.
            let content = unsafe { (place as *const usize).read_volatile() };
            is_wanted(content).then(|| (place, content, self.name(it.symbol)))
        })
    }
}

/// In place of [`loads_so_far`], where the loader's lock may be held by a thread that is gone.
pub const UNKNOWN_LOADS: u64 = 1 << 62;

/// How many modules the loader has ever loaded.
pub fn loads_so_far() -> u64 {
    let mut loads = 0;
    for_each_module(&mut |module| loads = module.loads);
    loads
}

/// Runs `action` once, while no thread can load or unload a module.
pub fn while_list_is_locked(action: &mut dyn FnMut()) {
    let mut action = Some(action);
    for_each_module(&mut |_| _ = action.take().map(|action| action()));
}
