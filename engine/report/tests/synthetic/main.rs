//! Reports of recordings that the tests make up.

mod counted;
mod estimated;
mod flight;
mod job;
mod leaves;
mod processes;
mod ranks;
mod run;
mod support;
