//! The open regions of one thread.

use std::sync::Arc;

use rocsys_abi::Category;
use rocsys_profile::{Lap, Readings};
use rocsys_recorder::{FrontEnd, Name, Recorder};
use rustc_hash::FxHashMap;

use super::clock::Clock;
use super::totals::{self, Path, Paths, lock};
use crate::component::{Description, Readers, Selection, Source};

/// Stands for no node.
const TOP: usize = usize::MAX;

struct Node {
    path: Arc<Path>,
    name: Name,
    parent: usize,
    /// The region that began next, the last time that this one began, and the last time it ended.
    /// Programs repeat themselves, so this mostly spares the search.
    followers: [usize; 2],
}

/// Spares most labels a call of `memcmp`.
#[inline(always)]
fn is_same(one: &str, other: &str) -> bool {
    fn ends<const N: usize>(text: &str) -> [Option<&[u8; N]>; 2] {
        [text.as_bytes().first_chunk(), text.as_bytes().last_chunk()]
    }
    match one.len() {
        length if length != other.len() => false,
        4..8 => ends::<4>(one) == ends::<4>(other),
        8..=16 => ends::<8>(one) == ends::<8>(other),
        _ => one == other,
    }
}

struct Frame {
    serial: u64,
    node: usize,
    begin: u64,
    /// The ticks for which it was the innermost region.
    own: u64,
}

/// The components beside the clock.
struct Measuring {
    readers: Readers,
    before: Readings,
    now: Readings,
    /// One for each frame, and then spare ones.
    laps: Vec<Lap>,
    /// The index and the declaration of each component that the recording gets.
    recorded: Vec<(usize, Name)>,
}

impl Measuring {
    fn new(selection: &Selection, recorder: Option<Recorder>) -> Self {
        let blank = selection.layout().blank_readings();
        let declare = |(index, description): (usize, &Description)| {
            let declaration =
                (description.source == Source::Thread).then(|| description.to_declaration())?;
            Some((index, recorder?.name(declaration.as_bytes(), Category::USER)))
        };
        let recorded =
            selection.layout().descriptions().iter().enumerate().filter_map(declare).collect();
        Self {
            readers: selection.open(),
            before: blank.clone(),
            now: blank,
            laps: Vec::new(),
            recorded,
        }
    }

    #[inline(never)]
    fn record(&self, recorder: Recorder, region: Name) {
        for &(index, declaration) in
            self.recorded.iter().filter(|it| self.now.valid & 1 << it.0 != 0)
        {
            let readings = &self.now.values[self.readers.layout().readings_of(index)];
            recorder.add_readings(declaration, region, readings);
        }
    }

    fn read(&mut self, is_start: bool, depth: usize) {
        self.before.clone_from(&self.now);
        self.readers.read_at(is_start, &mut self.now);
        if let Some(innermost) = depth.checked_sub(1) {
            self.laps[innermost].spend(&self.before, &self.now);
        }
    }

    #[inline(never)]
    fn begin(&mut self, depth: usize) {
        if self.laps.len() == depth {
            self.laps.push(Lap::default());
        }
        self.read(true, depth);
        self.laps[depth].start(&self.now);
    }

    #[inline(never)]
    fn end(&mut self, index: usize, depth: usize, path: &Path) {
        let add = |column, call| path.add_to_column(column, &call);
        self.readers.layout().finish(&self.laps[index], &self.now, add);
        self.laps[index..depth].rotate_left(1);
    }
}

pub struct Thread {
    clock: Clock,
    recorder: Option<Recorder>,
    measuring: Option<Box<Measuring>>,
    shared: Arc<Paths>,
    nodes: Vec<Node>,
    children: FxHashMap<usize, FxHashMap<Arc<str>, usize>>,
    frames: Vec<Frame>,
    /// The node of the last event, and 1 if that was its end.
    last_event: (usize, usize),
    last_ticks: u64,
    serial: u64,
}

impl Thread {
    #[cold]
    pub fn new(selection: &Selection) -> Box<Self> {
        let shared = Arc::<Paths>::default();
        lock(&totals::THREADS).push(shared.clone());
        let recorder = Recorder::find();
        let has_components = selection.layout().column_count() > 0;
        let measuring = has_components.then(|| Measuring::new(selection, recorder));
        Box::new(Self {
            clock: Clock::get(),
            recorder,
            measuring: measuring.map(Box::new),
            shared,
            nodes: Vec::new(),
            children: FxHashMap::default(),
            frames: Vec::new(),
            last_event: (TOP, 0),
            last_ticks: 0,
            serial: 0,
        })
    }

    #[inline(always)]
    fn child(&mut self, parent: usize, label: &str) -> usize {
        let (last, edge) = self.last_event;
        let guess = self.nodes.get(last).map_or(TOP, |node| node.followers[edge]);
        match self.nodes.get(guess) {
            Some(node) if node.parent == parent && is_same(&node.path.label, label) => guess,
            _ => self.search(parent, label),
        }
    }

    #[inline(never)]
    fn search(&mut self, parent: usize, label: &str) -> usize {
        let siblings = self.children.entry(parent).or_default();
        let child = siblings.get(label).copied().unwrap_or(self.nodes.len());
        if child == self.nodes.len() {
            let columns =
                self.measuring.as_ref().map_or(0, |it| it.readers.layout().column_count());
            let path = Arc::new(Path::new(label, (parent != TOP).then_some(parent), columns));
            let name =
                self.recorder.map(|recorder| recorder.name(label.as_bytes(), Category::USER));
            siblings.insert(path.label.clone(), child);
            lock(&self.shared).push(path.clone());
            self.nodes.push(Node {
                path,
                name: name.unwrap_or_default(),
                parent,
                followers: [TOP; 2],
            });
        }
        let (last, edge) = self.last_event;
        if let Some(node) = self.nodes.get_mut(last) {
            node.followers[edge] = child;
        }
        child
    }

    #[inline(always)]
    fn tick(&mut self) -> u64 {
        let now = self.clock.ticks().max(self.last_ticks);
        if let Some(innermost) = self.frames.last_mut() {
            innermost.own += now - self.last_ticks;
        }
        self.last_ticks = now;
        now
    }

    /// Returns a number above 0, by which to end it.
    #[inline(always)]
    pub fn begin(&mut self, label: &str) -> u64 {
        let node = self.child(self.frames.last().map_or(TOP, |frame| frame.node), label);
        if let Some(measuring) = &mut self.measuring {
            measuring.begin(self.frames.len());
        }
        let begin = self.tick();
        self.serial += 1;
        self.frames.push(Frame { serial: self.serial, node, begin, own: 0 });
        self.last_event = (node, 0);
        if let Some(recorder) = self.recorder {
            recorder.push_at(self.nodes[node].name, self.clock.as_tsc(begin));
            if let Some(measuring) = &self.measuring {
                measuring.record(recorder, self.nodes[node].name);
            }
        }
        self.serial
    }

    #[inline(always)]
    fn index_of(&self, serial: u64) -> Option<usize> {
        match self.frames.last()?.serial == serial {
            true => Some(self.frames.len() - 1),
            false => self.frames.binary_search_by_key(&serial, |frame| frame.serial).ok(),
        }
    }

    pub fn name_of(&self, serial: u64) -> Option<Name> {
        Some(self.nodes[self.frames[self.index_of(serial)?].node].name)
    }

    /// Guards may be dropped in any order, so it need not be the innermost.
    #[inline(always)]
    pub fn end(&mut self, serial: u64) {
        let (now, depth) = (self.tick(), self.frames.len());
        let Some(index) = self.index_of(serial) else { return };
        let Frame { node, begin, own, .. } = self.frames[index];
        if index + 1 == depth {
            self.frames.truncate(index);
        } else {
            self.frames.remove(index);
        }
        self.last_event = (node, 1);
        let node = &self.nodes[node];
        let pop = |recorder: Recorder| recorder.pop_at(node.name, self.clock.as_tsc(now));
        match &mut self.measuring {
            None => {
                if let Some(recorder) = self.recorder {
                    pop(recorder);
                }
                node.path.add(now - begin, own, |_| {});
            }
            Some(measuring) => {
                measuring.read(false, depth);
                if let Some(recorder) = self.recorder {
                    measuring.record(recorder, node.name);
                    pop(recorder);
                }
                node.path.add(now - begin, own, |path| measuring.end(index, depth, path));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn labels_that_differ_in_any_one_byte_are_not_the_same() {
        for length in 0..20 {
            let label = "a".repeat(length);
            assert!(super::is_same(&label, &label.clone()));
            for index in 0..length {
                let other = format!("{}b{}", &label[..index], &label[index + 1..]);
                assert!(
                    !super::is_same(&label, &other) && !super::is_same(&label, &label[..index])
                );
            }
        }
    }
}
