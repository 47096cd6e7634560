//! The part of the HSA runtime that rocsys uses, loaded at run time. `tests/drift.rs` makes the bindings.

#![allow(clippy::all, non_camel_case_types, non_snake_case, non_upper_case_globals)]
#![allow(unsafe_op_in_unsafe_fn)]

include!("bindings.rs");
