//! Damaged files cause no panic, and no runaway time or memory.
//!
//! For a longer campaign, set `PROPTEST_CASES` and `PROPTEST_RNG_SEED`.

use std::fs;
use std::ops::Range;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use object::read::elf::FileHeader;
use object::{LittleEndian as LE, Object, ObjectSection};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use rocsys_patch::rewrite::{Embedded, rewrite};

use crate::files::{File, PAYLOAD, PROGRAM, all_ids, link, plan, rewrite_whole, section};

/// A case takes milliseconds, but the machine may be busy.
const TIME_LIMIT: Duration = Duration::from_secs(10);
/// For the whole process.
const MEMORY_LIMIT_KIB: u64 = 256 << 10;

const EDGES: [u64; 12] =
    [0, 1, 0x7f, 0xff, 0xffff, 1 << 30, (1 << 31) - 1, 1 << 31, 0xffff_ffff, 1 << 63, !7, !0];

struct Sample {
    bytes: Vec<u8>,
    /// Damage is spread evenly over these, so that small tables get their share.
    areas: Vec<Range<usize>>,
}

impl Sample {
    fn new(bytes: Vec<u8>) -> Self {
        let file = File::parse(&bytes).unwrap();
        let (header, sections) = (file.elf_header(), file.elf_section_table().iter().as_slice());
        let headers = [
            (0, size_of_val(header) as u64),
            (header.e_phoff(LE), size_of_val(file.elf_program_headers()) as u64),
            (header.e_shoff(LE), size_of_val(sections) as u64),
        ];
        let is_rich = |name: &str| name.contains("text") || name.contains("eh_frame");
        let contents = file.sections().flat_map(|section| {
            let weight = if is_rich(section.name().unwrap()) { 6 } else { 1 };
            vec![section.file_range().unwrap_or_default(); weight]
        });
        let areas = (headers.repeat(6).into_iter().chain(contents))
            .map(|(offset, size)| offset as usize..(offset + size) as usize)
            .filter(|area| !area.is_empty())
            .collect();
        Self { bytes, areas }
    }

    fn with(&self, damages: &[(Index, Index, Damage)]) -> Vec<u8> {
        let (mut bytes, mut length) = (self.bytes.clone(), self.bytes.len());
        for (area, place, damage) in damages {
            let area = area.get(&self.areas);
            let offset = area.start + place.index(area.len());
            let (start, new) = match *damage {
                Damage::Set(width, value) => {
                    (offset / width * width, value.to_le_bytes()[..width].to_vec())
                }
                Damage::Add(amount) => (offset, vec![bytes[offset].wrapping_add_signed(amount)]),
                Damage::Fill(count, byte) => (offset, vec![byte; count]),
                Damage::Noise(ref noise) => (offset, noise.clone()),
                Damage::Copy(count, source) => {
                    let source = area.start + source.index(area.len());
                    (offset & !7, bytes[source & !7..].iter().take(count).copied().collect())
                }
                Damage::Cut => {
                    length = offset;
                    continue;
                }
            };
            bytes[start..].iter_mut().zip(new).for_each(|(old, new)| *old = new);
        }
        bytes.truncate(length);
        bytes
    }
}

#[derive(Clone, Debug)]
enum Damage {
    /// A field of this width.
    Set(usize, u64),
    Add(i8),
    Fill(usize, u8),
    Noise(Vec<u8>),
    /// This many bytes from elsewhere in the area.
    Copy(usize, Index),
    Cut,
}

fn damage() -> impl Strategy<Value = Damage> {
    let value = prop_oneof![select(&EDGES[..]), 0..0x5000u64, any::<u64>()];
    prop_oneof![
        30 => (select(&[1, 2, 4, 8][..]), value).prop_map(|(width, to)| Damage::Set(width, to)),
        15 => (-16..16i8).prop_map(Damage::Add),
        4 => (1..300usize, any::<u8>()).prop_map(|(count, byte)| Damage::Fill(count, byte)),
        8 => vec(any::<u8>(), 1..24).prop_map(Damage::Noise),
        8 => (1..65usize, any::<Index>()).prop_map(|(count, source)| Damage::Copy(count, source)),
        1 => Just(Damage::Cut),
    ]
}

static SAMPLES: LazyLock<Vec<Sample>> = LazyLock::new(|| {
    let files = [
        PROGRAM.clone(),
        link("main.o library.o -no-pie -s"),
        link("library.o -shared -Wl,-z,pack-relative-relocs"),
        rewrite_whole(&PROGRAM),
    ];
    files.into_iter().map(Sample::new).collect()
});

fn peak_memory_kib() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let (_, rest) = status.split_once("VmHWM:").unwrap();
    rest.split_whitespace().next().unwrap().parse().unwrap()
}

/// Does all that rocsys does with a file, as far as that goes.
fn process(bytes: &[u8]) {
    let start = Instant::now();
    if let Ok(Some(embedded)) = Embedded::find(bytes) {
        assert_eq!(embedded.renumbered(!0xfff, u32::MAX).region.len(), embedded.region.len());
    }
    if let Ok(binary) = plan(bytes) {
        let mut copy = Vec::new();
        match rewrite(&binary, &all_ids(&binary), PAYLOAD, &mut copy) {
            Ok(_) => assert_eq!(Embedded::find(&copy).unwrap().unwrap().payload, PAYLOAD),
            Err(_) => assert!(copy.is_empty()),
        }
        assert!(copy.len() < 20 * bytes.len());
    }
    assert!(start.elapsed() < TIME_LIMIT);
    assert!(peak_memory_kib() < MEMORY_LIMIT_KIB);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn random_damage(sample: Index, damages in vec((any::<Index>(), any::<Index>(), damage()), 1..6)) {
        process(&sample.get(&SAMPLES).with(&damages));
    }
}

#[test]
fn code_sections_far_apart() {
    let library = link("library.o -shared -Wl,--section-start=.fini=0x3ff00000");
    assert!(plan(&library).is_ok());
    process(&library);
}

#[test]
fn names_that_run_into_each_other() {
    let aliases = (0..4000).map(|index| format!("-Wl,--defsym=alias_{index}=descend"));
    let mut library = link(&format!("library.o -shared {}", Vec::from_iter(aliases).join(" ")));
    let names = section(&library, ".strtab");
    library[names.start..names.end - 1].fill(b'x');
    let error = plan(&library).err().unwrap().to_string();
    assert!(error.contains("names"), "{error}");
}
