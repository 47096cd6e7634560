//! The third column of steps: readings, notes and facts, in the order of their steps.
//!
//! A reading is a zigzag varint of its change since the one before in the same record. A note is a
//! protobuf message with its length in front. A fact is a varint for each of its fields.

use prost::Message;
use prost::encoding::{decode_varint, encode_varint};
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

impl DetailEncoder {
    pub fn add_readings(&mut self, words: &[u64]) {
        self.previous.resize(words.len(), 0);
        for (previous, &word) in self.previous.iter_mut().zip(words) {
            let change = word.wrapping_sub(std::mem::replace(previous, word));
            encode_varint(zigzag(change), &mut self.bytes);
        }
    }

    pub fn add_note(&mut self, note: &Note) {
        self.bytes.extend(note.encode_length_delimited_to_vec());
    }

    #[inline]
    pub fn add_fact(&mut self, fact: &Fact, is_shown: bool) {
        let order =
            fact.order.wrapping_sub(std::mem::replace(&mut self.previous_order, fact.order));
        let [peer, tag] = [fact.peer, fact.tag].map(|it| zigzag(i64::from(it) as u64));
        let kind = (fact.kind as u64) << 1 | u64::from(is_shown);
        for mut value in [
            kind,
            peer,
            tag,
            fact.communicator.into(),
            fact.amount,
            zigzag(order),
            fact.name.into(),
        ] {
            // Not prost's, which takes several times as long for one byte.
            while value >= 0x80 {
                self.bytes.push(value as u8 | 0x80);
                value >>= 7;
            }
            self.bytes.push(value as u8);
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
            let code = decode_varint(&mut self.bytes).map_err(|_| Error::Damaged(MALFORMED))?;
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
            *field = decode_varint(&mut self.bytes).map_err(|_| Error::Damaged(MALFORMED))?;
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
        Note::decode_length_delimited(&mut self.bytes).map_err(|_| Error::Damaged(MALFORMED))
    }
}
