//! The events and the metrics of one kind of processor, from its file.

mod file;
mod id;

use std::fs;
use std::io::Read;
use std::path::Path;

use rocsys_config::MetricOptions;
use rocsys_text::nearest;

pub use self::file::Line;
use self::file::{File, TERMS, TERMS_WITH_SMT};
pub use self::id::Id;
use crate::error::Error;
use crate::sensors::sysfs;

const GENERIC: &str = "generic";
const EXTENSION: &str = "cpu";
const MAX_FILE_BYTES: u64 = 256 << 10;

macro_rules! files {
    ($($name:literal)*) => {
        [$(($name, include_str!(concat!("../../processors/", $name, ".cpu")))),*]
    };
}

const BUILT_IN: [(&str, &str); 12] = files! {
    "generic" "zen2" "zen3" "zen4" "zen5" "skylake" "icelake" "sapphirerapids" "graniterapids"
    "neoverse-n1" "neoverse-v1" "neoverse-v2"
};

/// The groups that rocsys has for some processor, in the order in which they are listed.
pub const GROUPS: [(&str, &str); 10] = [
    ("TMA", "Top-down: what the slots of the pipeline went to"),
    ("FLOPS_DP", "Floating-point operations in double precision"),
    ("FLOPS_SP", "Floating-point operations in single precision"),
    ("L2", "Traffic between the caches of levels 1 and 2"),
    ("L3", "Traffic between the caches of levels 2 and 3"),
    ("MEM", "Traffic of memory"),
    ("BRANCH", "Branches and their prediction"),
    ("TLB_DATA", "Misses of the data TLB"),
    ("CLOCK", "The clock, and instructions for each cycle"),
    ("ENERGY", "Energy and power"),
];

pub struct Processor {
    pub id: Id,
    /// Whether a setting has chosen another than the machine's.
    pub is_foreign: bool,
    /// Whether it has no file, and so only the events that perf has on all.
    pub is_generic: bool,
    file: File,
    has_smt: bool,
}

fn read(path: &Path) -> Result<(String, File), Error> {
    let fault = |line, cause| Error::ProcessorFile { path: path.into(), line, cause };
    let mut bytes = Vec::new();
    fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| fault(1, format!("{error}; correct PROCESSOR_DIR")))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(fault(1, "it is larger than 256 KiB; shorten it".into()));
    }
    let file = File::parse(&String::from_utf8_lossy(&bytes)).map_err(|it| fault(it.0, it.1))?;
    Ok((
        path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase(),
        File { is_users: true, ..file },
    ))
}

/// The user's come first, so that they win.
fn all_files(directory: &str) -> Result<Vec<(String, File)>, Error> {
    let directory = Path::new(directory.trim());
    if !directory.as_os_str().is_empty() && !directory.is_dir() {
        return Err(Error::ProcessorDirectory(directory.into()));
    }
    let mut paths = sysfs::entries(directory, "");
    paths.retain(|path| path.extension().is_some_and(|it| it.eq_ignore_ascii_case(EXTENSION)));
    let built_in = BUILT_IN.iter().map(|&(name, text)| {
        Ok((name.into(), File::parse(text).expect("a test reads each of these files")))
    });
    paths.iter().map(|path| read(path)).chain(built_in).collect()
}

/// Takes a file out, with all that it inherits. One may be like the built-in file of its own name.
fn take(files: &mut Vec<(String, File)>, place: usize) -> Result<File, Error> {
    let (name, mut file) = files.remove(place);
    let like = file.like.clone().unwrap_or(GENERIC.into());
    match files.iter().position(|it| it.0 == like) {
        Some(base) => file.inherit(take(files, base)?),
        None if name == GENERIC => {}
        None => {
            let nearest = nearest(&like, files.iter().map(|it| &it.0));
            return Err(Error::UnknownProcessor { name: like, nearest });
        }
    }
    Ok(file)
}

impl Processor {
    /// That of `CPU_MODEL`, or else the machine's. One with several kinds of core has no single table.
    pub fn find(options: &MetricOptions, is_hybrid: bool) -> Result<Self, Error> {
        let (mut files, given) =
            (all_files(&options.processor_directory)?, options.cpu_model.trim());
        let additions = Vec::from_iter(files.extract_if(.., |it| it.1.is_addition()));
        let own = Id::of_machine().unwrap_or_default();
        let named = files.iter().position(|it| it.0.eq_ignore_ascii_case(given));
        let id = match named {
            Some(place) => files[place].1.models.first().map_or(own.clone(), |it| it[0].clone()),
            None if given.is_empty() => own.clone(),
            None => Id::parse(given).ok_or_else(|| Error::UnknownProcessor {
                name: given.into(),
                nearest: nearest(given, files.iter().map(|it| &it.0)),
            })?,
        };
        let has = |file: &File, id: &Id| file.models.iter().any(|range| id.is_within(range));
        let matching = files.iter().position(|it| has(&it.1, &id));
        let place = named.or(matching.filter(|_| !is_hybrid || !given.is_empty()));
        let place = place.or(files.iter().position(|it| it.0 == GENERIC)).unwrap_or_default();
        Ok(Self {
            is_foreign: id != own && !has(&files[place].1, &own),
            is_generic: files[place].0 == GENERIC,
            file: additions.into_iter().fold(take(&mut files, place)?, |base, (_, mut file)| {
                file.inherit(base);
                file
            }),
            has_smt: sysfs::line(Path::new("/sys/devices/system/cpu/smt/active"))
                .is_some_and(|it| it == "1"),
            id,
        })
    }

    pub fn title(&self) -> &str {
        &self.file.title
    }

    /// What libpfm4 calls it.
    pub fn libpfm4(&self) -> Option<&str> {
        self.file.libpfm4.as_deref()
    }

    /// The name and the terms of each event.
    pub fn events(&self) -> &[(String, String)] {
        self.file.events.as_deref().unwrap_or_default()
    }

    fn section(&self, name: &str) -> &[Line] {
        self.file.sections.iter().find(|it| it.0 == name).map_or(&[], |it| &it.1)
    }

    /// Those of [`GROUPS`], even if they have no metric here, and then the file's own.
    pub fn groups(&self) -> impl Iterator<Item = (&str, &[Line])> {
        let is_further = |name: &&str| {
            ![TERMS, TERMS_WITH_SMT].contains(name) && GROUPS.iter().all(|it| it.0 != *name)
        };
        let further = self.file.sections.iter().map(|it| it.0.as_str()).filter(is_further);
        GROUPS.iter().map(|it| it.0).chain(further).map(|name| (name, self.section(name)))
    }

    /// All that formulas may refer to. Of two with one name, the first holds.
    pub fn formulas(&self) -> impl Iterator<Item = &Line> {
        let with_smt = self.section(TERMS_WITH_SMT).iter().filter(|_| self.has_smt);
        with_smt.chain(self.section(TERMS)).chain(self.groups().flat_map(|it| it.1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn title_of(model: &str) -> String {
        let mut options = MetricOptions::default();
        options.cpu_model = model.into();
        Processor::find(&options, false).unwrap().title().into()
    }

    #[test]
    fn a_model_leads_to_its_file() {
        for (model, title) in [
            ("GenuineIntel-6-55-7", "Skylake"),
            ("genuineintel-6-cf", "Emerald Rapids"),
            ("AuthenticAMD-23-31", "Zen 2"),
            ("AuthenticAMD-25-1", "Zen 3"),
            ("AuthenticAMD-25-11", "Zen 4"),
            ("AuthenticAMD-25-A0", "Zen 4"),
            ("AuthenticAMD-26-2", "Zen 5"),
            ("0x00000000410fd4f0", "V2"),
            ("Neoverse-N1", "N1"),
            ("AuthenticAMD-23-1", "without a file"),
            ("GenuineIntel-6-97", "without a file"),
        ] {
            assert!(title_of(model).contains(title), "{model}: {}", title_of(model));
        }
    }

    #[test]
    fn a_file_means_the_same_however_it_was_saved() {
        for (_, text) in BUILT_IN {
            let shown = |text: &str| format!("{:?}", File::parse(text).unwrap());
            let headings = text.replace("[events]", "[ Events ]").replace("[TMA]", "\n[tma]\n");
            assert_eq!(shown(&format!("\u{feff}{}", headings.replace('\n', " \r\n"))), shown(text));
            assert_eq!(shown(&text.replace('\n', "\r")), shown(text));
        }
    }
}
