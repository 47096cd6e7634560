//! Any file is refused or gets a plan, whose patches never overlap.

#![no_main]

use rocsys_patch::{Binary, Granularity, Linker, Options, Selector};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // The last byte of a file is of no account, so it chooses the options.
    let bits = bytes.last().copied().unwrap_or(0);
    let coverage = (bits & 2 != 0).then_some(Granularity::BasicBlock);
    let [loops, is_running, has_counters, work] = [1, 4, 8, 16].map(|bit| bits & bit != 0);
    let options = match work {
        true => Options { work, has_counters: true, is_untimed: true, ..Options::default() },
        false => Options { loops, coverage, has_counters, is_running, ..Options::default() },
    };
    let contents = Box::new(bytes.to_vec());
    let Ok(binary) = Binary::with_debug_files("file".into(), contents, &(), options, |_| None)
    else {
        return;
    };
    let (plan, selector) = (binary.plan(), Selector::default());
    for index in 0..selector.judge(&binary).len() {
        selector.label(&binary, index);
    }
    let ids = Vec::from_iter((0..(plan.functions().len() + plan.sites().len()) as u32).map(Some));
    let patches = Linker::new(plan, &ids).link(1 << 30, 0).patches;
    assert!(patches.is_sorted_by(|a, b| a.address + u32::from(a.len) <= b.address));
});
