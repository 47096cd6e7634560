//! Any file is refused with nothing written, or gets a copy in which its payload is found again.

#![no_main]

use rocsys_patch::rewrite::{Embedded, rewrite};
use rocsys_patch::{Binary, Selector};

const PAYLOAD: &[u8] = b"payload";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(Some(embedded)) = Embedded::find(bytes) {
        assert_eq!(embedded.renumbered(!0xfff, u32::MAX).region.len(), embedded.region.len());
    }
    let Ok(binary) = Binary::new("file".into(), Box::new(bytes.to_vec()), &()) else { return };
    let verdicts = (0..).zip(Selector::default().judge(&binary));
    let ids = Vec::from_iter(verdicts.map(|(id, verdict)| verdict.is_patched().then_some(id)));
    let mut copy = Vec::new();
    match rewrite(&binary, &ids, PAYLOAD, &mut copy) {
        Ok(_) => assert_eq!(Embedded::find(&copy).unwrap().unwrap().payload, PAYLOAD),
        Err(_) => assert!(copy.is_empty()),
    }
});
