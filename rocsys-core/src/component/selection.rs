//! Components that are measured together.

use std::sync::Arc;

use rocsys_profile::{Layout, Readings};

use super::{Category, Component, Description, Error, Reader, Unavailable};
use crate::sys::fork;

/// Some components, in order. Clones share them.
#[derive(Clone, Default)]
pub struct Selection {
    components: Arc<[Arc<dyn Component>]>,
    layout: Arc<Layout>,
}

impl Selection {
    /// These components.
    pub fn new(components: impl IntoIterator<Item = Arc<dyn Component>>) -> Result<Self, Error> {
        let components: Arc<[_]> = components.into_iter().collect();
        let descriptions = components.iter().map(|component| component.describe()).collect();
        Ok(Self { components, layout: Arc::new(Layout::new(descriptions).ok_or(Error::TooMany)?) })
    }

    /// These, and then the others.
    pub fn followed_by(&self, others: &Self) -> Result<Self, Error> {
        Self::new(self.components.iter().chain(&*others.components).cloned())
    }

    /// Their descriptions, and where their readings lie.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Those for which `keep` is true.
    pub fn filtered(&self, mut keep: impl FnMut(&Description, &dyn Component) -> bool) -> Self {
        let all = self.layout.descriptions().iter().zip(&*self.components);
        let kept = all.filter(|(description, component)| keep(description, &***component));
        Self::new(kept.map(|(_, component)| component.clone())).unwrap_or_default()
    }

    /// Those that can be measured here, and the name and the reason for each of the others.
    pub fn available(&self) -> (Self, Vec<(String, Unavailable)>) {
        let mut lacking = Vec::new();
        let available = self.filtered(|description, component| {
            let note = |reason| lacking.push((description.name.clone(), reason));
            component.availability().map_err(note).is_ok()
        });
        (available, lacking)
    }

    /// Opens them for the calling thread, or gives the first that fails.
    pub fn open_all(&self) -> Result<Readers, Error> {
        let open = |(component, description): (&Arc<dyn Component>, &Description)| {
            let name = description.name.clone();
            component.open().map(Some).map_err(|reason| Error::Unavailable { name, reason })
        };
        let readers = self.components.iter().zip(self.layout.descriptions()).map(open);
        Ok(self.readers(readers.collect::<Result<_, _>>()?))
    }

    /// Opens them for the calling thread. One that fails is never valid in the readings.
    pub fn open(&self) -> Readers {
        self.readers(self.components.iter().map(|component| component.open().ok()).collect())
    }

    fn readers(&self, readers: Vec<Option<Box<dyn Reader>>>) -> Readers {
        let is_disturbed = |index: &usize| {
            let categories = &self.layout.descriptions()[*index].categories;
            [Category::HardwareCounter, Category::Timing].map(|it| categories.contains(&it))
        };
        let mut inwards = Vec::from_iter(0..readers.len());
        inwards.sort_by_key(is_disturbed);
        Readers { selection: self.clone(), readers, inwards, process: fork::generation() }
    }
}

/// A [`Selection`] that is open for one thread.
pub struct Readers {
    selection: Selection,
    readers: Vec<Option<Box<dyn Reader>>>,
    /// Their indices. Clocks and counters come last, so that they leave out the others' readings.
    inwards: Vec<usize>,
    process: u64,
}

impl Readers {
    /// Their descriptions, and where their readings lie.
    pub fn layout(&self) -> &Layout {
        self.selection.layout()
    }

    /// Updates readings that came from [`Layout::blank_readings`], for the end of a region. In the
    /// child of a `fork`, the components are first opened again.
    pub fn read(&mut self, readings: &mut Readings) {
        self.read_at(false, readings);
    }

    /// Updates the readings for the start or the end of a region, which read in opposite orders.
    #[inline]
    pub fn read_at(&mut self, is_start: bool, readings: &mut Readings) {
        if self.process != fork::generation() {
            *self = self.selection.open();
        }
        (readings.valid, readings.process) = (0, self.process);
        for turn in 0..self.inwards.len() {
            let index = self.inwards[if is_start { turn } else { self.inwards.len() - 1 - turn }];
            let reader = &mut self.readers[index];
            let places = &mut readings.values[self.selection.layout.readings_of(index)];
            let is_valid = reader.as_mut().is_some_and(|reader| reader.read(places).is_ok());
            readings.valid |= u64::from(is_valid) << index;
        }
    }
}

impl Drop for Readers {
    fn drop(&mut self) {
        // Closing them in a child could stop the counters of its parent.
        if self.process != fork::generation() {
            std::mem::forget(std::mem::take(&mut self.readers));
        }
    }
}
