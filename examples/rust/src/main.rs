//! Spreads heat along a rod. It measures the cells that each region updates, and prints its own
//! results. Under `rocsys run` the same values are in the recording.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rocsys_core::component::{self, Description, Error, Reader, Unavailable, Unit};
use rocsys_core::{Component, Registry, region};

const CELLS: usize = 100_000;
const STEPS: u32 = 50;

static UPDATED_CELLS: AtomicU64 = AtomicU64::new(0);

struct Cells;

impl Component for Cells {
    fn describe(&self) -> Description {
        Description::new("cells", "Cells that were updated", Unit::Count)
    }

    fn open(&self) -> Result<Box<dyn Reader>, Unavailable> {
        Ok(component::reader(|| Ok([UPDATED_CELLS.load(Relaxed)])))
    }
}

fn relax(rod: &mut [f64]) {
    let _step = region("step");
    for cell in 1..=CELLS {
        rod[cell] = (rod[cell - 1] + rod[cell + 1]) / 2.0;
    }
    UPDATED_CELLS.fetch_add(CELLS as u64, Relaxed);
}

fn main() -> Result<(), Error> {
    let mut registry = Registry::with_built_in();
    registry.register(Cells)?;
    rocsys_core::measure_regions(registry.select(["cells"])?)?;

    let mut rod = vec![0.0; CELLS + 2];
    rod[0] = 100.0;
    {
        let _solve = region("solve");
        (0..STEPS).for_each(|_| relax(&mut rod));
    }
    println!("{:.1} degrees", rod[1]);
    print!("{}", rocsys_core::results());
    Ok(())
}
