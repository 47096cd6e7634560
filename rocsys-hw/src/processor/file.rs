//! The file of a processor: sections of lines `NAME = VALUE`.

use rocsys_profile::Definition;

use super::id::Id;

/// A metric, or a term that metrics share.
#[derive(Clone, Debug)]
pub struct Line {
    pub definition: Definition,
    /// The comment at its end.
    pub summary: String,
}

#[derive(Clone, Debug, Default)]
pub struct File {
    pub title: String,
    pub models: Vec<[Id; 2]>,
    pub like: Option<String>,
    /// A user's events and terms add to those of the file that it is like. Built-in ones replace them,
    /// since the next processor may give a name another code, or none.
    pub is_users: bool,
    pub libpfm4: Option<String>,
    /// Each with its terms, if the file has that section.
    pub events: Option<Vec<(String, String)>>,
    /// The other sections, by their names in upper case.
    pub sections: Vec<(String, Vec<Line>)>,
}

pub const TERMS: &str = "TERMS";
pub const TERMS_WITH_SMT: &str = "TERMS WITH SMT";

enum Place {
    Processor,
    Events,
    /// The last so many sections.
    Formulas(usize),
}

impl File {
    fn begin(&mut self, heading: &str) -> Result<Place, String> {
        let heading = heading.to_ascii_uppercase();
        let heading = Vec::from_iter(heading.split_whitespace()).join(" ");
        let names = match heading.as_str() {
            "PROCESSOR" => return Ok(Place::Processor),
            "EVENTS" => {
                self.events.get_or_insert_default();
                return Ok(Place::Events);
            }
            TERMS_WITH_SMT => vec![TERMS_WITH_SMT],
            names => names.split(' ').collect(),
        };
        for &name in &names {
            if name != TERMS_WITH_SMT && Definition::parse(&format!("{name} = 0")).is_err() {
                return Err("the name of a group has letters, digits and _".into());
            }
            if self.sections.iter().any(|it| it.0 == name) {
                return Err(format!("[{name}] has come before; join the two"));
            }
            self.sections.push((name.into(), Vec::new()));
        }
        Ok(Place::Formulas(names.len()))
    }

    fn describe(&mut self, key: &str, value: &str) -> Result<(), String> {
        match key.to_ascii_lowercase().as_str() {
            "name" => self.title = value.into(),
            "like" => self.like = Some(value.to_ascii_lowercase()),
            "libpfm4" => self.libpfm4 = Some(value.into()),
            "models" => {
                for word in value.split([' ', '\t', ',', ';']).filter(|it| !it.is_empty()) {
                    let wrong =
                        || format!("'{word}' is no model; write one as AuthenticAMD-25-10..1F");
                    self.models.push(Id::parse_range(word).ok_or_else(wrong)?);
                }
            }
            _ => {
                return Err(format!(
                    "[processor] takes name, models, like and libpfm4, but not '{key}'"
                ));
            }
        }
        Ok(())
    }

    fn add(&mut self, place: &mut Option<Place>, line: &str) -> Result<(), String> {
        let (line, summary) = line.split_once('#').unwrap_or((line, ""));
        let line = line.trim();
        if let Some(heading) = line.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
            *place = Some(self.begin(heading)?);
            return Ok(());
        }
        let pair = line.split_once('=').map(|(key, value)| (key.trim(), value.trim()));
        match (place, pair) {
            _ if line.is_empty() => {}
            (None, _) => return Err("a heading such as [processor] must come first".into()),
            (_, None) => return Err("write it as NAME = VALUE".into()),
            (Some(Place::Processor), Some((key, value))) => self.describe(key, value)?,
            (Some(Place::Events), Some((name, terms))) => {
                let terms = terms.split_whitespace().collect();
                self.events.get_or_insert_default().push((name.into(), terms));
            }
            (Some(Place::Formulas(count)), _) => {
                let definition = Definition::parse(line).map_err(|error| error.to_string())?;
                for (_, lines) in self.sections.iter_mut().rev().take(*count) {
                    if lines
                        .iter()
                        .any(|it| it.definition.name.eq_ignore_ascii_case(&definition.name))
                    {
                        return Err(format!("'{}' has come before; remove one", definition.name));
                    }
                    lines.push(Line {
                        definition: definition.clone(),
                        summary: summary.trim().into(),
                    });
                }
            }
        }
        Ok(())
    }

    /// An error has the number of its line.
    pub fn parse(text: &str) -> Result<Self, (usize, String)> {
        let (mut file, mut place) = (Self::default(), None);
        let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
        for (number, line) in (1..).zip(lines) {
            file.add(&mut place, line).map_err(|cause| (number, cause))?;
        }
        Ok(file)
    }

    /// Whether it has no `[processor]`, and so adds to the file of any.
    pub fn is_addition(&self) -> bool {
        self.title.is_empty() && self.models.is_empty() && self.like.is_none()
    }

    /// Takes what it lacks from the file that it is like. Of two lines with one name, the first holds.
    pub fn inherit(&mut self, base: Self) {
        if self.events.is_none() || self.is_users {
            self.events.get_or_insert_default().extend(base.events.into_iter().flatten());
        }
        self.libpfm4 = self.libpfm4.take().or(base.libpfm4);
        if self.title.is_empty() {
            self.title = base.title;
        }
        for (name, lines) in base.sections {
            match self.sections.iter_mut().find(|it| it.0 == name) {
                None => self.sections.push((name, lines)),
                Some(own) if self.is_users && [TERMS, TERMS_WITH_SMT].contains(&&*name) => {
                    own.1.extend(lines)
                }
                Some(_) => {}
            }
        }
    }
}
