//! The places whose visits are counted.

/// More places, and more visits.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Coverage {
    /// They are numbered from 0, in the order in which the recording has them.
    #[prost(message, repeated, tag = "1")]
    pub points: Vec<Point>,
    /// They add to the earlier ones.
    #[prost(message, repeated, tag = "2")]
    pub visits: Vec<Visits>,
}

/// A function, or a basic block of one.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Point {
    /// Its address in its file.
    #[prost(uint64, tag = "1")]
    pub address: u64,
    /// The name of its function.
    #[prost(string, tag = "2")]
    pub function: String,
}

/// How often the programs came to a [`Point`].
#[derive(Clone, PartialEq, prost::Message)]
pub struct Visits {
    /// The number of the point.
    #[prost(uint32, tag = "1")]
    pub point: u32,
    /// How often.
    #[prost(uint64, tag = "2")]
    pub count: u64,
}
