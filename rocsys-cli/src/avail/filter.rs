//! Which tables and rows are wanted.

use super::Arguments;
use super::arguments::Pattern;
use crate::Error;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Family {
    Components,
    Settings,
    Counters,
}

impl Family {
    /// What goes before its categories.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Components => "component",
            Self::Settings => "settings",
            Self::Counters => "hw_counters",
        }
    }
}

pub struct Filter<'a> {
    arguments: &'a Arguments,
    /// Those of `--categories`.
    categories: Vec<(Family, &'static str)>,
}

impl<'a> Filter<'a> {
    pub fn new(arguments: &'a Arguments, known: &[(Family, &'static str)]) -> Result<Self, Error> {
        let mut categories = Vec::new();
        for word in arguments.categories.iter().flatten() {
            let (prefix, name) = word.split_once("::").unwrap_or(("", word));
            let name = if name.eq_ignore_ascii_case("omnitrace") { "rocprofsys" } else { name };
            let is_meant = |(family, known): &&(Family, &str)| {
                known.eq_ignore_ascii_case(name)
                    && (prefix.is_empty() || prefix.eq_ignore_ascii_case(family.prefix()))
            };
            let meant: Vec<_> = known.iter().filter(is_meant).collect();
            if meant.is_empty() {
                return Err(Error::UnknownCategory(word.clone()));
            }
            categories.extend(meant);
        }
        Ok(Self { arguments, categories })
    }

    /// The tables that were asked for, or else those of the categories, or else the settings.
    pub fn families(&self) -> impl Iterator<Item = Family> {
        let Arguments { components, settings, hw_counters, all, .. } = *self.arguments;
        let flagged = [
            (Family::Components, components),
            (Family::Settings, settings),
            (Family::Counters, hw_counters),
        ];
        let is_wanted =
            move |&(family, is_flagged): &(Family, bool)| match self.categories.is_empty() {
                _ if all || components || settings || hw_counters => all || is_flagged,
                true => family == Family::Settings,
                false => self.categories.iter().any(|&(own, _)| own == family),
            };
        flagged.into_iter().filter(is_wanted).map(|(family, _)| family)
    }

    /// Whether one of the plain patterns matches, if there are any, and none of the others.
    fn pass(&self, patterns: &[Pattern], texts: &[&str]) -> bool {
        let hits = |pattern: &Pattern| {
            texts.iter().any(|text| pattern.regex(self.arguments.ignore_case).is_match(text))
        };
        let (negated, plain): (Vec<_>, Vec<_>) =
            patterns.iter().partition(|pattern| pattern.is_negated);
        !negated.into_iter().any(hits) && (plain.is_empty() || plain.into_iter().any(hits))
    }

    /// `texts` are the row's name, and the further names and the description if they are shown.
    pub fn keeps(&self, family: Family, texts: &[&str], categories: &[&str]) -> bool {
        let is_listed = |&(own, name): &(Family, &str)| own == family && categories.contains(&name);
        (self.categories.is_empty() || self.categories.iter().any(is_listed))
            && self.pass(&self.arguments.filter, texts)
            && self.pass(&self.arguments.category_filter, categories)
            && self.pass(self.arguments.pattern.as_slice(), &[texts, categories].concat())
    }

    /// Whether rows of this category may be kept at all.
    pub fn allows(&self, family: Family, category: &'static str) -> bool {
        self.categories.is_empty() || self.categories.contains(&(family, category))
    }

    pub fn shows_advanced(&self) -> bool {
        let Arguments { advanced, all, .. } = *self.arguments;
        advanced || all || self.categories.iter().any(|&(_, name)| name == "advanced")
    }
}
