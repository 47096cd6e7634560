//! The vectors, the caches and the cores of this host.

use std::fs;

use rocsys_config::Ids;
use rocsys_format::recording::{Cache, Machine};

/// What the kernel says of a CPU.
fn property(cpu: u32, name: &str) -> Option<String> {
    Some(fs::read_to_string(format!("/sys/devices/system/cpu/cpu{cpu}/{name}")).ok()?.trim().into())
}

fn cpus_in(cpu: u32, name: &str) -> Vec<u32> {
    let ids = property(cpu, name).and_then(|text| Ids::from_text(&text));
    ids.map_or(vec![cpu], |ids| ids.listed().collect())
}

/// The CPUs that are threads of the same core, in order.
pub fn siblings(cpu: u32) -> Vec<u32> {
    cpus_in(cpu, "topology/thread_siblings_list")
}

/// The lowest number among the CPUs that share the last cache with this one.
pub fn cache_domain(cpu: u32) -> u32 {
    let last = data_caches(cpu).last();
    last.map_or(0, |it| {
        cpus_in(cpu, &format!("{it}/shared_cpu_list")).into_iter().min().unwrap_or(0)
    })
}

/// Their directories, from the first level.
fn data_caches(cpu: u32) -> impl Iterator<Item = String> {
    let all = (0..).map(|index| format!("cache/index{index}"));
    let kinds = all.map_while(move |it| Some((property(cpu, &format!("{it}/type"))?, it)));
    kinds.filter(|(kind, _)| kind != "Instruction").map(|it| it.1)
}

/// The width of the widest floating-point instructions that may be used here.
fn vector_bits() -> u32 {
    match () {
        () if is_x86_feature_detected!("avx512f") => 512,
        () if is_x86_feature_detected!("avx") => 256,
        () => 128,
    }
}

/// This host, as its first CPU shows it.
pub fn machine() -> Machine {
    let threads = siblings(0).len().max(1);
    let cache = |directory: String| {
        let size = property(0, &format!("{directory}/size"))?;
        let sharers = cpus_in(0, &format!("{directory}/shared_cpu_list")).len();
        let bytes = size.strip_suffix('K')?.parse::<u64>().ok()? << 10;
        Some(Cache { bytes, cores: sharers.div_ceil(threads) as u32 })
    };
    Machine { vector_bits: vector_bits(), caches: data_caches(0).filter_map(cache).collect() }
}
