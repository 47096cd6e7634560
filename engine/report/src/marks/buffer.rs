//! What waits to be written to a track.

use super::proto;

/// The beginning or the end of a slice, an instant, or the value of a counter.
#[derive(Clone, Copy)]
pub struct Mark {
    pub time_ns: u64,
    name: u32,
    /// How many bytes of the further fields are its own.
    pub field_bytes: u32,
}

const NAMELESS: u32 = u32::MAX;
/// In place of the number of a name, for the instant at which a call has its messages.
pub const ARRIVAL: u32 = u32::MAX - 1;

impl Mark {
    /// The number of its name, for a beginning or an instant.
    #[inline]
    pub fn name(&self) -> Option<u32> {
        (self.name != NAMELESS).then_some(self.name)
    }
}

/// Marks, and the further fields of their events, such as annotations.
#[derive(Default)]
pub struct Marks {
    marks: Vec<Mark>,
    fields: Vec<u8>,
    arrivals: usize,
}

/// About what a mark takes without further fields.
const MARK_BYTES: usize = 16;

impl Marks {
    pub fn is_empty(&self) -> bool {
        self.marks.is_empty()
    }

    /// Its memory, if that is worth using again.
    pub fn into_spare(mut self) -> Option<Self> {
        const LARGE_BYTES: usize = 64 << 10;
        let is_large = self.marks.len() * MARK_BYTES >= LARGE_BYTES;
        self.marks.clear();
        is_large.then(|| Self { marks: self.marks, ..Self::default() })
    }

    /// Without the arrivals.
    pub fn len(&self) -> usize {
        self.marks.len() - self.arrivals
    }

    /// About what they take once they are encoded.
    pub fn bytes(&self) -> usize {
        self.marks.len() * MARK_BYTES + self.fields.len()
    }

    #[inline(always)]
    pub fn begin_with(&mut self, time_ns: u64, name: u32, add_fields: impl FnOnce(&mut Vec<u8>)) {
        let before = self.fields.len();
        add_fields(&mut self.fields);
        self.marks.push(Mark { time_ns, name, field_bytes: (self.fields.len() - before) as u32 });
    }

    #[inline(always)]
    pub fn begin(&mut self, time_ns: u64, name: u32, fields: &[u8]) {
        self.begin_with(time_ns, name, |all| {
            if !fields.is_empty() {
                all.extend_from_slice(fields);
            }
        });
    }

    #[inline(always)]
    pub fn end(&mut self, time_ns: u64, fields: &[u8]) {
        self.begin(time_ns, NAMELESS, fields);
    }

    pub fn arrive(&mut self, time_ns: u64, flows: &[u8]) {
        self.arrivals += 1;
        self.begin(time_ns, ARRIVAL, flows);
    }

    pub fn count(&mut self, time_ns: u64, value: f64) {
        self.begin_with(time_ns, NAMELESS, |fields| {
            prost::encoding::double::encode(proto::COUNTER_VALUE_FIELD, &value, fields)
        });
    }

    pub fn with_fields(&self) -> impl Iterator<Item = (&Mark, &[u8])> {
        let mut rest = self.fields.as_slice();
        self.marks.iter().map(move |mark| {
            (mark, rest.split_off(..mark.field_bytes as usize).unwrap_or_default())
        })
    }

    /// In stretches of about `bytes`, each with its fields and its size.
    pub fn stretches(&self, bytes: usize) -> impl Iterator<Item = (&[Mark], &[u8], usize)> {
        let mut rest = self.fields.as_slice();
        let count = (bytes * self.marks.len() / self.bytes().max(1)).max(1);
        self.marks.chunks(count).map(move |marks| {
            let length = if rest.is_empty() {
                0
            } else {
                marks.iter().map(|mark| mark.field_bytes as usize).sum()
            };
            (marks, rest.split_off(..length).unwrap_or_default(), marks.len() * MARK_BYTES + length)
        })
    }
}
