//! Gives each frame a number in the recording, with its names.

use std::sync::Arc;

use rocsys_format::recording::{self, Location, Samples, stand_in};
use rocsys_symbols::{Image, PerfMap};
use rustc_hash::FxHashMap;

use crate::instrument::is_c_library;
use crate::python::Callee;
use crate::sample::modules::Module;
use crate::sample::unwind::Frame;

#[derive(Default)]
pub struct Locations {
    /// Each with its number in the recording, once a frame lies in it.
    modules: Vec<(Arc<Module>, Option<u32>)>,
    modules_recorded: u32,
    texts: FxHashMap<String, u32>,
    numbers: FxHashMap<Frame, u32>,
    /// The code that each process has made, and the numbers of its frames.
    generated: FxHashMap<u32, (PerfMap, FxHashMap<u64, u32>)>,
    /// By the id of the function, and the line.
    of_python: FxHashMap<(u32, u32), u32>,
    /// The name of each location's function.
    functions: Vec<u32>,
    /// By module and entry.
    unoptimised: FxHashMap<(u32, u64), bool>,
    /// Whether functions of one name share a label, as they do upstream.
    merges_namesakes: bool,
    wants_sources: bool,
}

impl Locations {
    pub fn new(merges_namesakes: bool, wants_sources: bool) -> Self {
        Self { merges_namesakes, wants_sources, ..Self::default() }
    }

    pub fn add_module(&mut self, module: Arc<Module>) {
        self.modules.push((module, None));
    }

    /// For a process that is new, or runs a new program.
    pub fn forget_generated(&mut self, pid: u32) {
        self.generated.remove(&pid);
    }

    /// The names of the functions of these locations.
    pub fn functions(&self, path: &[u32]) -> impl Iterator<Item = u32> {
        path.iter().map(|&location| self.functions[location as usize])
    }

    pub fn module(&self, number: u32) -> &Module {
        &self.modules[number as usize].0
    }

    /// A new location for a frame that is no code.
    pub fn of_label(&mut self, label: &str, unwritten: &mut Samples) -> u32 {
        let location = self.labelled(label.into(), unwritten);
        self.add(location, unwritten)
    }

    /// The line may be 0.
    pub fn of_python(&mut self, callee: &Callee, line: u32, unwritten: &mut Samples) -> u32 {
        self.of_python.get(&(callee.id, line)).copied().unwrap_or_else(|| {
            let mut location = self.labelled(callee.label.clone(), unwritten);
            location.longer_labels.clone_from(&callee.longer_labels);
            let file = (!callee.file.is_empty()).then(|| self.text(callee.file.clone(), unwritten));
            (location.frames[0].file, location.frames[0].line) = (file, line);
            let number = self.add(location, unwritten);
            *self.of_python.entry((callee.id, line)).or_insert(number)
        })
    }

    fn text(&mut self, text: String, unwritten: &mut Samples) -> u32 {
        let fresh = self.texts.len() as u32;
        *self.texts.entry(text).or_insert_with_key(|text| {
            unwritten.texts.push(text.clone());
            fresh
        })
    }

    fn add(&mut self, location: Location, unwritten: &mut Samples) -> u32 {
        self.functions.push(location.frames[0].function);
        unwritten.locations.push(location);
        self.functions.len() as u32 - 1
    }

    fn labelled(&mut self, label: String, unwritten: &mut Samples) -> Location {
        let frame = recording::Frame { function: self.text(label, unwritten), file: None, line: 0 };
        Location { frames: vec![frame], ..Location::default() }
    }

    /// Defines in `unwritten` whatever is new.
    pub fn number(&mut self, pid: u32, frame: Frame, unwritten: &mut Samples) -> u32 {
        if let Some(&number) = self.numbers.get(&frame) {
            return number;
        }
        let location = match frame {
            Frame::Generated { address } => return self.generated(pid, address, unwritten),
            Frame::StandIn(label) => self.labelled(label.into(), unwritten),
            Frame::InFile { module, address } => self.in_file(module as usize, address, unwritten),
        };
        let number = self.add(location, unwritten);
        self.numbers.insert(frame, number);
        number
    }

    pub fn stands_for(&self, number: u32, label: &'static str) -> bool {
        self.numbers.get(&Frame::StandIn(label)) == Some(&number)
    }

    fn generated(&mut self, pid: u32, address: u64, unwritten: &mut Samples) -> u32 {
        let open = || (PerfMap::new(format!("/tmp/perf-{pid}.map")), FxHashMap::default());
        let (map, numbers) = self.generated.entry(pid).or_insert_with(open);
        if let Some(&number) = numbers.get(&address) {
            return number;
        }
        // The map may name it later, so this answer is not kept.
        let Some(function) = map.function(address) else {
            return self.number(pid, Frame::StandIn(stand_in::UNKNOWN), unwritten);
        };
        numbers.insert(address, self.functions.len() as u32);
        let location = Location { address, ..self.labelled(function.label, unwritten) };
        self.add(location, unwritten)
    }

    fn in_file(&mut self, index: usize, address: u64, unwritten: &mut Samples) -> Location {
        let (module, recorded) = &mut self.modules[index];
        let number = *recorded.get_or_insert_with(|| {
            unwritten.modules.push(recording::Module {
                path: module.path.display().to_string(),
                build_id: module
                    .image
                    .as_ref()
                    .and_then(Image::build_id)
                    .unwrap_or_default()
                    .into(),
                ..recording::Module::default()
            });
            self.modules_recorded += 1;
            self.modules_recorded - 1
        });
        let module = module.clone();
        let wants_source = self.wants_sources && !is_c_library(&module.path);
        let frames = match &module.image {
            Some(image) => self.frames(image, wants_source, address, unwritten),
            None => {
                let label = format!("[{}]", module.path.file_name().unwrap_or_default().display());
                self.labelled(label, unwritten).frames
            }
        };
        let is_unoptimised = module.image.as_ref().filter(|_| wants_source).is_some_and(|image| {
            let start = image.function(address).start;
            *self.unoptimised.entry((number, start)).or_insert_with(|| image.is_unoptimised(start))
        });
        Location { module: Some(number), address, frames, is_unoptimised, ..Location::default() }
    }

    /// The C library's debug information takes over 100 ms to read, and tells its users little.
    fn frames(
        &mut self,
        image: &Image,
        wants_source: bool,
        address: u64,
        unwritten: &mut Samples,
    ) -> Vec<recording::Frame> {
        let (function, is_short) = (image.function(address), self.merges_namesakes);
        let function = self.text(if is_short { function.name } else { function.label }, unwritten);
        let mut frames = Vec::new();
        for source in wants_source.then(|| image.source(address)).into_iter().flatten().rev() {
            // The symbol's name is the one that tracing gives the function.
            let inlined =
                if is_short { source.name } else { source.label }.filter(|_| !frames.is_empty());
            frames.push(recording::Frame {
                function: inlined.map_or(function, |label| self.text(label, unwritten)),
                file: source.file.map(|file| self.text(file, unwritten)),
                line: source.line.unwrap_or(0),
            });
        }
        frames.extend(frames.is_empty().then_some(recording::Frame {
            function,
            file: None,
            line: 0,
        }));
        frames
    }
}
