//! Turns the command's name and upstream's ways of writing flags into what clap understands.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use clap::Subcommand;
use rocsys_config::{Defaults, presets};

use super::Verb;
use crate::avail;

/// Upstream's flags of one dash and two letters, which clap would read as two flags.
const TWO_LETTER_FLAGS: [(&str, &str); 6] = [
    ("-MI", "--module-include"),
    ("-ME", "--module-exclude"),
    ("-MR", "--module-restrict"),
    ("-BE", "--binary-exclude"),
    ("-SE", "--source-exclude"),
    ("-FE", "--function-exclude"),
];

/// Whose name the command has, and the verb in it. Upstream may add a version, as in `omnitrace-python-3.11`.
fn called_as() -> (Defaults, Option<String>) {
    let path = std::env::args_os().next().unwrap_or_default();
    let name = Path::new(&path).file_name().and_then(OsStr::to_str).unwrap_or_default();
    let meaning = |defaults: Defaults| match name.strip_prefix(defaults.command())? {
        "" => Some((defaults, defaults.are_upstreams().then_some("instrument"))),
        rest => Some((
            defaults,
            Some(rest.strip_prefix('-')?.split('-').next().filter(|it| Verb::has_subcommand(it))?),
        )),
    };
    [Defaults::Rocsys, Defaults::Rocprofsys, Defaults::Omnitrace]
        .into_iter()
        .find_map(meaning)
        .map_or((Defaults::Rocsys, None), |(defaults, verb)| (defaults, verb.map(str::to_owned)))
}

/// Whether a first word that is no verb starts the flags or the command of `rocsys sample`.
fn implies_sample(word: &OsStr) -> bool {
    let word = word.to_string_lossy();
    let is_own = ["-h", "--help", "-V", "--version"].contains(&&*word);
    !is_own && (word.starts_with('-') || word.contains('/'))
}

/// What stands for a word before the `--`, unless that is the word itself.
fn rewritten(verb: &str, word: &str, next: Option<&OsString>) -> Option<Vec<String>> {
    let launches = ["run", "sample"].contains(&verb);
    // Each of these letters may take a value, so clap would read the next letter as one.
    let switches = match verb {
        "causal" => "er",
        "instrument" => "eflv",
        "python" => "abF",
        _ if launches => "TPFHDSi",
        _ => "",
    };
    if let Some(letters) = word
        .strip_prefix('-')
        .filter(|it| it.len() > 1 && it.chars().all(|letter| switches.contains(letter)))
    {
        return Some(letters.chars().map(|letter| format!("-{letter}")).collect());
    }
    let (name, value) = word.split_at(word.find('=').unwrap_or(word.len()));
    let has_rate =
        || next.and_then(|it| it.to_str()?.parse().ok()).is_some_and(|rate: f64| rate > 1.0);
    let has_level = || next.and_then(|it| it.to_str()).is_some_and(|it| it.parse::<i32>().is_ok());
    Some(vec![match word {
        "-?" => "--help".into(),
        // Otherwise the level would be taken from the directory that follows.
        "-v" | "--verbose"
            if ["report", "annotate", "diff", "scale", "merge"].contains(&verb) && !has_level() =>
        {
            "--verbose=1".into()
        }
        "--sampling-cputime" | "--sampling-realtime" if has_rate() => word.replace("sampling-", ""),
        _ if launches && word.strip_prefix("--").is_some_and(presets::is_built_in) => {
            format!("--preset={}", &word[2..])
        }
        _ => format!("{}{value}", TWO_LETTER_FLAGS.iter().find(|it| it.0 == name)?.1),
    }])
}

/// The words as clap should see them.
pub fn words() -> Vec<OsString> {
    let ((defaults, verb), mut given) = (called_as(), std::env::args_os().skip(1).peekable());
    let dry_run = given.next_if(|word| word == "--dry-run");
    let sample = given.peek().is_some_and(|word| implies_sample(word)).then(|| "sample".into());
    let first = verb.or(sample).map(OsString::from).or_else(|| given.next());
    let rewrites = first.as_ref().is_some_and(|it| it == "rewrite");
    let first = first.map(|word| match word.to_str() {
        Some("profile") => "sample".into(),
        Some("rewrite") => "instrument".into(),
        _ => word,
    });
    let verb = first.as_ref().and_then(|it| it.to_str()).unwrap_or_default().to_owned();
    let mut words = Vec::from_iter(["rocsys".into()].into_iter().chain(first));
    words.extend(defaults.are_upstreams().then(|| format!("--defaults={defaults}").into()));
    words.extend(dry_run);
    let own = || std::env::args_os().skip(1).take_while(|word| word != "--");
    let names_file = own().any(|word| {
        ["-o", "--output"].iter().any(|it| word.to_string_lossy().split('=').next() == Some(it))
    });
    words.extend((rewrites && !names_file).then(|| "--output".into()));
    // A command needs no `--` in front if it comes first. Upstream's `instrument` ignores words before one.
    let is_plain = ["run", "sample", "stat", "roofline", "causal", "python"]
        .contains(&verb.as_str())
        || verb == "instrument" && std::env::args_os().all(|word| word != "--")
        // A file that is only rewritten has no arguments, so further words are misplaced flags.
        && !(rewrites && given.len() > 1);
    if is_plain && given.peek().is_some_and(|word| !word.to_string_lossy().starts_with('-')) {
        return words.into_iter().chain(["--".into()]).chain(given).collect();
    }
    while let Some(word) = given.next_if(|word| word != "--") {
        let text = word.to_string_lossy();
        // As for Python itself, all that follows a module is its own.
        if verb == "python" && text == "-m" {
            words.extend(["--".into(), word]);
            break;
        }
        // After a switch, any other word is the pattern.
        if verb == "avail"
            && ["true", "false", "on", "off"].contains(&text.to_lowercase().as_str())
            && let Some(switch) = words.last_mut().filter(|last| avail::is_switch(last))
        {
            switch.push(format!("={text}"));
            continue;
        }
        match rewritten(&verb, &text, given.peek()) {
            Some(others) => words.extend(others.into_iter().map(OsString::from)),
            None => words.push(word),
        }
    }
    words.extend(given);
    words
}
