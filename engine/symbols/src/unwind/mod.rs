//! Steps from a frame to its caller.

mod generated;
mod interpreter;
mod method;
mod recovery;

use std::sync::Arc;

pub use generated::Generated;
use gimli::UnwindContext;
use method::Method;
use recovery::Verdict;
use rustc_hash::FxHashMap;

use crate::rule::{Failure, Frame, Read, Rule};
use crate::target::Registers;
use crate::unwind_tables::{Entry, Kind, Table};
use crate::x86_64::{Call, CommonCache, Place};
use crate::{Image, target, x86_64};

/// Keeps a cache within about 20 MB.
const MAX_CACHED: usize = 1 << 16;
/// How far above the stack pointer a frame pointer that no table vouches for may point.
const MAX_GUESSED_FRAME_BYTES: u64 = 1 << 20;

/// Gives the image that has code at a run-time address, and the address in its file.
pub type Locate<'a, 'i> = dyn Fn(u64) -> Option<(&'i Image, u64)> + 'a;

/// The outcome of a step. Only `Caller` changes the registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// The registers now describe the caller, or the code that a signal interrupted.
    Caller,
    /// This is the outermost frame of its thread or fiber.
    Root,
    /// A read of the stack failed. The step may succeed with more of it.
    NeedsStack,
    /// There is no reliable way to the caller.
    Unknown,
}

/// What one unwinding thread remembers between steps, for any number of images.
#[derive(Default)]
pub struct Cache {
    /// By image, address, and whether that was interrupted.
    methods: FxHashMap<(u64, u64, bool), Arc<Method>>,
    /// By image and address: how far the frame pointer lies above the stack pointer, if fixed.
    depths: FxHashMap<(u64, u64), Option<u64>>,
    /// By image and the start of a part of a function: the start of that function.
    entries: FxHashMap<(u64, u64), u64>,
    /// By image and return address.
    calls: FxHashMap<(u64, u64), Option<Call>>,
    /// By the image and address of a call, and those of a function.
    verdicts: FxHashMap<[u64; 4], Verdict>,
    /// By image and address.
    bytecode_places: FxHashMap<(u64, u64), Vec<Place>>,
    /// By process and address, for code that has no image: its rule, and whether it follows a call.
    generated: FxHashMap<(u32, u64), Option<Rule>>,
    generated_calls: FxHashMap<(u32, u64), bool>,
    context: UnwindContext<usize>,
    common: CommonCache,
}

fn remembered<K: Eq + std::hash::Hash, V: Clone>(
    map: &mut FxHashMap<K, V>,
    key: K,
    find: impl FnOnce() -> V,
) -> V {
    if map.len() >= MAX_CACHED {
        map.clear();
    }
    map.entry(key).or_insert_with(find).clone()
}

impl Cache {
    fn method(&mut self, image: &Image, address: u64, interrupted: bool) -> Arc<Method> {
        let find = || Arc::new(Method::find(image, address, interrupted, &mut self.context));
        remembered(&mut self.methods, (image.id, address, interrupted), find)
    }

    fn call_before(&mut self, image: &Image, address: u64) -> Option<Call> {
        remembered(&mut self.calls, (image.id, address), || {
            x86_64::call_before(&image.elf, address)
        })
    }

    /// Whether a function can return to `address`.
    fn is_return_address(&mut self, image: &Image, address: u64) -> bool {
        self.call_before(image, address).is_some()
            || x86_64::returns_from_signal(&image.elf, address)
            || x86_64::ends_fiber(&image.elf, address)
    }
}

/// What a step has to go on, besides the registers.
struct Unwinder<'a, 'r, 'i> {
    cache: &'a mut Cache,
    read: &'a mut Read<'r>,
    locate: &'a Locate<'a, 'i>,
    /// Whether `locate` knows all images, so that an address outside them is not a caller.
    locates_all: bool,
    /// Off while a search tries a candidate, so that searches do not nest.
    may_search: bool,
}

impl Unwinder<'_, '_, '_> {
    /// The caller's registers, or `None` at the root.
    fn caller(
        &mut self,
        image: &Image,
        address: u64,
        registers: &Registers,
    ) -> Result<Option<Registers>, Failure> {
        let caller = match &*self.cache.method(image, address, registers.interrupted) {
            Method::Root => return Ok(None),
            Method::Table { rule, kind, is_common } => {
                let table = image.table(*kind).ok_or(Failure::Invalid)?;
                let frame = &mut Frame { registers, section: &table.bytes, read: self.read };
                let common = table.common.as_ref().filter(|_| *is_common);
                let stepped =
                    common.and_then(|it| it.step(address, rule, frame, &mut self.cache.common));
                match stepped.map_or_else(|| rule.apply(frame), Ok) {
                    Err(Failure::NeedsRegister(target::BP)) => {
                        self.without_bp(image, address, rule, &table.bytes, registers)
                    }
                    Err(Failure::NeedsRedZone(missing)) => self.without_red_zone(
                        image,
                        address,
                        rule,
                        &table.bytes,
                        registers,
                        missing,
                    ),
                    result => result,
                }
            }
            Method::Inferred(_) | Method::Guess
                if x86_64::starts_thread(&image.elf, address, registers) =>
            {
                return Ok(None);
            }
            Method::Inferred(rule) => {
                let caller = rule.apply(&mut Frame { registers, section: &[], read: self.read })?;
                self.checked(caller)
            }
            Method::SignalReturn => x86_64::interrupted_registers(registers.sp, self.read),
            // An interrupted function may not have set up its frame, and its caller would be missed.
            Method::Guess if registers.interrupted => Err(Failure::Invalid),
            Method::Guess => {
                follow_frame_pointer(registers, self.read).and_then(|it| self.checked(it))
            }
        };
        caller.map(Some)
    }

    fn checked(&mut self, caller: Registers) -> Result<Registers, Failure> {
        let is_plausible = match (self.locate)(caller.ip) {
            Some((image, address)) => self.cache.is_return_address(image, address),
            None => !self.locates_all && target::may_be_code(caller.ip),
        };
        if is_plausible { Ok(caller) } else { Err(Failure::Invalid) }
    }
}

fn finish(result: Result<Option<Registers>, Failure>, registers: &mut Registers) -> Step {
    match result {
        Ok(Some(caller)) => {
            *registers = caller;
            Step::Caller
        }
        Ok(None) => Step::Root,
        Err(Failure::NeedsStack) => Step::NeedsStack,
        Err(_) => Step::Unknown,
    }
}

impl Image {
    /// Turns `registers` into those of the caller. `address` is `registers.ip` less the bias, and
    /// `read` gives the eight bytes at an address on the stack.
    ///
    /// Prefer [`Self::step_among`], which can also check callers in other images.
    pub fn step(
        &self,
        address: u64,
        registers: &mut Registers,
        cache: &mut Cache,
        read: &mut dyn FnMut(u64) -> Option<u64>,
    ) -> Step {
        let bias = registers.ip.wrapping_sub(address);
        let locate = &|ip: u64| {
            let address = ip.wrapping_sub(bias);
            self.elf.code_range(address).map(|_| (self, address))
        };
        let mut unwinder = Unwinder { cache, read, locate, locates_all: false, may_search: true };
        finish(unwinder.caller(self, address, registers), registers)
    }

    /// Like [`Self::step`], with the other images of the process at hand. `locate` is called only
    /// to check a caller that no table vouches for: that of code without an unwind table, or of a
    /// frame whose frame pointer is unknown.
    pub fn step_among(
        &self,
        address: u64,
        registers: &mut Registers,
        cache: &mut Cache,
        read: &mut dyn FnMut(u64) -> Option<u64>,
        locate: &Locate<'_, '_>,
    ) -> Step {
        let mut unwinder = Unwinder { cache, read, locate, locates_all: true, may_search: true };
        finish(unwinder.caller(self, address, registers), registers)
    }
}

fn follow_frame_pointer(registers: &Registers, read: &mut Read<'_>) -> Result<Registers, Failure> {
    let height = registers.bp.and_then(|bp| bp.checked_sub(registers.sp));
    height.filter(|it| it % 8 == 0 && *it < MAX_GUESSED_FRAME_BYTES).ok_or(Failure::Invalid)?;
    let caller = Rule::frame_pointer().apply(&mut Frame { registers, section: &[], read })?;
    // Nothing says where the frame keeps the other registers.
    let caller = Registers::new(caller.ip, caller.sp, caller.bp).of_caller(caller.ip, caller.sp);
    if target::may_be_code(caller.ip) { Ok(caller) } else { Err(Failure::Invalid) }
}

impl Image {
    pub(crate) fn table(&self, kind: Kind) -> Option<&Table> {
        match kind {
            Kind::Eh => self.tables.eh.get_or_init(|| Table::read_eh_frame(&self.elf)),
            Kind::Debug => self.tables.debug.get_or_init(|| {
                Table::read_debug_frame(&self.elf)
                    .or_else(|| Table::read_debug_frame(&self.debug_file()?.elf))
            }),
        }
        .as_ref()
    }

    fn preceding_entries(&self, address: u64) -> impl Iterator<Item = Entry<'_>> {
        [Kind::Eh, Kind::Debug].into_iter().filter_map(move |it| self.table(it)?.preceding(address))
    }

    pub(crate) fn unwind_entry(&self, address: u64) -> Option<Entry<'_>> {
        self.preceding_entries(address).find(|entry| entry.range.contains(&address))
    }

    pub(crate) fn end_of_unwind_entries_before(&self, address: u64) -> u64 {
        let ends = self.preceding_entries(address).map(|entry| entry.range.end);
        ends.filter(|&end| end <= address).max().unwrap_or(0)
    }
}
