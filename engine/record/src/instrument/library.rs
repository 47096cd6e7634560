//! An executable or a library, whether its stubs come from a plan or lie in the file.

use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;

use rocsys_config::Settings;
use rocsys_format::manifest::{Manifest, Role};
use rocsys_format::recording;
use rocsys_patch::rewrite::{self, Embedded};
use rocsys_patch::{Bytes, CounterPlace, Layout, Linked, Linker};

use super::residency::Mapping;
use super::{Choice, Module};
use crate::loaded::LoadedModule;

pub enum Content {
    Planned(Box<Module>),
    /// With the address of its stubs in the file.
    Rewritten(Bytes, Layout, u64),
    /// It is part of a runtime, or nothing is selected at all.
    Unwanted,
    /// With the reason.
    LeftOut(String),
}

/// A library before it has its ids.
pub struct Unnumbered {
    pub content: Content,
    manifest: Manifest,
}

pub struct Library {
    pub path: PathBuf,
    /// Where it was first seen.
    bias: u64,
    /// Its number in the recording.
    pub number: u32,
    first_id: u32,
    first_counter: u32,
    pub content: Content,
    pub manifest: Manifest,
    /// Set once a process has it without room for counters.
    pub must_be_timed: AtomicBool,
}

/// That of a rewritten file, and where its stubs are.
pub fn manifest_of(bytes: &[u8]) -> Result<Option<(Manifest, u64)>, rewrite::Error> {
    let Some(Embedded { payload, region_address, .. }) = Embedded::find(bytes)? else {
        return Ok(None);
    };
    let manifest =
        Manifest::from_bytes(payload).ok_or(rewrite::Error::Damaged("its names cannot be read"))?;
    Ok(Some((manifest, region_address)))
}

impl Unnumbered {
    /// A file of up to `copied_bytes` is read, so that it may be overwritten afterwards.
    pub fn analyse(
        loaded: &LoadedModule,
        choice: Option<&Choice>,
        copied_bytes: u64,
        settings: &Settings,
    ) -> Self {
        let bare = |content| (content, Manifest::default());
        let analyse = || {
            let opened =
                File::open(&loaded.source).and_then(|file| Ok((Mapping::of(&file)?, file)));
            let (mapped, file) = match opened {
                Err(_) if choice.is_none() => return Ok(bare(Content::Unwanted)),
                opened => opened.map_err(|error| format!("it cannot be read ({error})"))?,
            };
            let embedded = manifest_of(mapped.as_ref()).map_err(|error| error.to_string())?;
            let bytes = || -> Bytes {
                if mapped.as_ref().len() as u64 <= copied_bytes {
                    Box::new(mapped.as_ref().to_vec())
                } else {
                    Box::new(mapped.clone())
                }
            };
            match (embedded, choice, loaded.obstacle) {
                (None, None, _) => Ok(bare(Content::Unwanted)),
                (_, _, Some(obstacle)) => Err(obstacle.to_owned()),
                (Some((manifest, region)), ..) => {
                    let bytes = bytes();
                    let layout =
                        Layout::of((*bytes).as_ref()).map_err(|error| error.to_string())?;
                    Ok((Content::Rewritten(bytes, layout, region), manifest))
                }
                (None, Some(choice), _) => mapped
                    .while_read(&file, || {
                        Module::analyse(loaded, (&file, bytes()), choice, settings)
                    })
                    .map(|(module, manifest)| (Content::Planned(module.into()), manifest)),
            }
        };
        let (content, manifest) = match analyse() {
            Ok((content, _))
                if loaded
                    .dynamic
                    .zip(content.layout())
                    .is_some_and(|(seen, it)| seen != it.dynamic) =>
            {
                bare(Content::LeftOut(
                    "it was replaced while it was being loaded; try again".into(),
                ))
            }
            analysed => analysed.unwrap_or_else(|reason| bare(Content::LeftOut(reason))),
        };
        Self { content, manifest }
    }

    /// For a module of an earlier run.
    pub fn recall(loaded: &LoadedModule, record: &recording::Module, settings: &Settings) -> Self {
        let bare = |content| Self { content, manifest: Manifest::default() };
        let Some(selection) = &record.selection else {
            return bare(record.left_out.clone().map_or(Content::Unwanted, Content::LeftOut));
        };
        let this = Self::analyse(loaded, Some(&Choice::default()), 0, settings);
        let cause = match &this.content {
            Content::Planned(module) if module.binary.layout().build_id != record.build_id => {
                "it has been built anew since the run"
            }
            Content::Planned(module) if module.recall(selection).is_none() => {
                "the recording does not tell what became of its functions"
            }
            _ => return this,
        };
        bare(Content::LeftOut(cause.into()))
    }

    /// Its ids and its counters follow those of the library `before` it.
    pub fn numbered(self, loaded: &LoadedModule, number: u32, before: Option<&Library>) -> Library {
        let (Self { content, manifest }, path) = (self, loaded.path.clone());
        Library {
            path,
            bias: loaded.bias,
            number,
            first_id: before.map_or(0, |it| it.ids().end),
            first_counter: before.map_or(0, |it| it.counters().end),
            content,
            manifest,
            must_be_timed: false.into(),
        }
    }
}

impl Content {
    pub fn layout(&self) -> Option<&Layout> {
        match self {
            Self::Planned(module) => Some(module.binary.layout()),
            Self::Rewritten(_, layout, _) => Some(layout),
            Self::Unwanted | Self::LeftOut(_) => None,
        }
    }
}

impl Library {
    /// Those in the events of its probes.
    pub fn ids(&self) -> Range<u32> {
        self.first_id..self.first_id + self.manifest.probes.len() as u32
    }

    /// The numbers of its sites' counters, among those of a thread.
    pub fn counters(&self) -> Range<u32> {
        let module = self.module().filter(|it| it.selector.options.has_counters);
        let count = module.map_or(0, |it| it.binary.plan().sites().len() as u32);
        self.first_counter..self.first_counter.saturating_add(count)
    }

    pub fn has_stubs(&self) -> bool {
        !self.ids().is_empty() || self.module().is_some_and(Module::counts_work)
    }

    /// Whether it has no probes of loops or coverage points, not even ones that are switched off.
    pub fn has_only_functions(&self) -> bool {
        let is_planned_so =
            self.module().is_none_or(|module| module.binary.plan().sites().is_empty());
        is_planned_so
            && self.manifest.points.is_empty()
            && self.manifest.probes.iter().all(|it| it.role() == Role::Function)
    }

    pub fn is_patched_on_disk(&self) -> bool {
        matches!(self.content, Content::Rewritten(..))
            && Embedded::find(self.bytes()).is_ok_and(|it| it.is_some_and(|it| it.is_applied))
    }

    pub fn module(&self) -> Option<&Module> {
        if let Content::Planned(module) = &self.content { Some(module) } else { None }
    }

    pub fn obstacle(&self) -> Option<&str> {
        if let Content::LeftOut(reason) = &self.content { Some(reason) } else { None }
    }

    pub fn why_unplanned(&self) -> Option<&str> {
        match self.content {
            Content::Rewritten(..) => Some("it has the probes that it was rewritten with"),
            Content::Unwanted => Some("it is part of a runtime"),
            _ => self.obstacle(),
        }
    }

    /// The contents of its file, if it has probes.
    pub fn bytes(&self) -> &[u8] {
        match &self.content {
            Content::Planned(module) => module.binary.bytes(),
            Content::Rewritten(bytes, ..) => (**bytes).as_ref(),
            Content::Unwanted | Content::LeftOut(_) => &[],
        }
    }

    /// `probe` is an index in its manifest.
    pub fn label(&self, probe: usize) -> String {
        let planned = self.module().and_then(|module| module.label(probe));
        planned.unwrap_or_else(|| self.manifest.probes[probe].label.clone())
    }

    /// The bytes to reserve for its stubs. Those of a rewritten file need none.
    pub fn region_size(&self, with_journal: bool) -> usize {
        self.module().map_or(0, |module| {
            let ids = module.ids(self.first_id);
            let linker = Linker::new(module.binary.plan(), &ids);
            linker.region_size() + if with_journal { linker.journal_size() } else { 0 }
        })
    }

    pub fn link(&self, address: u64, bias: u64, thread_offset: i32) -> Option<Linked> {
        let counters = CounterPlace { thread_offset, first: self.first_counter };
        match self.module() {
            Some(module) => Some(
                Linker::new(module.binary.plan(), &module.ids(self.first_id))
                    .with_counters(counters)
                    .link(address, bias),
            ),
            None => Some(Embedded::find(self.bytes()).ok()??.renumbered(bias, self.first_id)),
        }
    }

    pub fn record(&self) -> recording::Module {
        recording::Module {
            path: self.path.display().to_string(),
            bias: self.bias,
            build_id: self.content.layout().map_or(Vec::new(), |layout| layout.build_id.clone()),
            selection: self
                .module()
                .map(Module::selection)
                .or_else(|| self.manifest.selection.clone()),
            left_out: self.obstacle().map(str::to_owned),
        }
    }
}
