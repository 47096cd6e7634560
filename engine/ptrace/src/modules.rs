//! Reads the loader's list of modules from outside.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::time::Duration;

use bytemuck::{Pod, Zeroable};
use object::LittleEndian as LE;
use object::elf::{self, ProgramHeader64};
use object::read::elf::ProgramHeader;

use crate::deadline::Deadline;
use crate::memory::Memory;
use crate::module::Module;
use crate::symbols::Dynamic;
use crate::{Error, procfs};

/// How long the loader may take to finish what it is doing.
const SETTLING: Duration = Duration::from_secs(2);
/// A longer list has a loop.
const MAX_MODULES: usize = 1 << 14;
const RT_CONSISTENT: u32 = 0;

/// The start of `struct r_debug`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Rendezvous {
    version: u64,
    first: u64,
    hook: u64,
    state: u32,
    padding: u32,
}

/// The start of `struct link_map`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Link {
    bias: u64,
    name: u64,
    dynamic: u64,
    next: u64,
}

pub fn list(memory: &Memory) -> Result<Vec<Module>, Error> {
    let deadline = Deadline::new();
    let mut previous = None;
    loop {
        // The program runs meanwhile, so a list counts once it has been read twice.
        match read(memory) {
            Ok(modules) if previous.as_ref() == Some(&modules) => return Ok(modules),
            Ok(modules) if previous.is_none() => previous = Some(modules),
            Ok(_) | Err(Error::Starting(_) | Error::Read { .. } | Error::System { .. }) => {
                if deadline.has_waited(SETTLING) {
                    return Err(memory.explain(Error::Starting(memory.id())));
                }
                previous = None;
                deadline.pause();
            }
            Err(error) => return Err(error),
        }
    }
}

fn read(memory: &Memory) -> Result<Vec<Module>, Error> {
    let starting = || Error::Starting(memory.id());
    let address = Dynamic::read(memory, &executable(memory)?)?.get(elf::DT_DEBUG);
    let rendezvous: Rendezvous = memory.value(address.ok_or_else(starting)?)?;
    if rendezvous.state != RT_CONSISTENT || rendezvous.first == 0 {
        return Err(starting());
    }
    let (mut modules, mut next) = (Vec::new(), rendezvous.first);
    while next != 0 {
        if modules.len() == MAX_MODULES {
            return Err(starting());
        }
        let link: Link = memory.value(next)?;
        let name = if modules.is_empty() { Vec::new() } else { memory.string(link.name)? };
        let (bias, dynamic) = (link.bias, link.dynamic.wrapping_sub(link.bias));
        modules.push(Module { name: OsString::from_vec(name).into(), bias, dynamic });
        next = link.next;
    }
    Ok(modules)
}

/// Finds the executable by what the kernel told the loader.
fn executable(memory: &Memory) -> Result<Module, Error> {
    memory.check()?;
    let pid = memory.id();
    let thread = procfs::live_thread(memory.pid).ok_or(Error::Ended(pid))?;
    let vector = fs::read(procfs::path(thread, "auxv")).map_err(Error::system("reading auxv"))?;
    let entry = |wanted| {
        let mut entries = vector.chunks_exact(16).map(bytemuck::pod_read_unaligned::<[u64; 2]>);
        entries
            .find_map(|[key, value]| (key == wanted).then_some(value))
            .ok_or(Error::Starting(pid))
    };
    let (table, count) = (entry(libc::AT_PHDR)?, entry(libc::AT_PHNUM)? as u16);
    let headers: Vec<ProgramHeader64<LE>> = (0..u64::from(count))
        .map(|index| {
            memory.elf(table.wrapping_add(index * size_of::<ProgramHeader64<LE>>() as u64))
        })
        .collect::<Result<_, _>>()?;
    let address_of =
        |kind| headers.iter().find(|header| header.p_type(LE) == kind).map(|it| it.p_vaddr(LE));

    let bias = address_of(elf::PT_PHDR).map_or(0, |address| table.wrapping_sub(address));
    let (loader, dynamic) =
        address_of(elf::PT_INTERP).zip(address_of(elf::PT_DYNAMIC)).ok_or(Error::Static(pid))?;
    if String::from_utf8_lossy(&memory.string(bias.wrapping_add(loader))?).contains("ld-musl") {
        return Err(Error::NotGlibc(pid));
    }
    Ok(Module { name: PathBuf::new(), bias, dynamic })
}
