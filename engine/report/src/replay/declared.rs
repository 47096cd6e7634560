//! The components that a program reads itself, at the start and the end of each of its regions.

use rocsys_format::recording::checkpoint::DeclaredWords;
use rocsys_profile::table::Cell;
use rocsys_profile::{Lap, Layout, NodeId, Readings};
use rustc_hash::FxHashMap;

use crate::components::Components;
use crate::names::Name;

/// What an open region has of each component: the changes in the regions within it, and then its own
/// readings so far.
#[derive(Default)]
pub struct OpenReadings(Vec<(usize, Vec<u64>)>);

impl OpenReadings {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    fn words(&mut self, component: usize) -> Option<&mut Vec<u64>> {
        self.0.iter_mut().find(|it| it.0 == component).map(|it| &mut it.1)
    }

    pub fn add(&mut self, component: usize, layout: &Layout, reading: u64) {
        match self.words(component) {
            Some(words) => words.push(reading),
            None => {
                let mut words = layout.blank_readings().values;
                words.push(reading);
                self.0.push((component, words));
            }
        }
    }
}

/// The lap of a region and its last readings, if it has those of both its ends.
fn lap_of(words: &[u64], count: usize) -> Option<(Lap, Readings, Vec<u64>)> {
    (words.len() == 3 * count).then_some(())?;
    let (inner, start, stop) = (&words[..count], &words[count..2 * count], &words[2 * count..]);
    let changes = Vec::from_iter(stop.iter().zip(start).map(|(to, from)| to.wrapping_sub(*from)));
    let own =
        Vec::from_iter(changes.iter().zip(inner).map(|(all, inner)| all.wrapping_sub(*inner)));
    let lap = Lap::from_words(&[&[1], start, &own, &vec![0; count]].concat(), count)?;
    Some((lap, Readings::from_words(&[&[1], stop].concat(), count)?, changes))
}

#[derive(Default)]
pub struct Declared {
    /// The component that each name declares, unless the run measures that itself.
    components: FxHashMap<u32, Option<usize>>,
    /// One name for each component.
    names: Vec<u32>,
    cells: FxHashMap<(usize, NodeId), Vec<Cell>>,
}

impl Declared {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    /// The index of the component that this name declares, if it is shown. The outer `None` means
    /// that the name is no declaration.
    pub fn find(
        &mut self,
        name: u32,
        names: &[Name],
        all: &mut Components,
    ) -> Option<Option<usize>> {
        if let Some(&known) = self.components.get(&name) {
            return Some(known);
        }
        let component = all.declare(&names.get(name as usize)?.text)?;
        self.names.resize(all.declared.len(), name);
        Some(*self.components.entry(name).or_insert(component))
    }

    pub fn cells(&self, component: usize, node: NodeId) -> Option<&[Cell]> {
        self.cells.get(&(component, node)).map(Vec::as_slice)
    }

    pub fn cells_mut(&mut self, component: usize, node: NodeId, all: &Components) -> &mut [Cell] {
        let blank = || vec![Cell::default(); all.declared[component].column_count()];
        self.cells.entry((component, node)).or_insert_with(blank)
    }

    /// Ends a region. `visit` gets each component's index, the index of a column, and its value.
    pub fn finish(
        &mut self,
        node: NodeId,
        (region, mut outer): (&OpenReadings, Option<&mut OpenReadings>),
        all: &Components,
        mut visit: impl FnMut(usize, usize, f64),
    ) {
        for &(component, ref words) in &region.0 {
            let layout = &all.declared[component];
            let Some((lap, stop, changes)) = lap_of(words, layout.readings_of(0).len()) else {
                continue;
            };
            let cells = self.cells_mut(component, node, all);
            layout.finish(&lap, &stop, |column, call| {
                cells[column].merge(&call);
                visit(component, column, call.inclusive.mean());
            });
            let sums = outer.as_mut().and_then(|it| it.words(component)).into_iter().flatten();
            sums.zip(changes).for_each(|(sum, change)| *sum = sum.wrapping_add(change));
        }
    }

    pub fn forget(&mut self, node: NodeId) {
        (0..self.names.len()).for_each(|component| _ = self.cells.remove(&(component, node)));
    }

    /// For when the nodes of the call tree have been numbered anew.
    pub fn forget_nodes(&mut self) {
        self.cells.clear();
    }

    /// The name of each component that has values for this node, with those.
    pub fn of_node(&self, node: NodeId) -> impl Iterator<Item = (u32, &[Cell])> {
        let names = self.names.iter().enumerate();
        names.filter_map(move |(component, &name)| Some((name, self.cells(component, node)?)))
    }

    pub fn saved(&self, open: &OpenReadings) -> Vec<DeclaredWords> {
        let saved = |(component, words): &(usize, Vec<u64>)| DeclaredWords {
            name: self.names[*component],
            words: words.clone(),
        };
        open.0.iter().map(saved).collect()
    }

    /// `None` if they make no sense.
    pub fn restore(
        &mut self,
        saved: &[DeclaredWords],
        names: &[Name],
        all: &mut Components,
    ) -> Option<OpenReadings> {
        let restored =
            |it: &DeclaredWords| Some((self.find(it.name, names, all)??, it.words.clone()));
        saved.iter().map(restored).collect::<Option<_>>().map(OpenReadings)
    }
}
