//! Reports of recordings that the tests make up.

mod counted;
mod flight;
mod processes;
mod run;
mod support;
