//! Measures the most that this host's cores can compute and move, once for each kind of host.

mod kernels;
mod x86_64;

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use prost::Message;
use rocsys_format::recording::{Machine, Peaks};
use rocsys_sort::DynSort;

use super::machine::{cache_domain, machine, siblings};
use crate::affinity::{allowed_cpus, usable_cpus};
use crate::instrument::{Claim, await_release, cache_directory};

/// One CPU of each of up to so many cores. They are spread over the last caches, as a launcher would
/// do, and those that this process is bound to come first in each.
fn choose_cpus(count: u32) -> Vec<u32> {
    let own = Vec::from_iter(allowed_cpus(0).into_iter().flatten());
    let mut cpus = usable_cpus().unwrap_or_else(|| own.clone());
    cpus.dyn_sort_by_key(|cpu| !own.contains(cpu));
    let mut cores = Vec::<(usize, u32, u32)>::new();
    for cpu in cpus {
        let (domain, threads) = (cache_domain(cpu), siblings(cpu));
        if !cores.iter().any(|it| threads.contains(&it.2)) {
            cores.push((cores.iter().filter(|it| it.1 == domain).count(), domain, cpu));
        }
    }
    cores.dyn_sort_by_key(|it| it.0);
    cores.into_iter().map(|it| it.2).take(count.max(1) as usize).collect()
}

/// What tells a kind of host from others.
fn kind_of_host(machine: &Machine) -> u32 {
    let info = crate::context::info();
    let model = ["CPU_MODEL", "CPU_VENDOR"].map(|name| info.get(name));
    let memory = nix::sys::sysinfo::sysinfo().map(|it| it.ram_total() >> 30);
    let cpus = crate::procfs::online_cpus().len();
    crc32fast::hash(format!("{model:?} {memory:?} {cpus} {machine:?}").as_bytes())
}

fn store(path: &Path, peaks: &Peaks) -> io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(&peaks.encode_to_vec())?;
    file.persist(path)?;
    Ok(())
}

fn peaks_on(
    cpus: &[u32],
    machine: &Machine,
    shared: &Path,
    announce: &dyn Fn(usize),
) -> io::Result<Peaks> {
    let name = format!("{:08x}-{}", kind_of_host(machine), cpus.len());
    let places = cache_directory().into_iter().chain([shared.into()]);
    let paths = Vec::from_iter(places.map(|it| it.join("roofs").join(&name)));
    let is_whole =
        |it: &Peaks| !it.flops.is_empty() && it.bandwidths.len() == machine.caches.len() + 1;
    let read = |path| Peaks::decode(&fs::read(path).ok()?[..]).ok().filter(is_whole);
    let load = || paths.iter().find_map(read);
    // Ranks of one host take turns, or each would see only its share.
    let _claim = loop {
        if let Some(peaks) = load() {
            return Ok(peaks);
        }
        match Claim::named("roofs") {
            Some(Claim::Others(stream)) => await_release(stream),
            claim => break claim,
        }
    };
    if let Some(peaks) = load() {
        return Ok(peaks);
    }
    announce(cpus.len());
    let peaks = kernels::measure(cpus, machine)?;
    for path in &paths {
        let _ = store(path, &peaks)
            .inspect_err(|error| log::info!("cannot write {}: {error}", path.display()));
    }
    Ok(peaks)
}

/// Those of one core, and then of up to so many. `announce` hears the cores of each that is not
/// known yet, and takes a few seconds. Ranks without a cache pass them on in `shared`.
pub fn measure_roofs(
    cores: u32,
    shared: &Path,
    announce: &dyn Fn(usize),
) -> io::Result<Vec<Peaks>> {
    let (cpus, machine) = (choose_cpus(cores), machine());
    let counts = [1, cpus.len()].into_iter().take(cpus.len().min(2));
    counts.map(|count| peaks_on(&cpus[..count], &machine, shared, announce)).collect()
}
