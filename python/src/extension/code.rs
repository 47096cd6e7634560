//! Decides whether a code object is traced, and under which label. None of the program's code runs
//! for that, other than handlers of signals, so it cannot overflow Python's stack.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyFloat, PyInt, PyString};
use rocsys_abi::Category;
use rocsys_recorder::{FrontEnd, Name, Recorder, Target, Value};

use super::frames::{self, Frame};
use super::private::{Object, PRIVATE};
use super::verdict::Verdict;
use super::{calls, identity, sites, subscripts};
use crate::protocol::{Function, note};

const MAX_ARGUMENT_CHARACTERS: usize = 32;

/// Compiled patterns, in the order in which they apply.
#[derive(FromPyObject)]
struct Filter {
    restrict: Vec<Py<PyAny>>,
    include: Vec<Py<PyAny>>,
    exclude: Vec<Py<PyAny>>,
    /// Upstream's default exclusions are not among the patterns, which spares importing `re`.
    excludes_bracketed: bool,
    excluded_files: Vec<String>,
}

#[derive(FromPyObject)]
pub struct Rules {
    functions: Filter,
    modules: Filter,
    /// The starts of the paths of files that are never traced.
    internal: Vec<String>,
    include_args: bool,
    include_class: bool,
    include_filename: bool,
    include_line: bool,
    full_filepath: bool,
    annotate_trace: bool,
    verbosity: i32,
}

static RULES: Mutex<Option<Arc<Rules>>> = Mutex::new(None);
/// Verdicts from other rules than the present ones have another number.
pub static EDITION: AtomicU32 = AtomicU32::new(0);
/// Whether any code but the interpreter's frozen modules has been traced.
static HAS_STARTED: AtomicBool = AtomicBool::new(false);

#[pyfunction]
pub fn set_rules(py: Python<'_>, rules: Rules) -> PyResult<()> {
    PRIVATE.as_ref().ok_or_else(|| {
        pyo3::exceptions::PyRuntimeError::new_err("this is not a CPython that rocsys knows")
    })?;
    frames::prepare(py);
    let _earlier = RULES.lock().unwrap_or_else(PoisonError::into_inner).replace(Arc::new(rules));
    EDITION.fetch_add(1, Relaxed);
    Ok(())
}

pub fn thread_records() -> bool {
    calls::with(|thread| thread.records()) == Some(true)
}

pub fn rules() -> Option<Arc<Rules>> {
    RULES.lock().unwrap_or_else(PoisonError::into_inner).clone()
}

enum Outcome {
    Chosen,
    Excluded { by_user: bool },
    Undecided,
}

impl Filter {
    fn apply(&self, text: &Bound<'_, PyString>) -> PyResult<Outcome> {
        let any = |patterns: &[Py<PyAny>]| {
            let finds = |pattern: &Py<PyAny>| {
                pattern.bind(text.py()).call_method1("search", (text,)).map(|it| !it.is_none())
            };
            patterns
                .iter()
                .try_fold(false, |has_found, pattern| PyResult::Ok(has_found || finds(pattern)?))
        };
        let plain = text.to_string_lossy();
        let is_usually_excluded =
            self.excludes_bracketed && plain.starts_with('<') && plain.ends_with('>')
                || self.excluded_files.iter().any(|it| *it == plain);
        Ok(match () {
            () if any(&self.restrict)? => Outcome::Chosen,
            () if !self.restrict.is_empty() => Outcome::Excluded { by_user: false },
            () if any(&self.include)? => Outcome::Chosen,
            () if any(&self.exclude)? => Outcome::Excluded { by_user: true },
            () if is_usually_excluded => Outcome::Excluded { by_user: false },
            () => Outcome::Undecided,
        })
    }
}

fn text_of<'py>(object: &Bound<'py, PyAny>, attribute: &str) -> PyResult<Bound<'py, PyString>> {
    Ok(object.getattr(attribute)?.cast_into()?)
}

/// Only the values of plain types are shown, since the `repr` of any other is the program's code.
fn shown(value: &Bound<'_, PyAny>) -> PyResult<String> {
    let is_short = || value.len().is_ok_and(|length| length <= MAX_ARGUMENT_CHARACTERS);
    let is_plain = value.is_none()
        || value.is_exact_instance_of::<PyBool>()
        || value.is_exact_instance_of::<PyFloat>()
        || value.is_exact_instance_of::<PyInt>() && value.extract::<i128>().is_ok()
        || (value.is_exact_instance_of::<PyString>() || value.is_exact_instance_of::<PyBytes>())
            && is_short();
    Ok(match is_plain {
        true => value.repr()?.to_string_lossy().into(),
        false => format!("<{}>", value.get_type().name()?.to_string_lossy()),
    })
}

fn arguments(code: &Bound<'_, PyAny>, frame: &Bound<'_, PyAny>) -> PyResult<String> {
    let count = code.getattr("co_argcount")?.extract::<usize>()?
        + code.getattr("co_kwonlyargcount")?.extract::<usize>()?;
    let (locals, mut parts) = (frame.getattr("f_locals")?, Vec::new());
    for name in code.getattr("co_varnames")?.try_iter()?.take(count) {
        // A generator may have deleted it.
        if let (name, Ok(value)) = name.map(|name| (name.clone(), locals.get_item(name)))? {
            let name = name.cast_into::<PyString>()?;
            parts.push(format!("{}={}", name.to_string_lossy(), shown(&value)?));
        }
    }
    Ok(format!("({})", parts.join(", ")))
}

/// The flags of a verdict that do not depend on the rules.
fn traits(code: &Bound<'_, PyAny>, function: &Function, flags: u32) -> PyResult<u64> {
    const CO_GENERATORS: u32 = 0x20 | 0x200;
    const CO_COROUTINE: u32 = 0x80;
    let may_subscript = subscripts::are_inlined()
        && (identity::is_class(function, flags)
            || code.getattr("co_argcount")?.extract::<u32>()? == 2);
    let traits = [
        (flags & CO_GENERATORS != 0, Verdict::SUSPENDS),
        (flags & CO_COROUTINE != 0, Verdict::SUSPENDS | Verdict::COROUTINE),
        (function.file.ends_with("/greenlet/__init__.py"), Verdict::LOADS_GREENLETS),
        (may_subscript, Verdict::SUBSCRIPTS),
    ];
    Ok(traits.into_iter().filter(|it| it.0).fold(0, |all, it| all | it.1))
}

impl Rules {
    /// Adds the file and the line to a name, as far as they are wanted.
    fn label(&self, name: &str, function: &Function) -> String {
        let line = if self.include_line { format!(":{}", function.line) } else { String::new() };
        let path = &function.file;
        let file = if self.full_filepath { path } else { path.rsplit('/').next().unwrap_or(path) };
        if self.include_filename {
            format!("[{name}][{file}{line}]")
        } else {
            format!("{name}{line}")
        }
    }

    fn name_in<'a>(&self, function: &'a Function) -> &'a str {
        if self.include_class { &function.qualified } else { &function.label }
    }

    /// Tells the collector of a function that is traced.
    fn announce(
        &self,
        code: &Bound<'_, PyAny>,
        function: &Function,
        recorder: Recorder,
    ) -> PyResult<Name> {
        let labelled = Function {
            label: self.label(self.name_in(function), function),
            qualified: self.label(&function.qualified, function),
            lines: identity::lines_of(code, function.line)?,
            file: function.file.clone(),
            ..*function
        };
        let name = recorder.name(&labelled.to_bytes(), Category::PYTHON);
        recorder.note_for_collector(note::BYTECODE, name, frames::bytecode_address(code)? as u64);
        Ok(name)
    }

    /// The launcher's start is not the program's, and neither is the rest of the interpreter's.
    fn is_internal(&self, file: &str) -> bool {
        if self.internal.iter().any(|start| file.starts_with(start)) {
            return true;
        }
        if !HAS_STARTED.load(Relaxed) && !file.starts_with("<frozen ") && thread_records() {
            HAS_STARTED.store(true, Relaxed);
            EDITION.fetch_add(1, Relaxed);
        }
        !HAS_STARTED.load(Relaxed)
    }

    pub fn judge(
        &self,
        code: &Bound<'_, PyAny>,
        frame: Option<Frame>,
        recorder: Recorder,
    ) -> PyResult<u64> {
        let (name, path) = (text_of(code, "co_name")?, text_of(code, "co_filename")?);
        let flags = code.getattr("co_flags")?.extract()?;
        let function = identity::of(code, flags, frame)?;
        let traits = traits(code, &function, flags)?;
        if self.is_internal(&function.file) {
            // The last step of the interpreter's start comes after the launcher's.
            let hides = u64::from(function.label == "execusercustomize") * Verdict::HIDES;
            return Ok(traits | Verdict::INTERNAL | hides);
        }
        let word = match self.functions.apply(&name)? {
            Outcome::Excluded { by_user } => u64::from(by_user) * Verdict::HIDES,
            // It says nothing of what `importlib` does through it, such as to load a library.
            Outcome::Undecided if function.label == "_call_with_frames_removed" => 0,
            Outcome::Undecided
                if matches!(self.modules.apply(&path)?, Outcome::Excluded { .. }) =>
            {
                0
            }
            _ => {
                u64::from(self.announce(code, &function, recorder)?.to_bits())
                    | (u64::from(self.include_args || self.annotate_trace) * Verdict::DETAILED)
            }
        };
        if self.verbosity > 0 && word as u32 == 0 {
            use std::io::Write;
            let text = format!("{} in {}", name.to_string_lossy(), path.to_string_lossy());
            let _ = writeln!(
                std::io::stderr(),
                "rocsys: leaving out {}",
                rocsys_text::printable(&text)
            );
        }
        Ok(word | traits)
    }
}

/// Begins the region of a call whose verdict is detailed, and returns its name.
pub fn push_detailed(
    code: &Bound<'_, PyAny>,
    frame: &Bound<'_, PyAny>,
    (function, site): (Name, Option<u32>),
    recorder: Recorder,
) -> PyResult<Name> {
    let (Some(rules), mut numbers) = (rules(), Vec::new()) else { return Ok(Name::default()) };
    let mut label = String::new();
    if rules.include_args {
        let bare = identity::of(code, code.getattr("co_flags")?.extract()?, None)?;
        label = rules.label(&format!("{}{}", rules.name_in(&bare), arguments(code, frame)?), &bare);
    }
    let name = sites::new_name(function, site, label, recorder);
    let details = [
        ("line", frame, "f_lineno"),
        ("lasti", frame, "f_lasti"),
        ("argcount", code, "co_argcount"),
        ("nlocals", code, "co_nlocals"),
        ("stacksize", code, "co_stacksize"),
    ];
    for (key, object, attribute) in details.into_iter().filter(|_| rules.annotate_trace) {
        numbers
            .extend(object.getattr(attribute)?.extract::<Option<i64>>()?.map(|value| (key, value)));
    }
    let file = text_of(code, "co_filename")?;
    recorder.push(name);
    if rules.annotate_trace {
        recorder.annotate(
            Target::Region(name),
            b"file",
            Value::Text(file.to_string_lossy().as_bytes()),
        );
        numbers.into_iter().for_each(|(key, value)| {
            recorder.annotate(Target::Region(name), key.as_bytes(), value.into())
        });
    }
    Ok(name)
}

/// For a built-in function, to which only the filter of functions applies.
pub fn verdict_of_builtin(function: &Bound<'_, PyAny>, recorder: Recorder) -> PyResult<Verdict> {
    let (Some(rules), name) = (rules(), text_of(function, "__qualname__")?) else {
        return Ok(Verdict(0));
    };
    Ok(match rules.functions.apply(&name)? {
        Outcome::Excluded { by_user } => Verdict(u64::from(by_user) * Verdict::HIDES),
        _ => {
            let label = name.to_string_lossy().into_owned();
            let qualified = match text_of(function, "__module__") {
                Ok(module) => format!("{}.{label}", module.to_string_lossy()),
                Err(_) => label.clone(),
            };
            let function = Function { label, qualified, ..Function::default() };
            Verdict(0).named(recorder.name(&function.to_bytes(), Category::PYTHON))
        }
    })
}

impl Verdict {
    #[inline]
    fn edition() -> u64 {
        u64::from(EDITION.load(Relaxed)) << Self::EDITION_AT
    }

    /// Keeps it in the code object until the rules change.
    ///
    /// # Safety
    /// It must be a code object.
    pub unsafe fn store(self, code: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (Some(private), word) = (PRIVATE.as_ref(), self.0 | Self::edition()) else {
            return Ok(self);
        };
        // SAFETY: passed on to the caller.
        match unsafe { (private.set_extra)(code.as_ptr(), private.extra, word) } {
            0 => Ok(Self(word)),
            _ => Err(PyErr::fetch(code.py())),
        }
    }

    /// # Safety
    /// It must be a code object, that of the frame, and the interpreter's lock must be held.
    #[inline]
    pub unsafe fn of(code: Object, frame: Option<Frame>, recorder: Recorder) -> PyResult<Self> {
        let (Some(private), mut word) = (PRIVATE.as_ref(), 0) else { return Ok(Self(0)) };
        // SAFETY: passed on to the caller.
        unsafe { (private.get_extra)(code, private.extra, &mut word) };
        if word >> Self::EDITION_AT << Self::EDITION_AT == Self::edition() {
            return Ok(Self(word));
        }
        // SAFETY: as above.
        unsafe { Self::judge(code, frame, recorder) }
    }

    #[cold]
    unsafe fn judge(code: Object, frame: Option<Frame>, recorder: Recorder) -> PyResult<Self> {
        let start = Instant::now();
        // SAFETY: as for `of`.
        let verdict = unsafe {
            let code = Bound::from_borrowed_ptr(Python::assume_attached(), code);
            Self(rules().map_or(Ok(0), |it| it.judge(&code, frame, recorder))?).store(&code)?
        };
        if verdict.name() != Name::default() && thread_records() {
            recorder.add_overhead(start.elapsed());
        }
        Ok(verdict)
    }
}
