//! Tells the frames of CPython apart by their functions.

use std::path::Path;

use rustc_hash::FxHashMap;

use super::modules::Module;

/// How the names start of the functions that only pass a call on.
#[rustfmt::skip]
const FORWARDERS: &[&str] = &[
    "_PyEval_", "PyEval_", "_PyFunction_", "PyObject_Call", "_PyObject_Call", "_PyObject_FastCall",
    "_PyObject_MakeTpCall", "_Py_Call", "PyCFunction_", "_PyGen_", "PyIter_", "cfunction_", "method_",
    "function_code_fastcall", "call_function", "do_call_core", "trace_call_function", "slot_",
    "type_call", "gen_", "object_vacall", "run_eval_code_obj", "run_mod", "py_trampoline_evaluator",
];
/// And those of the garbage collector.
const COLLECTORS: &[&str] = &["gc_collect", "_PyGC_Collect", "PyGC_Collect", "collect"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It runs bytecode.
    MainLoop,
    Forwarder,
    GarbageCollector,
    /// The file is stripped of its name.
    Nameless,
    Other,
}

/// Whether the file is an interpreter, or the library that holds one.
pub fn is_python(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.trim_start_matches("lib").starts_with("python")
}

/// By module and address.
#[derive(Default)]
pub struct Roles(FxHashMap<(u32, u64), Option<Role>>);

impl Roles {
    /// `None` outside the interpreter.
    pub fn of(&mut self, module: &Module, address: u64) -> Option<Role> {
        *self.0.entry((module.number, address)).or_insert_with(|| {
            let image = module.image.as_ref().filter(|_| is_python(&module.path))?;
            let name = image.function(address).name;
            let starts_as = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
            Some(match () {
                // A build with tail calls has a function for each opcode.
                () if starts_as(&["_PyEval_EvalFrameDefault", "_TAIL_CALL_"]) => Role::MainLoop,
                () if name.contains("+0x") => Role::Nameless,
                () if starts_as(FORWARDERS) || name.to_lowercase().contains("vectorcall") => {
                    Role::Forwarder
                }
                () if starts_as(COLLECTORS) => Role::GarbageCollector,
                () => Role::Other,
            })
        })
    }
}
