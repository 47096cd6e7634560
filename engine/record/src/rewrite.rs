//! Writes a copy of an executable or a library that has its probes in it.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use rayon::prelude::*;
use rocsys_format::manifest::{Manifest, Role};
use rocsys_format::recording::Pair;
use rocsys_patch::{Reason, rewrite};

use crate::instrument::library::Content;
use crate::instrument::{Instrumentation, is_c_library};
use crate::{Error, Kind, Program};

/// The file that a word names: a path, a program in `PATH`, or a library where the loader looks.
pub fn find_input(word: &OsStr) -> Option<PathBuf> {
    let is_bare = !word.as_bytes().contains(&b'/');
    let listed = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let in_cache = || {
        let cache = Command::new("/sbin/ldconfig").arg("-p").output().ok()?.stdout;
        String::from_utf8_lossy(&cache).lines().find_map(|line| {
            let (entry, path) = line.trim().split_once(" => ")?;
            (entry.split(' ').next()? == word && entry.contains("x86-64")).then(|| path.into())
        })
    };
    let here =
        Some(Path::new(if is_bare { "." } else { "" }).join(word)).filter(|path| path.exists());
    let elsewhere = || {
        let in_listed =
            || env::split_paths(&listed).map(|it| it.join(word)).find(|it| it.is_file());
        which::which(word).ok().or_else(in_listed).or_else(in_cache)
    };
    here.or_else(|| is_bare.then(elsewhere).flatten())
}

/// A file that can be rewritten, and a place for the copy.
pub struct Rewriting {
    input: PathBuf,
    /// Where the copy goes.
    pub output: PathBuf,
}

fn refusal(path: &Path, cause: impl ToString) -> Error {
    Error::Unrewritable { path: path.to_owned(), cause: cause.to_string() }
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    let inode = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    inode(a).is_some_and(|a| Some(a) == inode(b))
}

impl Rewriting {
    /// Without `output`, the copy goes into the working directory.
    pub fn new(program: &Program, output: Option<&Path>) -> Result<Self, Error> {
        let (input, name) = (program.path.clone(), program.name());
        match &program.kind {
            Kind::Script(_) => {
                return Err(refusal(&input, "it is a script; rewrite the programs that it runs"));
            }
            Kind::Static | Kind::Dynamic => {
                program.obstacle.map_or(Ok(()), |cause| Err(refusal(&input, cause)))?
            }
            Kind::Library => {}
        }
        if is_c_library(&input) {
            return Err(refusal(
                &input,
                "it is part of the C library, which rocsys itself runs on; use `rocsys sample`",
            ));
        }
        let own_name = Path::new(input.file_name().unwrap_or_default());
        let output = match output {
            Some(directory)
                if directory.is_dir() || directory.as_os_str().as_bytes().ends_with(b"/") =>
            {
                directory.join(own_name)
            }
            Some(output) => output.to_owned(),
            None if !is_same_file(&input, own_name) => own_name.to_owned(),
            None if program.kind == Kind::Library => Path::new("instrumented").join(own_name),
            None => format!("{name}.inst").into(),
        };
        if is_same_file(&input, &output) {
            return Err(refusal(&input, "the output is the input itself; give -o another name"));
        }
        if output.metadata().is_ok_and(|it| !it.is_file()) {
            return Err(refusal(
                &input,
                format_args!("'{}' is not a plain file; give -o another name", output.display()),
            ));
        }
        Ok(Self { input, output })
    }

    /// Refuses an input that has probes already.
    pub fn check(&self, instrumentation: &Instrumentation) -> Result<(), Error> {
        match instrumentation.first.first().map(|(_, library)| &library.content) {
            Some(Content::Rewritten(..)) => {
                Err(refusal(&self.input, rewrite::Error::AlreadyRewritten))
            }
            _ => Ok(()),
        }
    }

    /// `instrumentation` is of the input alone. `defaults` are environment variables.
    pub fn write(
        &self,
        instrumentation: &Instrumentation,
        defaults: &[(String, String)],
    ) -> Result<(), Error> {
        let planned = instrumentation.first.first().and_then(|(_, it)| Some((it, it.module()?)));
        let (library, module) =
            planned.ok_or_else(|| refusal(&self.input, rewrite::Error::AlreadyRewritten))?;
        let pair =
            |(key, value): &(String, String)| Pair { key: key.clone(), value: value.clone() };
        let (selection, defaults) = (Some(module.selection()), defaults.iter().map(pair).collect());
        let mut manifest = Manifest { selection, defaults, ..library.manifest.clone() };
        (manifest.probes.par_iter_mut().enumerate())
            .filter(|(_, probe)| probe.role() != Role::Point)
            .for_each(|(index, probe)| probe.label = library.label(index));

        let unwritable = |source: io::Error| Error::Copy { path: self.output.clone(), source };
        let directory =
            self.output.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(".".as_ref());
        fs::create_dir_all(directory).map_err(unwritable)?;
        // Without setuid and the like. An earlier copy may be running, so it is replaced.
        let mode = self.input.metadata().map_or(0o777, |it| it.mode() & 0o777 | 0o200);
        let file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(mode))
            .tempfile_in(directory);
        let mut file = file.map_err(unwritable)?;
        match rewrite::rewrite(
            &module.binary,
            &module.ids(0),
            &manifest.to_bytes(),
            file.as_file_mut(),
        ) {
            Ok(rewrite::Rewritten { out_of_reach }) => {
                module.settle(Some(&out_of_reach), Reason::OutOfReach);
                file.persist(&self.output).map(drop).map_err(|error| unwritable(error.error))
            }
            Err(rewrite::Error::Write(source)) => Err(unwritable(source)),
            Err(error) => Err(refusal(&self.input, error)),
        }
    }
}
