//! What the probes of a file stand for. A rewritten file carries this, so it needs no symbols.
//!
//! The field numbers are part of the stored format: add, but never reuse or change.

use prost::Message;

use crate::recording::{Pair, Point, Selection};

/// All that a collector needs to know of a file beside its stubs.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Manifest {
    /// In the order of the ids that their events carry.
    #[prost(message, repeated, tag = "1")]
    pub probes: Vec<Probe>,
    /// What became of its functions.
    #[prost(message, optional, tag = "2")]
    pub selection: Option<Selection>,
    /// The places whose visits are counted.
    #[prost(message, repeated, tag = "3")]
    pub points: Vec<Point>,
    /// Environment variables that count as set, unless they are.
    #[prost(message, repeated, tag = "4")]
    pub defaults: Vec<Pair>,
}

/// What events with one id are about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum Role {
    /// A function.
    Function = 0,
    /// A loop.
    Loop = 1,
    /// A coverage point.
    Point = 2,
}

/// A function, a loop or a coverage point that has probes.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Probe {
    /// Which of them it is.
    #[prost(enumeration = "Role", tag = "1")]
    pub role: i32,
    /// What reports call it.
    #[prost(string, tag = "2")]
    pub label: String,
    /// Its address in the file.
    #[prost(uint32, tag = "3")]
    pub address: u32,
    /// About how much stack its function takes.
    #[prost(uint32, tag = "4")]
    pub frame_bytes: u32,
    /// How far below the return address the address in an entry event is.
    #[prost(uint32, tag = "5")]
    pub stack_offset: u32,
    /// Whether overhead control may stop timing it.
    #[prost(bool, tag = "6")]
    pub may_be_counted: bool,
    /// Its index in [`Manifest::points`], if it is one.
    #[prost(uint32, tag = "7")]
    pub point: u32,
}

impl Manifest {
    /// The bytes to store.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.encode_to_vec()
    }

    /// `None` if they are damaged.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let manifest = Self::decode(bytes).ok()?;
        let is_sound =
            |it: &Probe| it.role() != Role::Point || (it.point as usize) < manifest.points.len();
        manifest.probes.iter().all(is_sound).then_some(manifest)
    }
}
