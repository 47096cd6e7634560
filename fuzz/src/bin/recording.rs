//! Any recording is refused or gets its outputs and its tables.

#![no_main]

use std::time::SystemTime;

use rocsys_config::{Launch, OutputNames, Settings};
use rocsys_report::{Part, Recording, Report, RunProfile};

const HEADER_BYTES: usize = 12;

/// Otherwise nearly every change would end at a checksum.
fn correct_checksums(mut chunks: &mut [u8]) -> Option<()> {
    loop {
        let (length, rest) = chunks.split_first_chunk_mut()?;
        let (checksum, rest) = rest.split_first_chunk_mut()?;
        let (record, rest) = rest.split_at_mut_checked(u32::from_le_bytes(*length) as usize)?;
        (*checksum, chunks) = (crc32fast::hash(record).to_le_bytes(), rest);
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (directory, mut bytes) = (tempfile::tempdir().unwrap(), bytes.to_vec());
    bytes.get_mut(HEADER_BYTES..).and_then(correct_checksums);
    let path = directory.path().join("recording.rocsys");
    std::fs::write(&path, bytes).unwrap();
    let Ok(recording) = Recording::open(&path) else { return };
    let launch = Launch { name: "app", pid: 1, rank: 0, time: SystemTime::UNIX_EPOCH };
    let settings = Settings::default();
    let names = OutputNames::within(directory.path().into(), &settings, &launch);
    Report::new(recording, &settings, &names).finish(&[], &()).to_string();
    let _ = RunProfile::read(&[path], &Part::WHOLE, &settings);
});
