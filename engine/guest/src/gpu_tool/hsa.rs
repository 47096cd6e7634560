//! The calls of HSA without rocprofiler-sdk, through the table that its runtime hands to tools.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};

use rocsys_abi::gpu::category;
use rocsys_abi::runtimes::{trouble, wanted};

use super::{guest, label, rocprofiler};

/// The entries of `CoreApiTable`, without their `hsa_`.
const NAMES: &str =
    "init shut_down system_get_info system_extension_supported system_get_extension_table
    iterate_agents agent_get_info queue_create soft_queue_create queue_destroy queue_inactivate
    queue_load_read_index_scacquire queue_load_read_index_relaxed queue_load_write_index_scacquire
    queue_load_write_index_relaxed queue_store_write_index_relaxed queue_store_write_index_screlease
    queue_cas_write_index_scacq_screl queue_cas_write_index_scacquire queue_cas_write_index_relaxed
    queue_cas_write_index_screlease queue_add_write_index_scacq_screl
    queue_add_write_index_scacquire queue_add_write_index_relaxed queue_add_write_index_screlease
    queue_store_read_index_relaxed queue_store_read_index_screlease agent_iterate_regions
    region_get_info agent_get_exception_policies agent_extension_supported memory_register
    memory_deregister memory_allocate memory_free memory_copy memory_assign_agent signal_create
    signal_destroy signal_load_relaxed signal_load_scacquire signal_store_relaxed
    signal_store_screlease signal_wait_relaxed signal_wait_scacquire signal_and_relaxed
    signal_and_scacquire signal_and_screlease signal_and_scacq_screl signal_or_relaxed
    signal_or_scacquire signal_or_screlease signal_or_scacq_screl signal_xor_relaxed
    signal_xor_scacquire signal_xor_screlease signal_xor_scacq_screl signal_exchange_relaxed
    signal_exchange_scacquire signal_exchange_screlease signal_exchange_scacq_screl
    signal_add_relaxed signal_add_scacquire signal_add_screlease signal_add_scacq_screl
    signal_subtract_relaxed signal_subtract_scacquire signal_subtract_screlease
    signal_subtract_scacq_screl signal_cas_relaxed signal_cas_scacquire signal_cas_screlease
    signal_cas_scacq_screl isa_from_name isa_get_info isa_compatible code_object_serialize
    code_object_deserialize code_object_destroy code_object_get_info code_object_get_symbol
    code_symbol_get_info code_object_iterate_symbols executable_create executable_destroy
    executable_load_code_object executable_freeze executable_get_info
    executable_global_variable_define executable_agent_global_variable_define
    executable_readonly_variable_define executable_validate executable_get_symbol
    executable_symbol_get_info executable_iterate_symbols status_string extension_get_name
    system_major_extension_supported system_get_major_extension_table
    agent_major_extension_supported cache_get_info agent_iterate_caches signal_silent_store_relaxed
    signal_silent_store_screlease signal_group_create signal_group_destroy
    signal_group_wait_any_scacquire signal_group_wait_any_relaxed agent_iterate_isas
    isa_get_info_alt isa_get_exception_policies isa_get_round_method wavefront_get_info
    isa_iterate_wavefronts code_object_get_symbol_from_name code_object_reader_create_from_file
    code_object_reader_create_from_memory code_object_reader_destroy executable_create_alt
    executable_load_program_code_object executable_load_agent_code_object executable_validate_alt
    executable_get_symbol_by_name executable_iterate_agent_symbols
    executable_iterate_program_symbols";

/// None has more arguments, or any but integers. Those that it lacks are passed on and never read.
type Function = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64) -> u64;

/// The real function of each entry, and the id of its name.
static ENTRIES: [(AtomicUsize, AtomicU32); 125] =
    [const { (AtomicUsize::new(0), AtomicU32::new(0)) }; 125];

unsafe extern "C" fn traced<const INDEX: usize>(
    a: u64,
    b: u64,
    c: u64,
    d: u64,
    e: u64,
    f: u64,
    g: u64,
    h: u64,
) -> u64 {
    let (real, name) = (ENTRIES[INDEX].0.load(Relaxed), ENTRIES[INDEX].1.load(Relaxed));
    guest().inspect(|guest| (guest.begin)(name, name));
    // SAFETY: this stands in that function's place, with its arguments.
    let result = unsafe { mem::transmute::<usize, Function>(real)(a, b, c, d, e, f, g, h) };
    guest().inspect(|guest| (guest.end)(name, 0));
    result
}

macro_rules! five_each {
    ($($row:literal)*) => {
        [$(traced::<{ 5 * $row }>, traced::<{ 5 * $row + 1 }>, traced::<{ 5 * $row + 2 }>, traced::<{ 5 * $row + 3 }>, traced::<{ 5 * $row + 4 }>),*]
    };
}

const TRACED: [Function; 125] =
    five_each!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24);

/// A table of the runtime, of which only so much is known.
#[repr(C)]
struct Table<T> {
    major: u32,
    bytes: u32,
    step_and_reserved: [u32; 2],
    entries: T,
}

impl<T> Table<T> {
    /// # Safety
    /// It must be one of the runtime's.
    unsafe fn entries<'a>(this: *mut Self, last_major: u32) -> Option<&'a mut T> {
        // SAFETY: every table has the first fields, and says how much follows.
        unsafe {
            let is_known = !this.is_null()
                && (1..=last_major).contains(&(*this).major)
                && (*this).bytes as usize >= size_of::<Self>();
            is_known.then(|| &mut (*this).entries)
        }
    }
}

/// The runtime calls this as it starts, and takes its functions back when it shuts down.
#[cfg_attr(guest_image, unsafe(export_name = "OnLoad"))]
unsafe extern "C" fn load(root: *mut Table<*mut Table<[usize; 125]>>) -> bool {
    let Some(guest) =
        guest().filter(|it| (it.wanted)() & wanted::HSA_CALLS != 0 && !rocprofiler::has_asked())
    else {
        return true;
    };
    // SAFETY: the first entry of the root is the table of the core.
    let Some(core) = (unsafe { Table::entries(root, 3).and_then(|core| Table::entries(*core, 2)) })
    else {
        (guest.trouble)(trouble::UNKNOWN_GPU_VERSION);
        return true;
    };
    for (((entry, traced), (real, id)), name) in
        core.iter_mut().zip(TRACED).zip(&ENTRIES).zip(NAMES.split_ascii_whitespace())
    {
        if *entry != 0 && *entry != traced as usize {
            id.store(label(format!("hsa_{name}").as_bytes(), category::HSA), Relaxed);
            real.store(*entry, Relaxed);
            *entry = traced as usize;
        }
    }
    true
}
