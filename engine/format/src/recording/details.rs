//! The third column of steps: readings, notes and facts, in the order of their steps.
//!
//! A reading is a zigzag varint of its change since the one before in the same record. A note is a
//! protobuf message with its length in front. A fact is a varint for each of its fields.

use prost::Message;
use prost::encoding::decode_varint;
use rocsys_abi::fact::{Fact, FactKind};

use super::Error;

/// An annotation, the value of a counter, or a mark.
#[derive(Clone, PartialEq, Message)]
pub struct Note {
    /// The number of its key or name, among the functions.
    #[prost(uint32, tag = "1")]
    pub name: u32,
    /// An annotation goes on the innermost open region with this number, or else on the next mark.
    #[prost(uint32, optional, tag = "2")]
    pub region: Option<u32>,
    /// A mark has none.
    #[prost(oneof = "NoteValue", tags = "3, 4, 5, 6, 7, 8, 9")]
    pub value: Option<NoteValue>,
}

/// The value of a counter, or else of an annotation.
#[derive(Clone, PartialEq, prost::Oneof)]
#[allow(missing_docs)]
pub enum NoteValue {
    #[prost(double, tag = "3")]
    Counter(f64),
    #[prost(sint64, tag = "4")]
    Signed(i64),
    #[prost(uint64, tag = "5")]
    Unsigned(u64),
    #[prost(double, tag = "6")]
    Real(f64),
    #[prost(uint64, tag = "7")]
    Pointer(u64),
    #[prost(string, tag = "8")]
    Text(String),
    /// One reading of a component that the program reads itself. The note's name is its declaration.
    #[prost(uint64, tag = "9")]
    Reading(u64),
}

#[derive(Debug, Default)]
pub(super) struct DetailEncoder {
    pub bytes: Vec<u8>,
    previous: Vec<u64>,
    previous_order: u64,
}

fn zigzag(change: u64) -> u64 {
    change << 1 ^ (change as i64 >> 63) as u64
}

fn unzigzag(code: u64) -> u64 {
    code >> 1 ^ (code & 1).wrapping_neg()
}

/// The protobuf keys of the fields of an annotation that is a whole number. A launch on a GPU has
/// about eight of those, and prost takes several times as long for each.
mod key {
    pub const NAME: u8 = 1 << 3;
    pub const REGION: u8 = 2 << 3;
    pub const SIGNED: u8 = 4 << 3;
    pub const UNSIGNED: u8 = 5 << 3;
    pub const POINTER: u8 = 7 << 3;
}

/// Appends a varint. That of prost takes several times as long for one byte.
#[inline(always)]
pub fn put_varint(mut value: u64, bytes: &mut Vec<u8>) {
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
}

#[inline(always)]
pub(super) fn take_varint(column: &mut &[u8]) -> Option<u64> {
    match **column {
        [byte @ ..0x80, ..] => {
            *column = &column[1..];
            Some(byte.into())
        }
        [low, high @ ..0x80, ..] => {
            *column = &column[2..];
            Some(u64::from(low & 0x7f) | u64::from(high) << 7)
        }
        // Through a copy, so that the column can stay in registers.
        _ => {
            let mut rest = *column;
            let value = decode_varint(&mut rest).ok();
            *column = rest;
            value
        }
    }
}

/// The note at the start and what follows it, if that is an annotation with a whole number.
#[inline(always)]
fn whole_annotation(bytes: &[u8]) -> Option<(Note, &[u8])> {
    let (&length, rest) = bytes.split_first().filter(|it| *it.0 < 0x80)?;
    let (mut message, rest) = rest.split_at_checked(length.into())?;
    let mut field = || Some((*message.split_off_first()?, take_varint(&mut message)?));
    let ((key::NAME, name), (key::REGION, region)) = (field()?, field()?) else { return None };
    let value = match field()? {
        (key::SIGNED, code) => NoteValue::Signed(unzigzag(code) as i64),
        (key::UNSIGNED, number) => NoteValue::Unsigned(number),
        (key::POINTER, address) => NoteValue::Pointer(address),
        _ => return None,
    };
    let note = Note { name: name as u32, region: Some(region as u32), value: Some(value) };
    message.is_empty().then_some((note, rest))
}

impl DetailEncoder {
    pub fn add_readings(&mut self, words: &[u64]) {
        self.previous.resize(words.len(), 0);
        for (previous, &word) in self.previous.iter_mut().zip(words) {
            let change = word.wrapping_sub(std::mem::replace(previous, word));
            put_varint(zigzag(change), &mut self.bytes);
        }
    }

    pub fn add_note(&mut self, note: &Note) {
        let (region, value) = match (note.region, &note.value) {
            (Some(region), &Some(NoteValue::Signed(it))) => {
                (region, (key::SIGNED, zigzag(it as u64)))
            }
            (Some(region), &Some(NoteValue::Unsigned(it))) => (region, (key::UNSIGNED, it)),
            (Some(region), &Some(NoteValue::Pointer(it))) => (region, (key::POINTER, it)),
            _ => return self.bytes.extend(note.encode_length_delimited_to_vec()),
        };
        let start = self.bytes.len();
        self.bytes.push(0);
        for (key, value) in [(key::NAME, note.name.into()), (key::REGION, region.into()), value] {
            self.bytes.push(key);
            put_varint(value, &mut self.bytes);
        }
        self.bytes[start] = (self.bytes.len() - start - 1) as u8;
    }

    #[inline]
    pub fn add_fact(&mut self, fact: &Fact, is_shown: bool) {
        let order =
            fact.order.wrapping_sub(std::mem::replace(&mut self.previous_order, fact.order));
        let [peer, tag] = [fact.peer, fact.tag].map(|it| zigzag(i64::from(it) as u64));
        let kind = (fact.kind as u64) << 1 | u64::from(is_shown);
        let (communicator, name) = (fact.communicator.into(), fact.name.into());
        for value in [kind, peer, tag, communicator, fact.amount, zigzag(order), name] {
            put_varint(value, &mut self.bytes);
        }
    }

    pub fn clear(&mut self) {
        self.previous_order = 0;
        self.bytes.clear();
        self.previous.clear();
    }
}

/// The details that have yet to be taken. Each step that has some must take its own.
pub struct Details<'a> {
    bytes: &'a [u8],
    readings: Vec<u64>,
    order: u64,
}

const MALFORMED: &str = "the details of its calls are malformed";

impl<'a> Details<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, readings: Vec::new(), order: 0 }
    }

    /// For [`Step::Readings`](super::Step::Readings): `count` words, of which the first has a bit
    /// for each component with readings that are valid.
    pub fn readings(&mut self, count: usize) -> Result<&[u64], Error> {
        self.readings.resize(count, 0);
        for reading in &mut self.readings {
            let code = take_varint(&mut self.bytes).ok_or(Error::Damaged(MALFORMED))?;
            *reading = reading.wrapping_add(unzigzag(code));
        }
        Ok(&self.readings)
    }

    /// For [`Step::Fact`](super::Step::Fact): the fact, and whether its region is in the recording.
    /// `None` for one that this release does not know.
    #[inline]
    pub fn fact(&mut self) -> Result<Option<(Fact, bool)>, Error> {
        let mut fields = [0; 7];
        for field in &mut fields {
            *field = take_varint(&mut self.bytes).ok_or(Error::Damaged(MALFORMED))?;
        }
        let [code, peer, tag, communicator, amount, order, name] = fields;
        self.order = self.order.wrapping_add(unzigzag(order));
        let ([peer, tag], order) = ([peer, tag].map(|it| unzigzag(it) as i32), self.order);
        let (communicator, name) = (communicator as u32, name as u32);
        let fact =
            |kind| (Fact { kind, peer, tag, communicator, amount, order, name }, code & 1 != 0);
        Ok(FactKind::from_number(code >> 1).map(fact))
    }

    /// For [`Step::Note`](super::Step::Note).
    pub fn note(&mut self) -> Result<Note, Error> {
        if let Some((note, rest)) = whole_annotation(self.bytes) {
            self.bytes = rest;
            return Ok(note);
        }
        Note::decode_length_delimited(&mut self.bytes).map_err(|_| Error::Damaged(MALFORMED))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notes_are_written_and_read_as_prost_does() {
        let numbers = [0, 1, 127, 128, 16_383, 16_384, u32::MAX.into(), 1 << 63, u64::MAX];
        let places = [(0, Some(0)), (5, None), (5, Some(300)), (u32::MAX, Some(u32::MAX))];
        for ((name, region), bits) in
            places.into_iter().flat_map(|it| numbers.map(|bits| (it, bits)))
        {
            let (signed, real) = (NoteValue::Signed(bits as i64), NoteValue::Real(bits as f64));
            for value in [signed, real, NoteValue::Unsigned(bits), NoteValue::Pointer(bits)] {
                let (note, mut encoder) =
                    (Note { name, region, value: Some(value) }, DetailEncoder::default());
                encoder.add_note(&note);
                assert_eq!(Note::decode_length_delimited(&*encoder.bytes).unwrap(), note);
                encoder.bytes.extend(note.encode_length_delimited_to_vec());
                let mut details = Details::new(&encoder.bytes);
                assert_eq!(
                    [details.note().unwrap(), details.note().unwrap()],
                    [note.clone(), note]
                );
                assert!(details.bytes.is_empty());
            }
        }
    }
}
