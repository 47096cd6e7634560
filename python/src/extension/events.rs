//! The kinds of event, by the numbers of the profile function.

use std::ffi::c_int;

pub const CALL: c_int = 0;
pub const RETURN: c_int = 3;
pub const C_CALL: c_int = 4;
pub const C_EXCEPTION: c_int = 5;
pub const C_RETURN: c_int = 6;
