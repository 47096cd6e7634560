//! Tests that need real ELF files. They build them with `gcc` and `g++`.

mod damage;
mod embedded;
mod files;
mod refusals;
mod running;
