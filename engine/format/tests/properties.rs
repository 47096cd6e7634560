//! Seeded property tests of the ring, the names and the recording.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::AtomicU64;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rocsys_abi::event::{Event, FIELD_BITS, Kind, MAX_PAYLOAD, Tag};
use rocsys_abi::names::Names;
use rocsys_abi::ring::{BATCH, CAPACITY, Overwritten, Ring};
use rocsys_format::recording::{
    Calls, Details, Function, Functions, Reader, Record, Step, StepCompressor, StepEncoder, Writer,
};

fn numbered(number: u64) -> Event {
    Event([number, !number])
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        (0..200_u32).prop_map(Step::Enter),
        any::<u32>().prop_map(Step::Enter),
        Just(Step::Return),
        Just(Step::Unwind),
        any::<u32>().prop_map(Step::Pop),
        Just(Step::Closing),
        any::<u32>().prop_map(Step::Overhead),
        any::<u32>().prop_map(Step::Switch),
    ]
}

fn record() -> impl Strategy<Value = Record> {
    let function = |label| Function { label, ..Function::default() };
    prop_oneof![
        vec(any::<String>().prop_map(function), 1..4)
            .prop_map(|functions| Record::Functions(Functions { functions })),
        (any::<u32>(), vec(any::<u8>(), 1..200)).prop_map(|(thread, delays)| {
            Record::Calls(Calls { thread, delays, ..Calls::default() })
        }),
    ]
}

fn file_of(records: &[Record]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes).unwrap();
    records.iter().for_each(|record| writer.append(record.clone()).unwrap());
    bytes
}

/// The records up to the end or the first error.
fn records_in(bytes: &[u8]) -> Vec<Record> {
    let Ok(mut reader) = Reader::new(bytes) else { return Vec::new() };
    std::iter::from_fn(|| reader.next_record().ok()?).collect()
}

fn whole_within(records: &[Record], length: usize) -> usize {
    (1..=records.len()).take_while(|&count| file_of(&records[..count]).len() <= length).count()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn an_event_keeps_its_fields(
        anchor in any::<u64>(),
        distance in -(1_i64 << (FIELD_BITS - 1))..1 << (FIELD_BITS - 1),
        address in 0..1_u64 << FIELD_BITS,
        payload in 0..=MAX_PAYLOAD,
    ) {
        let tag = Tag::new(Kind::Exit, payload);
        let event = Event::new(anchor.wrapping_add_signed(distance), address, tag);
        prop_assert_eq!(event.shifted_time_since(anchor) >> (u64::BITS - FIELD_BITS), distance);
        prop_assert_eq!(event.address(), address);
        prop_assert_eq!((event.tag().kind(), event.tag().payload()), (Some(Kind::Exit), payload));
    }

    #[test]
    fn a_ring_gives_every_event_once_and_in_order(
        turns in vec((0..CAPACITY + BATCH, 0..CAPACITY), 1..8),
    ) {
        let ring = bytemuck::zeroed_box::<Ring>();
        let (mut waiting, mut written, mut tail) = (VecDeque::new(), 0, 0);
        for (writes, reads) in turns {
            for _ in 0..writes {
                if !ring.make_room(1) {
                    prop_assert!(waiting.len() as u64 > CAPACITY - BATCH);
                    break;
                }
                ring.push([numbered(written)]);
                waiting.push_back(numbered(written));
                written += 1;
            }
            prop_assert_eq!(ring.pending(&mut tail), Ok(waiting.len() as u64));
            for expected in waiting.drain(..waiting.len().min(reads as usize)) {
                prop_assert_eq!(ring.slots(tail, 1)[0].event(), expected);
                tail += 1;
            }
            ring.release(tail);
        }
        ring.recycle(0);
        prop_assert!(ring.try_reuse() && !ring.try_reuse());
        prop_assert_eq!(ring.pending(&mut 0), Ok(0));
    }

    #[test]
    fn an_impossible_count_is_noticed_once(written in 0..100_u64, lead in CAPACITY + 1..) {
        let ring = bytemuck::zeroed_box::<Ring>();
        (0..written).for_each(|number| ring.push([numbered(number)]));
        let mut tail = written.wrapping_sub(lead);
        prop_assert_eq!(ring.pending(&mut tail), Err(Overwritten));
        prop_assert_eq!(ring.pending(&mut tail), Ok(0));
    }

    #[test]
    fn steps_come_back_with_their_times(
        blocks in vec(vec((prop_oneof![0..200_u64, 0..1_u64 << 50], step()), 0..600), 1..4),
    ) {
        let (mut encoder, mut compressor) = (StepEncoder::new(7), StepCompressor::new().unwrap());
        let mut now = 7;
        for mut steps in blocks {
            for (time, _) in &mut steps {
                now += *time;
                *time = now;
            }
            let (times, plain): (Vec<_>, Vec<_>) = steps.iter().copied().unzip();
            encoder.extend(&plain, &times);
            let mut decoded = Vec::new();
            let keep = |time, step, _: &mut Details<'_>| {
                decoded.push((time, step));
                Ok(())
            };
            encoder.take(&mut compressor).unwrap().for_each_step(keep).unwrap();
            prop_assert_eq!(decoded, steps);
        }
    }

    #[test]
    fn readings_come_back_from_each_block(blocks in vec(vec(any::<[u64; 3]>(), 1..20), 1..4)) {
        let (mut encoder, mut compressor) = (StepEncoder::new(0), StepCompressor::new().unwrap());
        for block in blocks {
            for words in &block {
                encoder.extend(&[Step::Readings], &[0]);
                encoder.add_readings(words);
            }
            let mut decoded = Vec::new();
            let keep = |_, _, details: &mut Details<'_>| {
                decoded.push(<[u64; 3]>::try_from(details.readings(3)?).unwrap());
                Ok(())
            };
            encoder.take(&mut compressor).unwrap().for_each_step(keep).unwrap();
            prop_assert_eq!(decoded, block);
        }
    }

    #[test]
    fn equal_names_share_an_id_until_the_area_is_full(
        texts in vec((vec(0..2_u8, 1..20), 0..2_u32), 1..3000),
    ) {
        let area: Vec<_> = (0..8000).map(|_| AtomicU64::new(0)).collect();
        let (names, mut ids) = (Names(&area), HashMap::new());
        for (text, category) in texts {
            let id = names.intern(&text, category);
            prop_assert!(id.is_some() || ids.len() > 900);
            prop_assert_eq!(*ids.entry((text.clone(), category)).or_insert(id), id);
            prop_assert!(id.is_none_or(|id| names.read(id) == Some((category, text))));
        }
    }

    #[test]
    fn overwritten_names_give_no_wrong_id(words in vec(prop_oneof![0..600_u64, any::<u64>()], 600)) {
        let area: Vec<_> = words.into_iter().map(AtomicU64::new).collect();
        let names = Names(&area);
        for length in 1..40 {
            let text = vec![b'x'; length];
            let read = names.intern(&text, 2).and_then(|id| names.read(id));
            prop_assert!(read.is_none_or(|read| read == (2, text)));
        }
    }

    #[test]
    fn a_cut_recording_has_every_record_before_the_cut(
        records in vec(record(), 1..8),
        cut in any::<prop::sample::Index>(),
    ) {
        let bytes = file_of(&records);
        prop_assert_eq!(&records_in(&bytes), &records);
        let length = cut.index(bytes.len());
        prop_assert_eq!(records_in(&bytes[..length]), &records[..whole_within(&records, length)]);
    }

    #[test]
    fn a_damaged_recording_gives_no_wrong_record(
        records in vec(record(), 1..8),
        place in any::<prop::sample::Index>(),
        change in 1..=u8::MAX,
    ) {
        let mut bytes = file_of(&records);
        let place = place.index(bytes.len());
        bytes[place] ^= change;
        prop_assert_eq!(records_in(&bytes), &records[..whole_within(&records, place)]);
    }
}
