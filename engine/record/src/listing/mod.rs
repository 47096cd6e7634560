//! The lists of functions: the `instrumentation/` reports, and what `--print-*` shows.

mod entry;
mod print;
mod xml;

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

pub use print::{Style, print};
use rayon::prelude::*;
use rocsys_patch::Reason;

use self::entry::Entry;
use crate::{Error, Instrumentation, Module};

/// One of the lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum List {
    /// Every function that was found.
    Available,
    /// Those that are traced.
    Instrumented,
    /// Those that are not, whether by choice or because they cannot be patched.
    Excluded,
    /// Those that share code with another.
    Overlapping,
    /// Those whose visits are counted.
    Coverage,
}

impl List {
    const ALL: [Self; 5] =
        [Self::Available, Self::Instrumented, Self::Excluded, Self::Overlapping, Self::Coverage];

    fn name(self) -> &'static str {
        match self {
            Self::Available => "available",
            Self::Instrumented => "instrumented",
            Self::Excluded => "excluded",
            Self::Overlapping => "overlapping",
            Self::Coverage => "coverage",
        }
    }

    fn holds(self, module: &Module, index: usize) -> bool {
        let (verdict, flaw) =
            (module.verdicts()[index], module.binary.plan().functions()[index].flaw());
        match self {
            Self::Available => true,
            Self::Instrumented => verdict.is_patched(),
            Self::Excluded => !verdict.is_patched(),
            Self::Overlapping => flaw == Some(Reason::Overlapping),
            Self::Coverage => module.is_covered(index),
        }
    }
}

/// A format of the reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Format {
    /// A table.
    Text,
    /// JSON, in upstream's layout.
    Json,
    /// XML with the same elements.
    Xml,
}

impl Format {
    fn extension(self) -> &'static str {
        match self {
            Self::Text => "txt",
            Self::Json => "json",
            Self::Xml => "xml",
        }
    }

    fn opening(self, list: List, key: &str) -> String {
        let name = list.name();
        match self {
            Self::Text => entry::text_heading(),
            Self::Json => format!("{{\"{key}\":{{\"{name}\":{{\"module_functions\":["),
            Self::Xml => format!(
                "<?xml version=\"1.0\" encoding=\"utf-8\"?>\n<{key}><{name}><module_functions>\n"
            ),
        }
    }

    fn write_entry(self, entry: &Entry<'_>, output: &mut Vec<u8>) -> io::Result<()> {
        match self {
            Self::Text => entry.write_text(output),
            Self::Json => Ok(serde_json::to_writer(output, entry)?),
            Self::Xml => xml::write_element(output, "value", &serde_json::to_value(entry)?)
                .and_then(|()| writeln!(output)),
        }
    }

    fn closing(self, list: List, instrumentation: &Instrumentation) -> io::Result<Vec<u8>> {
        let mut output = Vec::new();
        let whole = || instrumentation.left_out().filter(|_| list == List::Excluded);
        let modules = || -> serde_json::Value {
            whole().map(|(path, reason)| serde_json::json!({"module": path.to_string_lossy(), "reason": reason})).collect()
        };
        match self {
            Self::Text => {
                for (path, reason) in whole() {
                    writeln!(
                        output,
                        "# All of {}: {reason}",
                        rocsys_text::printable(&path.to_string_lossy())
                    )?;
                }
            }
            Self::Json => writeln!(output, "\n],\"whole_modules\":{}}}}}}}", modules())?,
            Self::Xml => {
                write!(output, "</module_functions>")?;
                xml::write_element(&mut output, "whole_modules", &modules())?;
                writeln!(output, "</{}></{}>", list.name(), instrumentation.key())?;
            }
        }
        Ok(output)
    }
}

struct Report {
    list: List,
    format: Format,
    path: PathBuf,
    file: BufWriter<File>,
    is_empty: bool,
}

impl Report {
    fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.file.write_all(bytes).map_err(|source| unwritable(&self.path, source))
    }

    fn add(&mut self, entry: &[u8]) -> Result<(), Error> {
        let is_first = std::mem::take(&mut self.is_empty);
        if self.format == Format::Json {
            self.write(if is_first { b"\n" } else { b",\n" })?;
        }
        self.write(entry)
    }
}

fn unwritable(path: &Path, source: io::Error) -> Error {
    Error::Output { path: path.to_owned(), source }
}

/// Bytes, and which of them are the entry of which function in which format.
type Encoded = (Vec<u8>, Vec<(usize, Format, Range<usize>)>);

/// Writes the reports a little at a time, so that the work can go on beside the program.
pub struct Reports {
    instrumentation: &'static Instrumentation,
    directory: PathBuf,
    formats: Vec<Format>,
    with_instructions: bool,
    reports: Vec<Report>,
    /// The next module, and the next of its functions.
    next: (usize, usize),
    /// What stopped the writing.
    error: Option<Error>,
}

impl Reports {
    /// Creates the files in `instrumentation/` under `parent`. Without `formats`, they are text and JSON.
    pub fn create(
        instrumentation: &'static Instrumentation,
        parent: &Path,
        formats: &[Format],
        with_instructions: bool,
    ) -> Result<Self, Error> {
        let directory = parent.join("instrumentation");
        fs::create_dir_all(&directory).map_err(|source| unwritable(&directory, source))?;
        let mut formats =
            if formats.is_empty() { vec![Format::Text, Format::Json] } else { formats.into() };
        formats.sort_unstable();
        formats.dedup();
        let mut reports = Vec::new();
        let lists = List::ALL
            .into_iter()
            .filter(|&list| list != List::Coverage || instrumentation.has_coverage());
        for (list, &format) in
            lists.flat_map(|list| formats.iter().map(move |format| (list, format)))
        {
            let path = directory.join(list.name()).with_extension(format.extension());
            let file = File::create(&path).map_err(|source| unwritable(&path, source))?;
            let mut report = Report {
                list,
                format,
                path,
                file: BufWriter::with_capacity(1 << 18, file),
                is_empty: true,
            };
            report.write(format.opening(list, instrumentation.key()).as_bytes())?;
            reports.push(report);
        }
        Ok(Self {
            instrumentation,
            directory,
            formats,
            with_instructions,
            reports,
            next: (0, 0),
            error: None,
        })
    }

    /// Where the files are.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    fn remaining(&self) -> u64 {
        let counts =
            self.instrumentation.analysed().skip(self.next.0).map(|module| module.verdicts().len());
        (counts.sum::<usize>() - self.next.1) as u64
    }

    /// Writes some more functions. False if there is no more to do. An error waits for `finish`.
    pub fn advance(&mut self) -> bool {
        self.error.is_none()
            && self.write_some(1).map_err(|error| self.error = Some(error)) != Ok(None)
    }

    /// Returns how many functions it wrote, or `None` if all are written. A single stride takes no
    /// other thread.
    fn write_some(&mut self, strides: usize) -> Result<Option<u64>, Error> {
        const STRIDE: usize = 256;
        let Some(module) = self.instrumentation.analysed().nth(self.next.0) else {
            return Ok(None);
        };
        let indices = self.next.1..module.verdicts().len().min(self.next.1 + strides * STRIDE);
        self.next = if indices.end < module.verdicts().len() {
            (self.next.0, indices.end)
        } else {
            (self.next.0 + 1, 0)
        };

        let firsts = Vec::from_iter(indices.clone().step_by(STRIDE));
        let encode = |&first: &usize| self.encode(module, first..indices.end.min(first + STRIDE));
        let encoded: io::Result<Vec<_>> = match strides {
            1 => firsts.iter().map(encode).collect(),
            _ => firsts.par_iter().map(encode).collect(),
        };
        for (bytes, entries) in encoded.map_err(|source| unwritable(&self.directory, source))? {
            for (index, format, span) in entries {
                (self.reports.iter_mut())
                    .filter(|report| report.format == format && report.list.holds(module, index))
                    .try_for_each(|report| report.add(&bytes[span.clone()]))?;
            }
        }
        Ok(Some(indices.len() as u64))
    }

    fn encode(&self, module: &Module, indices: Range<usize>) -> io::Result<Encoded> {
        let disassembler = self.with_instructions.then(|| module.binary.disassembler());
        let (mut bytes, mut entries) = (Vec::new(), Vec::new());
        for index in indices {
            let function = &module.binary.plan().functions()[index];
            let instructions = disassembler.as_ref().map(|disassemble| disassemble(function));
            let entry = Entry::new(module, index, instructions);
            for &format in &self.formats {
                let start = bytes.len();
                format.write_entry(&entry, &mut bytes)?;
                entries.push((index, format, start..bytes.len()));
            }
        }
        Ok((bytes, entries))
    }

    /// Writes the rest. Returns the directory.
    pub fn finish(mut self, progress: &dyn rocsys_profile::Progress) -> Result<PathBuf, Error> {
        self.error.take().map_or(Ok(()), Err)?;
        progress.begin("Listing functions", self.remaining());
        while let Some(count) = self.write_some(16)? {
            progress.advance(count);
        }
        for mut report in self.reports {
            (report.format.closing(report.list, self.instrumentation))
                .and_then(|closing| report.file.write_all(&closing))
                .and_then(|()| report.file.flush())
                .map_err(|source| unwritable(&report.path, source))?;
        }
        Ok(self.directory)
    }
}
