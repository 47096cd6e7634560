//! Regions that are measured in the process itself, and passed on to a recording if there is one.

mod clock;
mod results;
mod thread;
mod totals;

use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

pub use results::{PathTotals, Results, reset_results, results};
use rocsys_abi::Category;
use rocsys_recorder::{FrontEnd, Recorder, Switch, Target, Value};

use self::thread::Thread;
use crate::component::{Error, Selection, Source};

/// The components beside `wall_clock`.
static SELECTION: OnceLock<Selection> = OnceLock::new();
static IS_STOPPED: AtomicBool = AtomicBool::new(false);

thread_local! {
    static THREAD: RefCell<Option<Box<Thread>>> = const { RefCell::new(None) };
}

/// `None` within another use, as when the allocator marks regions, and once the thread is ending.
#[inline(always)]
fn with_thread<T>(action: impl FnOnce(&mut Thread) -> T) -> Option<T> {
    let act = |thread: &RefCell<Option<Box<Thread>>>| {
        let mut thread = thread.try_borrow_mut().ok()?;
        Some(action(
            thread.get_or_insert_with(|| Thread::new(SELECTION.get_or_init(Selection::default))),
        ))
    };
    THREAD.try_with(act).ok().flatten()
}

/// An open region, which ends when this is dropped. It stays on its thread.
#[derive(Debug)]
#[must_use = "the region ends when this is dropped, so bind it to a name"]
pub struct Region {
    /// 0 if it is not measured.
    serial: u64,
    thread: PhantomData<*const ()>,
}

#[inline(never)]
fn begin(label: &str) -> u64 {
    with_thread(|thread| thread.begin(label)).unwrap_or(0)
}

#[inline(never)]
fn end(serial: u64) {
    with_thread(|thread| thread.end(serial));
}

/// Begins a region. Regions nest, and those with one label under one parent are merged.
///
/// ```
/// let step = rocsys_core::region("step");
/// for rank in 0..4 {
///     let _exchange = rocsys_core::region(&format!("exchange {}", rank % 2));
/// }
/// drop(step);
/// assert_eq!(rocsys_core::results().calls("exchange 1"), 2);
/// ```
#[inline]
pub fn region(label: &str) -> Region {
    Region { serial: if IS_STOPPED.load(Relaxed) { 0 } else { begin(label) }, thread: PhantomData }
}

impl Region {
    /// Under `rocsys run`, puts a value on the region's slice, as `debug.<key>`.
    ///
    /// ```
    /// let solve = rocsys_core::region("solve");
    /// solve.annotate("method", "multigrid");
    /// solve.annotate("residual", 1e-9);
    /// ```
    pub fn annotate<'a>(&self, key: &str, value: impl Into<Value<'a>>) {
        if let Some(recorder) = Recorder::find().filter(|_| self.serial != 0)
            && let Some(Some(name)) = with_thread(|thread| thread.name_of(self.serial))
        {
            recorder.annotate(Target::Region(name), key.as_bytes(), value.into());
        }
    }
}

impl Drop for Region {
    #[inline]
    fn drop(&mut self) {
        if self.serial != 0 {
            end(self.serial);
        }
    }
}

/// Has [`results`] give these components for every region, beside `wall_clock`. It must come before
/// the first region. A recording gets those that the thread reads, beside those of its own settings.
///
/// ```
/// let registry = rocsys_core::Registry::with_built_in();
/// rocsys_core::measure_regions(registry.select(["num_minor_page_faults"])?)?;
///
/// let fill = rocsys_core::region("fill");
/// std::hint::black_box(vec![1_u8; 64 << 20]);
/// drop(fill);
/// assert!(rocsys_core::results().total("num_minor_page_faults", "fill") >= Some(32.0));
/// # Ok::<(), rocsys_core::component::Error>(())
/// ```
pub fn measure_regions(selection: Selection) -> Result<(), Error> {
    let others = selection.filtered(|description, _| description.source != Source::Clock);
    if let Some((name, reason)) = others.available().1.into_iter().next() {
        return Err(Error::Unavailable { name, reason });
    }
    SELECTION.set(others).map_err(|_| Error::TooLate)
}

/// Under `rocsys run`, adds a point to the counter track of this name.
///
/// ```
/// rocsys_core::counter("residual", 1e-9);
/// ```
pub fn counter(name: &str, value: f64) {
    if let Some(recorder) = Recorder::find() {
        recorder.counter(recorder.name(name.as_bytes(), Category::USER), value);
    }
}

/// Marks that a unit of work is done, as a progress point for `rocsys causal`.
///
/// ```
/// rocsys_core::progress("step");
/// ```
pub fn progress(name: &str) {
    if let Some(recorder) = Recorder::find() {
        recorder.mark(recorder.name(name.as_bytes(), Category::CAUSAL));
    }
}

fn switch(is_on: bool) {
    IS_STOPPED.store(!is_on, Relaxed);
    if let Some(recorder) = Recorder::find() {
        recorder.switch(Switch::Process, is_on);
    }
}

/// Regions that begin from now on, on any thread, are not measured. Open ones still end.
///
/// ```
/// rocsys_core::stop();
/// drop(rocsys_core::region("warm-up"));
/// rocsys_core::start();
/// assert_eq!(rocsys_core::results().calls("warm-up"), 0);
/// ```
pub fn stop() {
    switch(false);
}

/// Undoes [`stop`].
pub fn start() {
    switch(true);
}
