//! Reading components directly.

use std::ffi::{CString, c_char, c_int};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::{ptr, slice};

use rocsys_config::Settings;
use rocsys_core::component::Selection;

use super::status;
use crate::error::{Error, guarded};
use crate::text;

/// Measures components for the thread that opened it, with or without a recording.
pub struct Stopwatch {
    inner: rocsys_core::Stopwatch,
    /// The name and the unit of each value.
    columns: Vec<[CString; 2]>,
    /// Where each lies among those of `inner`, which has the operands of formulas too.
    places: Vec<usize>,
    thread: u64,
}

/// The C library gives the id of an ended thread to the next.
fn this_thread() -> u64 {
    static THREADS: AtomicU64 = AtomicU64::new(0);
    thread_local!(static NUMBER: u64 = THREADS.fetch_add(1, Relaxed));
    NUMBER.with(|&number| number)
}

impl Stopwatch {
    fn open(components: &[u8], events: &[u8]) -> Result<Self, Error> {
        let (mut settings, _) = Settings::default().with_environment()?;
        settings.set("timemory_components", &String::from_utf8_lossy(components))?;
        settings.set("papi_events", &String::from_utf8_lossy(events))?;
        (settings.metrics.groups, settings.metrics.formulas) = Default::default();
        let chosen = rocsys_hw::choose_with(&settings, crate::components::add_to)?;
        if let Some((name, reason)) = chosen.lacking_events.into_iter().next() {
            return Err(rocsys_hw::Error::Unavailable { name, reason }.into());
        }
        Self::of(&chosen.selection)
    }

    fn open_metrics(groups: &[u8], formulas: &[u8]) -> Result<Self, Error> {
        let mut settings = Settings::default();
        settings.set("metrics", &String::from_utf8_lossy(groups))?;
        settings.set("metric", &String::from_utf8_lossy(formulas))?;
        rocsys_hw::name_operands(&mut settings)?;
        let wanted = settings.metrics.groups.0.iter().chain(&settings.metrics.formulas.0);
        Self::of(&rocsys_hw::metrics_with(wanted, crate::components::add_to)?)
    }

    fn of(selection: &Selection) -> Result<Self, Error> {
        let shown = selection.layout().columns().enumerate().filter(|it| !it.1.is_operand);
        let (places, columns): (Vec<_>, Vec<_>) = shown
            .map(|(place, column)| {
                let texts = [&column.name, column.unit.name()];
                (place, texts.map(|text| CString::new(text).unwrap_or_default()))
            })
            .unzip();
        if columns.is_empty() {
            return Err(Error::NothingNamed);
        }
        Ok(Self {
            inner: rocsys_core::Stopwatch::start(selection)?,
            columns,
            places,
            thread: this_thread(),
        })
    }

    fn own(stopwatch: Option<&mut Self>) -> Result<&mut Self, Error> {
        let stopwatch = stopwatch.ok_or(Error::Null)?;
        if stopwatch.thread == this_thread() { Ok(stopwatch) } else { Err(Error::OtherThread) }
    }

    fn started(open: impl FnOnce() -> Result<Self, Error>) -> Option<Box<Self>> {
        let mut stopwatch = Box::new(guarded(open)?);
        rocsys_stopwatch_restart(Some(&mut stopwatch));
        Some(stopwatch)
    }

    fn text(stopwatch: Option<&Self>, index: usize, which: usize) -> *const c_char {
        stopwatch
            .and_then(|it| it.columns.get(index))
            .map_or(ptr::null(), |texts| texts[which].as_ptr())
    }
}

/// Opens and starts a stopwatch. The lists are as in TIMEMORY_COMPONENTS and PAPI_EVENTS, and one
/// may be null. The result is null if anything in them cannot be measured.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocsys_stopwatch_open(
    components: *const c_char,
    events: *const c_char,
) -> Option<Box<Stopwatch>> {
    // SAFETY: the caller passes null or C strings.
    let (components, events) = unsafe { (text::bytes(components), text::bytes(events)) };
    Stopwatch::started(|| Stopwatch::open(components, events))
}

/// Opens and starts a stopwatch of metrics and their events. The groups are as in METRICS, the
/// formulas as in METRIC, and one may be null. The result is null if a formula or a whole group
/// cannot be measured. A value is NaN if it divides by zero, or an event has not had a counter.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocsys_stopwatch_open_metrics(
    groups: *const c_char,
    formulas: *const c_char,
) -> Option<Box<Stopwatch>> {
    // SAFETY: the caller passes null or C strings.
    let (groups, formulas) = unsafe { (text::bytes(groups), text::bytes(formulas)) };
    Stopwatch::started(|| Stopwatch::open_metrics(groups, formulas))
}

/// How many values it gives. A component may have several.
#[unsafe(no_mangle)]
pub extern "C" fn rocsys_stopwatch_count(stopwatch: Option<&Stopwatch>) -> usize {
    stopwatch.map_or(0, |stopwatch| stopwatch.columns.len())
}

/// The name of a value, or null past the last.
#[unsafe(no_mangle)]
pub extern "C" fn rocsys_stopwatch_name(
    stopwatch: Option<&Stopwatch>,
    index: usize,
) -> *const c_char {
    Stopwatch::text(stopwatch, index, 0)
}

/// Its unit, such as "nanoseconds", "bytes" or "count", or null past the last.
#[unsafe(no_mangle)]
pub extern "C" fn rocsys_stopwatch_unit(
    stopwatch: Option<&Stopwatch>,
    index: usize,
) -> *const c_char {
    Stopwatch::text(stopwatch, index, 1)
}

/// Starts again from now.
#[unsafe(no_mangle)]
pub extern "C" fn rocsys_stopwatch_restart(stopwatch: Option<&mut Stopwatch>) -> c_int {
    status(guarded(|| Stopwatch::own(stopwatch).map(|it| it.inner.restart())).is_some())
}

/// Writes the first `count` values, measured from the start to now. It keeps running.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocsys_stopwatch_read(
    stopwatch: Option<&mut Stopwatch>,
    values: *mut f64,
    count: usize,
) -> c_int {
    let read = || {
        let Stopwatch { inner, places, .. } =
            Stopwatch::own(stopwatch.filter(|_| !values.is_null()))?;
        let measured = inner.read()?;
        // SAFETY: the caller has room for at least that many.
        let values = unsafe { slice::from_raw_parts_mut(values, count.min(places.len())) };
        values.iter_mut().zip(places).for_each(|(value, place)| *value = measured[*place]);
        Ok(())
    };
    status(guarded(read).is_some())
}

/// Frees a stopwatch. Another thread's is left open, since only that thread can close its counters.
#[unsafe(no_mangle)]
pub extern "C" fn rocsys_stopwatch_close(mut stopwatch: Option<Box<Stopwatch>>) {
    if Stopwatch::own(stopwatch.as_deref_mut()).is_err() {
        std::mem::forget(stopwatch);
    }
}
