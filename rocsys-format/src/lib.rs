//! Everything that crosses a process boundary in rocsys.
//!
//! The guest and the collector share [`event`], [`fact`], [`ring`], [`names`], [`handshake`],
//! [`patch`], [`orders`], [`runtimes`], [`meter`], [`timer`] and [`causal`]. These use `core` alone, because they are
//! also compiled into the guest image, and they may change freely: both sides always come from one
//! build. The [`recording`] and the [`manifest`] of a rewritten file are stored, so they are versioned.
//! The ranks of a job signal one another through [`shared_files`].

#![cfg_attr(guest_image, no_std)]

pub mod causal;
pub mod event;
pub mod fact;
pub mod gpu;
pub mod handshake;
#[cfg(feature = "recording")]
pub mod manifest;
pub mod meter;
pub mod names;
pub mod orders;
pub mod patch;
#[cfg(feature = "recording")]
pub mod recording;
pub mod ring;
pub mod runtimes;
#[cfg(feature = "recording")]
pub mod shared_files;
pub mod timer;
