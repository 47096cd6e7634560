//! Measuring one scope with a set of components.

mod stopwatch;

use std::marker::PhantomData;

pub use stopwatch::Stopwatch;

use crate::component::typed::Set;
use crate::component::{Error, Selection};
use crate::{Region, region};

/// A tuple of components that is open for the calling thread. It gives a tuple of values.
///
/// ```
/// use rocsys_core::Meter;
/// use rocsys_core::component::built_in::{MinorPageFaults, ThreadCpuClock, WallClock};
///
/// let mut meter = Meter::new((WallClock, ThreadCpuClock, MinorPageFaults))?;
/// let fill = meter.start("fill");
/// std::hint::black_box(vec![1_u8; 64 << 20]);
/// let (elapsed, busy, faults) = fill.stop()?;
///
/// println!("{elapsed:?} in all, {busy:?} on the CPU");
/// assert!(faults >= 32);
/// # Ok::<(), rocsys_core::component::Error>(())
/// ```
pub struct Meter<S> {
    stopwatch: Stopwatch,
    set: PhantomData<S>,
}

impl<S: Set> Meter<S> {
    /// Opens the components, or gives the first that cannot be measured here.
    pub fn new(set: S) -> Result<Self, Error> {
        let stopwatch = Stopwatch::start(&Selection::new(set.into_components())?)?;
        Ok(Self { stopwatch, set: PhantomData })
    }

    /// Begins a [`region`] that these components measure.
    pub fn start(&mut self, label: &str) -> Measurement<'_, S> {
        let region = region(label);
        self.stopwatch.restart();
        Measurement { meter: self, region }
    }
}

/// A region that a [`Meter`] measures. Dropping it ends the region without the values.
#[must_use = "the region ends when this is dropped"]
pub struct Measurement<'a, S> {
    meter: &'a mut Meter<S>,
    region: Region,
}

impl<S: Set> Measurement<'_, S> {
    /// Ends the region. Under `rocsys run` the values also become its annotations, in nanoseconds,
    /// bytes or the like.
    pub fn stop(self) -> Result<S::Values, Error> {
        let (layout, values) = self.meter.stopwatch.read_with_layout()?;
        for (column, &value) in layout.columns().zip(values) {
            if !column.is_operand && !value.is_nan() && (column.caveat.is_none() || value > 0.0) {
                self.region.annotate(&column.name, value);
            }
        }
        Ok(S::values(|index| {
            (&layout.descriptions()[index].columns, &values[layout.columns_of(index)])
        }))
    }
}
