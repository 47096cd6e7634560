//! What recording costs a program, and what tells the time of the calls that were only counted.
//! The field numbers are part of the stored format.

use prost::Message;

use super::Sampling;

/// What recording adds to each call of one category, in picoseconds.
#[derive(Clone, PartialEq, Message)]
pub struct CallCost {
    /// As in [`Function`](super::Function): empty for functions.
    #[prost(string, tag = "1")]
    pub category: String,
    /// The part between the call's two timestamps.
    #[prost(uint32, tag = "2")]
    pub inside_ps: u32,
    /// The part around them, which lies in the time of its caller.
    #[prost(uint32, tag = "3")]
    pub outside_ps: u32,
}

/// From the steps that follow the first such record, some functions are only counted. A later one
/// says what has become of the sampler that was started for them.
#[derive(Clone, PartialEq, Message)]
pub struct Counting {
    /// How the auxiliary samples are taken. A run that is sampled anyway has none.
    #[prost(message, optional, tag = "1")]
    pub sampling: Option<Sampling>,
    /// Why there are no samples, if there are none.
    #[prost(string, optional, tag = "2")]
    pub refusal: Option<String>,
}

/// Calls that were only counted.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Counted {
    /// The number of their function.
    #[prost(uint32, tag = "1")]
    pub function: u32,
    /// How many there were.
    #[prost(uint64, tag = "2")]
    pub calls: u64,
}
