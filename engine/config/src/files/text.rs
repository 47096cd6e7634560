//! Config files of lines: `NAME = value`, variables, and comments after `#`.

use std::collections::HashMap;
use std::env;

/// A few lines that double a variable would otherwise fill the memory.
const MAX_VALUE_BYTES: usize = 64 << 10;

pub enum Line {
    Blank,
    Setting(String, String),
    Export(String, String),
}

/// Those of one file.
#[derive(Default)]
pub struct Variables(HashMap<String, String>);

fn without_comment(text: &str) -> &str {
    let is_comment = |&(at, _): &(usize, _)| at == 0 || text[..at].ends_with(char::is_whitespace);
    text[..text.match_indices('#').find(is_comment).map_or(text.len(), |(at, _)| at)].trim()
}

fn bare(value: &str) -> &str {
    let quoted = |quote| {
        let (inside, rest) = value.strip_prefix(quote)?.split_once(quote)?;
        without_comment(rest.trim_start()).is_empty().then_some(inside)
    };
    ['"', '\''].into_iter().find_map(quoted).unwrap_or_else(|| without_comment(value))
}

fn split_name(text: &str) -> (&str, &str) {
    text.split_at(
        text.find(|it: char| !it.is_ascii_alphanumeric() && it != '_').unwrap_or(text.len()),
    )
}

impl Variables {
    fn get(&self, name: &str) -> Result<String, String> {
        let is_undefined = || {
            format!(
                "${name} is not defined; define it above, write $env:{name} for the environment's, or $$ for a $"
            )
        };
        match name.strip_prefix("env:") {
            Some(own) => {
                Ok(env::var(own).ok().or_else(|| self.0.get(name).cloned()).unwrap_or_default())
            }
            None => self.0.get(name).cloned().ok_or_else(is_undefined),
        }
    }

    fn expand(&self, mut text: &str) -> Result<String, String> {
        let mut value = String::new();
        while let Some((before, after)) = text.split_once('$')
            && value.len() <= MAX_VALUE_BYTES
        {
            let braced = after.strip_prefix('{').and_then(|it| it.split_once('}'));
            let (piece, rest) = match (braced, split_name(after)) {
                (Some((name, rest)), _) => (self.get(name)?, rest),
                (_, ("", rest)) => ("$".into(), rest.strip_prefix('$').unwrap_or(rest)),
                // These are path keys.
                (_, ("env" | "cfg", rest)) if rest.starts_with('{') => ("$".into(), after),
                (_, ("env", rest)) if rest.starts_with(':') => {
                    let (name, rest) = split_name(&rest[1..]);
                    (self.get(&format!("env:{name}"))?, rest)
                }
                (_, (name, rest)) => (self.get(name)?, rest),
            };
            value.extend([before, &piece]);
            text = rest;
        }
        Some(value + text)
            .filter(|it| it.len() <= MAX_VALUE_BYTES)
            .ok_or("the value is longer than 64 KiB; shorten it".into())
    }

    pub fn parse(&mut self, line: &str) -> Result<Line, String> {
        let line = line.trim();
        let line = line.strip_prefix("export ").map_or(line, str::trim_start);
        if without_comment(line).is_empty() {
            return Ok(Line::Blank);
        }
        let (name, value) = line
            .split_at(line.find(|it: char| it == '=' || it.is_whitespace()).unwrap_or(line.len()));
        let value =
            self.expand(bare(value.trim_start().strip_prefix('=').unwrap_or(value).trim()))?;
        let Some(variable) = name.strip_prefix('$').map(|it| it.trim_matches(['{', '}'])) else {
            return Ok(Line::Setting(name.into(), value));
        };
        let value = self.0.entry(variable.into()).or_insert(value).clone();
        Ok(variable
            .strip_prefix("env:")
            .map_or(Line::Blank, |name| Line::Export(name.into(), value)))
    }
}

/// A line that gives back this value.
pub fn line(name: &str, value: &str) -> String {
    let value = value.replace('$', "$$");
    let quote = if bare(&value) == value {
        ""
    } else if value.contains('"') {
        "'"
    } else {
        "\""
    };
    format!("{name} = {quote}{value}{quote}").trim_end().to_owned() + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(text: &str) -> Result<Vec<String>, String> {
        let mut variables = Variables::default();
        let lines =
            text.lines().map(|line| variables.parse(line)).collect::<Result<Vec<_>, _>>()?;
        Ok(lines
            .into_iter()
            .filter_map(|it| if let Line::Setting(_, value) = it { Some(value) } else { None })
            .collect())
    }

    #[test]
    fn a_line_may_be_typed_in_several_ways() {
        let text = "a = 7\na=7\n\ta\t7 # deep\n  # a = 8\na = \"7\" # it's\nexport a='7'\n$N = 7\n$N = 8\na $N\na = ${N}$env:UNSET_";
        assert_eq!(values(text).unwrap(), ["7"; 7]);
        assert!(values("a = $M").unwrap_err().contains("$M is not defined"));
    }

    #[test]
    fn any_value_comes_back() {
        for value in ["a#b", "a # b", "^f$|$g", "$env{HOME}/$cfg{X}", " \"x\" ", "'y'", ""] {
            assert_eq!(values(&line("a", value)).unwrap(), [value]);
        }
    }

    #[test]
    fn variables_that_double_are_refused() {
        let text = String::from_iter((0..64).map(|it| format!("$V{} = $V{it}$V{it}\n", it + 1)));
        assert!(values(&format!("$V0 = a\n{text}")).unwrap_err().contains("64 KiB"));
    }
}
