//! `metadata.json`, in upstream's layout and with its names.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::PathBuf;

use rayon::prelude::*;
use rocsys_abi::fact::FactKind;
use rocsys_config::{OutputNames, Setting, Settings, TABLE};
use rocsys_format::recording::Process;
use serde_json::{Map, Value, json};

use super::profile::{File, Omitted};
use crate::error::Error;
use crate::output;
use crate::programs::ProcessPrograms;
use crate::replay::Profile;

fn number_or_text(text: &str) -> Value {
    text.trim().parse::<i64>().map_or_else(|_| text.into(), Value::from)
}

fn info(process: &Process) -> Map<String, Value> {
    let mut info: Map<_, _> = (process.info.iter())
        .map(|(name, text)| {
            (
                name.clone(),
                if name.starts_with("HW_") { number_or_text(text) } else { text.as_str().into() },
            )
        })
        .collect();
    let mut files = BTreeSet::new();
    let mapping = |line| {
        let mut fields = str::splitn(line, 6, ' ');
        let (start, end) = fields.next()?.split_once('-')?;
        let [permissions, offset, device, inode, path] =
            std::array::from_fn(|_| fields.next().unwrap_or("").trim());
        files.extend(path.starts_with('/').then_some(path));
        Some(json!({
            "load_address": start, "last_address": end, "permissions": permissions, "offset": offset,
            "device": device, "inode": number_or_text(inode), "pathname": path,
        }))
    };
    info.insert("memory_maps".into(), process.memory_map.lines().filter_map(mapping).collect());
    info.insert("memory_maps_files".into(), files.into_iter().collect());
    info
}

fn setting(setting: &Setting, settings: &Settings) -> (String, Value) {
    let typed =
        |text: &str| text.parse::<bool>().map_or_else(|_| number_or_text(text), Value::from);
    let name = format!("{}_{}", settings.defaults.key(), setting.name).to_uppercase();
    let entry = json!({
        "name": setting.name,
        "environ": name,
        "description": setting.description,
        "cmdline": [format!("--{}", setting.flag())],
        "categories": setting.categories,
        "initial": typed(setting.default),
        "value": typed(&setting.value_in(settings)),
        "updated": settings.given().contains_key(setting.name),
        "enabled": true,
    });
    (name, entry)
}

/// One file for each process that has a profile of calls. The memory map and the environment are
/// known only of the first.
pub fn write_all(
    (first, omitted): (&Process, &Omitted),
    profile: &Profile,
    profiles: &[File],
    settings: &Settings,
    names: &OutputNames,
) -> Vec<Result<PathBuf, Error>> {
    let (programs, mut paths) = (&profile.programs, BTreeMap::<u32, Vec<_>>::new());
    for File { pid, stem, path } in profiles {
        // The first lists also those of the processes that have no metadata.
        let owner = programs.process(*pid).filter(|it| !programs.shown_of(it).is_empty());
        let own = paths.entry(owner.map_or(first.pid, |it| it.pid)).or_default();
        own.extend(path.iter().map(|path| (stem.clone(), path.clone())));
    }
    // Formulas that a report adds need the run's own, so with them it could not be run again.
    let mut settings = settings.clone();
    if settings.given().contains_key("metric") {
        _ = settings.set("metric", first.settings.get("metric").map_or("", String::as_str));
    }
    let write_one = |process_programs: &ProcessPrograms| {
        let paths = paths.get(&process_programs.pid).map_or(&[][..], Vec::as_slice);
        let mut process = match process_programs.pid == first.pid {
            true => first.clone(),
            false => Process {
                command: programs.last_of(process_programs).command.clone(),
                info: first.info.clone(),
                ..Process::default()
            },
        };
        let declared = profile
            .facts
            .kept(FactKind::Metadata)
            .filter(|key| process_programs.programs.contains(&key.thread.program));
        for (key, value) in declared
            .filter_map(|key| profile.names.get(key.subject as usize)?.text.split_once('\n'))
        {
            process.info.entry(key.into()).or_insert_with(|| value.into());
        }
        let path = names.of_process(process_programs.pid).file("metadata", "json");
        output::write(path, |file| write(file, &process, &settings, paths))
    };
    programs
        .processes
        .par_iter()
        .filter(|it| !programs.shown_of(it).is_empty() && !omitted.has(it.pid))
        .map(write_one)
        .collect()
}

fn write(
    output: &mut impl Write,
    process: &Process,
    settings: &Settings,
    profiles: &[(String, PathBuf)],
) -> io::Result<()> {
    let mut table: Map<_, _> = TABLE.iter().map(|entry| setting(entry, settings)).collect();
    table.insert("command_line".into(), process.command.clone().into());
    let profiles = |extension: &str| {
        let files = profiles
            .iter()
            .filter(|(_, path)| path.extension().is_some_and(|own| own == extension));
        files
            .map(|(stem, path)| json!({"key": stem, "value": [path.to_string_lossy()]}))
            .collect::<Value>()
    };
    let metadata = json!({settings.defaults.product(): {"metadata": {
        "info": info(process),
        "settings": table,
        "output": {"text": profiles("txt"), "json": profiles("json")},
        "environment": process.environment.iter().map(|pair| json!({"key": pair.key, "value": pair.value})).collect::<Value>(),
    }}});
    serde_json::to_writer_pretty(&mut *output, &metadata)?;
    writeln!(output)
}
