//! Reads the snapshots that `programs/stepper.c` takes, and walks their stacks.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use rocsys_symbols::{Cache, Image, Registers, Step};

use crate::tools::{self, Workshop};

struct Mapping {
    range: Range<u64>,
    bias: u64,
    image: Rc<Image>,
}

pub struct Snapshot {
    mappings: Rc<Vec<Mapping>>,
    values: [u64; 17],
    /// The true return addresses, innermost first.
    pub callers: Vec<u64>,
    pub stack: Vec<u8>,
}

fn word(bytes: &[u8], offset: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

fn mappings(maps: &str, images: &mut HashMap<String, Rc<Image>>) -> Vec<Mapping> {
    let mapping = |line: &str| {
        let hex = |text| u64::from_str_radix(text, 16).unwrap();
        let [range, access, offset, _, _, path] = line.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return None;
        };
        if !access.contains('x') || path == "[vsyscall]" {
            return None;
        }
        let image = images.entry(path.into()).or_insert_with(|| tools::open(path.as_ref()).into());
        let (start, end) = range.split_once('-').unwrap();
        let bias = hex(start) - image.address_of(hex(offset)).unwrap();
        Some(Mapping { range: hex(start)..hex(end), bias, image: image.clone() })
    };
    maps.lines().filter_map(mapping).collect()
}

/// A snapshot at every `every`th instruction of `command`, or with 0 at each `getppid`.
pub fn snapshots(workshop: &Workshop, every: u32, command: &str) -> Vec<Snapshot> {
    if !workshop.path("stepper").exists() {
        workshop.run("gcc $SRC/stepper.c -o stepper");
    }
    let output = workshop.bytes(&format!("./stepper {every} {command}"));
    let (mut images, mut current, mut snapshots) = (HashMap::new(), Rc::default(), Vec::new());
    let mut rest = &output[..];
    while let Some((tag, size)) = word(rest, 0).zip(word(rest, 8)) {
        let body;
        (body, rest) = rest[16..].split_at(size as usize);
        let at = |index| word(body, 8 * index).unwrap();
        match tag {
            1 => current = Rc::new(mappings(str::from_utf8(body).unwrap(), &mut images)),
            2 => {
                let vdso = || Image::from_bytes("[vdso]", body.to_vec()).unwrap().into();
                images.entry("[vdso]".into()).or_insert_with(vdso);
            }
            _ => snapshots.push(Snapshot {
                mappings: current.clone(),
                values: std::array::from_fn(at),
                callers: (18..).take(at(17) as usize).map(at).collect(),
                stack: body[8 * (18 + at(17) as usize)..].to_vec(),
            }),
        }
    }
    snapshots
}

impl Snapshot {
    pub fn all_registers(&self) -> Registers {
        Registers::all(self.values)
    }

    /// What `/proc` tells of a blocked thread.
    pub fn blocked_registers(&self) -> Registers {
        Registers::new(self.values[16], self.values[7], None)
    }

    pub fn locate(&self, ip: u64) -> Option<(&Image, u64)> {
        let mapping = self.mappings.iter().find(|mapping| mapping.range.contains(&ip))?;
        Some((&mapping.image, ip - mapping.bias))
    }

    pub fn read(&self, address: u64) -> Option<u64> {
        word(&self.stack, address.checked_sub(self.values[7])? as usize)
    }

    pub fn label(&self, ip: u64) -> String {
        self.locate(ip).map_or("?".into(), |(image, address)| image.function(address).label)
    }

    /// The return addresses that unwinding finds, and how it ends.
    pub fn walk(&self, mut registers: Registers, cache: &mut Cache) -> (Vec<u64>, Step) {
        let mut callers = Vec::new();
        while let Some((image, address)) = self.locate(registers.ip) {
            let before = registers;
            let (read, locate) = (&mut |at| self.read(at), &|ip| self.locate(ip));
            match image.step_among(address, &mut registers, cache, read, locate) {
                Step::Caller => callers.push(registers.ip),
                end => {
                    assert_eq!(registers, before);
                    return (callers, end);
                }
            }
        }
        (callers, Step::Unknown)
    }

    pub fn describe(&self, callers: &[u64]) -> String {
        let describe = |&ip: &u64| {
            format!("{} {:#x}", self.label(ip), self.locate(ip).map_or(ip, |(_, address)| address))
        };
        [self.values[16]].iter().chain(callers).map(describe).collect::<Vec<_>>().join(" < ")
    }
}
