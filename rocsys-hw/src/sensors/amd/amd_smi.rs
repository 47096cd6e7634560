//! Calls to AMD SMI. The signatures and offsets are those of `amdsmi.h` (MIT), versions 24 to 26.

use std::ffi::c_void;
use std::ptr;
use std::sync::OnceLock;
use std::time::Instant;

use super::find;
use crate::sensors::gpu::{Metric, Sensor};
use crate::sensors::pci::PciAddress;
use crate::sensors::{loader, quiet};

const SUCCESS: u32 = 0;
const INIT_AMD_GPUS: u64 = 2;
const VRAM: u32 = 0;
const EDGE: u32 = 0;
const JUNCTION: u32 = 1;
const CURRENT: u32 = 0;
const GFX_CLOCK: u32 = 0;
const MEMORY_CLOCK: u32 = 4;
const LAST_KNOWN_VERSION: u32 = 26;

/// Places in `amdsmi_gpu_metrics_t`.
mod table {
    pub const AVERAGE_POWER: usize = 22;
    pub const CLOCK: usize = 54;
    pub const CURRENT_POWER: usize = 120;
    pub const PCIE_MEGABITS: usize = 152;
    pub const XGMI_READ_KB: usize = 184;
    pub const XGMI_WRITTEN_KB: usize = 248;
    pub const CLOCKS: usize = 312;
    pub const LINKS: usize = 8;
}

type Handle = usize;

/// Room for any structure that the library fills in. They grow from version to version.
#[repr(C, align(8))]
struct Answer([u8; 32 << 10]);

impl Answer {
    fn of(call: impl FnOnce(*mut c_void) -> u32) -> Option<Box<Self>> {
        let mut answer = Box::new(Self([0; _]));
        (call(answer.0.as_mut_ptr().cast()) == SUCCESS).then_some(answer)
    }

    /// The number of so many bytes at an offset. All ones mean that there is none.
    fn number<const BYTES: usize>(&self, offset: usize) -> Option<u64> {
        let (given, mut bytes) = (&self.0[offset..][..BYTES], [0; 8]);
        bytes[..BYTES].copy_from_slice(given);
        (given != [u8::MAX; BYTES]).then_some(u64::from_le_bytes(bytes))
    }
}

struct Functions {
    version: u32,
    activity: unsafe extern "C" fn(Handle, *mut c_void) -> u32,
    memory: unsafe extern "C" fn(Handle, u32, *mut c_void) -> u32,
    temperature: unsafe extern "C" fn(Handle, u32, u32, *mut c_void) -> u32,
    clock: unsafe extern "C" fn(Handle, u32, *mut c_void) -> u32,
    metrics: unsafe extern "C" fn(Handle, *mut c_void) -> u32,
}

/// A GPU, or a partition of one, as the library knows it.
#[derive(Clone, Copy)]
pub struct Device {
    pub address: PciAddress,
    functions: &'static Functions,
    handle: Handle,
}

/// `None` if the library is missing or does not start.
pub fn devices() -> Option<&'static [Device]> {
    static DEVICES: OnceLock<Option<Vec<Device>>> = OnceLock::new();
    DEVICES.get_or_init(|| quiet::run_and_flush(start).flatten()).as_deref()
}

/// The library tells how many there are, and then fills in at most so many.
fn handles(list: impl Fn(&mut u32, *mut Handle) -> u32) -> Vec<Handle> {
    let mut count = 0;
    let is_counted = list(&mut count, ptr::null_mut()) == SUCCESS;
    let mut handles = vec![0; count as usize];
    let is_listed = is_counted && list(&mut count, handles.as_mut_ptr()) == SUCCESS;
    handles.truncate(if is_listed { count as usize } else { 0 });
    handles
}

fn start() -> Option<Vec<Device>> {
    let library = find::candidates("libamd_smi.so").find_map(|path| loader::load(&path))?;
    macro_rules! function {
        ($name:literal) => {
            // SAFETY: the type is the header's, and the library is never unloaded.
            *unsafe { library.get($name) }.ok()?
        };
    }
    let init: unsafe extern "C" fn(u64) -> u32 = function!(b"amdsmi_init");
    let shut_down: unsafe extern "C" fn() -> u32 = function!(b"amdsmi_shut_down");
    let version: unsafe extern "C" fn(*mut c_void) -> u32 = function!(b"amdsmi_get_lib_version");
    let sockets: unsafe extern "C" fn(*mut u32, *mut Handle) -> u32 =
        function!(b"amdsmi_get_socket_handles");
    let processors: unsafe extern "C" fn(Handle, *mut u32, *mut Handle) -> u32 =
        function!(b"amdsmi_get_processor_handles");
    let id: unsafe extern "C" fn(Handle, *mut c_void) -> u32 = function!(b"amdsmi_get_gpu_bdf_id");
    let mut functions = Functions {
        version: 0,
        activity: function!(b"amdsmi_get_gpu_activity"),
        memory: function!(b"amdsmi_get_gpu_memory_usage"),
        temperature: function!(b"amdsmi_get_temp_metric"),
        clock: function!(b"amdsmi_get_clock_info"),
        metrics: function!(b"amdsmi_get_gpu_metrics_info"),
    };
    // SAFETY: it has no conditions.
    (unsafe { init(INIT_AMD_GPUS) } == SUCCESS).then_some(())?;
    // SAFETY: it was started once, and refuses any later query.
    quiet::at_exit(move || _ = unsafe { shut_down() });
    // SAFETY: the library is started, and there is room for the answer.
    functions.version = Answer::of(|out| unsafe { version(out) })?.number::<4>(0)? as u32;
    let functions = &*Box::leak(Box::new(functions));
    // SAFETY: as above.
    let all = handles(|count, out| unsafe { sockets(count, out) }).into_iter().flat_map(|socket| {
        // SAFETY: as above.
        handles(|count, out| unsafe { processors(socket, count, out) })
    });
    let device = |handle| {
        // SAFETY: as above.
        let id = Answer::of(|out| unsafe { id(handle, out) })?.number::<8>(0)?;
        Some(Device { address: PciAddress::of_smi(id), functions, handle })
    };
    Some(all.filter_map(device).collect())
}

type Query = fn(Device) -> Option<f64>;

/// Of two for one metric, the first is better.
const QUERIES: [(Metric, &str, Query); 9] = [
    (Metric::Busy, "gpu", Device::busy),
    (Metric::Memory, "vram", Device::memory),
    (Metric::Power, Sensor::INSTANT, |it| it.power(table::CURRENT_POWER)),
    (Metric::Power, Sensor::AVERAGE, |it| it.power(table::AVERAGE_POWER)),
    (Metric::Temperature, "junction", |it| it.temperature(JUNCTION)),
    (Metric::Temperature, "edge", |it| it.temperature(EDGE)),
    (Metric::Clock, "sclk", |it| it.clock(GFX_CLOCK)),
    (Metric::MemoryClock, "mclk", |it| it.clock(MEMORY_CLOCK)),
    (Metric::PcieTraffic, "pcie", |it| {
        Some(it.table()?.number::<8>(table::PCIE_MEGABITS)? as f64 * 1e6 / 8.0)
    }),
];

impl Device {
    pub fn sensor(self, metric: Metric) -> Option<Sensor> {
        match metric {
            Metric::XgmiReads => self.rate(metric, table::XGMI_READ_KB),
            Metric::XgmiWrites => self.rate(metric, table::XGMI_WRITTEN_KB),
            _ => QUERIES.into_iter().filter(|it| it.0 == metric).find_map(|(_, name, query)| {
                Sensor::probe(metric, name, move || quiet::run(move || query(self))?)
            }),
        }
    }

    /// The table has running totals for each link.
    fn rate(self, metric: Metric, offset: usize) -> Option<Sensor> {
        let total = move || {
            let table = self.table()?;
            let links = (0..table::LINKS).filter_map(|link| table.number::<8>(offset + 8 * link));
            Some((Instant::now(), links.reduce(u64::wrapping_add)?))
        };
        let mut last = quiet::run(total)??;
        Sensor::probe(metric, "xgmi", move || {
            let (before, earlier_kb) = std::mem::replace(&mut last, quiet::run(total)??);
            Some(last.1.checked_sub(earlier_kb)? as f64 * 1e3 / (last.0 - before).as_secs_f64())
        })
    }

    fn busy(self) -> Option<f64> {
        // SAFETY: the library is started, the handle is its own, and there is room for the answer.
        let usage = Answer::of(|out| unsafe { (self.functions.activity)(self.handle, out) })?;
        Some(usage.number::<4>(0)? as f64)
    }

    fn memory(self) -> Option<f64> {
        // SAFETY: as in `busy`.
        let used = Answer::of(|out| unsafe { (self.functions.memory)(self.handle, VRAM, out) })?;
        // The driver always holds some, so 0 means that the library found no figure.
        used.number::<8>(0).filter(|&bytes| bytes > 0).map(|bytes| bytes as f64)
    }

    fn temperature(self, sensor: u32) -> Option<f64> {
        // SAFETY: as in `busy`.
        let degrees = Answer::of(|out| unsafe {
            (self.functions.temperature)(self.handle, sensor, CURRENT, out)
        })?;
        Some(degrees.number::<8>(0)? as i64 as f64)
    }

    fn clock(self, kind: u32) -> Option<f64> {
        // SAFETY: as in `busy`.
        let megahertz =
            Answer::of(|out| unsafe { (self.functions.clock)(self.handle, kind, out) })?;
        Some(megahertz.number::<4>(0)? as f64 * 1e6)
    }

    fn power(self, offset: usize) -> Option<f64> {
        self.table()?.number::<2>(offset).filter(|&watts| watts > 0).map(|watts| watts as f64)
    }

    /// A later version's is used if it has the clock in the two known places, which enclose the rest.
    fn table(self) -> Option<Box<Answer>> {
        // SAFETY: as in `busy`.
        let table = Answer::of(|out| unsafe { (self.functions.metrics)(self.handle, out) })?;
        let clock = table.number::<2>(table::CLOCK).filter(|&megahertz| megahertz > 0);
        let is_unchanged = clock.is_some() && clock == table.number::<2>(table::CLOCKS);
        (self.functions.version <= LAST_KNOWN_VERSION || is_unchanged).then_some(table)
    }
}
