//! Reads CPython's frames, whose layout depends on its version. The public interface would make an
//! object for each frame, and has nothing for one that is about to run.

use std::ptr::{self, NonNull};
use std::sync::{LazyLock, OnceLock};

use pyo3::ffi;
use pyo3::prelude::*;

use super::private::{Object, PRIVATE, find};

/// The places of fields in `_PyInterpreterFrame`, in words.
struct Layout {
    function: usize,
    code: usize,
    previous: usize,
}

const LAYOUT_3_11: Layout = Layout { function: 0, code: 4, previous: 6 };
const LAYOUT_FROM_3_12: Layout = Layout { function: 2, code: 0, previous: 1 };
const INSTRUCTION: usize = 7;
/// That of `f_frame` in a frame object.
const FRAME_OF_OBJECT: usize = 3;
/// From 3.14, references in frames have tags.
const TAGS: usize = 3;
/// The thread's state has its innermost frame among so many words.
const STATE_WORDS: usize = 16;
/// Up to 3.12, this word of that state leads to a `_PyCFrame`, which has the frame.
const C_FRAME: usize = 7;
/// The interpreter puts frames of its own between a caller and its callee.
const MAX_SHIMS: usize = 2;

/// The opcodes of the versions up to 3.11.
const RETURN_GENERATOR: u8 = 75;
const RETURN_VALUE: u8 = 83;
/// Before and after the code is quickened.
const RESUME: [u8; 2] = [151, 150];

/// The minor version of the interpreter, and its patch level.
pub fn version() -> (u8, u8) {
    // SAFETY: all of this module runs with the lock. From 3.15, attaching fails during the start.
    let version = unsafe { Python::assume_attached() }.version_info();
    (version.minor, version.patch)
}

pub static MINOR: LazyLock<u8> = LazyLock::new(|| version().0);

/// How to find a thread's innermost frame.
struct Innermost {
    state: unsafe extern "C" fn() -> *const usize,
    is_in_c_frame: bool,
    word: usize,
    /// How far the bytecode lies from the start of its code object.
    bytecode_offset: usize,
}

static INNERMOST: OnceLock<Option<Innermost>> = OnceLock::new();

/// A frame that is running, or about to: a frame object up to 3.10, and then an
/// `_PyInterpreterFrame`. That of a generator or coroutine keeps its address. It is only valid during
/// the event for which it was made, with the interpreter's lock held.
#[derive(Clone, Copy)]
pub struct Frame(NonNull<usize>);

fn layout() -> &'static Layout {
    if *MINOR == 11 { &LAYOUT_3_11 } else { &LAYOUT_FROM_3_12 }
}

/// The address of a code object's first instruction, as the interpreter runs it.
pub fn bytecode_address(code: &Bound<'_, PyAny>) -> PyResult<usize> {
    if *MINOR >= 11 {
        let header: usize = code.get_type().getattr("__basicsize__")?.extract()?;
        return Ok(code.as_ptr() as usize + header);
    }
    // The code object keeps these bytes.
    Ok(code.getattr("co_code")?.extract::<&[u8]>()?.as_ptr() as usize)
}

impl Innermost {
    /// Finds the caller's frame in the thread's state, and checks that it is laid out as expected.
    fn find(py: Python<'_>) -> Option<Self> {
        // SAFETY: that is the function's type. The state is longer than what is read of it, and has a
        // `_PyCFrame` in these versions. The frame is running.
        unsafe {
            let state: unsafe extern "C" fn() -> *const usize = find(&[c"PyThreadState_Get"])?;
            let object = Bound::from_borrowed_ptr_or_opt(py, ffi::PyEval_GetFrame().cast())?;
            let (frame, code) =
                (Frame::of_object(object.as_ptr())?, object.getattr("f_code").ok()?);
            let is_in_c_frame = *MINOR <= 12;
            let (holder, words) = match is_in_c_frame {
                true => (*state().add(C_FRAME) as *const usize, 2),
                false => (state(), STATE_WORDS),
            };
            let word = (0..words).find(|&word| *holder.add(word) == frame.address())?;
            let start = bytecode_address(&code).ok()?;
            let offset: usize = object.getattr("f_lasti").and_then(|it| it.extract()).ok()?;
            let bytecode_offset = start - code.as_ptr() as usize;
            (frame.code() == code.as_ptr() && frame.word(INSTRUCTION) == start + offset)
                .then_some(Self { state, is_in_c_frame, word, bytecode_offset })
        }
    }
}

/// It must be called from Python, before any hook is set.
pub fn prepare(py: Python<'_>) {
    INNERMOST.get_or_init(|| (*MINOR >= 11).then(|| Innermost::find(py)).flatten());
}

impl Frame {
    /// # Safety
    /// It must be what an evaluator of frames is given.
    #[inline]
    pub unsafe fn of_evaluator(frame: NonNull<usize>) -> Self {
        Self(frame)
    }

    /// # Safety
    /// It must be the object of a frame that is running, or null.
    #[inline]
    pub unsafe fn of_object(object: Object) -> Option<Self> {
        let object = Self(NonNull::new(object.cast())?);
        match *MINOR {
            ..11 => Some(object),
            _ => NonNull::new(object.word(FRAME_OF_OBJECT) as _).map(Self),
        }
    }

    /// The calling thread's innermost, from 3.11.
    ///
    /// # Safety
    /// The interpreter's lock must be held.
    #[inline]
    pub unsafe fn innermost() -> Option<Self> {
        let innermost = INNERMOST.get()?.as_ref()?;
        // SAFETY: the frame was found this way before.
        unsafe {
            let state = (innermost.state)();
            let holder =
                if innermost.is_in_c_frame { *state.add(C_FRAME) as *const usize } else { state };
            NonNull::new(*holder.add(innermost.word) as _).map(Self)
        }
    }

    #[inline]
    pub fn address(self) -> usize {
        self.0.as_ptr() as usize
    }

    #[inline]
    fn word(self, index: usize) -> usize {
        // SAFETY: the frame is valid, and every version has the words that are read.
        unsafe { self.0.add(index).read() }
    }

    /// The frame keeps it alive.
    #[inline]
    pub fn code(self) -> Object {
        match PRIVATE.as_ref().filter(|_| *MINOR < 11) {
            // SAFETY: it is a frame object, which has a reference of its own.
            Some(private) => unsafe {
                let code = (private.code_of_frame)(self.0.as_ptr().cast());
                ffi::Py_DECREF(code);
                code
            },
            None => (self.word(layout().code) & !TAGS) as Object,
        }
    }

    /// Null up to 3.10.
    pub fn function(self) -> Object {
        if *MINOR < 11 { ptr::null_mut() } else { (self.word(layout().function) & !TAGS) as Object }
    }

    /// Only up to 3.10.
    pub fn object(self, py: Python<'_>) -> Option<Bound<'_, PyAny>> {
        // SAFETY: it is an object in these versions.
        (*MINOR < 11).then(|| unsafe { Bound::from_borrowed_ptr(py, self.0.as_ptr().cast()) })
    }

    /// The namespace of a class whose body runs, or null. Only for 3.11.
    pub fn namespace(self) -> Object {
        const LOCALS: usize = 3;
        if *MINOR == 11 { self.word(LOCALS) as Object } else { ptr::null_mut() }
    }

    /// Whether a call of a generator function only makes the generator, as it does in 3.11.
    #[inline]
    pub fn only_makes_generator(self) -> bool {
        const OWNER: (usize, u32) = (8, 40);
        const OWNED_BY_GENERATOR: u8 = 1;
        *MINOR == 11 && (self.word(OWNER.0) >> OWNER.1) as u8 != OWNED_BY_GENERATOR
    }

    /// Where the caller is in its bytecode, if the code at this address is its caller.
    #[inline]
    pub fn call_site(self, caller_code: usize) -> Option<u32> {
        let (layout, innermost) = (layout(), INNERMOST.get()?.as_ref()?);
        let previous = |frame: &Self| NonNull::new(frame.word(layout.previous) as _).map(Self);
        let mut callers = std::iter::successors(previous(&self), previous).take(MAX_SHIMS + 1);
        let caller = callers.find(|it| it.word(layout.code) & !TAGS == caller_code)?;
        let start = caller_code + innermost.bytecode_offset;
        caller.word(INSTRUCTION).checked_sub(start)?.try_into().ok()
    }

    /// The opcode that a generator's frame ran last, with its argument. Only up to 3.11.
    fn last_instruction(self) -> Option<[u8; 2]> {
        if *MINOR == 11 {
            // SAFETY: a frame that belongs to a generator has run an instruction.
            return Some(unsafe { (self.word(INSTRUCTION) as *const [u8; 2]).read() });
        }
        // SAFETY: a frame is only used with the lock.
        let py = unsafe { Python::assume_attached() };
        let frame = self.object(py)?;
        let offset = frame.getattr(pyo3::intern!(py, "f_lasti")).ok()?.extract::<isize>().ok()?;
        let code = frame.getattr(pyo3::intern!(py, "f_code")).ok()?;
        let bytes = code.getattr(pyo3::intern!(py, "co_code")).ok()?;
        bytes.extract::<&[u8]>().ok()?.get(offset.try_into().ok()?..)?.first_chunk().copied()
    }

    /// Whether a coroutine is about to run for the first time. Only up to 3.11.
    pub fn is_starting(self) -> bool {
        match self.last_instruction() {
            None => true,
            // A profile function is told one instruction later than an evaluator.
            Some([opcode, argument]) => {
                *MINOR == 11
                    && (opcode == RETURN_GENERATOR || RESUME.contains(&opcode) && argument == 0)
            }
        }
    }

    /// Whether a generator or coroutine that has given a value has finished. Only up to 3.11.
    pub fn has_returned(self) -> bool {
        matches!(self.last_instruction(), Some([RETURN_VALUE, _]))
    }
}
