//! Gives each call path of the guest a number, and tells its frames apart by their modules.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use rocsys_abi::names::Names;
use rocsys_abi::resources::{SAVED_REGISTERS, call_path};
use rocsys_format::recording::stand_in;
use rocsys_symbols::{Cache, Registers};
use rustc_hash::FxHashMap;

use crate::instrument::is_c_library;
use crate::loaded::{as_seen_by, is_in_image, is_timer};
use crate::python::{self, Calls};
use crate::sample::{Frame, Module, Modules, is_python, word_in};

/// The number of the path that stands for all that are not known.
pub const UNKNOWN: u32 = 0;
/// Calls of Python can make more paths than the guest has room for.
const MAX_PATHS: usize = 1_000_000;
/// Beside the C library, these allocate and do I/O only for their callers.
const LANGUAGE_LIBRARIES: [&str; 6] =
    ["libstdc++", "libc++", "libgfortran", "libflang", "libifcore", "libstd-"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Program,
    /// Its frames are left out at the inner end of a path.
    Language,
    Interpreter,
    /// A part of rocsys that allocates for itself.
    Tool,
    /// The timer, which only passes calls on.
    Transparent,
}

/// A frame of CPython's main loop, as the guest has copied it.
pub struct PythonFrame {
    pub depth: usize,
    pub stack_pointer: u64,
    pub saved: [u64; SAVED_REGISTERS.len()],
    pub copy: Vec<u8>,
}

/// A call path whose frames have yet to be named.
#[derive(Default)]
pub struct Unnamed {
    /// Both from the outermost. Each call has its line, or 0.
    pub python: Vec<(Calls, u32)>,
    pub frames: Vec<Frame>,
}

/// What a path of the guest comes to.
#[derive(Clone, Copy)]
pub struct Numbered {
    pub number: u32,
    /// Whether the call is rocsys's own, and not the program's.
    pub is_of_tool: bool,
}

pub struct CallPaths {
    modules: Modules,
    /// By the ids in events.
    by_id: FxHashMap<u32, Option<(Arc<Module>, Role)>>,
    native: FxHashMap<u32, Numbered>,
    /// By the numbers of the open calls, their lines, and the id.
    of_python: FxHashMap<Vec<u32>, Numbered>,
    count: u32,
    cache: Cache,
    unnamed: Vec<Unnamed>,
}

fn role_of(path: &Path) -> Role {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    match () {
        () if is_timer(path) => Role::Transparent,
        () if !is_in_image(path)
            || name.starts_with("librocsys")
            || name.starts_with("_rocsys.") =>
        {
            Role::Tool
        }
        () if is_c_library(path) || LANGUAGE_LIBRARIES.iter().any(|it| name.starts_with(it)) => {
            Role::Language
        }
        () if is_python(path) => Role::Interpreter,
        () => Role::Program,
    }
}

fn words_of(id: u32, names: Names<'_>) -> Vec<u64> {
    let bytes =
        names.read(id).filter(|it| it.0 == call_path::CATEGORY).map_or(Vec::new(), |it| it.1);
    bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect()
}

impl CallPaths {
    pub fn new() -> Self {
        let (by_id, native, of_python, cache) = Default::default();
        let unknown = Unnamed { python: Vec::new(), frames: vec![Frame::StandIn(stand_in::CUT)] };
        Self {
            modules: Modules::new(),
            by_id,
            native,
            of_python,
            count: 1,
            cache,
            unnamed: vec![unknown],
        }
    }

    /// The file is opened at once, since it may be gone later.
    fn module(&mut self, id: u32, pid: u32, names: Names<'_>) -> Option<&(Arc<Module>, Role)> {
        let open = || {
            let (_, text) = names.read(id).filter(|it| it.0 == call_path::MODULE)?;
            let (build_id, path) = text[1..].split_at_checked(text[0].into())?;
            let path = as_seen_by(pid, Path::new(OsStr::from_bytes(path)));
            Some((self.modules.of_path(&path, build_id), role_of(&path)))
        };
        self.by_id.entry(id).or_insert_with(open).as_ref()
    }

    /// `words` are from the innermost.
    fn add(
        &mut self,
        words: &[u64],
        python: Vec<(Calls, u32)>,
        pid: u32,
        names: Names<'_>,
    ) -> Numbered {
        let mut frame = |&word: &u64| {
            let (id, address) = call_path::parts(word);
            let known = self
                .module(id, pid, names)
                .map(|(it, role)| (Frame::InFile { module: it.number, address }, *role));
            known.unwrap_or((Frame::StandIn(stand_in::CUT), Role::Language))
        };
        let mut frames =
            Vec::from_iter(words.iter().map(&mut frame).filter(|it| it.1 != Role::Transparent));
        let caller = frames.iter().position(|it| it.1 != Role::Language);
        let is_of_tool = caller.is_some_and(|place| frames[place].1 == Role::Tool);
        frames.drain(..caller.unwrap_or(if python.is_empty() { 0 } else { frames.len() }));
        frames.retain(|it| it.1 != Role::Tool && (it.1 != Role::Interpreter || python.is_empty()));
        if frames.is_empty() && python.is_empty() || self.count as usize >= MAX_PATHS {
            return Numbered { number: UNKNOWN, is_of_tool };
        }
        self.unnamed
            .push(Unnamed { python, frames: frames.into_iter().rev().map(|it| it.0).collect() });
        self.count += 1;
        Numbered { number: self.count - 1, is_of_tool }
    }

    #[inline]
    pub fn of_native(&mut self, id: u32, pid: u32, names: Names<'_>) -> Numbered {
        self.native.get(&id).copied().unwrap_or_else(|| {
            let numbered = self.add(&words_of(id, names), Vec::new(), pid, names);
            *self.native.entry(id).or_insert(numbered)
        })
    }

    /// What may be the interpreter's pointer into the bytecode.
    fn bytecode_pointers(
        &mut self,
        word: u64,
        frame: &PythonFrame,
        pid: u32,
        names: Names<'_>,
    ) -> Option<Vec<u64>> {
        let (id, address) = call_path::parts(word);
        let (module, mut values) = (self.module(id, pid, names)?.0.clone(), [0; 17]);
        SAVED_REGISTERS
            .iter()
            .zip(frame.saved)
            .for_each(|(&number, value)| values[usize::from(number)] = value);
        let mut registers = Registers::all(values);
        (registers.sp, registers.interrupted) = (frame.stack_pointer, false);
        let read = &mut |address| word_in(&frame.copy, frame.stack_pointer, address);
        Some(module.image.as_ref()?.bytecode_pointers(
            address + 1,
            &registers,
            &mut self.cache,
            read,
        ))
    }

    /// The open calls of Python take the place of the interpreter's frames. `key` has the numbers of
    /// the thread's open regions, from the outermost.
    pub fn of_python(
        &mut self,
        (id, frames): (u32, &[PythonFrame]),
        (stacks, mut key): (&python::Stacks, Vec<u32>),
        pid: u32,
        names: Names<'_>,
    ) -> Numbered {
        let (words, calls) = (words_of(id, names), stacks.calls_among(&mut key));
        let inner = frames.first().and_then(|innermost| words.get(..innermost.depth));
        let Some(inner) = inner.filter(|_| !calls.is_empty()) else {
            return self.of_native(id, pid, names);
        };
        let site = |pair: &[Calls]| pair[1].site.map_or(0, |it| pair[0].callee.lines.line_at(it));
        let (mut lines, mut unmatched) =
            (Vec::from_iter(calls.windows(2).map(site).chain([0])), calls.len());
        // A loop may run several calls, or one that is not traced.
        for frame in frames {
            let pointers = words
                .get(frame.depth)
                .and_then(|&word| self.bytecode_pointers(word, frame, pid, names));
            let line_in = |index: usize| {
                Some((index, stacks.line_among(&calls[index].callee, pointers.as_ref()?)?))
            };
            if let Some((index, line)) = (0..unmatched).rev().find_map(line_in) {
                (lines[index], unmatched) = (if line == 0 { lines[index] } else { line }, index);
            }
        }
        key.extend(lines.iter().chain([&id]));
        if let Some(&known) = self.of_python.get(&key) {
            return known;
        }
        let numbered = self.add(inner, calls.into_iter().zip(lines).collect(), pid, names);
        self.of_python.extend((numbered.number != UNKNOWN).then_some((key, numbered)));
        numbered
    }

    /// The modules and the paths that are new, in the order of their numbers.
    pub fn take_new(&mut self) -> (Vec<Arc<Module>>, Vec<Unnamed>) {
        (std::mem::take(&mut self.modules.fresh), std::mem::take(&mut self.unnamed))
    }
}
