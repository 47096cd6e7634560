//! Appends a `DebugAnnotation` or a flow to the fields of an event, without building one.

use prost::encoding::{WireType, double, fixed64, uint64};
use rocsys_config::TableOptions;
use rocsys_format::recording::{NoteValue, put_varint};
use rocsys_profile::description::{Column, Unit};
use rocsys_profile::table::ShownUnit;

use super::proto::annotation::{DOUBLE, EVENT_FIELD, INT, NAME, POINTER, STRING, UINT};
use super::proto::{FLOW_FIELD, TERMINATING_FLOW_FIELD};

fn text_length(field: u32, text: &str) -> usize {
    prost::encoding::key_len(field) + prost::length_delimiter_len(text.len()) + text.len()
}

#[inline(always)]
fn put_key(field: u32, wire_type: WireType, fields: &mut Vec<u8>) {
    put_varint(u64::from(field) << 3 | wire_type as u64, fields);
}

#[inline(always)]
fn put_text(field: u32, text: &str, fields: &mut Vec<u8>) {
    put_key(field, WireType::LengthDelimited, fields);
    put_varint(text.len() as u64, fields);
    fields.extend_from_slice(text.as_bytes());
}

/// The value, of this length, must follow.
#[inline]
fn begin(key: &str, value_length: usize, fields: &mut Vec<u8>) {
    put_key(EVENT_FIELD, WireType::LengthDelimited, fields);
    put_varint((text_length(NAME, key) + value_length) as u64, fields);
    put_text(NAME, key, fields);
}

#[inline]
fn whole(field: u32, key: &str, value: u64, fields: &mut Vec<u8>) {
    begin(key, uint64::encoded_len(field, &value), fields);
    put_key(field, WireType::Varint, fields);
    put_varint(value, fields);
}

#[inline]
pub fn unsigned(key: &str, value: u64, fields: &mut Vec<u8>) {
    whole(UINT, key, value, fields);
}

pub fn signed(key: &str, value: i64, fields: &mut Vec<u8>) {
    whole(INT, key, value as u64, fields);
}

pub fn real(key: &str, value: f64, fields: &mut Vec<u8>) {
    begin(key, double::encoded_len(DOUBLE, &value), fields);
    double::encode(DOUBLE, &value, fields);
}

pub fn pointer(key: &str, address: u64, fields: &mut Vec<u8>) {
    whole(POINTER, key, address, fields);
}

pub fn text(key: &str, value: &str, fields: &mut Vec<u8>) {
    begin(key, text_length(STRING, value), fields);
    put_text(STRING, value, fields);
}

pub fn begin_flow(id: u64, fields: &mut Vec<u8>) {
    fixed64::encode(FLOW_FIELD, &id, fields);
}

pub fn end_flow(id: u64, fields: &mut Vec<u8>) {
    fixed64::encode(TERMINATING_FLOW_FIELD, &id, fields);
}

pub fn note(key: &str, value: &NoteValue, fields: &mut Vec<u8>) {
    match value {
        NoteValue::Signed(number) => signed(key, *number, fields),
        NoteValue::Unsigned(number) | NoteValue::Reading(number) => unsigned(key, *number, fields),
        NoteValue::Real(number) | NoteValue::Counter(number) => real(key, *number, fields),
        NoteValue::Pointer(address) => pointer(key, *address, fields),
        NoteValue::Text(value) => text(key, value, fields),
    }
}

/// The value of a component's column, in the unit that the profile has for it.
pub fn value(column: &Column, value: f64, units: &TableOptions, fields: &mut Vec<u8>) {
    match column.unit {
        _ if column.caveat.is_some() && value <= 0.0 => {}
        Unit::Count => signed(&column.name, value as i64, fields),
        unit => real(&column.name, value / ShownUnit::of(unit, units).size as f64, fields),
    }
}
