//! Reads back the further fields of a mark, for outputs other than the timeline.

use prost::Message;

#[derive(Message)]
pub struct Fields {
    #[prost(message, repeated, tag = "4")]
    annotations: Vec<Annotation>,
    #[prost(double, optional, tag = "44")]
    pub counter: Option<f64>,
    /// Those that begin at the event.
    #[prost(fixed64, repeated, packed = "false", tag = "47")]
    pub flows: Vec<u64>,
}

#[derive(Message)]
struct Annotation {
    #[prost(string, tag = "10")]
    name: String,
    #[prost(uint64, optional, tag = "3")]
    unsigned: Option<u64>,
    #[prost(int64, optional, tag = "4")]
    signed: Option<i64>,
    #[prost(double, optional, tag = "5")]
    real: Option<f64>,
    #[prost(string, tag = "6")]
    text: String,
    #[prost(uint64, optional, tag = "7")]
    pointer: Option<u64>,
}

impl Fields {
    /// The name, the C type and the value of each annotation that does not just repeat a time.
    pub fn arguments(&self) -> impl Iterator<Item = (&str, &'static str, String)> {
        self.annotations
            .iter()
            .filter(|it| !["begin_ns", "end_ns", "ns"].contains(&it.name.as_str()))
            .map(|it| {
                let (kind, value) = match *it {
                    Annotation { unsigned: Some(value), .. } => ("uint64_t", value.to_string()),
                    Annotation { signed: Some(value), .. } => ("int64_t", value.to_string()),
                    Annotation { real: Some(value), .. } => ("double", value.to_string()),
                    Annotation { pointer: Some(value), .. } => ("void*", format!("{value:#x}")),
                    _ => ("const char*", it.text.clone()),
                };
                (it.name.as_str(), kind, value)
            })
    }
}
