//! Calls to NVML.

use std::ffi::CStr;
use std::path::Path;
use std::sync::OnceLock;

use rocsys_core::component::Unavailable;
use rocsys_sort::DynSort;

use super::declarations::{self as sys, Functions, Getter, Handle, Status};
use crate::sensors::pci::PciAddress;
use crate::sensors::{loader, quiet};

pub const SONAME: &str = "libnvidia-ml.so.1";

#[derive(Clone, Copy)]
pub struct Device {
    functions: &'static Functions,
    handle: Handle,
}

pub struct Found {
    pub device: Device,
    pub name: String,
    pub address: PciAddress,
}

/// Those that this user may ask, by address.
pub fn devices() -> Result<&'static [Found], Unavailable> {
    static DEVICES: OnceLock<Result<Vec<Found>, String>> = OnceLock::new();
    let no_thread = || Err("no thread can be started for NVML; raise `ulimit -u`".into());
    let devices = DEVICES.get_or_init(|| quiet::run_and_flush(start).unwrap_or_else(no_thread));
    devices.as_deref().map_err(|reason| Unavailable::Failed(reason.clone()))
}

fn start() -> Result<Vec<Found>, String> {
    let missing =
        || format!("NVIDIA's {SONAME} cannot be loaded; put the driver's copy in LD_LIBRARY_PATH");
    let library = loader::load(Path::new(SONAME)).ok_or_else(missing)?;
    // SAFETY: that is NVML's name, and `load` never unloads.
    let functions = &*Box::leak(Box::new(unsafe { Functions::of(&library) }));
    let (init, count) = functions.init.zip(functions.count).ok_or_else(missing)?;
    // SAFETY: it has no conditions.
    let status = unsafe { init() };
    if status != sys::SUCCESS {
        let reason = explain(functions, status);
        return Err(format!("NVIDIA's NVML cannot start ({reason}); see that `nvidia-smi` works"));
    }
    if let Some(shut_down) = functions.shut_down {
        // SAFETY: it was started once, and refuses any later query.
        quiet::at_exit(move || _ = unsafe { shut_down() });
    }
    // SAFETY: the library is started, and the pointer is valid.
    let count = answer(0, |out| unsafe { count(out) }).unwrap_or(0);
    let mut found: Vec<_> = (0..count).filter_map(|index| find(functions, index)).collect();
    found.dyn_sort_by_key(|one| one.address);
    Ok(found)
}

fn explain(functions: &Functions, status: Status) -> String {
    // SAFETY: it takes any number.
    let text = functions.explain.map(|explain| unsafe { explain(status) });
    // SAFETY: what is not null is a constant C string.
    let text = text.filter(|text| !text.is_null()).map(|text| unsafe { CStr::from_ptr(text) });
    // The toolkit's stub answers with a banner of many lines.
    let line = text.and_then(|text| text.to_str().ok()).filter(|text| !text.contains('\n'));
    line.map_or_else(|| format!("error {status}"), Into::into)
}

fn find(functions: &'static Functions, index: u32) -> Option<Found> {
    let (get_handle, get_name) = functions.handle.zip(functions.name)?;
    // SAFETY: the library is started, and the pointer is valid.
    let handle = answer(Handle::default(), |out| unsafe { get_handle(index, out) })?;
    let device = Device { functions, handle };
    let pci = device.get(functions.pci_info, Default::default())?;
    let address = PciAddress::parse(&loader::text(&pci.address)?)?;
    // SAFETY: the handle is the library's, and the buffer is as long as it is told.
    let name = answer([0_u8; sys::NAME_BYTES], |out| unsafe {
        get_name(handle, out.as_mut_ptr().cast(), sys::NAME_BYTES as u32)
    });
    let name = name.and_then(|name| loader::text(&name)).unwrap_or_else(|| "NVIDIA GPU".into());
    Some(Found { device, name, address })
}

fn answer<T>(mut value: T, call: impl FnOnce(&mut T) -> Status) -> Option<T> {
    (call(&mut value) == sys::SUCCESS).then_some(value)
}

impl Device {
    fn get<T>(self, getter: Option<Getter<T>>, request: T) -> Option<T> {
        let getter = getter?;
        // SAFETY: the handle is the library's, and the pointer is valid.
        answer(request, |out| unsafe { getter(self.handle, out) })
    }

    pub fn busy(self) -> Option<f64> {
        Some(self.get(self.functions.utilization, Default::default())?.gpu.into())
    }

    pub fn allocated_memory(self) -> Option<f64> {
        let mut request = sys::MemoryV2::default();
        request.version = sys::version::<sys::MemoryV2>(2);
        Some(self.get(self.functions.memory_v2, request)?.used as f64)
    }

    pub fn allocated_and_reserved_memory(self) -> Option<f64> {
        Some(self.get(self.functions.memory_v1, Default::default())?.used as f64)
    }

    pub fn instant_power(self) -> Option<f64> {
        let (get, mut request) = (self.functions.fields?, sys::Field::default());
        request.id = sys::INSTANT_POWER_FIELD;
        // SAFETY: the handle is the library's, and the pointer is to one field.
        let field = answer(request, |out| unsafe { get(self.handle, 1, out) })?;
        Some(field.value()? / 1e3)
    }

    pub fn average_power(self) -> Option<f64> {
        Some(f64::from(self.get(self.functions.power, 0)?) / 1e3)
    }

    pub fn temperature(self) -> Option<f64> {
        let version = sys::version::<sys::TemperatureV1>(1);
        let request = sys::TemperatureV1 { version, sensor: sys::GPU_THERMOMETER, celsius: 0 };
        Some(self.get(self.functions.temperature_v1, request)?.celsius.into())
    }

    pub fn temperature_from_an_old_driver(self) -> Option<f64> {
        let get = self.functions.temperature?;
        // SAFETY: the handle is the library's, and the pointer is valid.
        answer(0, |out| unsafe { get(self.handle, sys::GPU_THERMOMETER, out) }).map(f64::from)
    }
}
