//! Config files in JSON and XML: upstream's `settings`, or the sections of its presets.

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::Event;
use serde_json::{Map, Value};

/// The line, and the cause.
type Fault = (usize, String);

const MAX_DEPTH: usize = 32;
/// The settings of those paths in a preset that the rule of their section does not give.
const PRESET_PATHS: [(&str, &str); 22] = [
    ("tracing", "trace"),
    ("tracing.region", "selected_regions"),
    ("tracing.legacy", "trace_legacy"),
    ("profiling", "profile"),
    ("sampling", "use_sampling"),
    ("sampling.frequency_hz", "sampling_freq"),
    ("domains.gpu", "use_rocm_smi"),
    ("domains.gpu.metrics", "rocm_smi_metrics"),
    ("domains.gpu.sampling_rate_hz", "process_sampling_freq"),
    ("domains.gpu.ainic", "use_ainic"),
    ("domains.rocm", "use_roctracer"),
    ("domains.rocm.api_domains", "rocm_domains"),
    ("domains.rocm.group_by_queue", "rocm_group_by_queue"),
    ("domains.cpu", "use_process_sampling"),
    ("domains.cpu.metrics", "cpu_metrics"),
    ("domains.parallel.runtimes.mpi", "use_mpip"),
    ("domains.parallel.runtimes.openmp", "use_ompt"),
    ("domains.parallel.runtimes.kokkos", "use_kokkosp"),
    ("domains.parallel.runtimes.rccl", "use_rcclp"),
    ("output.path", "output_path"),
    ("output.rocpd_output", "use_rocpd"),
    ("causal", "use_causal"),
];
const SECTIONS: [(&str, &str); 4] = [
    ("tracing", "perfetto_"),
    ("sampling", "sampling_"),
    ("causal", "causal_"),
    ("domains.parallel.runtimes", "use_"),
];

fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

/// As JSON would have it, without attributes.
fn xml(text: &str) -> Result<Value, Fault> {
    let (mut reader, mut open, mut content) = (Reader::from_str(text), vec![Map::new()], 0);
    loop {
        let start = reader.buffer_position() as usize;
        let fault = |cause: &dyn ToString| {
            (line_at(text, start), format!("this is not XML: {}", cause.to_string()))
        };
        let (name, value) = match reader.read_event().map_err(|error| fault(&error))? {
            Event::Start(_) if open.len() > MAX_DEPTH => {
                return Err(fault(&"it is nested too deep"));
            }
            Event::Start(_) => {
                open.push(Map::new());
                content = reader.buffer_position() as usize;
                continue;
            }
            Event::Empty(tag) => (tag.name().as_ref().to_vec(), Value::Null),
            Event::End(tag) => (
                tag.name().as_ref().to_vec(),
                match open.pop().filter(|children| !children.is_empty()) {
                    Some(children) => children.into(),
                    None => unescape(text.get(content..start).unwrap_or_default().trim())
                        .map_err(|error| fault(&error))?
                        .into(),
                },
            ),
            Event::Eof if open.len() == 1 => return Ok(open.remove(0).into()),
            Event::Eof => return Err(fault(&"an element is not closed")),
            _ => continue,
        };
        open.last_mut().map(|parent| parent.insert(String::from_utf8_lossy(&name).into(), value));
    }
}

fn member<'a>(value: &'a Value, name: &str) -> Option<&'a Value> {
    value.as_object()?.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|it| it.1)
}

fn scalar(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => Vec::from_iter(items.iter().map(scalar)).join(","),
        Value::Object(_) => {
            member(value, "value").or(member(value, "enabled")).map_or(String::new(), scalar)
        }
        other => other.to_string(),
    }
}

/// Formulas have commas of their own.
fn value_of(name: &str, value: &Value) -> String {
    match value.as_array().filter(|_| name.to_lowercase().ends_with("metric")) {
        Some(formulas) => Vec::from_iter(formulas.iter().map(scalar)).join(";"),
        None => scalar(value),
    }
}

fn settings_in(value: &Value) -> Option<&Map<String, Value>> {
    member(value, "settings")
        .and_then(Value::as_object)
        .or_else(|| value.as_object()?.values().find_map(settings_in))
}

fn preset_name(path: &str) -> String {
    let (section, key) = path.rsplit_once('.').unwrap_or(("", path));
    let start = SECTIONS.iter().find(|it| it.0 == section).map_or("", |it| it.1);
    PRESET_PATHS
        .iter()
        .find(|it| it.0 == path)
        .map_or_else(|| format!("{start}{}", key.trim_end_matches("_sec")), |it| it.1.into())
}

/// Adds the key, the name and the value of each setting at and below `path`.
fn add_preset(path: &str, value: &Value, found: &mut Vec<[String; 3]>) {
    let (key, members) = (
        path.rsplit('.').next().unwrap_or(path),
        value.as_object().filter(|it| !it.contains_key("value")),
    );
    let mut add = |text: String| found.push([key.into(), preset_name(path), text]);
    let Some(members) = members else { return add(value_of(key, value)) };
    if key == "metrics" || key == "api_domains" {
        return add(Vec::from_iter(
            members.iter().filter(|it| scalar(it.1) == "true").map(|it| it.0.as_str()),
        )
        .join(","));
    }
    let is_on = members.get("enabled").map(scalar);
    // Upstream takes a domain that is not enabled as not mentioned.
    if is_on.as_deref() == Some("false")
        && (path.starts_with("domains") || key == "hardware_counters")
    {
        return;
    }
    is_on.filter(|_| !["hardware_counters", "parallel"].contains(&key)).into_iter().for_each(add);
    for (name, value) in members
        .iter()
        .filter(|it| !["enabled", "metadata", "description", "$schema"].contains(&it.0.as_str()))
    {
        add_preset(format!("{path}.{name}").trim_start_matches('.'), value, found);
    }
}

/// The line, the name and the value of each setting.
pub fn entries(text: &str, is_xml: bool) -> Result<Vec<(usize, String, String)>, Fault> {
    let json = || {
        serde_json::from_str(text)
            .map_err(|error| (error.line(), format!("this is not JSON: {error}")))
    };
    let (document, mut found) = (if is_xml { xml(text) } else { json() }?, Vec::new());
    match settings_in(&document) {
        // The metadata of a run has every setting, and more.
        Some(settings) => found.extend(settings.iter().filter_map(|(name, value)| {
            let is_of_a_run = member(value, "updated")
                .is_some_and(|it| scalar(it) == "false" || name.ends_with("_CONFIG_FILE"));
            (!is_of_a_run && !["command_line", "environment"].contains(&name.as_str()))
                .then(|| [name.clone(), name.clone(), value_of(name, value)])
        })),
        None if document.is_object() => add_preset("", &document, &mut found),
        None => {
            return Err((
                1,
                "it has no settings; `rocsys avail -G` writes a file to start from".into(),
            ));
        }
    }
    let line = |key: &str| {
        text.find(&if is_xml { format!("<{key}") } else { format!("\"{key}\"") })
            .map_or(1, |at| line_at(text, at))
    };
    let is_few = found.len() <= super::MAX_UNKNOWN + crate::TABLE.len();
    is_few
        .then(|| found.into_iter().map(|[key, name, value]| (line(&key), name, value)).collect())
        .ok_or((1, "it has far more entries than there are settings; name a config file".into()))
}
