//! The GPUs that the HSA runtime offers to programs.

use std::ffi::c_void;

use hsa_sys::{self as sys, Hsa, hsa_agent_t};
use rocsys_core::component::Unavailable;

use crate::sensors::amd::find;
use crate::sensors::pci::PciAddress;
use crate::sensors::{loader, quiet};

/// A GPU of [`agents`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Agent {
    /// That of the product.
    pub name: String,
    /// Such as `gfx90a`.
    pub architecture: String,
    /// As the kernel writes it.
    pub pci_address: String,
    /// How many it has.
    pub compute_units: u32,
}

unsafe extern "C" fn collect(agent: hsa_agent_t, all: *mut c_void) -> sys::hsa_status_t {
    // SAFETY: `list` passes this vector.
    unsafe { (*all.cast::<Vec<hsa_agent_t>>()).push(agent) };
    sys::HSA_STATUS_SUCCESS
}

fn describe(hsa: &Hsa, agent: hsa_agent_t) -> Option<Agent> {
    let bytes = |attribute| {
        let mut value = [0_u32; 16];
        // SAFETY: the runtime is started, and none of these attributes has more than 64 bytes.
        let status = unsafe { hsa.hsa_agent_get_info(agent, attribute, value.as_mut_ptr().cast()) };
        (status == sys::HSA_STATUS_SUCCESS).then_some(value)
    };
    let number = |attribute| bytes(attribute).map(|words| words[0]);
    let text = |attribute| loader::text(bytes(attribute)?.map(u32::to_ne_bytes).as_flattened());
    number(sys::HSA_AGENT_INFO_DEVICE).filter(|&kind| kind == sys::HSA_DEVICE_TYPE_GPU)?;
    let address = PciAddress::at(
        number(sys::HSA_AMD_AGENT_INFO_DOMAIN)?,
        number(sys::HSA_AMD_AGENT_INFO_BDFID)?,
    );
    let architecture = text(sys::HSA_AGENT_INFO_NAME)?;
    Some(Agent {
        name: text(sys::HSA_AMD_AGENT_INFO_PRODUCT_NAME).unwrap_or_else(|| architecture.clone()),
        architecture,
        pci_address: address.to_string(),
        compute_units: number(sys::HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT)?,
    })
}

fn list() -> Result<Vec<Agent>, String> {
    let library = find::candidates("libhsa-runtime64.so").find_map(|path| loader::load(&path));
    // SAFETY: these functions are those of the standard.
    let hsa = library.and_then(|library| unsafe { Hsa::from_library(library) }.ok());
    let (hsa, mut all) =
        (hsa.ok_or("there is no libhsa-runtime64.so; install ROCm, or set ROCM_PATH")?, Vec::new());
    // SAFETY: the calls come in the right order, and `collect` gets its vector.
    unsafe {
        if let status @ 1.. = hsa.hsa_init() {
            return Err(format!(
                "the HSA runtime does not start (status {status:#x}); see that you may open /dev/kfd"
            ));
        }
        hsa.hsa_iterate_agents(Some(collect), (&raw mut all).cast());
        let gpus = all.into_iter().filter_map(|agent| describe(&hsa, agent)).collect();
        hsa.hsa_shut_down();
        Ok(gpus)
    }
}

/// Those that `ROCR_VISIBLE_DEVICES` leaves. This starts the runtime for a moment.
pub fn agents() -> Result<Vec<Agent>, Unavailable> {
    quiet::run_and_flush(list)
        .unwrap_or_else(|| Err("no thread can be started".into()))
        .map_err(Unavailable::Absent)
}
