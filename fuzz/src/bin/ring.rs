//! Whatever a program writes into its ring, the collector reads it to the end.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    _ = rocsys_record::drain_as_ring(bytes);
});
