//! The bytes that went from each rank to each other.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{self, Formatter};

use rocsys_abi::fact::FactKind;
use rocsys_profile::description::Unit;
use serde::{Deserialize, Serialize};

use crate::replay::Profile;
use crate::units::{ROWS, amount, grouped};

/// With more ranks than this, the terminal gets only the busiest pairs.
const MAX_SQUARE: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    from: u32,
    to: u32,
    messages: u64,
    bytes: u64,
}

/// What one rank knows.
#[derive(Default, Serialize, Deserialize)]
pub struct OfRank {
    /// Its sends, puts and gets.
    caused: Vec<Link>,
    received: Vec<Link>,
    pub collective_bytes: u64,
}

/// One for each pair, in order.
fn added_up(mut links: Vec<Link>) -> Vec<Link> {
    links.sort_unstable_by_key(|link| (link.from, link.to));
    links.dedup_by(|link, sum| {
        let is_same = (link.from, link.to) == (sum.from, sum.to);
        if is_same {
            (sum.messages, sum.bytes) =
                (sum.messages.saturating_add(link.messages), sum.bytes.saturating_add(link.bytes));
        }
        is_same
    });
    links
}

impl OfRank {
    pub fn new(profile: &Profile, rank: u32) -> Self {
        let mut this = Self::default();
        for (key, sizes) in profile.facts.sums() {
            let (peer, messages, bytes) = (key.peer as u32, sizes.count(), sizes.sum() as u64);
            let (outgoing, incoming) = (
                Link { from: rank, to: peer, messages, bytes },
                Link { from: peer, to: rank, messages, bytes },
            );
            match key.kind {
                FactKind::Collective => {
                    this.collective_bytes = this.collective_bytes.saturating_add(bytes)
                }
                FactKind::Send | FactKind::BlockingSend | FactKind::Put => {
                    this.caused.push(outgoing)
                }
                FactKind::Get => this.caused.push(incoming),
                FactKind::Receive => this.received.push(incoming),
                _ => {}
            }
        }
        Self { caused: added_up(this.caused), received: added_up(this.received), ..this }
    }
}

#[derive(Default, Serialize)]
pub struct Traffic(Vec<Link>);

impl Traffic {
    /// Of a rank that `is_recorded` denies, the receivers tell.
    pub fn add_rank(&mut self, rank: OfRank, is_recorded: impl Fn(u32) -> bool) {
        self.0.extend(
            rank.caused
                .into_iter()
                .chain(rank.received.into_iter().filter(|it| !is_recorded(it.from))),
        );
    }

    pub fn links(&self) -> impl Iterator<Item = (u32, u32, u64)> {
        self.0.iter().map(|link| (link.from, link.to, link.bytes))
    }

    pub fn finish(&mut self) {
        self.0 = added_up(std::mem::take(&mut self.0));
    }

    pub fn write(&self, output: &mut Formatter<'_>) -> fmt::Result {
        let size = |bytes: u64| amount(bytes as f64, Unit::Bytes);
        let Some(last) = self.0.iter().map(|link| link.from.max(link.to)).max() else {
            return Ok(());
        };
        if last as usize >= MAX_SQUARE {
            let mut links = Vec::from_iter(&self.0);
            links.sort_by_key(|link| Reverse(link.bytes));
            writeln!(
                output,
                "\n{:>10} {:>13}  The busiest of {} pairs of ranks",
                "Bytes",
                "Messages",
                grouped(links.len() as u64)
            )?;
            return links.into_iter().take(ROWS).try_for_each(
                |Link { from, to, messages, bytes }| {
                    writeln!(
                        output,
                        "{:>10} {:>13}  {from} to {to}",
                        size(*bytes),
                        grouped(*messages)
                    )
                },
            );
        }
        let cells =
            BTreeMap::from_iter(self.0.iter().map(|link| ((link.from, link.to), size(link.bytes))));
        write!(output, "\n{:>10}", "Bytes")?;
        (0..=last).try_for_each(|to| write!(output, "{:>10}", format!("to {to}")))?;
        for from in 0..=last {
            write!(output, "\n{:>10}", format!("from {from}"))?;
            (0..=last).try_for_each(|to| {
                write!(output, "{:>10}", cells.get(&(from, to)).map_or("-", String::as_str))
            })?;
        }
        writeln!(output)
    }
}
