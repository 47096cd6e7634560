//! The files that the programs of a run load, and what is done with each of their functions.
//!
//! A file is analysed once and gets its ids once, however many processes load it.

mod cache;
mod claim;
pub mod guest;
mod image;
mod install;
mod interposers;
pub mod library;
mod module;
mod narrow;
mod residency;
mod runtimes;
mod stubs;
mod verdicts;

use std::path::Path;
use std::sync::Mutex;

use rayon::prelude::*;
use rocsys_config::{SelectionOptions, Settings};
use rocsys_format::recording;
use rocsys_patch::{Options, Selector, Verdict};
use rocsys_profile::Progress;
use rustc_hash::FxHashMap;

pub(crate) use self::cache::{cache_directory, is_private};
pub(crate) use self::claim::{Claim, await_release};
pub(crate) use self::image::{Image, Launched, Placement};
pub(crate) use self::install::{Installer, Outcome, PatchReason};
use self::library::{Content, Unnumbered};
pub(crate) use self::library::{Library, manifest_of};
pub use self::module::Module;
pub(crate) use self::residency::Mapping as FileMapping;
pub(crate) use self::runtimes::is_c_library;
pub(crate) use self::stubs::{InStub, Stubs};
use crate::job::Rank;
use crate::loaded::{Identity, LoadedModule};
use crate::{Error, lock};

/// A plugin may be rebuilt in place once it is closed, so all but the largest later files are copied.
const COPIED_BYTES: u64 = residency::LARGE_BYTES;

/// What the user wants probes in.
#[derive(Clone, Debug, Default)]
pub struct Choice {
    /// The functions, and their loops and coverage points.
    pub selector: Selector,
    /// Whether nothing is timed.
    pub is_untimed: bool,
}

impl Choice {
    /// For a program that rocsys launches, whose threads can count in their own memory.
    #[must_use]
    pub fn for_launch(mut self, settings: &Settings) -> Self {
        let options = &mut self.selector.options;
        if settings.selection.counts_work {
            (*options, self.is_untimed) = (Options { work: true, ..Options::default() }, true);
        }
        options.has_counters = options.work || options.coverage.is_some();
        options.is_untimed = options.has_counters && self.is_untimed;
        self
    }
}

/// A file, whether it is to be analysed, and what keeps it from being patched.
type Key = (Identity, bool, Option<&'static str>);

/// A file in a process, with what is known of it.
pub(crate) type Found = (LoadedModule, &'static Library);

#[derive(Default)]
struct Catalog {
    /// In the order of their numbers and ids.
    libraries: Vec<&'static Library>,
    /// `None` for a file of which there is nothing to say.
    known: FxHashMap<Key, Option<&'static Library>>,
}

/// Every file that has been loaded so far. It lasts for the rest of the run.
pub struct Instrumentation {
    /// Without one, only rewritten files have probes.
    choice: Option<Choice>,
    settings: Settings,
    catalog: Mutex<Catalog>,
    /// Held while files are analysed, so that processes that start together share the work.
    analysis: Mutex<()>,
    /// The modules of the first program.
    pub(crate) first: Vec<Found>,
}

impl Instrumentation {
    /// Analyses the modules and selects functions. The first is the executable. It is an error if
    /// that is corrupt, whereas a library is only left out.
    pub fn plan(
        loaded: &[LoadedModule],
        choice: Option<Choice>,
        settings: &Settings,
        progress: &dyn Progress,
    ) -> Result<&'static Self, Error> {
        crate::start_workers();
        let (catalog, analysis, first) = Default::default();
        let mut this = Self { choice, settings: settings.clone(), catalog, analysis, first };
        this.first = this.find(loaded, PatchReason::Launch, progress);
        match this.first.first().and_then(|(loaded, it)| Some((loaded, it.obstacle()?))) {
            Some((loaded, cause)) if this.choice.is_some() => {
                Err(Error::Untraceable { path: loaded.path.clone(), cause: cause.into() })
            }
            _ => Ok(Box::leak(Box::new(this))),
        }
    }

    /// The modules of an earlier run, as far as their files are still the same.
    pub fn recall(modules: &[recording::Module], settings: &Settings) -> &'static Self {
        crate::start_workers();
        let recall = |(number, module): (usize, &recording::Module)| {
            let loaded = LoadedModule::unloaded(Path::new(&module.path));
            let library = Unnumbered::recall(&loaded, module, settings);
            &*Box::leak(Box::new(library.numbered(&loaded, number as u32, None)))
        };
        let libraries = modules.par_iter().enumerate().map(recall).collect();
        let (catalog, analysis, first) =
            (Catalog { libraries, ..Catalog::default() }.into(), Mutex::default(), Vec::new());
        Box::leak(Box::new(Self {
            choice: None,
            settings: settings.clone(),
            catalog,
            analysis,
            first,
        }))
    }

    /// Whether a function that was selected, or a whole library, cannot be traced.
    pub(crate) fn has_gaps(&self) -> bool {
        let is_skipped = |verdict: &Verdict| matches!(verdict, Verdict::Skipped(_));
        self.selects()
            && (self.obstacles().next().is_some()
                || self.analysed().any(|module| module.verdicts().iter().any(is_skipped)))
    }

    /// The libraries that the run may have traced and that could not be analysed, each with the reason.
    pub fn obstacles(&self) -> impl Iterator<Item = (&'static Path, &'static str)> + use<> {
        self.libraries().into_iter().filter_map(|it| Some((it.path.as_path(), it.obstacle()?)))
    }

    /// Whether each module is one of a runtime, or is to be treated so.
    fn left_alone(&self, loaded: &[LoadedModule], has_executable: bool) -> Vec<bool> {
        let SelectionOptions {
            executable_only,
            excluded_libraries: more,
            allowed_libraries: fewer,
            ..
        } = &self.settings.selection;
        let found = runtimes::find(loaded, has_executable).into_iter().zip(loaded).enumerate();
        let decide =
            |(index, (is_runtime, LoadedModule { path, .. })): (usize, (bool, &LoadedModule))| {
                let is_named = |start: &String| {
                    path == Path::new(start)
                        || path
                            .file_name()
                            .is_some_and(|name| name.to_string_lossy().starts_with(start))
                };
                let is_freed = fewer.0.iter().any(is_named)
                    && !is_c_library(path)
                    && !path.to_string_lossy().contains("rocsys")
                    || self.settings.selection.counts_work && runtimes::computes(path);
                (index > 0 || !has_executable) && (*executable_only || more.0.iter().any(is_named))
                    || is_runtime && !is_freed
            };
        found.map(decide).collect()
    }

    /// Whether functions of one name share a label, as they do upstream.
    pub(crate) fn merges_namesakes(&self) -> bool {
        self.settings.defaults.merges_namesakes()
    }

    /// The top key of its lists.
    pub(crate) fn key(&self) -> &'static str {
        self.settings.defaults.key()
    }

    /// Analyses those of the modules that are new.
    pub(crate) fn find(
        &self,
        loaded: &[LoadedModule],
        patch_reason: PatchReason,
        progress: &dyn Progress,
    ) -> Vec<Found> {
        let is_runtime = match self.choice {
            Some(_) => self.left_alone(loaded, patch_reason != PatchReason::Opening),
            None => vec![true; loaded.len()],
        };
        let key =
            |(it, is_runtime): (&LoadedModule, bool)| (it.identity(), !is_runtime, it.obstacle);
        let keys = Vec::from_iter(loaded.iter().zip(is_runtime).map(key));
        let unknown = || {
            let catalog = lock(&self.catalog);
            Vec::from_iter(
                loaded.iter().zip(&keys).filter(|(_, key)| !catalog.known.contains_key(key)),
            )
        };
        if !unknown().is_empty() {
            let _alone = lock(&self.analysis);
            self.analyse(&unknown(), patch_reason, progress);
        }
        let catalog = lock(&self.catalog);
        let found =
            |(loaded, key): (&LoadedModule, _)| Some((loaded.clone(), (*catalog.known.get(key)?)?));
        loaded.iter().zip(&keys).filter_map(found).collect()
    }

    fn analyse(
        &self,
        files: &[(&LoadedModule, &Key)],
        patch_reason: PatchReason,
        progress: &dyn Progress,
    ) {
        let is_first = patch_reason == PatchReason::Launch;
        let size = |&(identity, is_wanted, _): &Key| if is_wanted { identity.bytes } else { 0 };
        progress.begin("Analysing code", files.iter().map(|(_, key)| size(key)).sum());
        let analyse = |&(loaded, key): &(&LoadedModule, &Key)| {
            let (choice, copied) =
                (self.choice.as_ref().filter(|_| key.1), if is_first { 0 } else { COPIED_BYTES });
            let analysed = Unnumbered::analyse(loaded, choice, copied, &self.settings);
            progress.advance(size(key));
            analysed
        };
        let is_rank = Rank::find(&self.settings).is_some();
        // A thread that waited among the workers might hold a claim of its own further up its stack.
        let attempt = |file @ &(loaded, key): &(&LoadedModule, &Key)| {
            let choice = self.choice.as_ref().filter(|_| is_rank && key.1);
            match choice.and_then(|choice| Claim::on(loaded, choice, &self.settings)) {
                Some(Claim::Others(stream)) => Err(stream),
                claim => Ok(analyse(file)).inspect(|it| {
                    if let (Some(_), Content::Planned(module)) = (&claim, &it.content) {
                        module.remember_plan();
                    }
                }),
            }
        };
        let is_small = |key: &Key| (1..residency::LARGE_BYTES).contains(&size(key));
        let small: Vec<_> = match files.iter().any(|(_, key)| is_small(key)) {
            true => {
                let if_small = |file: &(_, &Key)| is_small(file.1).then(|| attempt(file));
                files.par_iter().with_max_len(1).map(if_small).collect()
            }
            false => files.iter().map(|_| None).collect(),
        };
        let rest = files.iter().zip(small).map(|(file, it)| it.unwrap_or_else(|| attempt(file)));
        let analysed = files.iter().zip(Vec::from_iter(rest)).map(|(file, attempted)| {
            attempted.map_err(await_release).unwrap_or_else(|()| analyse(file))
        });
        let analysed = Vec::from_iter(analysed);
        let mut catalog = lock(&self.catalog);
        for (&(loaded, key), analysed) in files.iter().zip(analysed) {
            let is_listed = is_first || !matches!(analysed.content, Content::Unwanted);
            let (number, before) = (catalog.libraries.len(), catalog.libraries.last().copied());
            let library = is_listed
                .then(|| &*Box::leak(Box::new(analysed.numbered(loaded, number as u32, before))));
            catalog.libraries.extend(library);
            catalog.known.insert(*key, library);
        }
    }

    pub(crate) fn library(&self, number: usize) -> Option<&'static Library> {
        lock(&self.catalog).libraries.get(number).copied()
    }

    fn libraries(&self) -> Vec<&'static Library> {
        lock(&self.catalog).libraries.clone()
    }

    /// That of the function whose events have this id.
    pub(crate) fn label(&self, id: u32) -> Option<String> {
        let library = self.libraries().into_iter().find(|it| it.ids().contains(&id))?;
        Some(library.label((id - library.ids().start) as usize))
    }

    /// Whether the user has chosen functions for this run.
    pub(crate) fn selects(&self) -> bool {
        self.choice.is_some()
    }

    /// Whether visits are counted.
    pub fn has_coverage(&self) -> bool {
        self.choice.as_ref().is_some_and(|choice| choice.selector.options.coverage.is_some())
    }

    /// Whether a module can open libraries or run programs, whose functions may be selected then.
    pub fn may_load_more(&self) -> bool {
        let starts: [&[u8]; 6] =
            [b"dlopen", b"exec", b"fexecve", b"posix_spawn", b"system", b"popen"];
        let loads = |name: &&[u8]| starts.iter().any(|start| name.starts_with(start));
        self.analysed()
            .any(|it| rocsys_patch::imported_symbols(it.binary.bytes()).iter().any(loads))
    }

    /// The modules whose functions are known, in an order to which later ones are only added.
    pub fn analysed(&self) -> impl Iterator<Item = &'static Module> + use<> {
        self.libraries().into_iter().filter_map(Library::module)
    }

    /// The modules that are not analysed, each with the reason.
    pub fn left_out(&self) -> impl Iterator<Item = (&'static Path, &'static str)> + use<> {
        self.libraries().into_iter().filter_map(|it| Some((it.path.as_path(), it.why_unplanned()?)))
    }

    /// What the recording says about each module.
    pub fn records(&self) -> Vec<recording::Module> {
        self.libraries().into_iter().map(Library::record).collect()
    }

    /// Tells of the embedded settings that came too late, with a library or a child.
    pub(crate) fn unheeded_defaults(&self) -> Vec<String> {
        let note = |library: &Library| {
            let (mut embedded, defaults) = (Settings::default(), &library.manifest.defaults);
            embedded
                .read_variables(defaults.iter().map(|it| (it.key.as_str(), it.value.as_str())))
                .ok()?;
            let is_unheeded = |name: &&String| !self.settings.given().contains_key(*name);
            let names = Vec::from_iter(
                embedded.given().keys().filter(is_unheeded).map(|it| it.to_uppercase()),
            );
            (!names.is_empty()).then(|| {
                format!(
                    "{} has defaults for {}, but only those of the launched program apply; set them in the environment",
                    library.path.display(),
                    names.join(", ")
                )
            })
        };
        self.libraries().into_iter().filter_map(note).collect()
    }
}
