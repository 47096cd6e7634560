//! The flags with which `rocsys report` prints a table, and what `rocsys diff` shares of them.

use std::env;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use regex::Regex;
use rocsys_config::{Ids, Settings};
use rocsys_report::{Layout, Order, Part, Query, RunProfile, Sheet, Stacks, View, Window};

use crate::{Error, terminal};

pub const HEADING: &str = "Tables (on standard output)";
const TERMINAL_ROWS: usize = 30;

#[derive(Clone, Copy, ValueEnum)]
enum Rows {
    /// Call paths, from the top down
    Tree,
    /// Functions, with the percentiles of their calls
    Flat,
    /// Lines of the source with what they call, from samples, the heap or files
    Lines,
    /// Libraries and executables
    Modules,
    /// The files that a run with --io has used
    Files,
}

#[derive(Clone, Copy, ValueEnum)]
enum Key {
    #[value(name = "self")]
    Own,
    Total,
    Calls,
    Name,
    Median,
    P95,
    P99,
    Max,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Table {
    #[default]
    Text,
    Csv,
    Json,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Text,
    Csv,
    Json,
    /// Call stacks, for the tools that draw flame graphs
    Folded,
    /// Call stacks in pprof's format
    Pprof,
}

fn ids(text: &str) -> Result<Ids, &'static str> {
    Ids::from_text(text).ok_or("give numbers and ranges, such as 0,2-5")
}

#[derive(Args)]
#[group(id = "selection")]
pub struct Selection {
    /// What is measured, by any name that a run takes or writes: wall_clock, sampling_cpu_clock, PAPI_TOT_CYC
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    pub component: Option<String>,
    /// Only the functions that match
    #[arg(long, value_name = "REGEX", help_heading = HEADING)]
    pub filter: Option<Regex>,
    /// Only these threads, by their numbers in the profile
    #[arg(long, value_name = "IDS", value_parser = ids, help_heading = HEADING)]
    thread: Option<Ids>,
    /// Only these ranks
    #[arg(long, value_name = "IDS", value_parser = ids, help_heading = HEADING)]
    rank: Option<Ids>,
    /// The most rows, with 0 for all [default: 30 in a text, and otherwise all]
    #[arg(short = 'n', long, value_name = "N", help_heading = HEADING)]
    limit: Option<usize>,
}

impl Selection {
    pub fn part(&self, window: Option<Window>) -> Part {
        Part {
            threads: self.thread.clone().unwrap_or(Ids::All),
            ranks: self.rank.clone().unwrap_or(Ids::All),
            window,
        }
    }

    /// The settings with which to read a run. Energy is worked out for a table only on request.
    pub fn settings(&self, settings: &Settings) -> Settings {
        let mut settings = settings.clone();
        settings.components.names.0.extend(self.component.clone());
        settings
    }

    pub fn limit(&self, table: Table) -> usize {
        self.limit
            .or((table == Table::Text).then_some(TERMINAL_ROWS))
            .filter(|&rows| rows > 0)
            .unwrap_or(usize::MAX)
    }
}

#[derive(Args)]
#[group(id = "table")]
pub struct Arguments {
    /// Print a table, and write no files [default: flat]
    #[arg(long, ignore_case = true, help_heading = HEADING)]
    view: Option<Rows>,
    /// Print the call paths to this function, from the bottom up
    #[arg(long, value_name = "FUNCTION", conflicts_with = "view", help_heading = HEADING)]
    callers: Option<String>,
    /// The column to sort by [default: total in a tree, self in a list, and for lines the time in no other line]
    #[arg(long, ignore_case = true, value_name = "COLUMN", help_heading = HEADING)]
    sort: Option<Key>,
    /// How to print it [default: text]
    #[arg(long, ignore_case = true, help_heading = HEADING)]
    format: Option<Format>,
    #[command(flatten)]
    selection: Selection,
}

/// A reader that has gone away is not a fault.
fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Error> {
    let mut output = BufWriter::new(io::stdout().lock());
    match write(&mut output).and_then(|()| output.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(rocsys_session::Error::Unwritable("standard output".into(), error).into())
        }
        _ => Ok(()),
    }
}

pub fn print_sheet(sheet: &Sheet, table: Table, settings: &Settings) -> Result<(), Error> {
    let is_plain = settings.diagnostics.monochrome
        || env::var_os("NO_COLOR").is_some_and(|it| !it.is_empty())
        || env::var_os("TERM").is_some_and(|it| it == "dumb");
    let layout = match table {
        Table::Text => Layout::Text { is_coloured: !is_plain && io::stdout().is_terminal() },
        Table::Csv => Layout::Csv,
        Table::Json => Layout::Json,
    };
    print(|output| sheet.write(output, layout))
}

impl Arguments {
    pub fn are_given(&self) -> bool {
        let Selection { component, filter, thread, rank, limit } = &self.selection;
        [
            self.view.is_some(),
            self.callers.is_some(),
            self.sort.is_some(),
            self.format.is_some(),
            component.is_some(),
            filter.is_some(),
            thread.is_some(),
            rank.is_some(),
            limit.is_some(),
        ]
        .contains(&true)
    }

    fn query(&self, table: Table) -> Query {
        let view = match (&self.callers, self.view) {
            (Some(name), _) => View::Callers(name.clone()),
            (_, Some(Rows::Tree)) => View::Tree,
            (_, Some(Rows::Lines)) => View::Lines,
            (_, Some(Rows::Modules)) => View::Modules,
            (_, Some(Rows::Files)) => View::Files,
            (_, Some(Rows::Flat) | None) => View::Flat,
        };
        let order = self.sort.map(|key| match key {
            Key::Own => Order::Own,
            Key::Total => Order::Total,
            Key::Calls => Order::Calls,
            Key::Name => Order::Name,
            Key::Median => Order::Percentile(50),
            Key::P95 => Order::Percentile(95),
            Key::P99 => Order::Percentile(99),
            Key::Max => Order::Percentile(100),
        });
        let Selection { component, filter, .. } = &self.selection;
        Query {
            view,
            component: component.clone(),
            order,
            limit: self.selection.limit(table),
            filter: filter.clone(),
        }
    }

    /// `paths` are the recordings of one run.
    pub fn show(
        &self,
        paths: &[PathBuf],
        window: Option<Window>,
        settings: &Settings,
    ) -> Result<(), Error> {
        let (table, stacks) = match self.format {
            Some(Format::Text) | None => (Table::Text, None),
            Some(Format::Csv) => (Table::Csv, None),
            Some(Format::Json) => (Table::Json, None),
            Some(Format::Folded) => (Table::Csv, Some(Stacks::Folded)),
            Some(Format::Pprof) if io::stdout().is_terminal() => {
                return Err(Error::BinaryOnTerminal);
            }
            Some(Format::Pprof) => (Table::Csv, Some(Stacks::Pprof)),
        };
        if stacks.is_some()
            && (self.view.is_some()
                || self.callers.is_some()
                || self.sort.is_some()
                || self.selection.limit.is_some())
        {
            return Err(Error::StacksHaveNoRows);
        }
        let (query, Selection { thread, rank, .. }) = (self.query(table), &self.selection);
        let run_profile = match &query.component {
            Some(name) if name.eq_ignore_ascii_case(RunProfile::CRITICAL_PATH) => {
                if window.is_some() || thread.is_some() || rank.is_some() {
                    return Err(Error::PathOfPart);
                }
                RunProfile::read_critical_path(paths, settings)?
            }
            _ => RunProfile::read(
                paths,
                &self.selection.part(window),
                &self.selection.settings(settings),
            )?,
        };
        run_profile.notes.iter().for_each(terminal::warn);
        match stacks {
            Some(format) => run_profile
                .stacks(&query, format)
                .map_err(Error::from)
                .and_then(|bytes| print(|output| output.write_all(&bytes))),
            None => print_sheet(&run_profile.sheet(&query)?, table, settings),
        }
    }
}
