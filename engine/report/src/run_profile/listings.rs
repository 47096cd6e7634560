//! The instructions of hot functions with their samples and counts, over all threads and ranks.

use std::collections::BTreeMap;

use rocsys_format::recording::{Procedure, TriggerKind};
use serde::{Deserialize, Serialize};

use crate::code::base_name;
use crate::run::Run;
use crate::shares::SampleShares;

#[derive(Serialize, Deserialize)]
pub struct Instruction {
    pub address: u64,
    pub text: String,
    /// Its place among the lines of its function.
    pub line: Option<usize>,
    /// How many loops it lies in.
    pub depth: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Line {
    pub file: String,
    pub number: u32,
    pub text: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Listing {
    pub name: String,
    pub instructions: Vec<Instruction>,
    pub lines: Vec<Line>,
    pub is_counted: bool,
}

/// All are by addresses in one file.
#[derive(Default, Serialize, Deserialize)]
pub struct Module {
    pub listings: BTreeMap<u64, Listing>,
    /// How many there are, and their CPU time.
    pub samples: BTreeMap<u64, [u64; 2]>,
    /// The length of each basic block, and how often it has run.
    pub blocks: BTreeMap<u64, [u64; 2]>,
}

impl Module {
    pub fn executions(&self, address: u64) -> u64 {
        let block = self.blocks.range(..=address).next_back();
        block.filter(|(start, it)| address - *start < it[0]).map_or(0, |it| it.1[1])
    }

    fn add_samples(&mut self, address: u64, more: [u64; 2]) {
        let sums = self.samples.entry(address).or_default();
        *sums = [0, 1].map(|it| sums[it].saturating_add(more[it]));
    }

    fn add_block(&mut self, start: u64, [bytes, executions]: [u64; 2]) {
        let sums = self.blocks.entry(start).or_default();
        *sums = [bytes, sums[1].saturating_add(executions)];
    }
}

/// By the paths of the files.
#[derive(Default, Serialize, Deserialize)]
pub struct Listings(pub BTreeMap<String, Module>);

fn listing(procedure: &Procedure, name: String) -> Listing {
    let (mut depths, mut stretches) = (Vec::new(), BTreeMap::new());
    for (index, scope) in procedure.scopes.iter().enumerate() {
        depths.push(if index == 0 { 0 } else { depths[scope.parent as usize] + 1 });
        stretches.extend(scope.stretches.iter().map(|it| (it.start, depths[index])));
    }
    let mut places = Vec::from_iter(procedure.instructions.iter().map(|it| (it.file, it.line)));
    places.retain(|it| it.1 > 0);
    places.sort_unstable();
    places.dedup();
    let instruction = |it: &rocsys_format::recording::Instruction| Instruction {
        address: it.address,
        text: it.text.clone(),
        line: places.binary_search(&(it.file, it.line)).ok(),
        depth: stretches.range(..=it.address).next_back().map_or(0, |it| *it.1),
    };
    let line = |&(file, number): &(u32, u32)| {
        let file = &procedure.files[file as usize];
        Line { file: base_name(&file.path).into(), number, text: file.lines.get(&number).cloned() }
    };
    Listing {
        name,
        instructions: procedure.instructions.iter().map(instruction).collect(),
        lines: places.iter().map(line).collect(),
        is_counted: crate::code::is_counted(procedure),
    }
}

impl Listings {
    pub fn of(run: &Run) -> Self {
        let (Run { code, sampled, .. }, mut modules) = (run, BTreeMap::<String, Module>::new());
        if code.procedures.is_empty() {
            return Self::default();
        }
        let shares = SampleShares::of(sampled, run.process.pid);
        let hits = code.hits(sampled, |key| shares.leaves_out(key));
        for (procedure, label) in code.procedures.iter().zip(code.labels(sampled, &hits)) {
            let module = modules.entry(procedure.module.clone()).or_default();
            procedure
                .blocks
                .iter()
                .for_each(|it| module.add_block(it.start, [it.bytes.into(), it.executions]));
            if procedure.instructions.iter().any(|it| !it.text.is_empty()) {
                module.listings.insert(procedure.address, listing(procedure, label));
            }
        }
        // A function may be hot only in another rank.
        for hit in hits.iter().filter(|it| sampled.kind(it.key) == TriggerKind::Running) {
            let location = &sampled.locations[hit.location as usize];
            if let Some(path) = location.module.map(|it| &sampled.modules[it as usize].path) {
                modules
                    .entry(path.clone())
                    .or_default()
                    .add_samples(location.address, [hit.tally.count, hit.tally.ns]);
            }
        }
        Self(modules)
    }

    /// Keeps only the amounts, for a rank whose code is likely that of others.
    pub fn forget_code(&mut self) {
        self.0.values_mut().for_each(|module| module.listings.clear());
    }

    pub fn add(&mut self, other: Self) {
        for (path, Module { listings, samples, blocks }) in other.0 {
            let module = self.0.entry(path).or_default();
            listings
                .into_iter()
                .for_each(|(entry, it)| _ = module.listings.entry(entry).or_insert(it));
            samples.into_iter().for_each(|(address, more)| module.add_samples(address, more));
            blocks.into_iter().for_each(|(start, more)| module.add_block(start, more));
        }
    }
}
