//! What tells a function from others of its name, and the lines of its bytecode.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, PoisonError};

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};

use super::frames::{Frame, MINOR};
use crate::protocol::{Function, LineTable};

/// A program that compiles code without end would otherwise keep all.
const MAX_NESTED: usize = 1 << 17;
const CO_OPTIMIZED: u32 = 1;

/// What only the code around a function knows of it.
struct Nested {
    /// With the line, it tells whether the address still holds the same code.
    name: String,
    line: u32,
    qualified: String,
    ordinal: u32,
}

/// By the addresses of their code objects.
static NESTED: LazyLock<Mutex<HashMap<usize, Nested>>> = LazyLock::new(Mutex::default);

fn text(object: &Bound<'_, PyAny>, attribute: &Bound<'_, PyString>) -> PyResult<String> {
    Ok(object.getattr(attribute)?.cast_into::<PyString>()?.to_string_lossy().into_owned())
}

fn name_and_line(code: &Bound<'_, PyAny>) -> PyResult<(String, u32)> {
    let line = code.getattr(intern!(code.py(), "co_firstlineno"))?.extract::<i64>()?;
    Ok((text(code, intern!(code.py(), "co_name"))?, line as u32))
}

/// Whether it is the body of a class.
pub fn is_class(function: &Function, flags: u32) -> bool {
    flags & CO_OPTIMIZED == 0 && function.label != "<module>"
}

/// Notes the functions that are defined within this one. Code has no qualified name before 3.11.
fn note_nested(code: &Bound<'_, PyAny>, outer: &Function, flags: u32) -> PyResult<()> {
    let prefix = match flags & CO_OPTIMIZED {
        0 if is_class(outer, flags) => format!("{}.", outer.qualified),
        0 => String::new(),
        _ => format!("{}.<locals>.", outer.qualified),
    };
    let (mut seen, code_type) = (HashMap::<_, u32>::new(), code.get_type());
    for inner in code.getattr(intern!(code.py(), "co_consts"))?.cast_into::<PyTuple>()? {
        if !inner.get_type().is(&code_type) {
            continue;
        }
        let (name, line) = name_and_line(&inner)?;
        let count = seen.entry((name.clone(), line)).or_default();
        let ordinal = std::mem::replace(count, *count + 1);
        if ordinal > 0 || *MINOR < 11 && !prefix.is_empty() {
            let mut all = NESTED.lock().unwrap_or_else(PoisonError::into_inner);
            if all.len() >= MAX_NESTED {
                all.clear();
            }
            let qualified = format!("{prefix}{name}");
            all.insert(inner.as_ptr() as usize, Nested { name, line, qualified, ordinal });
        }
    }
    Ok(())
}

/// The methods that `dataclasses` and the like compile from text all have one file, line and name.
fn name_of_generated(frame: Frame, name: &str, py: Python<'_>) -> Option<String> {
    if let Some(object) = frame.object(py) {
        let class = object.getattr("f_locals").ok()?.get_item("self").ok()?.get_type();
        return Some(format!("{}.{name}", class.qualname().ok()?.to_string_lossy()));
    }
    // SAFETY: the frame keeps its function alive.
    let function = unsafe { Bound::from_borrowed_ptr_or_opt(py, frame.function()) }?;
    text(&function, intern!(py, "__qualname__")).ok()
}

/// Its label is its bare name, and it has no lines yet. The frame must be one of this code.
pub fn of(code: &Bound<'_, PyAny>, flags: u32, frame: Option<Frame>) -> PyResult<Function> {
    let (py, (name, line)) = (code.py(), name_and_line(code)?);
    let file = text(code, intern!(py, "co_filename"))?;
    let nested = (NESTED.lock().unwrap_or_else(PoisonError::into_inner))
        .get(&(code.as_ptr() as usize))
        .filter(|it| (&it.name, it.line) == (&name, line))
        .map(|it| (it.qualified.clone(), it.ordinal));
    let (mut qualified, ordinal) = nested.unwrap_or_else(|| (name.clone(), 0));
    if *MINOR >= 11 {
        qualified = text(code, intern!(py, "co_qualname"))?;
    }
    let generated = frame.filter(|_| file == "<string>" && flags & CO_OPTIMIZED != 0);
    let qualified = generated.and_then(|it| name_of_generated(it, &name, py)).unwrap_or(qualified);
    let function =
        Function { label: name, qualified, file, line, ordinal, lines: LineTable::default() };
    note_nested(code, &function, flags)?;
    Ok(function)
}

pub fn lines_of(code: &Bound<'_, PyAny>, first_line: u32) -> PyResult<LineTable> {
    let mut table = LineTable::default();
    if *MINOR >= 10 {
        for run in code.call_method0(intern!(code.py(), "co_lines"))?.try_iter()? {
            let (_, end, line) = run?.extract::<(u32, u32, Option<u32>)>()?;
            table.extend_to(end, line.unwrap_or(0));
        }
        return Ok(table);
    }
    let (mut end, mut line) = (0, first_line);
    for &[bytes, lines] in code.getattr("co_lnotab")?.extract::<&[u8]>()?.as_chunks().0 {
        end += u32::from(bytes);
        table.extend_to(end, line);
        line = line.wrapping_add_signed((lines as i8).into());
    }
    table.extend_to(code.getattr("co_code")?.len()? as u32, line);
    Ok(table)
}
