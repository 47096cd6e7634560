//! What the host was doing while its devices had no work.

use std::collections::{BTreeMap, BTreeSet};

use rocsys_config::Settings;
use rocsys_profile::Layout;
use rocsys_profile::description::{Description, Unit};

use crate::components::{Components, Source};
use crate::replay::{Profile, Replay};
use crate::timeline::Filter;
use crate::{Error, Recording};

/// The idle time that passed in each label itself, on the threads that launch work. It takes a further
/// reading of the recording, in which that time is a clock like any other.
pub fn host_calls_while_idle(
    recording: &Recording,
    whole: &Profile,
    settings: &Settings,
) -> Result<BTreeMap<String, u64>, Error> {
    let (mut labels, launchers) =
        (BTreeMap::<_, u64>::new(), BTreeSet::from_iter(whole.activity.launches.threads()));
    let layout = Layout::new(vec![Description::new("idle", "", Unit::Nanoseconds)]);
    let Some(layout) = layout.filter(|_| !launchers.is_empty() && whole.tail.is_none()) else {
        return Ok(labels);
    };
    let profile =
        Profile::new(Components { shown: Vec::new(), layout }, false, recording.process());
    let (mut replay, clock) =
        (Replay::new(profile, Filter::NONE, settings, 0), whole.activity.gaps.clone().into_clock());
    replay.supply_readings(recording.words(), move |time_ns, words| words.push(clock(time_ns)));
    recording.reopen()?.for_each(|record| replay.add(record));
    replay.finish(whole.last_ns);

    let profile = &replay.outputs.profile;
    for process in &profile.programs.processes {
        let launches = |number| {
            launchers.iter().any(|it| it.number == number && process.programs.contains(&it.program))
        };
        for row in profile
            .table_of(Source::Readings(0), process)
            .rows()
            .iter()
            .filter(|row| launches(row.thread))
        {
            let sum = labels.entry(row.label.to_string()).or_default();
            *sum = sum.saturating_add(row.cells[0].exclusive.sum() as u64);
        }
    }
    labels.retain(|_, ns| *ns > 0);
    Ok(labels)
}
