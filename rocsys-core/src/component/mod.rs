//! Components: the things that rocsys can measure.
//!
//! A component gives raw readings for the calling thread, and its [`Description`] says how two sets
//! of them become the values of a region. This is a whole one:
//!
//! ```
//! use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
//!
//! use rocsys_core::component::{self, Description, Reader, Unavailable, Unit};
//! use rocsys_core::{Component, Registry};
//!
//! static CELLS: AtomicU64 = AtomicU64::new(0);
//!
//! struct Cells;
//!
//! impl Component for Cells {
//!     fn describe(&self) -> Description {
//!         Description::new("cells", "Cells of the grid that were updated", Unit::Count)
//!     }
//!
//!     fn open(&self) -> Result<Box<dyn Reader>, Unavailable> {
//!         Ok(component::reader(|| Ok([CELLS.load(Relaxed)])))
//!     }
//! }
//!
//! let mut registry = Registry::with_built_in();
//! registry.register(Cells)?;
//! rocsys_core::measure_regions(registry.select(["cells", "thread_cpu_clock"])?)?;
//! {
//!     let _sweep = rocsys_core::region("sweep");
//!     CELLS.fetch_add(4096, Relaxed);
//! }
//! assert_eq!(rocsys_core::results().total("cells", "sweep"), Some(4096.0));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Under `rocsys run`, the component is in the recording, the timeline and the reports too.

pub mod built_in;
mod error;
mod registry;
mod selection;
pub(crate) mod typed;

use std::io;

#[doc(inline)]
pub use rocsys_profile::description::{
    Category, Column, Description, Quantity, Rules, Sensor, Source, Unit,
};
#[doc(inline)]
pub use rocsys_profile::formula::{Error as FormulaError, Formula};
#[doc(inline)]
pub use rocsys_profile::{Layout, Readings};

pub use self::error::{Error, Unavailable};
pub use self::registry::Registry;
pub use self::selection::{Readers, Selection};
pub use crate::sys::files::{leave_out_reads, read_uncounted};
pub use crate::sys::without_cancellation;

/// Something that can be measured across a region.
pub trait Component: Send + Sync {
    /// Its names, and what it reports.
    fn describe(&self) -> Description;

    /// Prepares to read it for the calling thread. A component whose [`Source`] is samples or a
    /// device has values only in a recording, and need not have this.
    fn open(&self) -> Result<Box<dyn Reader>, Unavailable> {
        let remedy = match self.describe().source {
            Source::Samples => "it is sampled from outside the program; use `rocsys sample`",
            Source::Python => "it is measured in Python's hook; use `rocsys python`",
            Source::CallPaths => {
                "it is recorded from outside the program; use `rocsys run` with --heap or --io"
            }
            Source::MachineCode => {
                "it is counted in patched code; use `rocsys instrument --count-work`"
            }
            _ => "only a recording has its values; use `rocsys run`",
        };
        Err(Unavailable::NotSetUp(remedy.into()))
    }

    /// Whether it can be measured here and now. By default, that is tried.
    fn availability(&self) -> Result<(), Unavailable> {
        let mut readings = vec![0; self.describe().readings()];
        self.open()?.read(&mut readings).map_err(|error| {
            Unavailable::Failed(format!("it cannot be read ({error}); choose another component"))
        })
    }
}

/// A component that is open for one thread, and stays on it.
pub trait Reader {
    /// Fills in as many readings as the component's columns refer to. This may run in a signal
    /// handler or inside the program's allocator, so it should neither allocate nor lock.
    fn read(&mut self, readings: &mut [u64]) -> io::Result<()>;
}

/// Makes a reader of a function that returns the readings.
pub fn reader<const N: usize>(
    read: impl FnMut() -> io::Result<[u64; N]> + 'static,
) -> Box<dyn Reader> {
    struct Function<F>(F);

    impl<const N: usize, F: FnMut() -> io::Result<[u64; N]>> Reader for Function<F> {
        fn read(&mut self, readings: &mut [u64]) -> io::Result<()> {
            readings.iter_mut().zip(self.0()?).for_each(|(place, reading)| *place = reading);
            Ok(())
        }
    }

    Box::new(Function(read))
}
