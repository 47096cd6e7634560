//! Finds the program of a command, and checks that the guest can be loaded into it.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::{Gid, Uid};
use object::read::elf::{Dyn, FileHeader, ProgramHeader};
use object::{FileKind, LittleEndian as LE, elf};
use rocsys_config::Settings;
use rocsys_patch::rewrite::Embedded;

use crate::instrument::{self, Image};
use crate::{Error, LoadedModule, sys};

/// The kernel follows this many scripts whose interpreter is a script.
const MAX_INTERPRETERS: usize = 5;
/// The kernel reads this much of a script's first line.
const MAX_FIRST_LINE: usize = 256;

const STATIC: &str = "it is statically linked, so rocsys cannot be loaded into it; link it without \
                      -static, or use `rocsys sample`";
const MUSL: &str = "it uses the musl C library, and tracing needs glibc; use `rocsys sample`";

/// What a command's file is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A dynamically linked program.
    Dynamic,
    /// A script. It is this interpreter that is traced.
    Script(PathBuf),
    /// A statically linked program, which can be examined and sampled, but not traced.
    Static,
    /// A shared library, which can be examined but not run.
    Library,
}

/// A command whose program exists.
#[derive(Clone, Debug)]
pub struct Program {
    /// The words of the command.
    pub command: Vec<OsString>,
    /// The file that the first word names.
    pub path: PathBuf,
    /// What that file is.
    pub kind: Kind,
    /// The first library that the traced file needs.
    first_library: Option<OsString>,
    /// Whether that file has probes of its own.
    pub(crate) is_rewritten: bool,
    /// Why that file can only be sampled from outside.
    pub(crate) obstacle: Option<&'static str>,
    /// What it gets in its environment, unless that has them.
    pub variables: Vec<(String, String)>,
    /// What it gets there in any case.
    pub forced_variables: Vec<(String, String)>,
    /// The words that start rocsys again as it is running now, for a launcher that the program runs.
    pub relaunch: Vec<OsString>,
    /// What the run is named after, if that is not the first word.
    pub title: Option<PathBuf>,
    /// Whether the lines of Python are sampled even if nothing else is.
    pub wants_python_lines: bool,
}

fn untraceable(path: &Path, cause: impl Into<String>) -> Error {
    Error::Untraceable { path: path.to_owned(), cause: cause.into() }
}

/// Where a program was looked for in vain, and what to do.
pub fn search_hint(word: &str) -> String {
    match std::env::current_dir() {
        _ if !word.contains('/') => {
            " in PATH; check its name, or give its path as in ./name".into()
        }
        Ok(here) if !word.starts_with('/') => format!(" from {}; check its path", here.display()),
        _ => "; check its path".into(),
    }
}

impl Program {
    /// Looks for the program as a shell would.
    pub fn find(command: Vec<OsString>) -> Result<Self, Error> {
        let word = command.first().cloned().unwrap_or_default();
        let path = match word.as_bytes().contains(&b'/') {
            true => {
                Some(PathBuf::from(&word)).filter(|path| !matches!(path.try_exists(), Ok(false)))
            }
            false => which::which(&word).ok(),
        };
        let path = path.ok_or_else(|| Error::NotFound(word.to_string_lossy().into_owned()))?;

        let mut file = path.clone();
        for _ in 0..=MAX_INTERPRETERS {
            let bytes = read(&file)?;
            if let Some(line) = bytes.strip_prefix(b"#!") {
                file = interpreter(&file, line)?;
                continue;
            }
            let Examined { kind, first_library, obstacle } = examine(&file, &bytes)?;
            let kind = match kind {
                _ if file != path => Kind::Script(file),
                Kind::Library if command.len() > 1 => return Err(library_with_arguments(&path)),
                kind => kind,
            };
            return Ok(Self {
                command,
                path,
                kind,
                first_library,
                is_rewritten: Embedded::find(&bytes).is_ok_and(|it| it.is_some()),
                obstacle,
                variables: Vec::new(),
                forced_variables: Vec::new(),
                relaunch: Vec::new(),
                title: None,
                wants_python_lines: false,
            });
        }
        Err(untraceable(
            &path,
            "its interpreters are scripts nested too deep; name a program after #!",
        ))
    }

    /// The base name of the command's first word.
    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    fn traced_file(&self) -> &PathBuf {
        if let Kind::Script(interpreter) = &self.kind { interpreter } else { &self.path }
    }

    /// The environment variables that `--env` and `-C` have put into a rewritten program.
    pub fn defaults(&self) -> Result<Vec<(String, String)>, Error> {
        let file = self.traced_file();
        let found = instrument::manifest_of(&read(file)?)
            .map_err(|error| untraceable(file, error.to_string()))?;
        Ok(found
            .into_iter()
            .flat_map(|(manifest, _)| manifest.defaults)
            .map(|it| (it.key, it.value))
            .collect())
    }

    /// The library that must be loaded before the guest, if there is one.
    pub(crate) fn must_come_first(&self) -> Option<&OsString> {
        // AddressSanitizer stops a program in which it is not the first library.
        self.first_library.as_ref().filter(|name| name.as_bytes().starts_with(b"libasan."))
    }

    /// Checks that the loader will preload the guest.
    pub fn check_preloadable(&self) -> Result<(), Error> {
        self.check_observable()?;
        self.obstacle.map_or(Ok(()), |cause| Err(untraceable(self.traced_file(), cause)))
    }

    /// Checks that it can be run, and that the kernel lets it be watched.
    pub(crate) fn check_observable(&self) -> Result<(), Error> {
        if self.kind == Kind::Library {
            return Err(untraceable(&self.path, "it is a library; run a program that uses it"));
        }
        let file = self.traced_file();
        let metadata =
            file.metadata().map_err(|source| Error::CannotRun { path: file.clone(), source })?;
        let has_bits = |bits| metadata.mode() & bits == bits;
        let privilege = if has_bits(libc::S_ISUID) && metadata.uid() != Uid::current().as_raw() {
            "is setuid"
        } else if has_bits(libc::S_ISGID | libc::S_IXGRP)
            && metadata.gid() != Gid::current().as_raw()
        {
            "is setgid"
        } else if !Uid::current().is_root() && sys::has_file_capabilities(file) {
            "has file capabilities"
        } else {
            return Ok(());
        };
        let cause = format!(
            "it {privilege}, so the loader will not load rocsys into it; trace a plain copy of it"
        );
        Err(untraceable(file, cause))
    }
}

/// Whoever gives arguments expects a run, and not a look at the library.
fn library_with_arguments(path: &Path) -> Error {
    let is_loader = path.file_name().is_some_and(|name| {
        name.as_bytes().starts_with(b"ld-") || name.as_bytes().starts_with(b"ld.so")
    });
    let cause = match is_loader {
        true => {
            "it is the dynamic loader; name the program itself, with LD_LIBRARY_PATH in place of \
             --library-path"
        }
        false => "it is a library, which takes no arguments; run a program that uses it",
    };
    untraceable(path, cause)
}

fn read(path: &Path) -> Result<memmap2::Mmap, Error> {
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return Err(untraceable(path, "it is not a file; name the program itself"));
    }
    (File::open(path).and_then(|file| sys::map_file(&file))).map_err(|error| {
        let remedy = crate::limit_remedy(&error).unwrap_or("make it readable");
        untraceable(path, format!("it cannot be read ({error}); {remedy}"))
    })
}

fn interpreter(script: &Path, after_mark: &[u8]) -> Result<PathBuf, Error> {
    let line =
        after_mark[..after_mark.len().min(MAX_FIRST_LINE)].split(|&byte| byte == b'\n').next();
    let mut words = line.unwrap_or_default().split(|byte| b" \t\0".contains(byte));
    let word = words.find(|word| !word.is_empty()).unwrap_or_default();
    let remedy = match word.ends_with(b"\r") {
        true => "save the script with Unix line ends",
        false => "install it, or correct the script's first line",
    };
    require_interpreter(script, word, remedy)
}

fn require_interpreter(
    program: &Path,
    name: &[u8],
    remedy: &'static str,
) -> Result<PathBuf, Error> {
    let interpreter = PathBuf::from(OsStr::from_bytes(name));
    match interpreter.exists() {
        true => Ok(interpreter),
        false => Err(Error::NoInterpreter { program: program.to_owned(), interpreter, remedy }),
    }
}

struct Examined {
    kind: Kind,
    first_library: Option<OsString>,
    obstacle: Option<&'static str>,
}

fn examine(path: &Path, bytes: &[u8]) -> Result<Examined, Error> {
    if !bytes.starts_with(&elf::ELFMAG) {
        return Err(untraceable(
            path,
            "it is neither an ELF program nor a script that starts with #!",
        ));
    }
    if FileKind::parse(bytes) == Ok(FileKind::Elf32) {
        return Err(untraceable(
            path,
            "it is a 32-bit program, and rocsys traces x86-64; build it with -m64",
        ));
    }
    let malformed =
        |error: object::Error| untraceable(path, rocsys_patch::Error::from(error).to_string());
    let header = elf::FileHeader64::<LE>::parse(bytes).map_err(malformed)?;
    if header.e_machine(LE) != elf::EM_X86_64 {
        return Err(untraceable(path, "it is for another processor, and rocsys traces x86-64"));
    }
    let (mut loader, mut is_program) = (None, header.e_type(LE) == elf::ET_EXEC);
    for segment in header.program_headers(LE, bytes).map_err(malformed)? {
        if segment.data(LE, bytes).is_err() {
            return Err(untraceable(path, "it is cut short; rebuild or reinstall it"));
        }
        loader = loader.or(segment.interpreter(LE, bytes).map_err(malformed)?);
        is_program |= (segment.dynamic(LE, bytes).map_err(malformed)?.unwrap_or_default().iter())
            .any(|entry| entry.tag(LE) == elf::DT_FLAGS_1 && entry.val(LE) & elf::DF_1_PIE.0 != 0);
    }
    let Some(loader) = loader else {
        let kind = if is_program { Kind::Static } else { Kind::Library };
        return Ok(Examined { kind, first_library: None, obstacle: Some(STATIC) });
    };
    let loader = require_interpreter(path, loader, "build the program for this system")?;
    let obstacle = loader.to_string_lossy().contains("ld-musl").then_some(MUSL);
    let first_library =
        rocsys_patch::needed_libraries(bytes).and_then(|names| names.into_iter().next());
    let first_library = first_library.map(|name| OsStr::from_bytes(name).to_owned());
    Ok(Examined { kind: Kind::Dynamic, first_library, obstacle })
}

/// By default, an instrumented program that calls both of upstream's functions that switch tracing
/// expects it to be off at the start. `modules` begin with its executable.
pub(crate) fn starts_muted(image: &Image, modules: &[LoadedModule], settings: &Settings) -> bool {
    let switches_tracing = || {
        let Some(Ok(bytes)) = modules.first().map(|main| read(&main.source)) else { return false };
        let imported = rocsys_patch::imported_symbols(&bytes);
        let imports = |ending: &[u8]| imported.iter().any(|name| name.ends_with(ending));
        image.has_probes() && imports(b"_user_start_trace") && imports(b"_user_stop_trace")
    };
    settings.tracing.starts_enabled.0.map_or_else(switches_tracing, |is_enabled| !is_enabled)
}
