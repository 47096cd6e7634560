//! The counters that rocprofiler-sdk knows for the GPUs here. Listing them starts no runtime.

use std::ffi::{CStr, c_char};
use std::ptr;

use libloading::Library;
use rocsys_core::component::Unavailable;

use crate::Listed;
use crate::sensors::amd::find;
use crate::sensors::{loader, quiet};

/// The start of `rocprofiler_agent_v0_t`.
#[repr(C)]
struct Agent {
    size: u64,
    handle: u64,
    kind: u32,
    sizes_and_models: [u32; 22],
    location: u32,
    domain: u32,
}

/// `rocprofiler_counter_info_v0_t`
#[repr(C)]
struct Info {
    id: u64,
    /// Its name, description, block and expression.
    texts: [*const c_char; 4],
    flags: u8,
}

const GPU: u32 = 2;
const IS_CONSTANT: u8 = 1;

type Places = Vec<(u32, u32, u64)>;
type Visit<T, D> = unsafe extern "C" fn(u64, *const T, usize, &mut D) -> i32;

unsafe extern "C" fn list_gpus(
    _: u64,
    agents: *const &Agent,
    count: usize,
    all: &mut Places,
) -> i32 {
    // SAFETY: there are so many.
    let agents = (0..count).map(|index| unsafe { *agents.add(index) });
    all.extend(agents.filter(|it| it.kind == GPU).map(|it| (it.domain, it.location, it.handle)));
    0
}

unsafe extern "C" fn list_counters(
    _: u64,
    ids: *const u64,
    count: usize,
    all: &mut Vec<u64>,
) -> i32 {
    // SAFETY: there are so many.
    all.extend((0..count).map(|index| unsafe { *ids.add(index) }));
    0
}

/// # Safety
/// It must be rocprofiler-sdk.
unsafe fn list(sdk: &Library) -> Option<Vec<Listed>> {
    // SAFETY: the headers give them these types, and the versions that are asked for fix the layouts.
    unsafe {
        let agents = sdk
            .get::<extern "C" fn(u32, Visit<&Agent, Places>, usize, &mut Places) -> i32>(
                c"rocprofiler_query_available_agents",
            )
            .ok()?;
        let counters = sdk
            .get::<extern "C" fn(u64, Visit<u64, Vec<u64>>, &mut Vec<u64>) -> i32>(
                c"rocprofiler_iterate_agent_supported_counters",
            )
            .ok()?;
        let describe = sdk
            .get::<extern "C" fn(u64, u32, &mut Info) -> i32>(c"rocprofiler_query_counter_info")
            .ok()?;
        let text = |text: *const c_char| {
            if text.is_null() {
                String::new()
            } else {
                CStr::from_ptr(text).to_string_lossy().into()
            }
        };
        let (mut gpus, mut all) = (Places::new(), Vec::new());
        agents(1, list_gpus, size_of::<Agent>(), &mut gpus);
        gpus.sort_unstable();
        for (device, (.., handle)) in gpus.into_iter().enumerate() {
            let mut ids = Vec::new();
            counters(handle, list_counters, &mut ids);
            for id in ids {
                let mut info = Info { id, texts: [ptr::null(); 4], flags: 0 };
                if describe(id, 1, &mut info) == 0 && info.flags & IS_CONSTANT == 0 {
                    let name = format!("{}:device={device}", text(info.texts[0]));
                    all.push(Listed {
                        name,
                        aliases: Vec::new(),
                        summary: text(info.texts[1]),
                        availability: Ok(()),
                    });
                }
            }
        }
        Some(all).filter(|all| !all.is_empty())
    }
}

/// At least one, with their names as `ROCM_EVENTS` takes them.
pub fn counters() -> Result<Vec<Listed>, Unavailable> {
    let find = || {
        let sdk = find::candidates("librocprofiler-sdk.so").find_map(|path| loader::load(&path));
        let sdk = sdk.ok_or(
            "there is no librocprofiler-sdk.so; install ROCm 6.2 or later, or set ROCM_PATH",
        )?;
        // SAFETY: that is the library's name.
        unsafe { list(&sdk) }
            .ok_or("rocprofiler-sdk knows no GPU here; run on a node that has one of AMD's")
    };
    quiet::run_and_flush(find)
        .unwrap_or(Err("no thread can be started"))
        .map_err(|reason| Unavailable::Absent(reason.into()))
}
