//! The profiles `comm_data`, `kokkos_memory` and `coroutine_latency`.

use std::collections::BTreeMap;
use std::fmt::Write;

use rocsys_abi::Category;
use rocsys_abi::fact::FactKind;
use rocsys_core::Component;
use rocsys_hw::components::CoroutineLatency;
use rocsys_profile::description::{Description, Unit};
use rocsys_profile::table::{Cell, Row, Table};

use crate::analysis::Analysis;
use crate::facts::{IN_USE, Key, is_outgoing};
use crate::names::runtime_of;
use crate::replay::Profile;
use crate::run::Run;

/// That of coroutines follows these.
const TABLES: [(&str, &str); 2] = [
    ("comm_data", "Bytes that calls of MPI, RCCL and the like moved"),
    ("kokkos_memory", "Bytes that Kokkos allocated and copied"),
];

impl Profile {
    /// The index of its table, and the label of its row.
    fn row_of(&self, key: &Key) -> Option<(usize, String)> {
        let name = self.names.get(key.subject as usize)?;
        let table = match key.kind {
            FactKind::Allocate | FactKind::Deallocate if key.peer != IN_USE => 1,
            FactKind::CoroutineEnd => TABLES.len(),
            FactKind::Transfer if name.category == "kokkos" => 1,
            FactKind::Transfer => {
                runtime_of(&name.category).filter(|it| it.communicates).map(|_| 0)?
            }
            kind => is_outgoing(kind).map(|_| 0)?,
        };
        let keys = match key.kind {
            FactKind::Send | FactKind::BlockingSend | FactKind::Put => ["dst", "tag"].as_slice(),
            FactKind::Receive | FactKind::Get => &["src", "tag"],
            FactKind::Collective => &["root"],
            _ => &[],
        };
        let mut label = self.label_of(key.subject)?.to_owned();
        for (key, value) in keys.iter().zip([key.peer, key.tag]).filter(|&(_, value)| value >= 0) {
            let _ = write!(label, "/{key}={value}");
        }
        Some((table, label))
    }

    fn tables_of(&self, is_wanted: impl Fn(&Key) -> bool) -> impl Iterator<Item = (u32, Table)> {
        let mut tables = BTreeMap::<_, BTreeMap<_, Cell>>::new();
        for (key, amounts) in
            self.facts.sums().filter(|(key, amounts)| amounts.count() > 0 && is_wanted(key))
        {
            let Some((table, label)) = self.row_of(key) else { continue };
            let rows =
                tables.entry((self.programs[key.thread.program].record.pid, table)).or_default();
            let cell = rows.entry((key.thread.number, label)).or_default();
            cell.inclusive.merge(amounts);
            cell.exclusive = cell.inclusive;
        }
        tables.into_iter().map(|((pid, table), rows)| {
            let description = match TABLES.get(table) {
                Some(&(name, summary)) => Description::new(name, summary, Unit::Bytes),
                None => CoroutineLatency.describe(),
            };
            let row = |((thread, label), cell): ((u32, String), _)| {
                Row::new(thread, 0, label.into(), &[cell])
            };
            (pid, Table::new(description, rows.into_iter().map(row).collect()))
        })
    }
}

/// Its tables come from the sums of facts, which a flight recorder keeps too.
#[derive(Default)]
pub struct Amounts;

fn wanted(run: &Run, tables: impl Iterator<Item = (u32, Table)>) -> Vec<(u32, Table)> {
    let has_bytes = run.settings.records(Category::COMM_DATA);
    tables.filter(|(_, table)| has_bytes || table.description().name != "comm_data").collect()
}

impl Analysis for Amounts {
    fn profiles(&self, run: &Run) -> Vec<(u32, Table)> {
        wanted(run, run.profile().tables_of(|_| true))
    }
}

/// The part of those tables whose bytes another row has already: a receive repeats a send, and
/// a release an allocation.
pub fn repeated_bytes(run: &Run) -> Vec<(u32, Table)> {
    let profile = run.profile();
    wanted(
        run,
        profile.tables_of(|key| match key.kind {
            FactKind::Transfer => {
                profile.names.get(key.subject as usize).is_some_and(|it| it.text.ends_with("Recv"))
            }
            kind => matches!(kind, FactKind::Receive | FactKind::Deallocate),
        }),
    )
}
