//! Where each indirect jump of a function may lead.
//!
//! The survey knows the targets of all its jumps together. If each jump seemed to reach them all,
//! two switches in a row would look like a loop.

use std::collections::BTreeMap;

use crate::plan::instruction::Instruction;
use crate::survey::Survey;
use crate::x86_64::{self, Kind, Table};

/// Some jumps, and the targets that they share. Both are indices of instructions.
#[derive(Default)]
pub struct Dispatch {
    pub jumps: Vec<usize>,
    pub targets: Vec<usize>,
}

/// `code` is that of one function. `labels` are the instructions that an unknown jump may reach.
pub fn dispatches(
    survey: &Survey<'_>,
    code: &[Instruction],
    labels: impl Iterator<Item = usize>,
) -> Vec<Dispatch> {
    let stays = |index: &usize| {
        matches!(code[*index].kind, Kind::JumpIndirect | Kind::JumpSlot) && !code[*index].exits
    };
    let jumps: Vec<_> = (0..code.len()).filter(stays).collect();
    if jumps.is_empty() {
        return Vec::new();
    }
    let group = &survey.groups[code[0].function as usize];
    let parts = || group.parts.iter().map(|&part| survey.parts[part].range.clone());
    let index_of = |address| code.binary_search_by_key(&address, |it| it.address).ok();
    let targets = |table: Table| {
        let bytes = survey.elf.loaded_from(table.address().into()).unwrap_or_default();
        // The entries for cases that cannot happen may lead to the end of the function.
        let is_end = move |target| parts().any(|part| part.end == target);
        (bytes.chunks(table.entry_bytes()).map_while(move |entry| table.target(entry)))
            .map(move |target| (index_of(target).filter(|&index| code[index].pinned), target))
            .take_while(move |&(index, target)| index.is_some() || is_end(target))
            .map(|(index, _)| index)
    };
    let is_table = |table| targets(table).next().is_some();
    let known: BTreeMap<_, _> = parts()
        .flat_map(|part| x86_64::switches(survey.elf.code_in(part.clone()), part.start, is_table))
        .collect();

    let (mut by_table, mut unknown) = (BTreeMap::<_, Vec<_>>::new(), Dispatch::default());
    for jump in jumps {
        match known.get(&code[jump].address) {
            Some(&table) => by_table.entry(table).or_default().push(jump),
            None => unknown.jumps.push(jump),
        }
    }
    let mut is_claimed = vec![false; code.len()];
    let (mut dispatches, mut tables) = (Vec::new(), by_table.into_iter().peekable());
    while let Some((table, jumps)) = tables.next() {
        let room = tables.peek().and_then(|(next, _)| next.address().checked_sub(table.address()));
        let entries = room.map_or(usize::MAX, |bytes| bytes as usize / table.entry_bytes());
        let mut targets: Vec<_> = targets(table).take(entries).flatten().collect();
        targets.sort_unstable();
        targets.dedup();
        targets.iter().for_each(|&target| is_claimed[target] = true);
        dispatches.push(Dispatch { jumps, targets });
    }
    if !unknown.jumps.is_empty() {
        unknown.targets = labels.filter(|&label| !is_claimed[label]).collect();
        dispatches.push(unknown);
    }
    dispatches
}
