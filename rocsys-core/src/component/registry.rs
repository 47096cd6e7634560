//! Finding components by name.

use std::sync::Arc;

use rocsys_text::nearest;

use super::{Component, Description, Error, Selection, built_in};

/// A set of components with distinct names.
#[derive(Clone, Default)]
pub struct Registry {
    components: Vec<(Description, Arc<dyn Component>)>,
}

impl Registry {
    /// The components of this crate.
    pub fn with_built_in() -> Self {
        let described = |component: Arc<dyn Component>| (component.describe(), component);
        Self { components: built_in::all().map(described).collect() }
    }

    /// Adds a component.
    pub fn register(&mut self, component: impl Component + 'static) -> Result<(), Error> {
        let description = component.describe();
        if !description.is_valid() {
            return Err(Error::Invalid(description.name));
        }
        if let Some(taken) = description.names().find(|name| self.position(name).is_some()) {
            return Err(Error::NameTaken(taken.to_owned()));
        }
        self.replace(component);
        Ok(())
    }

    /// Adds a component, in place of the one of its name if there is one.
    pub fn replace(&mut self, component: impl Component + 'static) {
        let entry = (component.describe(), Arc::new(component) as Arc<dyn Component>);
        match self.position(&entry.0.name) {
            Some(index) => self.components[index] = entry,
            None => self.components.push(entry),
        }
    }

    fn position(&self, name: &str) -> Option<usize> {
        let is_named = |own: &Description| own.names().any(|own| own.eq_ignore_ascii_case(name));
        self.components.iter().position(|(description, _)| is_named(description))
    }

    /// The component with this name or alias, in any letter case.
    pub fn find(&self, name: &str) -> Option<&dyn Component> {
        self.position(name).map(|index| &*self.components[index].1)
    }

    /// All components, in the order in which they were added.
    pub fn iter(&self) -> impl Iterator<Item = &dyn Component> {
        self.components.iter().map(|(_, component)| &**component)
    }

    /// The components with these names, each once.
    pub fn select(
        &self,
        names: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Selection, Error> {
        let mut chosen = Vec::new();
        for name in names {
            let name = name.as_ref();
            let known = self.components.iter().flat_map(|(description, _)| description.names());
            let unknown = || Error::Unknown { name: name.into(), nearest: nearest(name, known) };
            let index = self.position(name).ok_or_else(unknown)?;
            chosen.extend((!chosen.contains(&index)).then_some(index));
        }
        Selection::new(chosen.into_iter().map(|index| self.components[index].1.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::built_in::WallClock;

    #[test]
    fn every_built_in_name_leads_to_its_own_component() {
        let registry = Registry::with_built_in();
        for description in registry.iter().map(Component::describe) {
            for name in description.names() {
                assert_eq!(registry.find(&name.to_uppercase()).unwrap().describe(), description);
            }
        }
    }

    #[test]
    fn a_taken_name_is_refused_and_a_misspelt_one_gets_the_nearest() {
        let mut registry = Registry::with_built_in();
        assert_eq!(registry.register(WallClock), Err(Error::NameTaken("wall_clock".into())));
        let Err(Error::Unknown { nearest, .. }) = registry.select(["peek_rss"]) else { panic!() };
        assert_eq!(nearest[0], "peak_rss");
        let twice = registry.select(["wall_clock", "real_clock"]).unwrap();
        assert_eq!(twice.layout().descriptions().len(), 1);
    }
}
