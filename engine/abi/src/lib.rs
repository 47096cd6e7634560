//! What the guest, the collector and the front-ends share while a program runs.
//!
//! It uses `core` alone, because the guest compiles it too. Both sides of the shared memory come
//! from one build, so its layout may change freely. Programs carry [`api`] and the numbers of
//! [`Category`] with them, and recordings store the numbers of [`fact`], so those may only grow.

#![cfg_attr(guest_image, no_std)]

pub mod api;
mod category;
pub mod causal;
pub mod event;
pub mod fact;
pub mod gpu;
pub mod handshake;
pub mod meter;
pub mod names;
pub mod orders;
pub mod patch;
pub mod resources;
pub mod ring;
pub mod runtimes;
pub mod timer;

pub use category::{Category, Runtime};
