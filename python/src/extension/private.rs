//! The functions of CPython that its stable interface lacks. Every version from 3.9 has them under one
//! of these names, with these types.

use std::ffi::{CStr, c_int};
use std::mem::transmute_copy;
use std::sync::LazyLock;

use pyo3::ffi::PyObject;

pub type Object = *mut PyObject;
pub type ProfileFunction = unsafe extern "C" fn(Object, Object, c_int, Object) -> c_int;

pub struct Private {
    pub set_profile: unsafe extern "C" fn(Option<ProfileFunction>, Object),
    pub code_of_frame: unsafe extern "C" fn(Object) -> Object,
    pub get_extra: unsafe extern "C" fn(Object, isize, &mut u64) -> c_int,
    pub set_extra: unsafe extern "C" fn(Object, isize, u64) -> c_int,
    /// That of the word which every code object keeps for rocsys.
    pub extra: isize,
}

/// # Safety
/// `T` must be a pointer to the function's type.
pub unsafe fn find<T>(names: &[&CStr]) -> Option<T> {
    // SAFETY: passed on to the caller. Asking for the error clears it.
    unsafe {
        let found = names
            .iter()
            .map(|name| libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()))
            .find(|it| !it.is_null());
        libc::dlerror();
        found.map(|address| transmute_copy(&address))
    }
}

/// It must first be used with the interpreter's lock held.
pub static PRIVATE: LazyLock<Option<Private>> = LazyLock::new(|| {
    // SAFETY: those are their types, and the word needs no function to free it.
    unsafe {
        let request: unsafe extern "C" fn(usize) -> isize =
            find(&[c"PyUnstable_Eval_RequestCodeExtraIndex", c"_PyEval_RequestCodeExtraIndex"])?;
        Some(Private {
            set_profile: find(&[c"PyEval_SetProfile"])?,
            code_of_frame: find(&[c"PyFrame_GetCode"])?,
            get_extra: find(&[c"PyUnstable_Code_GetExtra", c"_PyCode_GetExtra"])?,
            set_extra: find(&[c"PyUnstable_Code_SetExtra", c"_PyCode_SetExtra"])?,
            extra: Some(request(0)).filter(|&index| index >= 0)?,
        })
    }
});
