//! Writes the profile of each component, in upstream's layouts.

mod folding;
mod hatchet;
mod json;
mod owners;

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;
use rocsys_config::{OutputNames, Settings};
use rocsys_format::recording::Process;
use rocsys_hw::components;
use rocsys_profile::table::{Row, Table};

use self::hatchet::Tree;
pub use self::owners::Omitted;
use crate::components::Source;
use crate::error::Error;
use crate::namesakes::Namesakes;
use crate::output;
use crate::replay::{MAX_SEPARATE_ROWS, Profile};
use crate::sampled::Sampled;
use crate::units::counted;

/// One profile of one process.
pub struct File {
    pub pid: u32,
    /// That of its component.
    pub stem: String,
    pub path: Result<PathBuf, Error>,
}

#[derive(Default)]
pub struct Written {
    pub files: Vec<File>,
    /// What a reader of them must know.
    pub notes: BTreeSet<String>,
}

pub fn write(
    profile: &Profile,
    namesakes: &Namesakes,
    (process, omitted): (&Process, &Omitted),
    settings: &Settings,
    names: &OutputNames,
) -> Written {
    let mut written = Written::default();
    if profile.separates_calls && profile.tree.paths() >= MAX_SEPARATE_ROWS {
        written.notes.insert("TIMELINE_PROFILE gives the first million calls a row each; later ones are merged into those".into());
    }
    let programs = &profile.programs;
    let shown = programs.processes.iter().filter(|it| !programs.shown_of(it).is_empty());
    let jobs = Vec::from_iter(shown.filter(|it| !omitted.has(it.pid)));
    written.notes.extend(omitted.note());
    let too_deep = AtomicU64::new(0);
    written.add_each(&jobs, settings, |process_programs, written| {
        let mut most_cut = 0;
        for &source in &profile.components.shown {
            let table = profile.table_of(source, process_programs);
            let cut =
                table.rows().iter().filter(|row| row.depth > settings.tables.max_depth as usize);
            most_cut = cut.map(Row::all_calls).fold(0, u64::saturating_add).max(most_cut);
            // A component that could never be read is among the losses.
            if source == Source::Clock || table.has_values() {
                let table = namesakes.within_process(table.shaped(&settings.tables), settings);
                written.add_of(process_programs.pid, table, process, settings, names);
            }
        }
        too_deep.fetch_add(most_cut, Relaxed);
    });
    if let calls @ 1.. = too_deep.into_inner() {
        let calls = counted(calls, "call", "calls");
        written.notes.insert(format!("the call tree lacks {calls} below MAX_DEPTH"));
    }
    written
}

/// For a table that belongs to no one process. `variant` goes before the extension.
pub fn write_alone(
    table: &Table,
    variant: &str,
    settings: &Settings,
    names: &OutputNames,
) -> Vec<Result<PathBuf, Error>> {
    let mut written = Written::default();
    written.add(table, variant, &Process::default(), settings, names);
    written.files.into_iter().map(|file| file.path).collect()
}

impl Written {
    pub fn add_sampled(
        &mut self,
        sampled: &Sampled,
        namesakes: &Namesakes,
        (main, omitted): (&Process, &Omitted),
        settings: &Settings,
        names: &OutputNames,
    ) {
        let processes = sampled.by_process(main.pid);
        // Upstream's scripts expect the files to be announced in this order.
        let [wall, cpu, percent, counters] = components::Sampled::ALL;
        let jobs = processes
            .iter()
            .filter(|(pid, _)| !omitted.has(*pid))
            .flat_map(|process| [percent, cpu, wall, counters].map(|it| (process, it)));
        self.add_each(&Vec::from_iter(jobs), settings, |&((pid, tallies), component), written| {
            let table = sampled.table_of(component, tallies, settings);
            let is_expected = *pid == main.pid && component != components::Sampled::Counters;
            if is_expected || !table.rows().is_empty() {
                written.add_of(
                    *pid,
                    namesakes.within_process(table, settings),
                    main,
                    settings,
                    names,
                );
            }
        });
    }

    /// Does the jobs in parallel.
    fn add_each<T: Sync>(
        &mut self,
        jobs: &[T],
        settings: &Settings,
        write: impl Fn(&T, &mut Self) + Sync,
    ) {
        // Printed tables must come in order.
        let at_once = if settings.output.prints_profile { usize::MAX } else { 1 };
        let results = jobs.par_iter().with_min_len(at_once).with_max_len(at_once).map(|job| {
            let mut written = Self::default();
            write(job, &mut written);
            written
        });
        for written in results.collect::<Vec<_>>() {
            self.files.extend(written.files);
            self.notes.extend(written.notes);
        }
    }

    /// For any process of the launch. `main` and `names` are those of the first.
    pub fn add_of(
        &mut self,
        pid: u32,
        table: Table,
        main: &Process,
        settings: &Settings,
        names: &OutputNames,
    ) {
        let process = Process { pid, rank: main.rank, job: main.job.clone(), ..Process::default() };
        let most =
            if settings.tables.row_per_call { 0 } else { settings.tables.max_paths as usize };
        let (table, folded) = folding::fold(table, most);
        self.notes.extend((folded > 0).then(|| {
            "the files of the profile have its least call paths folded into rows `[folded]`; all totals are \
             exact, and `rocsys report DIR --max-paths 0` writes every path"
                .into()
        }));
        let table = match &main.job {
            Some(job) => table.of_rank(main.rank, job.size),
            None => table,
        };
        self.add(&table, "", &process, settings, &names.of_process(pid));
    }

    /// `variant` goes before the extension.
    fn add(
        &mut self,
        table: &Table,
        variant: &str,
        process: &Process,
        settings: &Settings,
        names: &OutputNames,
    ) {
        let stem = &table.description().stem;
        let write_if =
            |is_wanted: bool,
             extension: &str,
             fill: &mut dyn FnMut(&mut dyn Write) -> io::Result<()>| {
                (settings.output.profile_files && is_wanted).then(|| {
                    output::write(names.file(stem, &format!("{variant}{extension}")), |file| {
                        fill(file)
                    })
                })
            };
        let mut write_json = |file: &mut dyn Write| {
            let tree = settings.output.json_tree.then(|| Tree::of(table));
            self.notes.extend(tree.iter().flat_map(|tree| tree.notes.clone()));
            json::write(file, table, tree.as_ref(), process, settings)
        };
        let (text, json) = rayon::join(
            || {
                write_if(settings.output.text, "txt", &mut |file| {
                    table.write_text(file, &settings.tables)
                })
            },
            || write_if(settings.output.json, "json", &mut write_json),
        );
        self.files.extend([text, json].into_iter().flatten().map(|path| File {
            pid: process.pid,
            stem: stem.clone(),
            path,
        }));
        if settings.output.prints_profile {
            // A reader that has gone away is not a fault.
            let _ =
                table.write_text(&mut io::BufWriter::new(io::stdout().lock()), &settings.tables);
        }
    }
}
