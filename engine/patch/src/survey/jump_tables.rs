//! Finds the targets of jump tables that hold offsets. Those that hold addresses are already
//! known, like any other pointer to code.
//!
//! No data flow is traced. In a function with an indirect jump, every address that it computes is
//! tried as a table, and read for as long as its entries lead to instructions. That finds too many
//! targets at times, which only costs room, but does not depend on the shape of the compiler's code.

use rayon::prelude::*;

use super::{AddressSet, Group, Survey};
use crate::x86_64::Reference;

pub fn pin_targets(survey: &mut Survey<'_>) {
    let mut instructions = AddressSet::new(survey.elf.code_span());
    for part in &survey.parts {
        instructions.extend(part.instructions().map(|(address, _)| address));
        // The entries for cases that cannot happen may lead to the end of the function.
        instructions.insert(part.range.end);
    }
    let found: Vec<_> = (survey.groups.par_iter().enumerate())
        .filter(|(_, group)| {
            group.parts.iter().any(|&part| survey.parts[part].scan.has_indirect_jump)
        })
        .map(|(index, group)| (index, read_tables(survey, group, &instructions)))
        .collect();
    for (index, (targets, leads_inside)) in found {
        survey.pinned.extend(targets);
        survey.groups[index].has_offset_table = leads_inside;
    }
}

/// Returns the targets, and whether any table starts with one inside the function.
fn read_tables(survey: &Survey<'_>, group: &Group, instructions: &AddressSet) -> (Vec<u32>, bool) {
    let parts = || group.parts.iter().map(|&part| &survey.parts[part]);
    let mut tables: Vec<_> = parts()
        .flat_map(|part| &part.scan.references)
        .filter_map(|&(reference, address)| (reference == Reference::Address).then_some(address))
        .collect();
    tables.sort_unstable();
    tables.dedup();

    let (mut targets, mut leads_inside) = (Vec::new(), false);
    for table in tables {
        let entries = survey.elf.loaded_from(table.into()).unwrap_or_default().as_chunks().0;
        let first = targets.len();
        targets.extend(
            (entries.iter().map(|&entry| table.wrapping_add_signed(i32::from_le_bytes(entry))))
                .take_while(|&target| instructions.contains(target)),
        );
        leads_inside |=
            (targets[first..].iter()).any(|target| parts().any(|part| part.range.contains(target)));
        targets.dedup();
    }
    (targets, leads_inside)
}
