//! The sensors of GPUs and the processors' energy counters, to be polled.
//!
//! They measure whole devices, whichever programs use them.
//!
//! ```
//! use rocsys_hw::sensors::{self, Metric};
//!
//! match sensors::gpus() {
//!     Ok(gpus) => {
//!         for mut gpu in gpus {
//!             let watts = gpu.read(Metric::Power);
//!             println!("{} draws {watts:?} W", gpu.name());
//!         }
//!     }
//!     // This machine may have no GPU.
//!     Err(reason) => eprintln!("{reason}"),
//! }
//! ```

pub(crate) mod amd;
mod gpu;
pub(crate) mod loader;
mod nvidia;
pub(crate) mod pci;
pub(crate) mod quiet;
mod rapl;
pub(crate) mod sysfs;

use std::path::Path;

pub use gpu::{Gpu, Metric, Route};
pub use rapl::EnergyCounter;
use rocsys_core::component::Unavailable;

/// The GPUs of which anything can be read, and at least one: AMD's and then NVIDIA's, each by PCI
/// address. Variables such as `HIP_VISIBLE_DEVICES` have no effect on the list.
///
/// If there is a driver, this loads its vendor's library and starts a thread for it. Both stay.
pub fn gpus() -> Result<Vec<Gpu>, Unavailable> {
    match gpus_and_failure() {
        (gpus, _) if !gpus.is_empty() => Ok(gpus),
        (_, Some(failure)) => Err(failure),
        (_, None) => Err(Unavailable::Absent(
            "there is no AMD or NVIDIA GPU with a driver here; run on a node that has one, \
             and give a container access to it"
                .into(),
        )),
    }
}

/// The list of [`gpus`], which may be empty, and why a vendor whose driver is here has no GPU in it.
pub fn gpus_and_failure() -> (Vec<Gpu>, Option<Unavailable>) {
    let (mut gpus, mut reasons) = (Vec::new(), Vec::new());
    for of_vendor in [amd::gpus(), nvidia::gpus()] {
        match of_vendor {
            Ok(found) => gpus.extend(found),
            Err(reason) => reasons.push(reason.to_string()),
        }
    }
    let gpus = gpus.into_iter().enumerate().map(|(index, gpu)| gpu.numbered(index)).collect();
    (gpus, (!reasons.is_empty()).then(|| Unavailable::Failed(reasons.join(". Also, "))))
}

/// The RAPL domains that can be read, and at least one. Each counts from now.
pub fn energy_counters() -> Result<Vec<EnergyCounter>, Unavailable> {
    rapl::counters(Path::new("/sys/class/powercap"))
}
