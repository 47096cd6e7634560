//! What the routes to AMD's GPUs have in common.

use std::path::Path;

use rocsys_abi::gpu::{Work, category};

use super::{guest, label, reserve_labels};

/// The queue of copies, which have none of their own.
pub const COPIES: u32 = u32::MAX;

/// A GPU's PCI domain and location, and what a route knows it by.
pub type Place = (u32, u32, u64);

/// The driver puts the number of a partition where the function's would be. It has no files there then.
fn address(domain: u32, place: u32) -> String {
    let slot = format!("{domain:04x}:{:02x}:{:02x}", place >> 8 & 0xff, place >> 3 & 0x1f);
    let is_gpu = Path::new(&format!("/sys/bus/pci/devices/{slot}.{}/drm", place & 7)).exists();
    format!("{slot}.{}", if is_gpu { place & 7 } else { 0 })
}

/// What each GPU is known by, in the order of their PCI addresses.
pub struct Devices(Vec<u64>);

impl Devices {
    /// Records their addresses.
    pub fn describe(mut places: Vec<Place>) -> Self {
        reserve_labels(category::DEVICE_HIP);
        places.sort_unstable();
        for (device, (domain, place, _)) in (0..).zip(&places) {
            let address = address(*domain, *place);
            guest()
                .inspect(|guest| (guest.device)(device, label(address.as_bytes(), category::HIP)));
        }
        Self(places.into_iter().map(|place| place.2).collect())
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn number_of(&self, id: u64) -> Option<u32> {
        self.0.iter().position(|&it| it == id).map(|it| it as u32)
    }
}

/// Records work whose times are of `CLOCK_BOOTTIME`. What was not understood or has no times is a loss.
pub fn tell(work: Option<Work>, suspended_ns: u64) {
    let Some(guest) = guest() else { return };
    match work.filter(|it| (suspended_ns + 1..=it.end_ns).contains(&it.begin_ns)) {
        Some(work) => (guest.work)(&Work {
            begin_ns: work.begin_ns - suspended_ns,
            end_ns: work.end_ns - suspended_ns,
            ..work
        }),
        None => (guest.lose)(1),
    }
}
