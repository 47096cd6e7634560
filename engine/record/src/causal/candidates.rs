//! Works out which function or line each stretch of code counts as, when a sample first meets it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::Path;

use rocsys_abi::causal::{MAX_CANDIDATES, Map, Verdict};
use rocsys_causal::{Code, Run, Scope, Selection};
use rocsys_config::{CausalMode, Settings};
use rocsys_symbols::{Image, SimpleRule, SourceFrame};
use rustc_hash::FxHashMap;

use crate::procfs;
use crate::sample::{Modules, Owner, Region, Space};

/// An address that the map lacks.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Question {
    pub pid: u32,
    pub space: u32,
    /// `None` if the process has closed a library.
    pub address: Option<u64>,
}

pub struct Candidates {
    scope: Scope,
    is_by_line: bool,
    modules: Modules,
    /// Each with its process.
    spaces: FxHashMap<u32, (u32, Space)>,
    rows: BTreeMap<(u32, u64), Verdict>,
    numbers: FxHashMap<String, u32>,
    /// By their numbers, with their names.
    pub all: Vec<(String, Selection)>,
    /// Of the files that are in scope.
    pub builds: BTreeMap<String, String>,
    /// Whether any code in those had a source line.
    pub has_lines: bool,
    /// Whether code was left out for lack of room.
    pub is_full: bool,
}

/// What tells one build of a file from the next.
fn build_of(path: &Path, image: &Image) -> String {
    let id = image.build_id().map(crc32fast::hash);
    format!("{:08x}", id.unwrap_or_else(|| crc32fast::hash(&fs::read(path).unwrap_or_default())))
}

/// Keeps the runs of this command whose files are still the same.
pub fn keep_comparable(runs: &mut Vec<Run>, command: &[String]) {
    let mut on_disk = FxHashMap::default();
    let read = |path: &Path| Some(build_of(path, &Image::open(File::open(path).ok()?, path).ok()?));
    runs.retain(|run| {
        let mut is_same = |(path, build): (&String, &String)| {
            on_disk.entry(path.clone()).or_insert_with(|| read(path.as_ref())).as_ref()
                == Some(build)
        };
        run.command == command && run.builds.iter().all(&mut is_same)
    });
}

impl Candidates {
    pub fn new(settings: &Settings, scope: Scope) -> Self {
        let (spaces, rows, numbers, all, builds, has_lines, is_full) = Default::default();
        let is_by_line = settings.causal.mode == CausalMode::Line;
        Self {
            scope,
            is_by_line,
            modules: Modules::new(),
            spaces,
            rows,
            numbers,
            all,
            builds,
            has_lines,
            is_full,
        }
    }

    pub fn needs_lines(&self) -> bool {
        self.is_by_line || self.scope.names_sources()
    }

    fn number(&mut self, selection: Selection) -> Option<u32> {
        let name = selection.name();
        if !self.numbers.contains_key(&name) && self.all.len() < MAX_CANDIDATES {
            self.numbers.insert(name.clone(), self.all.len() as u32);
            self.all.push((name.clone(), selection));
        }
        self.is_full |= self.all.len() == MAX_CANDIDATES;
        self.numbers.get(&name).copied()
    }

    /// The number of what an earlier run has sampled, if this one may speed that up.
    pub fn recall(&mut self, selection: Selection) -> Option<u32> {
        let is_wanted = (selection.symbol_address == 0) == self.is_by_line
            && self
                .scope
                .has_binary(&selection.info.binary, !selection.info.binary.contains(".so"))
            && self.scope.has_code(&selection.info, false);
        is_wanted.then(|| self.number(selection))?
    }

    /// The innermost function or line at this address that is in scope. An inlined function counts
    /// as its caller, unless lines are wanted or the scope names it.
    fn select(&mut self, image: &Image, binary: &str, address: u64) -> Option<u32> {
        let function = image.function(address);
        let place = if self.is_by_line || self.scope.names_functions() || self.scope.names_sources()
        {
            address
        } else {
            function.start
        };
        let frames = image.source(place);
        self.has_lines |= frames.iter().any(|frame| frame.line.is_some());
        let code = |frame: Option<&SourceFrame>| {
            let names = frame.and_then(|it| it.name.as_ref().zip(it.label.as_ref()));
            let (name, label) = names.unwrap_or((&function.name, &function.label));
            let (file, address) = (
                frame.and_then(|it| it.file.clone()).unwrap_or_default(),
                if self.is_by_line { address } else { function.start },
            );
            Code {
                address,
                line: frame.and_then(|it| it.line).unwrap_or(0),
                file,
                func: name.clone(),
                dfunc: label.clone(),
                binary: binary.into(),
            }
        };
        let mut codes = Vec::from_iter(frames.iter().map(|it| code(Some(it))));
        let real = codes.pop().unwrap_or_else(|| code(None));
        codes.retain(|_| self.is_by_line || self.scope.names_functions());
        let mut all = codes.into_iter().map(|it| (it, true)).chain([(real, false)]);
        let (info, _) = all.find(|(code, is_inlined)| {
            (!self.is_by_line || code.line > 0) && self.scope.has_code(code, *is_inlined)
        })?;
        let symbol_address = if self.is_by_line { 0 } else { function.start.max(1) };
        self.number(Selection { address: info.address, symbol_address, info })
    }

    /// The verdicts on the function around an address, each with its start, and then its end.
    fn judge(
        &mut self,
        pid: u32,
        region: &Region,
        address: u64,
    ) -> Option<(Vec<(u64, Verdict)>, u64)> {
        let module = region.module.as_ref()?;
        let (image, binary) = (module.image.as_ref()?, module.path.to_string_lossy());
        // Once the main thread has ended, only the others have the link.
        let link = |tid: u32| fs::read_link(format!("/proc/{tid}/exe")).ok();
        let executable = link(pid)
            .or_else(|| procfs::threads(pid).into_iter().find_map(link))
            .unwrap_or_default();
        let is_main = executable.to_string_lossy().trim_end_matches(" (deleted)") == binary;
        let is_in_scope = module.owner == Owner::Program && self.scope.has_binary(&binary, is_main);
        if is_in_scope {
            self.builds.entry(binary.to_string()).or_insert_with(|| build_of(&module.path, image));
        }
        let by_line = is_in_scope && (self.needs_lines() || self.scope.names_functions());
        let outline = image.outline(address.wrapping_sub(region.bias), by_line);
        let verdict =
            |(start, rule): (u64, Option<SimpleRule>)| {
                let candidate = is_in_scope
                    .then(|| self.select(image, &binary, start))
                    .flatten()
                    .map(Verdict::Candidate);
                let frame = rule.map(|SimpleRule { is_from_bp, offset, saved_bp }| {
                    Verdict::Frame { is_from_bp, offset, saved_bp }
                });
                (start.wrapping_add(region.bias), candidate.or(frame).unwrap_or(Verdict::End))
            };
        let mut verdicts = Vec::from_iter(outline.stretches.into_iter().map(verdict));
        verdicts.dedup_by_key(|it| it.1);
        Some((verdicts, outline.end.wrapping_add(region.bias)))
    }

    fn verdict(&self, space: u32, address: u64) -> Verdict {
        self.rows
            .range((space, 0)..=(space, address))
            .next_back()
            .map_or(Verdict::Unknown, |(_, &it)| it)
    }

    /// Forgets the code that is no longer where it was.
    fn review(&mut self, pid: u32, space: u32) {
        let Some((_, layout)) = self.spaces.get_mut(&space) else { return };
        let before = std::mem::replace(layout, Space::new(pid));
        layout.scan(pid, &mut self.modules);
        let identity = |layout: &Space, address| {
            layout.find(address).map(|it| (it.bias, it.module.as_ref().map(|module| module.number)))
        };
        for (&(_, address), verdict) in self.rows.range_mut((space, 0)..=(space, u64::MAX)) {
            if identity(&before, address) != identity(layout, address) {
                *verdict = Verdict::Unknown;
            }
        }
    }

    fn look_up(&mut self, &Question { pid, space, address }: &Question) {
        let Some(address) = address else { return self.review(pid, space) };
        if self.verdict(space, address) != Verdict::Unknown {
            return;
        }
        let (_, layout) = self.spaces.entry(space).or_insert_with(|| (pid, Space::new(pid)));
        if layout.find(address).is_none() {
            layout.scan(pid, &mut self.modules);
        }
        let judged =
            layout.find(address).cloned().and_then(|region| self.judge(pid, &region, address));
        // Code that was made at run time has no bounds, so its whole page gets one answer.
        let (verdicts, end) = judged.unwrap_or((
            vec![(address & !0xfff, Verdict::End)],
            (address | 0xfff).saturating_add(1),
        ));
        self.rows.entry((space, end)).or_insert(Verdict::Unknown);
        self.rows.extend(verdicts.into_iter().map(|(start, verdict)| ((space, start), verdict)));
    }

    /// Only the latest space of a process that still runs can be asked about again.
    fn forget_old_spaces(&mut self) {
        let mut latest = FxHashMap::default();
        self.spaces.iter().for_each(|(&space, &(pid, _))| {
            _ = latest.entry(pid).and_modify(|it: &mut u32| *it = space.max(*it)).or_insert(space)
        });
        self.spaces.retain(|space, (pid, _)| latest[pid] == *space && !procfs::has_ended(*pid));
        self.rows.retain(|(space, _), _| self.spaces.contains_key(space));
    }

    pub fn answer(&mut self, questions: &BTreeSet<Question>, map: &Map) {
        let known_spaces = self.spaces.len();
        questions.iter().for_each(|question| self.look_up(question));
        self.modules.fresh.clear();
        if self.spaces.len() > known_spaces {
            self.forget_old_spaces();
        }
        self.is_full |= self.rows.len() > Map::MAX_ROWS;
        map.publish(self.rows.iter().map(|(&place, &verdict)| (place, verdict)));
    }
}
