//! Joins the parts of an archive: its global definitions, the tables that lead to those, and its anchor file.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use rocsys_sort::DynSort;
use rocsys_text::shortened;
use rustc_hash::FxHashMap;

use super::encoding::{
    ChunkWriter, DEFINITION_CHUNK_BYTES, END, EVENT_CHUNK_BYTES, Fields, HEADER,
};
use super::part::{Part, location_id, location_path};
use crate::names::Role;
use crate::output::OutputFile;
use crate::units::MAX_TEXT;

/// The kinds of records.
const CLOCK: u8 = 5;
const MAPPING: u8 = 5;
const STRING: u8 = 10;
const TREE_NODE: u8 = 12;
const LOCATION_GROUP: u8 = 13;
const LOCATION: u8 = 14;
const REGION: u8 = 15;
const GROUP: u8 = 18;
const COMMUNICATOR: u8 = 22;
/// The kinds of mappings.
const OF_REGIONS: u8 = 3;
const OF_COMMUNICATORS: u8 = 6;
const MPI: u8 = 4;

/// The numbers of `OTF2_RegionRole` and of `OTF2_Paradigm`.
fn role_and_paradigm(name: &str, category: &str) -> [u8; 2] {
    let role = match Role::of(category, name) {
        Some(Role::Parallel) => 5,
        Some(Role::Barrier) if name.contains("implicit") => 16,
        Some(Role::Barrier) => 15,
        Some(Role::Task) => 20,
        Some(Role::TaskWait) => 22,
        Some(Role::Join) => 33,
        _ => 1,
    };
    let paradigm = match category {
        "host" => 2,
        "ompt" => 3,
        "mpi" => MPI,
        "cuda" | "device_cuda" => 5,
        "pthread" => 7,
        "shmem" => 13,
        "sampling" => 21,
        "rocm_hip" | "device_hip" => 23,
        "kokkos" => 24,
        _ => 1,
    };
    [role, paradigm]
}

/// Takes the parts one by one, in the order of their members.
pub struct Archive<'a> {
    anchor: &'a Path,
    /// All records but the clock's, which must come first.
    records: Vec<Vec<u8>>,
    strings: FxHashMap<String, u32>,
    hosts: FxHashMap<String, u32>,
    regions: FxHashMap<(String, String), u32>,
    /// By the recording's number: its own, and the members that have used it.
    communicators: BTreeMap<u32, (u32, Vec<u64>)>,
    members: u32,
    processes: u32,
    locations: u64,
    times_ns: [u64; 2],
}

impl<'a> Archive<'a> {
    pub fn new(anchor: &'a Path) -> Self {
        let (records, strings, hosts, regions, communicators, members, processes, locations) =
            Default::default();
        let times_ns = [u64::MAX, 0];
        let mut archive = Self {
            anchor,
            records,
            strings,
            hosts,
            regions,
            communicators,
            members,
            processes,
            locations,
            times_ns,
        };
        let [_, machine] = ["", "machine"].map(|it| archive.string(it));
        archive.records.push(
            Fields::default()
                .number(0_u32)
                .number(machine)
                .number(machine)
                .undefined()
                .record(TREE_NODE),
        );
        archive
    }

    fn string(&mut self, text: &str) -> u32 {
        let next = self.strings.len() as u32;
        *self.strings.entry(shortened(text, MAX_TEXT).into()).or_insert_with_key(|text| {
            self.records.push(Fields::default().number(next).text(text).record(STRING));
            next
        })
    }

    fn host(&mut self, name: &str) -> u32 {
        let ([text, class], next) =
            ([name, "node"].map(|it| self.string(it)), self.hosts.len() as u32 + 1);
        *self.hosts.entry(name.into()).or_insert_with(|| {
            self.records.push(
                Fields::default()
                    .number(next)
                    .number(text)
                    .number(class)
                    .number(0_u32)
                    .record(TREE_NODE),
            );
            next
        })
    }

    fn region(&mut self, (name, category): (String, String)) -> u64 {
        let ([role, paradigm], text, next) =
            (role_and_paradigm(&name, &category), self.string(&name), self.regions.len() as u32);
        let number = self.regions.entry((name, category)).or_insert_with(|| {
            // It has no description, type of version 1.0, file or lines.
            let fields = Fields::default()
                .number(next)
                .number(text)
                .byte(0)
                .byte(0)
                .undefined()
                .byte(0)
                .byte(0);
            self.records.push(fields.number(text).byte(role).byte(paradigm).byte(0).record(REGION));
            next
        });
        (*number).into()
    }

    pub fn add(&mut self, part: Part) -> io::Result<()> {
        let (member, host, mut groups) =
            (self.members, self.host(&part.host), FxHashMap::default());
        self.members += 1;
        self.times_ns =
            [self.times_ns[0].min(part.times_ns.start), self.times_ns[1].max(part.times_ns.end)];
        for (pid, name) in &part.processes {
            let name = self.string(
                &part.rank.map_or(format!("{name} {pid}"), |rank| format!("rank {rank}: {name}")),
            );
            self.records.push(
                Fields::default()
                    .number(self.processes)
                    .number(name)
                    .byte(1)
                    .number(host)
                    .undefined()
                    .record(LOCATION_GROUP),
            );
            groups.insert(*pid, self.processes);
            self.processes += 1;
        }
        let regions = Vec::from_iter(part.regions.into_iter().map(|it| self.region(it)));
        let communicators = Vec::from_iter(part.communicators.iter().map(|&number| {
            let next = self.communicators.len() as u32;
            let (own, members) = self.communicators.entry(number).or_insert((next, Vec::new()));
            members.push(member.into());
            u64::from(*own)
        }));
        let mappings = [(OF_REGIONS, regions), (OF_COMMUNICATORS, communicators)]
            .into_iter()
            .filter(|it| !it.1.is_empty());
        let mappings = Vec::from_iter(mappings.map(|(kind, all)| {
            Fields::default()
                .byte(kind)
                .number(all.len() as u64)
                .byte(0)
                .numbers(all)
                .record(MAPPING)
        }));
        for (place, location) in part.locations.iter().enumerate() {
            let (id, name) = (location_id(member, place), self.string(&location.name));
            let fields = Fields::default()
                .number(id)
                .number(name)
                .byte(1 + u8::from(location.is_device))
                .number(location.events);
            self.records
                .push(fields.number_if(groups.get(&location.pid).copied()).record(LOCATION));
            self.locations += 1;
            let mut file = ChunkWriter::create(
                &location_path(self.anchor, id, "def"),
                DEFINITION_CHUNK_BYTES,
            )?;
            mappings.iter().try_for_each(|it| file.definition(it))?;
            file.finish()?;
        }
        Ok(())
    }

    /// Events name their peers by their places in the job, whatever the communicator.
    fn define_communicators(&mut self) {
        const GLOBAL_MEMBERS: u32 = 1;
        let all = Vec::from_iter(0..u64::from(self.members));
        // Each has its type of version 1.0 and of today.
        let group = |number: u32, [old, new]: [u8; 2], members: &[u64], flags: u32| {
            let fields = Fields::default()
                .number(number)
                .byte(0)
                .byte(old)
                .number(members.len() as u64)
                .numbers(members.iter().copied());
            fields.byte(new).byte(MPI).number(flags).record(GROUP)
        };
        let mut communicators = Vec::from_iter(std::mem::take(&mut self.communicators));
        communicators.dyn_sort_by_key(|it| it.1.0);
        self.records.extend((!communicators.is_empty()).then(|| group(0, [6, 4], &all, 0)));
        for (number, (own, members)) in communicators {
            let name = self.string(&if number == 0 {
                "MPI_COMM_WORLD".into()
            } else {
                format!("communicator {number}")
            });
            self.records.push(group(
                own + 1,
                [4, 5],
                if number == 0 { &all } else { &members },
                GLOBAL_MEMBERS,
            ));
            self.records.push(
                Fields::default()
                    .number(own)
                    .number(name)
                    .number(own + 1)
                    .undefined()
                    .byte(0)
                    .record(COMMUNICATOR),
            );
        }
    }

    /// `origin` is one time of the events' clock, and the nanoseconds since 1970 then.
    pub fn finish(mut self, origin: (u64, u64)) -> io::Result<()> {
        self.define_communicators();
        let (start_ns, end_ns) = (self.times_ns[0].min(self.times_ns[1]), self.times_ns[1]);
        let clock = [
            1_000_000_000,
            start_ns,
            end_ns - start_ns,
            origin.1.wrapping_add(start_ns).wrapping_sub(origin.0),
        ];
        let mut definitions =
            ChunkWriter::create(&self.anchor.with_extension("def"), DEFINITION_CHUNK_BYTES)?;
        definitions.definition(&Fields::default().numbers(clock).record(CLOCK))?;
        self.records.iter().try_for_each(|it| definitions.definition(it))?;
        definitions.finish()?;

        let words = |words: [u64; 2]| words.map(u64::to_le_bytes).concat();
        let parts: [&[u8]; 11] = [
            &HEADER,
            // The versions of the anchor file, of the format and of the library.
            b"OTF2\0\x03\x02\x03\x00\x02",
            &words([EVENT_CHUNK_BYTES as u64, DEFINITION_CHUNK_BYTES as u64]),
            // Plain files, without compression.
            &[1, 1],
            &words([self.locations, self.records.len() as u64 + 1]),
            // The machine, the creator, the description, and no properties.
            concat!("\0rocsys ", env!("CARGO_PKG_VERSION"), "\0\0").as_bytes(),
            &[0; 4],
            // An id, and no snapshots or thumbnails.
            &origin.1.to_le_bytes(),
            &[0; 8],
            &END,
            &[0],
        ];
        let mut anchor = OutputFile::create(self.anchor)?;
        anchor.writer.write_all(&parts.concat())?;
        anchor.finish()
    }
}
