//! Finds the secrets in a command, whose words may be scripts, headers or URLs.

use std::ops::Range;

use super::{MASK, is_secret};

/// How the tokens of common services start.
const TOKEN_PREFIXES: &[&str] = &[
    "ghp_",
    "gho_",
    "ghu_",
    "ghs_",
    "ghr_",
    "github_pat_",
    "glpat-",
    "xoxb-",
    "xoxp-",
    "sk-",
    "sk_live_",
    "hf_",
    "AKIA",
    "ASIA",
    "AIza",
    "eyJ",
    "npm_",
    "pypi-",
];
const SHORTEST_TOKEN: usize = 20;
/// Programs, by how their names start, with a short option that takes a password.
const SHORT_OPTIONS: &[(&str, &str)] = &[
    ("mysql", "-p"),
    ("mariadb", "-p"),
    ("sshpass", "-p"),
    ("mongo", "-p"),
    ("7z", "-p"),
    ("redis-", "-a"),
    ("curl", "-u"),
    ("curl", "--user"),
    ("zip", "-P"),
    ("unzip", "-P"),
    ("ldap", "-w"),
    ("ipmitool", "-P"),
    ("sqlcmd", "-P"),
];

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-.".contains(&byte)
}

/// Each run of the characters of names.
fn names(text: &str) -> impl Iterator<Item = Range<usize>> {
    let runs = text.as_bytes().chunk_by(|&a, &b| is_in_name(a) == is_in_name(b));
    let ranges = runs.scan(0, |end, run| Some(std::mem::replace(end, *end + run.len())..*end));
    ranges.filter(|range| is_in_name(text.as_bytes()[range.start]))
}

/// The value that starts here: what is in quotes, or else all up to one of the `ends`.
fn value_at(text: &str, start: usize, ends: &[char]) -> Range<usize> {
    let (start, ends) = match text[start..].chars().next() {
        Some('"') => (start + 1, &['"'][..]),
        Some('\'') => (start + 1, &['\''][..]),
        _ => (start, ends),
    };
    start..text[start..].find(ends).map_or(text.len(), |len| start + len)
}

/// The value that follows a name, if the name has one.
fn value_after(text: &str, name: &Range<usize>) -> Option<Range<usize>> {
    const QUOTES: [char; 2] = ['"', '\''];
    let rest = text[name.end..].trim_start_matches(QUOTES);
    let start_of = |value: &str| text.len() - value.trim_start().len();
    if let Some(value) = rest.strip_prefix('=') {
        let ends: &[char] = match text[..name.start].chars().next_back() {
            // A word of its own may hold any character.
            None => &[],
            Some('?' | '&') => &['&', ' ', '"', '\''],
            Some(_) => &[' ', '\n', '"', '\''],
        };
        Some(value_at(text, start_of(value), ends))
    } else if let Some(value) = rest.strip_prefix(':').filter(|it| !it.starts_with([':', '/'])) {
        Some(value_at(text, start_of(value), &['\n', '"', '\'']))
    } else {
        let is_option = text[name.clone()].starts_with('-') && rest.starts_with(' ');
        (is_option && !rest.trim_start().starts_with('-'))
            .then(|| value_at(text, start_of(rest), &[' ', '\n', '"', '\'']))
    }
}

/// What comes before the host in the URL whose scheme ends here.
fn login_after(text: &str, scheme_end: usize) -> Option<Range<usize>> {
    let rest = text[scheme_end..].strip_prefix("://")?;
    let authority = rest.split(['/', ' ', '"', '\'']).next()?;
    Some(scheme_end + 3..scheme_end + 3 + authority.rfind('@')?)
}

fn looks_like_token(name: &str) -> bool {
    let has = |is_of_kind: fn(&u8) -> bool| name.as_bytes().iter().any(is_of_kind);
    name.len() >= SHORTEST_TOKEN
        && TOKEN_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        && (has(u8::is_ascii_uppercase) || has(u8::is_ascii_digit) && !name[5..].contains('_'))
}

/// One word, or the value of a variable, with its secrets masked.
pub fn masked_text(text: &str) -> String {
    if text.contains("PRIVATE KEY-----") {
        return MASK.into();
    }
    let (mut masked, mut done) = (String::new(), 0);
    for name in names(text) {
        let word = &text[name.clone()];
        let secret = match () {
            _ if name.start < done => None,
            _ if looks_like_token(word) => Some(name.clone()),
            // The check of the name alone keeps the search for values linear.
            _ if is_secret(word, MASK) => {
                value_after(text, &name).filter(|it| is_secret(word, &text[it.clone()]))
            }
            _ => login_after(text, name.end),
        };
        if let Some(secret) = secret {
            masked.extend([&text[done..secret.start], MASK]);
            done = secret.end;
        }
    }
    masked + &text[done..]
}

/// A command with its secrets masked.
pub fn masked_command(words: &[String]) -> Vec<String> {
    let (mut short_options, mut masked) = (Vec::new(), Vec::new());
    for (index, word) in words.iter().enumerate() {
        let before = index.checked_sub(1).map_or("", |it| &words[it]);
        let is_option = before.starts_with('-') && before.bytes().all(is_in_name);
        let is_value = short_options.contains(&before) || is_option && is_secret(before, word);
        let attached = short_options.iter().find(|&it| word.len() > 2 && word.get(..2) == Some(it));
        masked.push(match attached {
            _ if is_value && !word.starts_with("--") => MASK.into(),
            Some(option) => format!("{option}{MASK}"),
            None => masked_text(word),
        });
        // The program may follow a launcher.
        let name = word.rsplit('/').next().unwrap_or_default();
        let is_new = |it: &&(&str, &str)| name.starts_with(it.0) && !short_options.contains(&it.1);
        short_options.extend(Vec::from_iter(SHORT_OPTIONS.iter().filter(is_new).map(|it| it.1)));
    }
    masked
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The words have `|` between them.
    fn masked(command: &str) -> String {
        masked_command(&Vec::from_iter(command.split('|').map(String::from))).join("|")
    }

    #[test]
    fn the_values_that_look_like_secrets_go_and_the_rest_of_the_command_stays() {
        for command in [
            "app|--password=<a b&c>|--steps=5",
            "app|--db-password|<1234>|-v",
            "java|-Ddb.password=<x>|-Dfs.s3a.accessKey=<x>|Main",
            "env|GH_PAT=<abc>|HF_TOKEN=<abc>|app",
            "wget|https://<me:x@y>@example.org/a@b?sv=1&sig=<a%2Fb>&se=2",
            "curl|-H|Authorization: <Bearer abc>|-u|<me:x>|-d|{\"api_key\": \"<abc>\", \"n\": 1}",
            "sh|-c|app --token <abc> -n 2 && PGPASSWORD='<a b>' psql --password=<x> db",
            "srun|/usr/bin/mysql|-p<x>|db",
            "app|<ghp_0123456789abcdefABCDEF>|<eyJhbGciOiJIUzI1NiJ9.e30.c2ln>",
            "app|<-----BEGIN RSA PRIVATE KEY-----\nabc>",
        ] {
            let pieces = Vec::from_iter(command.split(['<', '>']));
            let shown = Vec::from_iter(pieces.iter().step_by(2).copied()).join(MASK);
            assert_eq!(masked(&pieces.concat()), shown);
        }
    }

    #[test]
    fn the_arguments_of_ordinary_programs_stay() {
        for command in [
            "lmp|-in|in.melt|-var|pass|2|-p|2x2",
            "train|--max-tokens=512|--tokenizer|bert|--pass|2|--key=3|--key-file=/etc/k",
            "mpirun|-np|4|--mca|btl|self,vader|./hf_solver_double_precision|--bypass=all",
            "git|clone|https://example.org/@me/é|--password|--stdin|std::key::get",
        ] {
            assert_eq!(masked(command), command);
        }
    }

    #[test]
    fn any_text_is_taken() {
        let (pieces, mut random) = (
            ["key", "=", ":", "//", "@", "'", "\"", " ", "é", "-", "sk-", "?"],
            fastrand::Rng::with_seed(1),
        );
        for _ in 0..20_000 {
            let text: String =
                (0..random.usize(..12)).map(|_| pieces[random.usize(..12)]).collect();
            assert!(masked_text(&text).len() <= 3 * text.len());
        }
    }
}
