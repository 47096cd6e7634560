//! Which code may be sped up.

use regex::Regex;
use rocsys_config::Settings;

use crate::{Code, Error};

const MAIN: &str = "%MAIN%";
/// Lines of the languages' own libraries, which compilers inline into the program's.
const SYSTEM_SOURCES: [&str; 4] = ["/usr/include/", "/include/c++/", "/usr/lib/gcc/", "/rustc/"];

/// The items of a scope. As in upstream, tabs, `;` and quotes separate them.
pub fn patterns(text: &str) -> impl Iterator<Item = &str> {
    text.split(['\t', '\n', ';', '"', '\'']).map(str::trim).filter(|item| !item.is_empty())
}

#[derive(Clone, Debug)]
struct Patterns {
    expressions: Vec<Regex>,
    has_main: bool,
}

impl Patterns {
    fn new(setting: &'static str, text: &str) -> Result<Self, Error> {
        let (main, others): (Vec<_>, Vec<_>) =
            patterns(text).partition(|it| it.eq_ignore_ascii_case(MAIN));
        let compile = |pattern: &str| {
            Regex::new(pattern).map_err(|_| Error::Pattern { setting, pattern: pattern.into() })
        };
        Ok(Self {
            expressions: others.into_iter().map(compile).collect::<Result<_, _>>()?,
            has_main: !main.is_empty(),
        })
    }

    fn is_empty(&self) -> bool {
        self.expressions.is_empty() && !self.has_main
    }

    fn matches(&self, texts: &[&str], is_main: bool) -> bool {
        self.has_main && is_main
            || self.expressions.iter().any(|it| texts.iter().any(|text| it.is_match(text)))
    }
}

#[derive(Clone, Debug)]
struct Filter {
    scope: Patterns,
    exclude: Patterns,
}

impl Filter {
    fn new(scope: (&'static str, &str), exclude: (&'static str, &str)) -> Result<Self, Error> {
        Ok(Self {
            scope: Patterns::new(scope.0, scope.1)?,
            exclude: Patterns::new(exclude.0, exclude.1)?,
        })
    }

    fn admits(&self, texts: &[&str], is_main: bool) -> bool {
        (self.scope.is_empty() || self.scope.matches(texts, is_main))
            && !self.exclude.matches(texts, is_main)
    }
}

/// The scopes and exclusions of the settings.
#[derive(Clone, Debug)]
pub struct Scope {
    binaries: Filter,
    sources: Filter,
    functions: Filter,
    excludes_defaults: bool,
}

impl Scope {
    /// Fails if one is no regular expression.
    pub fn new(settings: &Settings) -> Result<Self, Error> {
        Ok(Self {
            binaries: Filter::new(
                ("CAUSAL_BINARY_SCOPE", &settings.causal.binary_scope),
                ("CAUSAL_BINARY_EXCLUDE", &settings.causal.binary_exclude),
            )?,
            sources: Filter::new(
                ("CAUSAL_SOURCE_SCOPE", &settings.causal.source_scope),
                ("CAUSAL_SOURCE_EXCLUDE", &settings.causal.source_exclude),
            )?,
            functions: Filter::new(
                ("CAUSAL_FUNCTION_SCOPE", &settings.causal.function_scope),
                ("CAUSAL_FUNCTION_EXCLUDE", &settings.causal.function_exclude),
            )?,
            excludes_defaults: settings.causal.function_exclude_defaults,
        })
    }

    /// `is_main` says whether the file is the executable of its process.
    pub fn has_binary(&self, path: &str, is_main: bool) -> bool {
        self.binaries.admits(&[path, path.rsplit('/').next().unwrap_or(path)], is_main)
    }

    /// For code in a file that is in scope.
    pub fn has_code(&self, Code { file, line, func, dfunc, .. }: &Code, is_inlined: bool) -> bool {
        let is_internal = self.functions.scope.is_empty()
            && (dfunc.starts_with('_') && !dfunc.contains("_MOD_") || dfunc.contains("::_M"));
        let is_foreign = is_inlined
            && self.sources.scope.is_empty()
            && self.functions.scope.is_empty()
            && SYSTEM_SOURCES.iter().any(|part| file.contains(part));
        !(self.excludes_defaults && (is_internal || is_foreign))
            && self.functions.admits(&[dfunc, func], false)
            && self.sources.admits(&[file, &format!("{file}:{line}")], false)
    }

    /// Whether functions are named, which may be inlined ones.
    pub fn names_functions(&self) -> bool {
        !self.functions.scope.is_empty()
    }

    /// Whether only code with debug information can be in scope.
    pub fn names_sources(&self) -> bool {
        !self.sources.scope.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scope(values: &[(&str, &str)]) -> Result<Scope, Error> {
        let mut settings = Settings::default();
        values
            .iter()
            .for_each(|(name, value)| settings.set(&format!("causal_{name}"), value).unwrap());
        Scope::new(&settings)
    }

    #[test]
    fn exclusions_win_and_a_named_function_lifts_the_defaults() {
        let code = |dfunc: &str, line| Code {
            dfunc: dfunc.into(),
            file: "/src/a.c".into(),
            line,
            ..Code::default()
        };
        let plain = scope(&[]).unwrap();
        assert!(plain.has_binary("/bin/app", true) && !plain.has_binary("/lib/libm.so", false));
        assert_eq!(
            ["work", "_start", "v::_M_grow", "__grid_MOD_step"]
                .map(|it| plain.has_code(&code(it, 1), false)),
            [true, false, false, true]
        );
        let chosen = scope(&[
            ("binary_scope", "%MAIN%; ^libm"),
            ("function_scope", "'^_' \"work\""),
            ("source_exclude", "a.c:7$"),
        ])
        .unwrap();
        assert!(chosen.has_binary("/bin/app", true) && chosen.has_binary("/lib/libm.so", false));
        assert_eq!(
            [("work", 1), ("_start", 1), ("work", 7), ("rest", 1)]
                .map(|(it, line)| chosen.has_code(&code(it, line), false)),
            [true, true, false, false]
        );
        assert!(
            scope(&[("source_scope", "a;b(")])
                .unwrap_err()
                .to_string()
                .contains("CAUSAL_SOURCE_SCOPE has 'b('")
        );
    }
}
