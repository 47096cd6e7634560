//! What `rewrite` puts in a file, `Embedded::find` gives back.

use bytemuck::pod_read_unaligned;
use object::{Object, ObjectSegment};
use rocsys_abi::patch::{ROUTINE_BYTES, RegionHeader};
use rocsys_patch::Linker;
use rocsys_patch::rewrite::{Embedded, Error};

use crate::files::{File, PAYLOAD, PROGRAM, all_ids, link, plan, rewrite_whole, section};

#[test]
fn other_files_have_nothing() {
    for bytes in [&PROGRAM[..], &PROGRAM[..100], b"#!/bin/sh\n", b""] {
        assert!(matches!(Embedded::find(bytes), Ok(None)));
    }
}

#[test]
fn the_file_loads_the_region_and_keeps_its_code() {
    let copy = rewrite_whole(&PROGRAM);
    let embedded = Embedded::find(&copy).unwrap().unwrap();
    let loaded = |bytes, address: u64, size: usize| {
        let file = File::parse(bytes).unwrap();
        file.segments().find_map(|segment| segment.data_range(address, size as u64).unwrap())
    };
    assert_eq!(embedded.payload, PAYLOAD);
    let region = loaded(&copy, embedded.region_address, embedded.region.len());
    assert_eq!(region, Some(embedded.region));
    assert!(embedded.patches.len() > 20);
    for patch in &embedded.patches {
        let (address, len) = (patch.address.into(), patch.len.into());
        assert_eq!(loaded(&PROGRAM, address, len), Some(&patch.before[..len]));
        assert_eq!(loaded(&copy, address, len), Some(&patch.before[..len]));
    }
}

#[test]
fn renumbering_gives_what_a_launch_would_link() {
    let (bias, first_id) = (0x7f00_0000_0000, 1000);
    let (binary, copy) = (plan(&PROGRAM).unwrap(), rewrite_whole(&PROGRAM));
    let embedded = Embedded::find(&copy).unwrap().unwrap();
    let ids: Vec<_> = all_ids(&binary).iter().map(|id| id.map(|id| id + first_id)).collect();
    let launched = Linker::new(binary.plan(), &ids).link(bias + embedded.region_address, bias);

    let renumbered = embedded.renumbered(bias, first_id);
    assert_eq!(renumbered.region[ROUTINE_BYTES..], launched.region[ROUTINE_BYTES..]);
    assert_eq!(renumbered.patches, launched.patches);
    let header: RegionHeader = pod_read_unaligned(&renumbered.region[..size_of::<RegionHeader>()]);
    assert_eq!(header.bias, bias);
}

#[test]
fn a_library_without_code_is_recognised() {
    let copy = rewrite_whole(&link("-shared -nostdlib -x c /dev/null"));
    assert_eq!(Embedded::find(&copy).unwrap().unwrap().payload, PAYLOAD);
}

#[test]
fn changes_are_noticed() {
    let copy = rewrite_whole(&PROGRAM);
    let (data, rows) = (section(&copy, ".rocsys.data"), section(&copy, ".rocsys.rows"));
    let error_after_change = |offset: usize| {
        let mut changed = copy.clone();
        changed[offset] ^= 0x40;
        Embedded::find(&changed).unwrap_err()
    };
    let (first_patch, first_row) = (data.start + 3, rows.start + 3);
    let (layout, payload_size) = (data.end - 16, data.end - 17);
    for offset in [first_patch, first_row, payload_size] {
        assert!(matches!(error_after_change(offset), Error::Damaged(_)), "at {offset}");
    }
    let error = error_after_change(layout).to_string();
    assert!(error.contains("another version") && error.contains("original file"), "{error}");
}
