//! The place in the program that a call path comes down to.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;
use rocsys_text::{printable, shortened};
use serde::{Deserialize, Serialize};

use crate::sampled::lines::is_of_the_system;
use crate::sampled::{Sampled, is_start_up};
use crate::units::NAME_WIDTH;

const MAX_CALLERS: usize = 3;
/// The containers of C++ and Rust, by how their names start. They are compiled into the program.
const OF_LANGUAGES: [&str; 8] =
    ["std::", "__gnu_cxx::", "alloc::", "core::", "<alloc::", "<std::", "<core::", "__rust"];

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CallSite {
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// From the innermost.
    pub callers: Vec<String>,
}

impl CallSite {
    /// The innermost line that is the user's to change, or else the innermost function.
    pub fn of(stacks: &Sampled, stack: u32) -> Self {
        let frames = stacks.locations_of(stack).flat_map(|location| {
            let location = &stacks.locations[location as usize];
            let module = location.module.map_or("", |it| &stacks.modules[it as usize].path);
            location.frames.iter().rev().map(move |frame| (module, frame))
        });
        let frames = Vec::from_iter(frames);
        let name = |place: usize| &**stacks.text(frames[place].1.function);
        let file = |place: usize| {
            frames[place].1.file.filter(|_| frames[place].1.line > 0).map(|it| &**stacks.text(it))
        };
        let is_plain = |&place: &usize| !OF_LANGUAGES.iter().any(|it| name(place).starts_with(it));
        let is_own = |&place: &usize| {
            file(place).is_some_and(|it| !is_of_the_system(it))
                && !is_of_the_system(frames[place].0)
        };
        let plain = || (0..frames.len()).filter(is_plain);
        let place = plain().find(is_own).or(plain().next()).unwrap_or(0);
        let callers =
            plain().filter(|&it| it > place).map(name).filter(|it| !is_start_up(it)).dedup();
        Self {
            function: name(place).into(),
            file: file(place).map(str::to_owned),
            line: file(place).map(|_| frames[place].1.line),
            callers: callers.take(MAX_CALLERS).map(str::to_owned).collect(),
        }
    }

    /// Without its callers.
    pub fn alone(&self) -> Self {
        Self { callers: Vec::new(), ..self.clone() }
    }

    pub fn passes_through(&self, function: &str) -> bool {
        self.function == function || self.callers.iter().any(|it| it == function)
    }
}

/// As in `solve (heat.c:25) < main`.
impl Display for CallSite {
    fn fmt(&self, output: &mut Formatter<'_>) -> fmt::Result {
        let mut text = shortened(&self.function, NAME_WIDTH).into_owned();
        if let Some((file, line)) = self.file.as_ref().zip(self.line) {
            // The label of a module of Python has its file already.
            let file = file.rsplit('/').next().unwrap_or_default();
            text = format!("{} ({file}:{line})", text.trim_end_matches(&format!(" ({file})")));
        }
        for caller in &self.callers {
            if text.chars().count() + caller.chars().count() > NAME_WIDTH + NAME_WIDTH / 3 {
                break;
            }
            text += &format!(" < {caller}");
        }
        output.write_str(&printable(&text))
    }
}
