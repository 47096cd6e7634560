//! What ROCprofiler-SDK's reader wants to know of an agent. It fails if any field is missing.

use serde_json::{Map, Value, json};

/// These are not recorded.
const UNKNOWN: &str = "size cpu_cores_count simd_count mem_banks_count caches_count io_links_count \
    cpu_core_id_base simd_id_base max_waves_per_simd lds_size_in_kb gds_size_in_kb num_gws \
    wave_front_size num_xcc cu_count array_count num_shader_banks simd_arrays_per_engine \
    cu_per_simd_array simd_per_cu max_slots_scratch_cu gfx_target_version vendor_id device_id \
    location_id domain drm_render_minor num_sdma_engines num_sdma_xgmi_engines \
    num_sdma_queues_per_engine num_cp_queues max_engine_clk_ccompute max_engine_clk_fcompute \
    cu_per_engine max_waves_per_cu family_id workgroup_max_size grid_max_size local_mem_size hive_id \
    gpu_id";
const CAPABILITIES: &str = "HotPluggable HSAMMUPresent SharedWithGraphics QueueSizePowerOfTwo \
    QueueSize32bit QueueIdleEvent VALimit WatchPointsSupported WatchPointsTotalBits DoorbellType \
    AQLQueueDoubleMap DebugTrapSupported WaveLaunchTrapOverrideSupported WaveLaunchModeSupported \
    PreciseMemoryOperationsSupported DEPRECATED_SRAM_EDCSupport Mem_EDCSupport RASEventNotify \
    ASICRevision SRAM_EDCSupport SVMAPISupported CoherentHostAccess DebugSupportedFirmware";

fn zeros(names: &str) -> Map<String, Value> {
    names.split(' ').map(|name| (name.into(), 0.into())).collect()
}

/// `node` counts all agents, and `index` those of its kind.
pub fn extdata(name: &str, is_gpu: bool, node: i64, index: u32) -> String {
    let mut agent = json!({
        "id": {"handle": node + 1},
        "type": if is_gpu { 2 } else { 1 },
        "name": name, "vendor_name": "", "product_name": name, "model_name": "",
        "node_id": node, "logical_node_id": node, "logical_node_type_id": index,
        "gpu_index": if is_gpu { i64::from(index) } else { -1 },
        "sdma_fw_version": zeros("uCodeSDMA uCodeRes"),
        "fw_version": zeros("uCode Major Minor Stepping"),
        "capability": zeros(CAPABILITIES),
        "workgroup_max_dim": zeros("x y z"), "grid_max_dim": zeros("x y z"),
        "mem_banks": [], "caches": [], "io_links": [],
    });
    UNKNOWN.split(' ').for_each(|name| agent[name] = 0.into());
    agent.to_string()
}
