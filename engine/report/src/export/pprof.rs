//! The part of pprof's `profile.proto` that call stacks need.

use libdeflater::{CompressionLvl, Compressor};
use prost::Message;
use rocsys_text::printable;

use super::whole_unit;
use crate::RunProfile;
use crate::run_profile::Measure;

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    texts: Vec<String>,
    #[prost(uint64, tag = "9")]
    unix_ns: u64,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    name: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    /// From the innermost.
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    values: Vec<i64>,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(message, optional, tag = "4")]
    line: Option<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
}

/// The text, the function and the location of a label all have its number and one more.
pub fn encode(run_profile: &RunProfile, measure: &Measure, is_wanted: &[bool]) -> Vec<u8> {
    let (tree, count, (unit, factor)) =
        (&measure.tree, run_profile.labels.all().len() as u64, whole_unit(measure));
    let labels = run_profile.labels.all().iter().map(|it| printable(it).into_owned());
    // The samples of a path include those of its callees, which pprof would add again.
    let first_type = usize::from(measure.is_sampled);
    let sample = |(node, _)| {
        let upwards = std::iter::successors(Some(node), |&it| {
            Some(tree.parent(it)).filter(|&it| it != tree.root())
        });
        let values = [tree[node].all_calls() as i64, (factor * tree[node].own).round() as i64]
            [first_type..]
            .to_vec();
        values.iter().any(|&it| it != 0).then(|| Sample {
            locations: upwards.map(|it| u64::from(tree.label(it)) + 1).collect(),
            values,
        })
    };
    let profile = Profile {
        sample_types: [1, 3][first_type..]
            .iter()
            .map(|place| ValueType { name: count + place, unit: count + place + 1 })
            .collect(),
        samples: measure.paths().filter(|it| is_wanted[it.0.index()]).filter_map(sample).collect(),
        locations: (1..=count)
            .map(|id| Location { id, line: Some(Line { function: id }) })
            .collect(),
        functions: (1..=count).map(|id| Function { id, name: id }).collect(),
        texts: [String::new()]
            .into_iter()
            .chain(labels)
            .chain(["calls", "count", measure.name(), unit].map(String::from))
            .collect(),
        unix_ns: run_profile.start_unix_ns.unwrap_or(0),
    };
    let (bytes, mut compressor) =
        (profile.encode_to_vec(), Compressor::new(CompressionLvl::fastest()));
    let mut compressed = vec![0; compressor.gzip_compress_bound(bytes.len())];
    let length = compressor.gzip_compress(&bytes, &mut compressed).unwrap_or(0);
    compressed.truncate(length);
    compressed
}
