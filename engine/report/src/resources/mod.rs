//! The heaps and the files of a recording, with their call paths.

mod call_site;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rocsys_core::Component;
use rocsys_format::recording::{self, Blocks, Error, FileUse, Holder};
use rocsys_hw::components::{FileIo, HeapUse};
use rocsys_profile::CallTree;
use rocsys_profile::description::Description;
use rocsys_profile::table::{Cell, Row, Table};

pub use self::call_site::CallSite;
use crate::sampled::Sampled;
use crate::sampled::lines::{Line, LineAmounts};

#[derive(Default)]
pub struct Heap {
    /// Without its holders.
    pub record: recording::Heap,
    holders: BTreeMap<u32, Holder>,
}

#[derive(Default)]
pub struct Resources {
    pub stacks: Sampled,
    /// The stack of each.
    call_paths: Vec<u32>,
    pub files: Vec<String>,
    pub heaps: BTreeMap<u32, Heap>,
    /// By the file and the call path.
    pub uses: BTreeMap<(u32, u32), FileUse>,
    pub main_thread_ns: u64,
    pub overhead_ns: u64,
    /// Whether the run has recorded them, even if it had none.
    pub has_heaps: bool,
    pub has_files: bool,
}

/// A call path, its blocks or calls, and its value in each column of a component.
type Amounts = (u32, u64, Vec<u64>);

pub fn sum(amounts: impl IntoIterator<Item = u64>) -> u64 {
    amounts.into_iter().fold(0, u64::saturating_add)
}

/// The calls of a use. A mapping has no count of its own.
pub fn calls_of(it: &FileUse) -> u64 {
    let others = [
        it.opens,
        it.closes,
        it.seeks,
        it.syncs,
        it.stats,
        it.alterations,
        it.misses,
        it.locks,
        (it.mapped_bytes > 0).into(),
    ];
    sum(it.reads.sizes.iter().chain(&it.writes.sizes).copied().chain(others))
}

pub fn time_of(it: &FileUse) -> u64 {
    sum([it.reads.ns, it.writes.ns, it.metadata_ns, it.sync_ns, it.other_ns])
}

impl Heap {
    /// Those of each call path that has some.
    pub fn blocks(&self, component: HeapUse) -> impl Iterator<Item = (u32, Blocks)> {
        let of = move |it: &Holder| match component {
            HeapUse::Peak | HeapUse::GpuPeak => (it.call_path, it.at_peak),
            HeapUse::Leaked => (it.call_path, it.live),
            HeapUse::Allocated => (it.call_path, it.allocated),
        };
        self.holders.values().map(of).filter(|it| it.1.bytes > 0)
    }

    /// Whether its peak is so far above the resident one that a part was never touched. That is mostly
    /// a mapping, such as the buffers of OpenBLAS.
    pub fn exceeds(&self, resident_bytes: u64) -> bool {
        let is_comparable = !self.record.is_on_device && resident_bytes > 0;
        is_comparable
            && self.bytes(HeapUse::Peak) > resident_bytes.saturating_add(resident_bytes / 10)
    }

    pub fn is_mapped(&self, call_path: u32) -> bool {
        self.holders.get(&call_path).is_some_and(|it| it.is_mapped)
    }

    pub fn bytes(&self, component: HeapUse) -> u64 {
        sum(self.blocks(component).map(|it| it.1.bytes))
    }
}

impl Resources {
    pub fn new(includes_inlines: bool) -> Self {
        Self { stacks: Sampled::new(None, includes_inlines), ..Self::default() }
    }

    pub fn add(&mut self, new: recording::Resources) -> Result<(), Error> {
        self.stacks.add(new.stacks.unwrap_or_default())?;
        let has_stacks = new.call_paths.iter().all(|&stack| self.stacks.has_stack(stack));
        let paths = self.call_paths.len() + new.call_paths.len();
        let of_heaps = new.heaps.iter().flat_map(|heap| {
            heap.holders.iter().map(|it| it.call_path).chain(heap.refusal.map(|it| it.call_path))
        });
        let has_paths =
            of_heaps.chain(new.uses.iter().map(|it| it.call_path)).all(|it| (it as usize) < paths);
        let has_files =
            new.uses.iter().all(|it| (it.file as usize) < self.files.len() + new.files.len());
        if !(has_stacks && has_paths && has_files) {
            return Err(Error::Damaged("its heaps and files do not fit together"));
        }
        self.call_paths.extend(new.call_paths);
        self.files.extend(new.files);
        self.uses.extend(new.uses.into_iter().map(|it| ((it.file, it.call_path), it)));
        self.main_thread_ns = self.main_thread_ns.max(new.main_thread_ns);
        self.overhead_ns = self.overhead_ns.max(new.overhead_ns);
        (self.has_heaps, self.has_files) =
            (self.has_heaps || new.has_heaps, self.has_files || new.has_files);
        for mut record in new.heaps {
            let heap = self.heaps.entry(record.number).or_default();
            heap.holders.extend(record.holders.drain(..).map(|it| (it.call_path, it)));
            heap.record = record;
        }
        Ok(())
    }

    pub fn site(&self, call_path: u32) -> CallSite {
        CallSite::of(&self.stacks, self.call_paths[call_path as usize])
    }

    /// Those on the host or on GPUs, the one with the highest peak first. No process had more than
    /// `resident_bytes` in memory, if that is known.
    pub fn by_peak(&self, is_on_device: bool, resident_bytes: u64) -> Vec<&Heap> {
        let mut heaps =
            Vec::from_iter(self.heaps.values().filter(|it| it.record.is_on_device == is_on_device));
        heaps.sort_by_cached_key(|it| {
            let doubtful = if it.exceeds(resident_bytes) { it.record.mapped_bytes } else { 0 };
            Reverse(it.bytes(HeapUse::Peak).saturating_sub(doubtful))
        });
        heaps
    }

    /// By the id of the process. One that has called `exec` counts with the program whose peak is the highest.
    fn of_heaps(&self, component: HeapUse) -> BTreeMap<u32, Vec<Amounts>> {
        let heaps = self
            .heaps
            .values()
            .filter(|it| it.record.is_on_device == (component == HeapUse::GpuPeak));
        let (mut heaps, mut all) = (Vec::from_iter(heaps), BTreeMap::<_, Vec<_>>::new());
        let is_peak = matches!(component, HeapUse::Peak | HeapUse::GpuPeak);
        heaps.sort_by_cached_key(|it| if is_peak { it.bytes(component) } else { 0 });
        for heap in heaps {
            let rows = all.entry(heap.record.pid).or_default();
            rows.retain(|_| component == HeapUse::Allocated);
            rows.extend(heap.blocks(component).map(|(path, it)| (path, it.count, vec![it.bytes])));
        }
        all
    }

    fn of_files(&self) -> Vec<Amounts> {
        let row = |it: &FileUse| {
            (it.call_path, calls_of(it), vec![time_of(it), it.reads.bytes, it.writes.bytes])
        };
        self.uses.values().map(row).collect()
    }

    fn table(&self, description: Description, amounts: &[Amounts]) -> Table {
        let (stacks, mut tree) = (&self.stacks, CallTree::<Vec<Cell>>::new());
        for (call_path, count, values) in amounts {
            let (path, mut node) = (stacks.path(self.call_paths[*call_path as usize]), tree.root());
            for (depth, &frame) in path.iter().enumerate() {
                node = tree.child(node, stacks.frame(frame).function);
                tree[node].resize(values.len(), Cell::default());
                for (cell, &value) in tree[node].iter_mut().zip(values) {
                    // The sums stay exact, and single values are not known.
                    let own = (depth + 1 == path.len()).then_some(&mut cell.exclusive);
                    for statistics in own.into_iter().chain([&mut cell.inclusive]) {
                        statistics.add(value as f64);
                        statistics.add_repeated(0.0, count.saturating_sub(1));
                    }
                }
            }
        }
        let row = |(node, depth): (_, usize)| {
            Row::new(0, depth - 1, stacks.text(tree.label(node)).clone(), &tree[node])
        };
        Table::new(description, tree.walk(tree.root()).skip(1).map(row).collect())
    }

    /// Each with the id of its process.
    pub fn heap_tables(&self, component: HeapUse) -> impl Iterator<Item = (u32, Table)> {
        let all = self.of_heaps(component).into_iter().filter(|it| !it.1.is_empty());
        all.map(move |(pid, amounts)| (pid, self.table(component.describe(), &amounts)))
    }

    /// That of all processes together.
    pub fn file_table(&self) -> Option<Table> {
        (!self.uses.is_empty()).then(|| self.table(FileIo.describe(), &self.of_files()))
    }

    /// By the name of each column that has some.
    pub fn lines(&self) -> BTreeMap<String, Vec<(Line, LineAmounts)>> {
        let of_heaps = HeapUse::ALL
            .map(|it| (it.describe(), self.of_heaps(it).into_values().flatten().collect()));
        let mut lines = BTreeMap::new();
        for (description, amounts) in
            of_heaps.into_iter().chain([(FileIo.describe(), self.of_files())])
        {
            for (place, column) in
                description.columns.into_iter().enumerate().filter(|_| !amounts.is_empty())
            {
                let stacks =
                    amounts.iter().map(|it| (self.call_paths[it.0 as usize], it.1, it.2[place]));
                lines.insert(column.name, self.stacks.lines_of(stacks.filter(|it| it.2 > 0)));
            }
        }
        lines
    }
}
