//! What the collector asks the meter to read: lines of `setting=value`.

use rocsys_config::Settings;
use rocsys_core::component::Selection;
use rocsys_hw::Counters;

/// Lets the meter check that its readings are those that the collector expects.
fn fingerprint(selection: &Selection) -> String {
    let layout = selection.layout();
    format!("{} {}", layout.column_count(), layout.blank_readings().values.len())
}

/// The request for `selection`, which has these `counters` and came from these settings.
pub fn write(selection: &Selection, counters: &Counters, settings: &Settings) -> String {
    let components: Vec<_> =
        selection.layout().descriptions().iter().map(|it| it.name.as_str()).collect();
    let lines = [
        fingerprint(selection),
        format!("timemory_components={}", components.join(",")),
        format!("papi_events={}", counters.names().collect::<Vec<_>>().join(",")),
        format!("papi_multiplexing={}", settings.counters.multiplexing),
        format!(
            "papi_library={}",
            counters.papi_path().map_or("none".into(), |path| path.to_string_lossy())
        ),
        format!("network_interface={}", settings.components.network_interface.trim()),
    ];
    lines.join("\n")
}

/// `None` if the same cannot be chosen in this process.
pub(crate) fn read(request: &str) -> Option<Selection> {
    let (mut lines, mut settings) = (request.lines(), Settings::default());
    let expected = lines.next()?;
    for (name, value) in lines.filter_map(|line| line.split_once('=')) {
        settings.set(name, value).ok()?;
    }
    Some(rocsys_hw::choose(&settings).ok()?.selection)
        .filter(|selection| fingerprint(selection) == expected)
}
