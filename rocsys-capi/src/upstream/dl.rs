//! The functions of upstream's `dl.hpp`.

use std::ffi::{OsStr, c_char, c_int};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::ptr;

use rocsys_abi::Category;
use rocsys_recorder::Target;

use super::annotation::{self, Annotation};
use super::status::{INVALID_CATEGORY, SUCCESS};
use crate::{components, error, session, text};

const USER: u32 = Category::USER.number();
const HOST: u32 = Category::HOST.number();

super::exports! {
    fn init(_mode: *const c_char, _is_rewritten: bool, _program: *const c_char) {
        // SAFETY: it has no conditions.
        unsafe { init_tooling() }
    }

    fn init_tooling() {
        // These have no result through which to say it.
        error::guarded(|| session::begin().inspect_err(|error| drop(writeln!(io::stderr(), "rocsys: {error}"))));
    }

    fn finalize() {
        session::end();
    }

    fn set_env(name: *const c_char, value: *const c_char) {
        // SAFETY: the caller passes null or C strings.
        let [name, value] = [name, value].map(|text| OsStr::from_bytes(unsafe { text::bytes(text) }));
        if !name.is_empty() {
            session::set_default(name.into(), value.into());
        }
    }

    // The collector reads the settings, and finds the rest out for itself.
    fn init_library() {}
    fn set_mpi(_is_used: bool, _is_attached: bool) {}
    fn set_instrumented(_mode: c_int) {}
    // Upstream too drops these outside its coverage mode, which rocsys lacks.
    fn register_source(_file: *const c_char, _function: *const c_char, _line: usize, _address: usize, _source: *const c_char) {}
    fn register_coverage(_file: *const c_char, _function: *const c_char, _address: usize) {}

    fn push_category_region(category: u32, name: *const c_char, annotations: *const Annotation, count: usize) -> c_int {
        let Some(category) = Category::from_number(category) else { return INVALID_CATEGORY };
        // SAFETY: the caller passes null or valid pointers.
        unsafe {
            if let Some((recorder, name)) = text::recorded(name, category) {
                components::push(recorder, name);
                annotation::record(recorder, Target::Region(name), annotations, count);
            }
        }
        SUCCESS
    }

    fn pop_category_region(category: u32, name: *const c_char, annotations: *const Annotation, count: usize) -> c_int {
        let Some(category) = Category::from_number(category) else { return INVALID_CATEGORY };
        // SAFETY: the caller passes null or valid pointers.
        unsafe {
            if let Some((recorder, name)) = text::recorded(name, category) {
                annotation::record(recorder, Target::Region(name), annotations, count);
                components::pop(recorder, name);
            }
        }
        SUCCESS
    }

    fn push_region(name: *const c_char) -> c_int {
        // SAFETY: it has the same conditions.
        unsafe { push_category_region(USER, name, ptr::null(), 0) }
    }

    fn pop_region(name: *const c_char) -> c_int {
        // SAFETY: it has the same conditions.
        unsafe { pop_category_region(USER, name, ptr::null(), 0) }
    }

    fn push_trace(name: *const c_char) {
        // SAFETY: it has the same conditions.
        unsafe { push_category_region(HOST, name, ptr::null(), 0) };
    }

    fn pop_trace(name: *const c_char) {
        // SAFETY: it has the same conditions.
        unsafe { pop_category_region(HOST, name, ptr::null(), 0) };
    }

    fn annotated_progress(name: *const c_char, annotations: *const Annotation, count: usize) {
        // SAFETY: the caller passes null or valid pointers.
        unsafe {
            if let Some((recorder, name)) = text::recorded(name, Category::CAUSAL).filter(|&(_, name)| name != Default::default()) {
                annotation::record(recorder, Target::NextMark, annotations, count);
                recorder.mark(name);
            }
        }
    }

    fn progress(name: *const c_char) {
        // SAFETY: it has the same conditions.
        unsafe { annotated_progress(name, ptr::null(), 0) }
    }
}
