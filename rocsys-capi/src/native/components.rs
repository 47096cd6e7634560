//! The program's own components.

use std::ffi::{c_char, c_int, c_void};

use rocsys_core::component::{Description, Unit};

use super::status;
use crate::components::{self, Callback};
use crate::error::{Error, guarded};
use crate::text;

/// Adds a component, up to 16 in all. Each region that begins from now on is measured by how much
/// `read(context)` changes across it, and rocsys_stopwatch_open knows the name. The unit is "count",
/// "bytes" or "nanoseconds". Whichever thread begins or ends a region calls `read`, which must begin none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocsys_register_component(
    name: *const c_char,
    summary: *const c_char,
    unit: *const c_char,
    read: Option<unsafe extern "C" fn(context: *mut c_void) -> u64>,
    context: *mut c_void,
) -> c_int {
    // SAFETY: the caller passes null or C strings.
    let [name, summary, unit] =
        [name, summary, unit].map(|it| String::from_utf8_lossy(unsafe { text::bytes(it) }));
    let register = || {
        let units = [Unit::Count, Unit::Bytes, Unit::Nanoseconds];
        let known = units.into_iter().find(|it| it.name().eq_ignore_ascii_case(&unit));
        let description =
            Description::new(&name, &summary, known.ok_or(Error::UnknownUnit(unit.to_string()))?);
        // SAFETY: the caller lets any thread call it.
        components::register(description, unsafe {
            Callback::new(read.ok_or(Error::NoReader)?, context)
        })
    };
    status(guarded(register).is_some())
}
