//! A file whose functions are known, and those of them that get probes.

use std::fs::File;
use std::sync::{Once, OnceLock};

use rocsys_config::Settings;
use rocsys_format::manifest::{Manifest, Probe, Role};
use rocsys_format::recording::Selection;
use rocsys_patch::{Binary, Bytes, LabelParts, Reason, Selector, SiteKind, Verdict};
use rustc_hash::FxHashSet;

use super::cache::CacheEntry;
use super::{Choice, verdicts};
use crate::loaded::LoadedModule;

/// A module whose functions are known.
pub struct Module {
    /// Its functions and their plan.
    pub binary: Binary,
    /// What chose among them.
    pub selector: Selector,
    judged: Vec<Verdict>,
    /// The verdicts, once it is known which functions could not be patched after all.
    settled: OnceLock<Vec<Verdict>>,
    /// For each probe, its place among the plan's functions and then its sites.
    places: Vec<u32>,
    /// How many of them come before those of coverage points.
    first_point: usize,
    /// The indices of the functions that have a coverage point with a probe.
    covered: FxHashSet<usize>,
    cache: CacheEntry,
    remembered: Once,
}

impl Module {
    /// The labels of the manifest are left empty, since most are never needed.
    pub(super) fn analyse(
        loaded: &LoadedModule,
        (file, bytes): (&File, Bytes),
        choice: &Choice,
        settings: &Settings,
    ) -> Result<(Self, Manifest), String> {
        let selector = choice.selector.clone();
        let cache = CacheEntry::new(file, selector.options, settings);
        let binary = Binary::with_debug_files(
            loaded.path.display().to_string(),
            bytes,
            &cache,
            selector.options,
            |bytes| Some(Box::new(rocsys_symbols::Image::with_contents(bytes, &loaded.path).ok()?)),
        )
        .map_err(|error| error.to_string())?;
        let mut judged = selector.judge(&binary);
        super::narrow::apply(
            &mut judged,
            &binary,
            binary.name().contains(".so"),
            &selector,
            settings,
        );
        if settings.runtimes.mpi && !settings.defaults.patches_interposers() {
            super::interposers::exclude(&mut judged, &binary);
        }
        let mut module = Self {
            binary,
            selector,
            judged,
            settled: OnceLock::new(),
            places: Vec::new(),
            first_point: 0,
            covered: FxHashSet::default(),
            cache,
            remembered: Once::new(),
        };
        let mut manifest = Manifest::default();
        if !choice.is_untimed {
            module.add_timed(&mut manifest);
            // Labels may need the debug information. Reading it later would keep the program waiting.
            if module.selector.label != LabelParts::default() || module.selector.options.loops {
                for probe in [0, module.places.len().saturating_sub(1)] {
                    module.label(probe);
                }
            }
        }
        module.first_point = module.places.len();
        if module.selector.options.coverage.is_some() {
            module.add_points(&mut manifest);
        }
        Ok((module, manifest))
    }

    fn add_timed(&mut self, manifest: &mut Manifest) {
        let (functions, sites) = (self.binary.plan().functions(), self.binary.plan().sites());
        let loops = (functions.len() as u32..).zip(sites).filter(|(_, site)| {
            site.kind() == SiteKind::Loop
                && site.is_probed()
                && self.judged[site.function as usize].is_patched()
        });
        // Its loops would have no parent.
        let mut has_loop = vec![false; functions.len()];
        loops.clone().for_each(|(_, site)| has_loop[site.function as usize] = true);
        for (index, function) in functions.iter().enumerate() {
            let Verdict::Patched(reason) = self.judged[index] else { continue };
            let is_named = matches!(reason, Reason::FunctionInclude | Reason::FunctionRestrict);
            self.places.push(index as u32);
            manifest.probes.push(Probe {
                address: function.address,
                frame_bytes: function.frame_bytes,
                stack_offset: function.entry_stack_offset,
                may_be_counted: !is_named && !has_loop[index],
                ..Probe::default()
            });
        }
        for (place, site) in loops {
            let (role, frame_bytes) =
                (Role::Loop.into(), functions[site.function as usize].frame_bytes);
            self.places.push(place);
            manifest.probes.push(Probe {
                role,
                address: site.address,
                frame_bytes,
                ..Probe::default()
            });
        }
    }

    fn add_points(&mut self, manifest: &mut Manifest) {
        let is_selected = |index: usize| !matches!(self.judged[index], Verdict::Excluded(_));
        for point in self.binary.coverage_points(&self.selector, is_selected) {
            if point.is_probed {
                self.covered.insert(self.binary.plan().sites()[point.site].function as usize);
                self.places.push((self.judged.len() + point.site) as u32);
                let (role, address, point) =
                    (Role::Point.into(), point.address, manifest.points.len() as u32);
                manifest.probes.push(Probe { role, address, point, ..Probe::default() });
            }
            manifest.points.push(point.into());
        }
    }

    /// What the linker needs.
    pub fn ids(&self, first_id: u32) -> Vec<Option<u32>> {
        let mut ids = vec![None; self.judged.len() + self.binary.plan().sites().len()];
        (first_id..).zip(&self.places).for_each(|(id, &place)| ids[place as usize] = Some(id));
        // Work has no events, so any id tells the linker that a function is wanted.
        let counted = ids.iter_mut().zip(&self.judged).filter(|it| it.1.is_patched());
        counted.filter(|_| self.selector.options.work).for_each(|(id, _)| *id = Some(0));
        ids
    }

    /// Whether the work of some function is counted.
    pub fn counts_work(&self) -> bool {
        self.selector.options.work && self.judged.iter().any(|verdict| verdict.is_patched())
    }

    /// The index in the manifest of the probe for the coverage point with this index among the sites.
    pub(crate) fn probe_of_point(&self, site: usize) -> Option<usize> {
        let place = (self.judged.len() + site) as u32;
        let found = self.places[self.first_point..].binary_search(&place);
        found.ok().map(|index| self.first_point + index)
    }

    pub(super) fn label(&self, probe: usize) -> Option<String> {
        let place = *self.places.get(probe)? as usize;
        Some(match place.checked_sub(self.judged.len()) {
            None => self.selector.label(&self.binary, place),
            Some(site) => self.selector.site_label(&self.binary, site),
        })
    }

    /// What is done with each function.
    pub fn verdicts(&self) -> &[Verdict] {
        self.settled.get().unwrap_or(&self.judged)
    }

    /// Whether the visits of the function with this index are counted.
    pub fn is_covered(&self, index: usize) -> bool {
        self.covered.contains(&index)
    }

    /// These functions, or else all, could not be patched. Only the first call counts.
    pub fn settle(&self, functions: Option<&[usize]>, reason: Reason) {
        let mut verdicts = self.judged.clone();
        let skip = |verdict: &mut Verdict| {
            if verdict.is_patched() {
                *verdict = Verdict::Skipped(reason);
            }
        };
        match functions {
            Some(functions) => functions.iter().for_each(|&index| skip(&mut verdicts[index])),
            None => verdicts.iter_mut().for_each(skip),
        }
        self.settled.get_or_init(|| verdicts);
    }

    /// Stores a new plan for the next launch. A failure costs only time then, so it is not reported.
    pub fn remember_plan(&self) {
        if self.binary.plan_is_new() {
            let store = || _ = self.cache.store(&self.binary.layout().build_id, self.binary.plan());
            self.remembered.call_once(store);
        }
    }

    pub(crate) fn selection(&self) -> Selection {
        verdicts::to_record(self.binary.plan().functions(), self.verdicts())
    }

    /// Takes over the verdicts of a run. `None` if its recording does not have them.
    pub(super) fn recall(&self, selection: &Selection) -> Option<()> {
        self.settled.set(verdicts::from_record(self.binary.plan().functions(), selection)?).ok()
    }
}
