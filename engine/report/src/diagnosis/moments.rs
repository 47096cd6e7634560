//! Looks at a thread at single moments, beside its waits and its segments of the critical path.

use std::io;
use std::iter::Peekable;
use std::ops::Range;

use super::critical_path::Segment;
use crate::analysis::history::waits::{Wait, WaitTable, kind};
use crate::analysis::history::{Activity, Sample, Thread};
use crate::external::next_if;

/// A stretch of a thread is looked at in moments that are this part of the run apart.
const MOMENTS: u64 = 4096;

#[derive(Clone, Copy)]
pub struct Moment {
    pub time_ns: u64,
    /// The time for which it stands, and the part of that on the critical path.
    pub ns: f64,
    pub path_ns: f64,
    pub site: u32,
    pub activity: Activity,
    pub is_blocked: bool,
    pub lacks_cpu: bool,
    /// Whether chance has decided that it is among the samples.
    pub is_random: bool,
    /// Whether the thread was outside the parallel regions that it opens.
    pub is_serial: bool,
    /// Whether a later part of the path waited for a message meanwhile, or for a lock.
    pub is_late: bool,
    pub is_locked: bool,
}

/// Records that lie one after another in time.
struct Stretches<T, I: Iterator<Item = io::Result<T>>> {
    unread: Peekable<I>,
    current: Option<T>,
}

impl<T: Copy, I: Iterator<Item = io::Result<T>>> Stretches<T, I> {
    fn new(all: I) -> Self {
        Self { unread: all.peekable(), current: None }
    }

    /// The one that holds a time. The times must not fall.
    fn at(&mut self, time_ns: u64, times_ns: fn(&T) -> Range<u64>) -> io::Result<Option<T>> {
        while let Some(next) = next_if(&mut self.unread, |it| times_ns(it).start <= time_ns)? {
            self.current = Some(next);
        }
        Ok(self.current.filter(|it| times_ns(it).contains(&time_ns)))
    }
}

/// What a thread did, by its stack and by the kind of any wait that it was in.
fn settled(
    activity: Activity,
    wait: Option<u32>,
    is_on_path: bool,
    is_in_openmp: bool,
) -> Activity {
    match (wait.filter(|_| !is_on_path), activity) {
        (_, Activity::BriefWait) if wait == Some(kind::DEVICE) => Activity::Gpu,
        (Some(kind::LOCK), _) => Activity::Lock,
        (Some(kind::FORK), _) if activity != Activity::OpenMp => Activity::Idle,
        (Some(kind), _) if ![kind::BIRTH, kind::LAUNCH, kind::DEVICE].contains(&kind) => {
            Activity::Waiting
        }
        // On the path, a worker between regions is on its way into one.
        (_, Activity::Idle) if is_on_path => Activity::OpenMp,
        (_, Activity::BriefWait) if is_in_openmp => Activity::OpenMp,
        _ => activity,
    }
}

/// In the order of their times, and with only what the samples tell.
fn spread(samples: impl Iterator<Item = Sample>, step_ns: u64) -> Vec<Moment> {
    let (mut moments, mut random) = (Vec::new(), fastrand::Rng::with_seed(0));
    for Sample { from_ns, to_ns, ns, site, activity, is_blocked, .. } in samples {
        let span_ns = to_ns.saturating_sub(from_ns);
        let (count, activity) =
            ((span_ns / step_ns).clamp(1, MOMENTS), Activity::ALL[activity as usize]);
        moments.extend((0..count).map(|place| Moment {
            time_ns: from_ns.saturating_add(
                (span_ns as f64 * (place as f64 + random.f64()) / count as f64) as u64,
            ),
            ns: ns as f64 / count as f64,
            path_ns: 0.0,
            site,
            activity,
            is_blocked: is_blocked != 0,
            lacks_cpu: activity == Activity::NoCpu,
            is_random: span_ns < ns,
            is_serial: false,
            is_late: false,
            is_locked: false,
        }));
    }
    moments.sort_by_key(|it| it.time_ns);
    moments
}

/// `segments` are those of the thread, which has this number in `waits`.
pub fn of(
    samples: impl Iterator<Item = Sample>,
    (number, thread): (u32, &Thread),
    waits: &WaitTable,
    segments: impl Iterator<Item = io::Result<Segment>>,
    run_ns: &Range<u64>,
) -> io::Result<Vec<Moment>> {
    let mut moments = spread(samples, (run_ns.end.saturating_sub(run_ns.start) / MOMENTS).max(1));
    let (mut waits, mut serial) =
        (Stretches::new(waits.of_thread(number)?), Stretches::new(waits.serial_times(number)?));
    let (mut length_ns, of_wait) = (0.0, |it: &Wait| it.begin_ns..it.end_ns);
    let mut segments = Stretches::new(
        segments
            .inspect(|it| length_ns += it.as_ref().map_or(0, |it| it.to_ns - it.from_ns) as f64),
    );
    for moment in &mut moments {
        let Moment { time_ns, activity, .. } = *moment;
        let (segment, wait) =
            (segments.at(time_ns, |it| it.from_ns..it.to_ns)?, waits.at(time_ns, of_wait)?);
        moment.is_serial = serial.at(time_ns, of_wait)?.is_some();
        moment.activity = settled(
            activity,
            wait.map(|it| it.kind),
            segment.is_some(),
            thread.is_of_openmp && !moment.is_serial,
        );
        // The callers of such a wait are only inferred.
        if (activity, moment.activity) == (Activity::BriefWait, Activity::OpenMp) {
            moment.site = 0;
        }
        if let Some(segment) = segment {
            moment.path_ns = moment.ns;
            [moment.is_late, moment.is_locked] =
                [segment.late_from_ns, segment.locked_from_ns].map(|ns| time_ns >= ns);
        }
    }
    segments.unread.try_for_each(|it| it.map(drop))?;
    drop(segments);
    // A sample makes its thread late, so more than their share of them fall on the path.
    let scale = (length_ns / moments.iter().map(|it| it.path_ns).sum::<f64>()).min(1.0);
    moments.iter_mut().for_each(|it| it.path_ns *= scale);
    Ok(moments)
}
