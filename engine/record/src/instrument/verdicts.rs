//! What became of each function, as the recording keeps it.

use std::collections::BTreeMap;

use rocsys_format::recording::{Selection, VerdictGroup, VerdictKind};
use rocsys_patch::{Function, Reason, Verdict};
use rocsys_sort::DynSort;
use rustc_hash::FxHashMap;

fn parts(verdict: Verdict) -> (VerdictKind, Reason) {
    match verdict {
        Verdict::Patched(reason) => (VerdictKind::Patched, reason),
        Verdict::Skipped(reason) => (VerdictKind::Skipped, reason),
        Verdict::Excluded(reason) => (VerdictKind::Excluded, reason),
    }
}

pub fn to_record(functions: &[Function], verdicts: &[Verdict]) -> Selection {
    let mut groups = BTreeMap::<_, Vec<&Function>>::new();
    for (function, &verdict) in functions.iter().zip(verdicts) {
        groups.entry(parts(verdict)).or_default().push(function);
    }
    let unskipped = groups.iter().filter(|(key, _)| key.0 != VerdictKind::Skipped);
    let usual = unskipped.max_by_key(|(_, functions)| functions.len()).map(|(&key, _)| key);
    let mut selection = Selection::default();
    for ((kind, reason), mut functions) in groups {
        let (count, name) = (functions.len() as u64, reason.name().to_owned());
        match kind {
            VerdictKind::Patched => selection.patched += count,
            VerdictKind::Skipped => _ = selection.skipped.insert(name.clone(), count),
            VerdictKind::Excluded => _ = selection.excluded.insert(name.clone(), count),
        }
        functions.retain(|_| Some((kind, reason)) != usual);
        functions.dyn_sort_by_key(|function| function.address);
        let gap =
            |last: &mut u32, it: &&Function| Some(it.address - std::mem::replace(last, it.address));
        let sizes = functions.iter().filter(|_| kind == VerdictKind::Skipped).map(|it| it.size);
        selection.verdicts.push(VerdictGroup {
            kind: kind.into(),
            reason: name,
            gaps: functions.iter().scan(0, gap).collect(),
            sizes: sizes.collect(),
        });
    }
    selection
}

/// `None` if the recording does not tell.
pub fn from_record(functions: &[Function], selection: &Selection) -> Option<Vec<Verdict>> {
    let (mut by_address, mut usual) = (FxHashMap::default(), None);
    for group in &selection.verdicts {
        let reason = *Reason::ALL.iter().find(|it| it.name() == group.reason)?;
        let verdict = match group.kind() {
            VerdictKind::Patched => Verdict::Patched(reason),
            VerdictKind::Skipped => Verdict::Skipped(reason),
            VerdictKind::Excluded => Verdict::Excluded(reason),
        };
        usual = usual.or(group.gaps.is_empty().then_some(verdict));
        by_address.extend(group.addresses().map(|address| (address, verdict)));
    }
    functions.iter().map(|it| by_address.get(&it.address).copied().or(usual)).collect()
}
