//! Turns the listing of a function into what a recording keeps of it.

use std::collections::BTreeSet;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::time::SystemTime;

use rocsys_format::recording::{Instruction, Procedure, Scope, SourceFile, Stretch, Work};
use rocsys_patch::{Listed, Listing};
use rocsys_symbols::{Image, open_regular};
use rocsys_text::shortened;

use crate::instrument::is_c_library;

/// So many functions keep their instructions, if each has this part of the samples or the instructions.
pub const MAX_LISTED: usize = 32;
pub const MIN_LISTED_SHARE: f64 = 0.01;
/// Of a source file, and of each of its lines in characters.
const MAX_SOURCE_BYTES: u64 = 32 << 20;
const MAX_LINE_WIDTH: usize = 200;

/// For the functions of one file.
pub struct Describer<'a> {
    module: String,
    /// `None` for the C library, whose debug information takes long to read.
    image: Option<&'a Image>,
    /// When the file was last written, if the text of the code is to be kept.
    built: Option<Option<SystemTime>>,
}

fn stretches<'a>(instructions: impl Iterator<Item = &'a Listed>) -> Vec<Stretch> {
    let mut stretches = Vec::<Stretch>::new();
    for it in instructions {
        let (start, bytes) = (it.address().into(), it.end() - it.address());
        match stretches.last_mut().filter(|last| last.start + u64::from(last.bytes) == start) {
            Some(last) => last.bytes += bytes,
            None => stretches.push(Stretch { start, bytes, executions: 0 }),
        }
    }
    stretches
}

/// Whether it is one of the headers of the system or of a language, whose code is inlined into the user's.
fn is_library_source(path: &str) -> bool {
    path.starts_with("/usr/include/")
        || path.starts_with("/rustc/")
        || path.contains("/include/c++/")
}

/// The lines with these numbers. A file that has been edited since the build would mislead.
fn read_lines(
    path: &str,
    numbers: &BTreeSet<u32>,
    built: SystemTime,
) -> Option<Vec<(u32, String)>> {
    let (file, mut bytes) = (open_regular(Path::new(path))?, Vec::new());
    file.metadata().and_then(|it| it.modified()).ok().filter(|&edited| edited <= built)?;
    file.take(MAX_SOURCE_BYTES).read_to_end(&mut bytes).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let wanted = (1..).zip(text.lines()).filter(|(number, _)| numbers.contains(number));
    Some(
        wanted
            .map(|(number, line)| (number, shortened(line.trim(), MAX_LINE_WIDTH).into()))
            .collect(),
    )
}

impl<'a> Describer<'a> {
    pub fn new(path: &Path, image: Option<&'a Image>, keeps_code: bool) -> Self {
        let real = path.canonicalize().unwrap_or_else(|_| path.into());
        Self {
            module: real.display().to_string(),
            image: image.filter(|_| !is_c_library(path)),
            built: keeps_code.then(|| path.metadata().and_then(|it| it.modified()).ok()),
        }
    }

    fn lines(&self, code: Range<u64>) -> Vec<(Range<u64>, String, u32)> {
        self.image.map_or(Vec::new(), |image| image.lines(code))
    }

    fn scope(&self, listing: &Listing, index: usize) -> Scope {
        let scope = &listing.scopes[index];
        let anchor = u64::from(listing.instructions[scope.anchor].address());
        let (_, file, line) = self.lines(anchor..anchor + 1).pop().unwrap_or_default();
        let of_user = || {
            let places =
                self.image?.source(anchor).into_iter().filter_map(|it| it.file.zip(it.line));
            places.into_iter().find(|it| !is_library_source(&it.0))
        };
        let (file, line) = is_library_source(&file).then(of_user).flatten().unwrap_or((file, line));
        Scope {
            parent: scope.parent as u32,
            stretches: stretches(listing.body(index)),
            file,
            line,
            body: listing.body(index).map(Listed::full_work).sum::<Work>().to_words(),
            is_streaming: listing.streams(index).1,
            ..Scope::default()
        }
    }

    fn add_instructions(&self, listing: &Listing, procedure: &mut Procedure) {
        let Procedure { instructions, files, .. } = procedure;
        let parts = stretches(listing.instructions.iter()).into_iter();
        let rows = Vec::from_iter(
            parts.flat_map(|it| self.lines(it.start..it.start + u64::from(it.bytes))),
        );
        let mut texts = self.built.map(|_| listing.texts());
        let mut numbers = Vec::<BTreeSet<u32>>::new();
        for (listed, &is_target) in listing.instructions.iter().zip(&listing.is_target) {
            let (address, class) = (listed.address().into(), listed.class().into());
            let text = texts.as_mut().and_then(Iterator::next).unwrap_or_default();
            let mut instruction = Instruction { address, class, text, is_target, file: 0, line: 0 };
            let row = rows[..rows.partition_point(|row| row.0.start <= address)].last();
            if let Some((_, path, line)) = row.filter(|row| row.0.contains(&address)) {
                let file = files.iter().position(|it| it.path == *path).unwrap_or_else(|| {
                    files.push(SourceFile { path: path.clone(), ..SourceFile::default() });
                    numbers.push(BTreeSet::new());
                    files.len() - 1
                });
                numbers[file].insert(*line);
                (instruction.file, instruction.line) = (file as u32, *line);
            }
            instructions.push(instruction);
        }
        for (file, numbers) in files.iter_mut().zip(&numbers) {
            let lines =
                self.built.flatten().and_then(|built| read_lines(&file.path, numbers, built));
            file.lines.extend(lines.into_iter().flatten());
        }
    }

    /// Only a hot function gets its instructions.
    pub fn procedure(
        &self,
        listing: &Listing,
        address: u64,
        label: String,
        is_hot: bool,
    ) -> Procedure {
        let scopes = (0..listing.scopes.len()).map(|index| self.scope(listing, index)).collect();
        let module = self.module.clone();
        let mut procedure = Procedure { module, address, label, scopes, ..Procedure::default() };
        if is_hot {
            self.add_instructions(listing, &mut procedure);
        }
        procedure
    }
}
