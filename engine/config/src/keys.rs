//! The keys that paths may hold.

use std::time::SystemTime;
use std::{env, fs};

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

use super::{Settings, TABLE};
use crate::defaults::PREFIXES;

/// The keys that a path may hold, and their meanings.
pub const ALL_KEYS: &[(&str, &str)] = &[
    ("%tag%", "The program's base name, without .py or .exe"),
    ("%pid%", "Its process id"),
    ("%rank%", "Its rank, as its launcher gives it, or 0"),
    ("%job%", "SLURM_JOB_ID, or 0"),
    ("%launch_time%", "The time of the launch, in TIME_FORMAT"),
    ("%env{NAME}%", "That environment variable"),
    ("%cfg{NAME}%", "That setting, with - for its commas"),
    ("%argv%", "All words of the command, with _ between them"),
    ("%args%", "The same without the first"),
    ("%argt%", "The tag, and then those"),
    ("%arg0%", "The word with that number, or nothing"),
    ("%argv_hash%", "The MD5 of %argv%. Any of those keys, and the tag, may end with _hash"),
    ("%size%", "The number of ranks, or 1"),
    ("%nid%", "The rank if there is one, and otherwise the process id"),
    ("%ppid%", "The id of the process that started rocsys"),
    ("%pgid%", "That of the process group"),
    ("%psid%", "That of the session"),
    ("%psize%", "The number of children of that parent"),
];

const SHORT_KEYS: [(char, &str); 5] =
    [('m', "argt_hash"), ('p', "pid"), ('j', "job"), ('r', "rank"), ('s', "size")];
const SIZES: [&str; 6] = [
    "OMPI_COMM_WORLD_SIZE",
    "MV2_COMM_WORLD_SIZE",
    "PMI_SIZE",
    "FLUX_JOB_SIZE",
    "SLURM_STEP_NUM_TASKS",
    "SLURM_NTASKS",
];

/// What the keys in a path stand for.
#[derive(Clone, Debug)]
pub struct Launch<'a> {
    /// The base name of the program.
    pub name: &'a str,
    /// Its process id.
    pub pid: u32,
    /// Its rank in a parallel job, or 0.
    pub rank: u32,
    /// When it was launched.
    pub time: SystemTime,
}

/// A field of this process's status, counted from the one after its name.
fn own_status(field: usize) -> Option<String> {
    Some(
        fs::read_to_string("/proc/self/stat")
            .ok()?
            .rsplit_once(") ")?
            .1
            .split(' ')
            .nth(field)?
            .into(),
    )
}

fn siblings() -> Option<String> {
    let parent = own_status(1)?;
    Some(
        fs::read_to_string(format!("/proc/{parent}/task/{parent}/children"))
            .ok()?
            .split_whitespace()
            .count()
            .to_string(),
    )
}

impl Launch<'_> {
    pub(crate) fn time_text(&self, settings: &Settings) -> String {
        let time = Timestamp::try_from(self.time).unwrap_or_default();
        settings.output.time_format.format(&ZonedDateTime::new(time, TimeZone::system()))
    }

    /// Those of the command, fit for the name of a file.
    fn words(&self, settings: &Settings) -> Vec<String> {
        let mut words = Vec::from_iter(settings.output.command_line.split_whitespace());
        if words.is_empty() {
            words.extend(settings.command.iter().map(String::as_str));
        }
        words.extend(words.is_empty().then_some(self.name));
        words
            .into_iter()
            .map(|word| word.replace('/', "_").trim_start_matches(['.', '_']).into())
            .collect()
    }

    fn key(&self, key: &str, settings: &Settings) -> Option<String> {
        let (size, inside) = (
            || SIZES.iter().find_map(|it| env::var(it).ok()),
            |start| key.strip_prefix(start)?.strip_suffix('}'),
        );
        if let Some(plain) = key
            .strip_suffix("_hash")
            .filter(|it| !it.ends_with("_hash") && (it.starts_with("arg") || *it == "tag"))
        {
            return self.key(plain, settings).map(|text| format!("{:x}", md5::compute(text)));
        }
        Some(match key {
            "tag" => {
                let first = settings.output.command_line.split_whitespace().next();
                let name = first.and_then(|word| word.rsplit('/').next()).unwrap_or(self.name);
                [".py", ".exe"]
                    .iter()
                    .find_map(|ending| name.strip_suffix(ending))
                    .unwrap_or(name)
                    .into()
            }
            "pid" => self.pid.to_string(),
            "rank" => self.rank.to_string(),
            "nid" => {
                if size().is_some() || self.rank > 0 { self.rank } else { self.pid }.to_string()
            }
            "size" => size().unwrap_or("1".into()),
            "job" => env::var("SLURM_JOB_ID").unwrap_or_else(|_| "0".into()),
            "launch_time" => self.time_text(settings),
            "ppid" => own_status(1)?,
            "pgid" => own_status(2)?,
            "psid" => own_status(3)?,
            "psize" => siblings().unwrap_or("1".into()),
            "argv" => self.words(settings).join("_"),
            "args" => self.words(settings)[1..].join("_"),
            "argt" => self.key("tag", settings)? + &self.key("args", settings)?,
            _ if key.starts_with("arg") => self
                .words(settings)
                .get(key[3..].parse::<usize>().ok()?)
                .cloned()
                .unwrap_or_default(),
            _ if key.starts_with("cfg{") => {
                let name = inside("cfg{")?;
                let name =
                    PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
                TABLE
                    .iter()
                    .find(|it| it.name.eq_ignore_ascii_case(name))?
                    .value_in(settings)
                    .replace(',', "-")
            }
            _ => env::var(inside("env{")?).unwrap_or_default(),
        })
    }

    /// What the key at the start of `text` stands for, and the rest.
    fn first_key<'t>(&self, text: &'t str, settings: &Settings) -> Option<(String, &'t str)> {
        let after = &text[1..];
        if text.starts_with('$') {
            let (key, rest) = after.split_at(after.find('}')? + 1);
            return Some((self.key(key, settings)?, rest));
        }
        let short = || {
            SHORT_KEYS.iter().find_map(|&(letter, key)| {
                let rest = after
                    .strip_prefix(letter)
                    .filter(|rest| !rest.starts_with(char::is_alphabetic))?;
                Some((self.key(key, settings)?, rest))
            })
        };
        after
            .split_once('%')
            .and_then(|(key, rest)| Some((self.key(key, settings)?, rest)))
            .or_else(short)
    }

    /// Replaces each key. Other text stays, and what a key stands for is not expanded again.
    pub fn expand(&self, mut template: &str, settings: &Settings) -> String {
        let mut text = String::new();
        while let Some((before, marked)) = template.find(['%', '$']).map(|at| template.split_at(at))
        {
            let (value, rest) = self
                .first_key(marked, settings)
                .unwrap_or_else(|| (marked[..1].into(), &marked[1..]));
            text.extend([before, &value]);
            template = rest;
        }
        text + template
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LAUNCH: Launch<'_> =
        Launch { name: "a%pid%.py", pid: 77, rank: 3, time: SystemTime::UNIX_EPOCH };

    #[test]
    fn keys_expand_once_and_other_text_stays() {
        let text =
            LAUNCH.expand("%tag%/100%/%rank%-%pid%%nothing%$5-%r.%runs", &Settings::default());
        assert_eq!(text, "a%pid%/100%/3-77%nothing%$5-3.%runs");
    }

    #[test]
    fn words_and_settings_become_parts_of_a_name() {
        let mut settings = Settings::default();
        settings.set_command(&["./bin/app", "../in", "abc"].map(String::from));
        settings.set("papi_events", "A B").unwrap();
        let text = LAUNCH.expand(
            "%argv% %args% %arg2%%arg3% %arg2_hash% $cfg{ROCPROFSYS_PAPI_EVENTS} %nid%",
            &settings,
        );
        assert_eq!(text, "bin_app_in_abc in_abc abc 900150983cd24fb0d6963f7d28e17f72 A-B 3");
        assert!(
            ALL_KEYS
                .iter()
                .all(|it| it.0.contains("cfg") || LAUNCH.expand(it.0, &settings) != it.0)
        );
    }
}
