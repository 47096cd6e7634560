//! Reading components directly.

use rocsys_profile::Evaluator;
use rocsys_profile::{Lap, Layout, Readings};

use crate::component::{Error, Readers, Selection, Unavailable};

/// Measures some components on the calling thread, from a start to now.
///
/// ```
/// let selection = rocsys_core::Registry::with_built_in().select(["wall_clock", "thread_cpu_clock"])?;
/// let mut stopwatch = rocsys_core::Stopwatch::start(&selection)?;
/// std::thread::sleep(std::time::Duration::from_millis(20));
/// let &[wall_ns, cpu_ns] = stopwatch.read()? else { unreachable!() };
/// assert!(wall_ns >= 20e6 && cpu_ns < wall_ns);
/// # Ok::<(), rocsys_core::component::Error>(())
/// ```
pub struct Stopwatch {
    readers: Readers,
    now: Readings,
    lap: Lap,
    values: Vec<f64>,
    evaluator: Evaluator,
}

impl Stopwatch {
    /// Opens the components and starts.
    pub fn start(selection: &Selection) -> Result<Self, Error> {
        let (now, columns) =
            (selection.layout().blank_readings(), selection.layout().column_count());
        let mut lap = Lap::default();
        lap.start(&now);
        let (values, evaluator) =
            (vec![0.0; columns], Evaluator::new(selection.layout().columns()));
        let mut stopwatch = Self { readers: selection.open_all()?, now, lap, values, evaluator };
        stopwatch.restart();
        Ok(stopwatch)
    }

    /// The components, whose columns say what the values are.
    pub fn layout(&self) -> &Layout {
        self.readers.layout()
    }

    /// Starts again from now.
    pub fn restart(&mut self) {
        self.readers.read_at(true, &mut self.now);
        self.lap.start(&self.now);
    }

    /// The value of each column since the start, in nanoseconds, bytes or the like. That of a formula
    /// is NaN if it divides by zero, or if one of its events has not had a counter.
    pub fn read(&mut self) -> Result<&[f64], Error> {
        self.read_with_layout().map(|(_, values)| values)
    }

    /// Reads as [`Stopwatch::read`] does, and gives each value that there is with its name.
    pub fn read_named(&mut self) -> Result<impl Iterator<Item = (&str, f64)>, Error> {
        let (layout, values) = self.read_with_layout()?;
        let all = layout.columns().zip(values).filter(|it| !it.0.is_operand && !it.1.is_nan());
        Ok(all.map(|(column, &value)| (column.name.as_str(), value)))
    }

    pub(super) fn read_with_layout(&mut self) -> Result<(&Layout, &[f64]), Error> {
        self.readers.read(&mut self.now);
        let layout = self.readers.layout();
        self.values.fill(f64::NAN);
        layout.finish(&self.lap, &self.now, |column, call| {
            self.values[column] = call.inclusive.mean()
        });
        let has_failed = |&index: &usize| {
            self.values[layout.columns_of(index)].iter().any(|value| value.is_nan())
        };
        match (0..layout.descriptions().len()).find(has_failed) {
            None => {
                self.evaluator.fill(&mut self.values);
                Ok((layout, &self.values))
            }
            Some(index) => Err(Error::Unavailable {
                name: layout.descriptions()[index].name.clone(),
                reason: Unavailable::Failed(
                    "a reading failed, or the process forked; start again".into(),
                ),
            }),
        }
    }
}
