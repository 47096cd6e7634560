//! Reports of recordings that the tests make up.

mod counted;
mod processes;
mod support;
