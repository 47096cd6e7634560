//! Samples as slices. A frame that consecutive samples share is one slice across them all.

use std::collections::BTreeMap;
use std::io;

use rocsys_abi::Category;

use super::Timeline;
use crate::marks::{Batch, Lane, Marks, annotation};
use crate::names::Name;
use crate::sampled::{Sampled, Span};

/// Upstream's name for the slice that holds all others.
const OUTER: &str = "samples [rocprof-sys]";
const CATEGORIES: [Category; 2] = [Category::TIMER_SAMPLING, Category::OVERFLOW_SAMPLING];

struct Track {
    number: u32,
    /// The names of the open slices, from the outer one.
    open: Vec<u32>,
    /// The end of its last sample.
    last_ns: u64,
    marks: Marks,
}

impl Track {
    fn end_down_to(&mut self, depth: usize) {
        self.open
            .drain(depth.min(self.open.len())..)
            .for_each(|_| self.marks.end(self.last_ns, &[]));
    }
}

pub struct SampledSlices {
    /// The outer slice's and then every text, each once for both categories.
    names: Vec<Name>,
    /// By thread, and by the place of the category.
    tracks: BTreeMap<(u32, u32), Track>,
    annotates: bool,
    limit: u64,
    begun: u64,
}

fn annotate(sampled: &Sampled, (location, place): (u32, usize), fields: &mut Vec<u8>) {
    let Some(module) = sampled.locations[location as usize].module else { return };
    annotation::text("file", &sampled.modules[module as usize].path, fields);
    annotation::pointer("pc", sampled.locations[location as usize].address, fields);
    let frames = sampled.locations[location as usize].frames[place..].iter().rev();
    for (index, (frame, file)) in frames.filter_map(|frame| Some((frame, frame.file?))).enumerate()
    {
        let line =
            format!("{}@{}:{}", sampled.text(frame.function), sampled.text(file), frame.line);
        annotation::text(&format!("lineinfo-{index}"), &line, fields);
    }
    if place > 0 {
        annotation::unsigned("inlined", 1, fields);
    }
}

impl SampledSlices {
    pub fn new(annotates: bool, limit: u64) -> Self {
        Self { names: Vec::new(), tracks: BTreeMap::new(), annotates, limit, begun: 0 }
    }

    pub fn is_cut(&self) -> bool {
        self.begun > self.limit
    }

    fn learn_names(&mut self, sampled: &Sampled) {
        for index in self.names.len() / CATEGORIES.len()..=sampled.texts.len() {
            let text =
                index.checked_sub(1).map_or_else(|| OUTER.into(), |it| sampled.texts[it].clone());
            self.names.extend(
                CATEGORIES.map(|it| Name { text: text.clone(), category: it.name().into() }),
            );
        }
    }

    pub fn add(
        &mut self,
        timeline: &mut Timeline,
        sampled: &Sampled,
        span: &Span,
        category: Category,
    ) -> io::Result<()> {
        if self.is_cut() {
            return Ok(());
        }
        self.learn_names(sampled);
        let (thread, kind) =
            (&sampled.threads[span.key.thread as usize], u32::from(category != CATEGORIES[0]));
        let earliest_ns = span.end_ns.saturating_sub(span.tally.ns);
        let track = match self.tracks.entry((span.key.thread, kind)) {
            std::collections::btree_map::Entry::Occupied(track) => track.into_mut(),
            std::collections::btree_map::Entry::Vacant(place) => {
                let name = format!(
                    "Thread {} {}(S) {}",
                    thread.number,
                    ["", "Overflow "][kind as usize],
                    thread.tid
                );
                let (number, mut marks) =
                    (timeline.add_below_process(thread.pid, name, None)?, Marks::default());
                marks.begin(earliest_ns, kind, &[]);
                place.insert(Track { number, open: vec![kind], last_ns: earliest_ns, marks })
            }
        };
        if span.end_ns <= track.last_ns {
            return Ok(());
        }
        // Ticks are not exact, so only a gap of more than one of them is real.
        if earliest_ns.saturating_sub(track.last_ns) > span.tally.ns / span.tally.count.max(1) {
            track.end_down_to(1);
            track.last_ns = earliest_ns;
        }
        let path = sampled.path(span.key.stack);
        let name = |frame| (sampled.frame(frame).function + 1) * CATEGORIES.len() as u32 + kind;
        let shared = track.open[1..]
            .iter()
            .zip(&path)
            .take_while(|&(&open, &frame)| open == name(frame))
            .count();
        track.end_down_to(1 + shared);
        for &frame in &path[shared..] {
            track.open.push(name(frame));
            track.marks.begin_with(track.last_ns, name(frame), |fields| {
                if self.annotates {
                    annotate(sampled, frame, fields);
                }
            });
            self.begun += 1;
        }
        track.last_ns = span.end_ns;
        Ok(())
    }

    pub fn end_all(&mut self) {
        self.tracks.values_mut().for_each(|track| track.end_down_to(0));
    }

    pub fn write(&mut self, timeline: &mut Timeline) -> io::Result<()> {
        let changed = self.tracks.values_mut().filter(|track| !track.marks.is_empty());
        let batches = changed.map(|track| {
            Batch::apart(Lane::Sampled(track.number), std::mem::take(&mut track.marks))
        });
        timeline.write(&Vec::from_iter(batches), &self.names, false)
    }
}
