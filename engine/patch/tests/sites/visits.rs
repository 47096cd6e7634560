//! Compares the visits of coverage points with the instructions that the unchanged program runs.

use std::collections::HashMap;

use rocsys_abi::event::Kind;
use rocsys_patch::{Binary, SiteKind};

use crate::program::Event;

/// How many events of this kind each index has.
pub fn counts(events: &[Event], kind: Kind) -> impl Fn(usize) -> u64 + use<> {
    let mut counts = HashMap::<_, u64>::new();
    for event in events.iter().filter(|event| event.kind == kind) {
        *counts.entry(event.index).or_default() += 1;
    }
    move |index| counts.get(&index).copied().unwrap_or(0)
}

/// Describes each point whose visits are wrong.
pub fn miscounted(binary: &Binary, steps: &[u32], events: &[Event]) -> Vec<String> {
    let mut runs = HashMap::<_, u64>::new();
    // An instruction with a `rep` prefix takes many steps.
    steps.chunk_by(u32::eq).for_each(|same| *runs.entry(same[0]).or_default() += 1);
    let (visits, calls) = (counts(events, Kind::Site), counts(events, Kind::Enter));
    let (plan, mut faults) = (binary.plan(), Vec::new());
    for (index, site) in plan.sites().iter().enumerate() {
        let expected = match plan.site_extents(index).next() {
            _ if !site.is_probed() => 0,
            _ if site.kind() == SiteKind::Loop => continue,
            Some(code) => runs.get(&code.start).copied().unwrap_or(0),
            None => calls(site.function as usize),
        };
        if visits(index) != expected {
            faults.push(format!("{site:x?} has {} visits, not {expected}", visits(index)));
        }
    }
    faults
}

/// The instructions of patchable functions that ran, do some work, and are in no block.
pub fn in_no_block(binary: &Binary, steps: &[u32]) -> Vec<(u32, String)> {
    let (plan, disassemble) = (binary.plan(), binary.disassembler());
    let mut missed: std::collections::HashSet<_> = steps.iter().copied().collect();
    for address in (0..plan.sites().len()).flat_map(|site| plan.site_extents(site)).flatten() {
        missed.remove(&address);
    }
    let is_idle = |text: &str| ["nop", "endbr", "xchg %ax"].iter().any(|it| text.contains(it));
    (plan.functions().iter().filter(|function| function.flaw().is_none()))
        .flat_map(disassemble)
        .filter(|(address, text)| missed.contains(address) && !is_idle(text))
        .collect()
}
