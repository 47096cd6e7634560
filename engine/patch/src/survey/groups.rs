//! Puts the parts of each function together.
//!
//! A compiler moves the unlikely blocks of a function into a cold part. That has an unwind entry of
//! its own, and in a stripped file nothing names it, so it is recognised by how it is reached.

use petgraph::unionfind::UnionFind;

use super::{AddressSet, Survey};
use crate::Reason;
use crate::elf::Symbols;
use crate::x86_64::{Kind, Reference};

/// A function.
pub struct Group {
    /// Indices of parts. The first holds the entry.
    pub parts: Vec<usize>,
    pub flaw: Option<Reason>,
    /// Whether a table of offsets leads into it.
    pub has_offset_table: bool,
}

/// A direct jump from one part into another.
struct Link {
    from: usize,
    to: usize,
    target: u32,
    is_conditional: bool,
    at_start: bool,
}

/// How a part is tied to others.
#[derive(Clone, Copy, Default)]
struct Ties {
    reached_conditionally: bool,
    source: Option<usize>,
    several_sources: bool,
    jumps_into_another: bool,
}

pub fn form(survey: &mut Survey<'_>, symbols: &Symbols) -> Vec<Group> {
    let (links, called) = follow_references(survey);
    let is_piece = find_pieces(survey, symbols, &links, &called);

    let mut sets = UnionFind::<usize>::new(survey.parts.len());
    for link in links.iter().filter(|link| !link.at_start || is_piece[link.to]) {
        sets.union(link.from, link.to);
    }
    let owners = sets.into_labeling();
    let foreign = links.iter().filter(|link| owners[link.from] != owners[link.to]);
    survey.pinned.extend(foreign.map(|link| link.target));

    let mut order: Vec<_> = (0..survey.parts.len()).collect();
    order.sort_by_key(|&part| (owners[part], is_piece[part]));
    let mut groups = Vec::new();
    for members in order.chunk_by(|&a, &b| owners[a] == owners[b]) {
        let group =
            |parts: &[usize], flaw| Group { parts: parts.to_vec(), flaw, has_offset_table: false };
        match members.partition_point(|&part| !is_piece[part]) {
            0 => groups.push(group(members, Some(Reason::ColdPart))),
            1 => groups
                .push(group(members, members.iter().find_map(|&part| survey.parts[part].flaw))),
            entries => {
                groups.extend(
                    members[..entries]
                        .chunks(1)
                        .map(|entry| group(entry, Some(Reason::Overlapping))),
                );
            }
        }
    }
    groups.sort_unstable_by_key(|group| group.parts[0]);
    groups
}

/// Returns the jumps between parts, and the addresses that are called.
fn follow_references(survey: &mut Survey<'_>) -> (Vec<Link>, AddressSet) {
    let (mut links, mut flaws) = (Vec::new(), Vec::new());
    let mut called = AddressSet::new(survey.elf.code_span());
    let span = survey.elf.code_span();
    for (from, part) in survey.parts.iter().enumerate() {
        for &(reference, target) in &part.scan.references {
            let is_jump = matches!(reference, Reference::Jump | Reference::Branch);
            match reference {
                _ if !span.contains(&target) => continue,
                Reference::Call if called.contains(target) => continue,
                Reference::Call => called.insert(target),
                Reference::Access => {}
                _ if is_jump => {}
                _ => continue,
            }
            let Some(to) = survey.part_at(target) else {
                survey.pinned.insert(target);
                continue;
            };
            let destination = &survey.parts[to];
            let skipped = destination.scan.ops.first().filter(|op| op.kind == Kind::Landing);
            let at_start =
                target <= destination.range.start + skipped.map_or(0, |op| op.len.into());
            match reference {
                Reference::Access => flaws.push((to, Reason::Undecodable)),
                Reference::Call if at_start => {}
                Reference::Call if to == from => flaws.push((to, Reason::CallsIntoItself)),
                Reference::Call => flaws.push((to, Reason::Overlapping)),
                _ => links.push(Link {
                    from,
                    to,
                    target,
                    is_conditional: reference == Reference::Branch,
                    at_start,
                }),
            }
        }
    }
    for (part, flaw) in flaws {
        survey.parts[part].flaw.get_or_insert(flaw);
    }
    (links, called)
}

/// Which parts are pieces of a function, and not entries.
fn find_pieces(
    survey: &Survey<'_>,
    symbols: &Symbols,
    links: &[Link],
    called: &AddressSet,
) -> Vec<bool> {
    let mut ties = vec![Ties::default(); survey.parts.len()];
    for link in links {
        let to = &mut ties[link.to];
        to.reached_conditionally |= link.is_conditional || !link.at_start;
        to.several_sources |= to.source.replace(link.from).is_some_and(|other| other != link.from);
        ties[link.from].jumps_into_another |= !link.at_start;
    }
    let is_piece = |(part, ties): (&super::Part, &Ties)| {
        let start = part.range.start;
        if part.starts_inside_frame {
            return true;
        }
        match symbols.at(start).first() {
            _ if called.contains(start) => false,
            Some(symbol) => symbols.is_cold_part(symbol),
            // The cold part of a function without a frame looks like a function. But it has only
            // one source, which reaches it as no tail call would, or to which it returns.
            None => {
                !survey.taken.contains(start)
                    && !ties.several_sources
                    && ties.source.is_some_and(|source| survey.parts[source].range.start > start)
                    && (ties.reached_conditionally || ties.jumps_into_another)
            }
        }
    };
    survey.parts.iter().zip(&ties).map(is_piece).collect()
}
