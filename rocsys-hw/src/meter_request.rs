//! What the collector asks the meter to read: lines of `setting=value`, and after an empty line the counters.

use rocsys_config::Settings;
use rocsys_core::component::Selection;

use crate::{Counters, registry};

/// Lets the meter check that its readings are those that the collector expects.
fn fingerprint(selection: &Selection) -> String {
    selection.layout().blank_readings().values.len().to_string()
}

/// The request for `selection`, which has these `counters` and came from these settings.
pub fn write(selection: &Selection, counters: &Counters, settings: &Settings) -> String {
    let components: Vec<_> =
        selection.layout().descriptions().iter().map(|it| it.name.as_str()).collect();
    let lines = [
        fingerprint(selection),
        format!("timemory_components={}", components.join(",")),
        format!(
            "papi_library={}",
            counters.papi_path().map_or("none".into(), |path| path.to_string_lossy())
        ),
        format!("network_interface={}", settings.components.network_interface.trim()),
        String::new(),
        counters.to_request(),
    ];
    lines.join("\n")
}

/// `None` if the same cannot be opened in this process.
pub fn read(request: &str) -> Option<Selection> {
    let (head, counters) = request.split_once("\n\n")?;
    let (mut lines, mut settings) = (head.lines(), Settings::default());
    let expected = lines.next()?;
    for (name, value) in lines.filter_map(|line| line.split_once('=')) {
        settings.set(name, value).ok()?;
    }
    let registry = registry(&Counters::from_request(counters, &settings)?, &settings);
    registry.select(&settings.components.names.0).ok().filter(|it| fingerprint(it) == expected)
}
