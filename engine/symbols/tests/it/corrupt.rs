//! Damaged files must give errors or poor names, and never a panic or a hang.

use rocsys_symbols::{Cache, Error, Image, Registers, Step};

use crate::tools::Workshop;

struct Xorshift(u64);

impl Xorshift {
    fn below(&mut self, limit: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 % limit as u64) as usize
    }
}

fn exercise(image: &Image, addresses: impl Iterator<Item = u64>, cache: &mut Cache) {
    const SP: u64 = 0x7000_0000;
    image.address_of(0x1000);
    image.symbol_address("main");
    for address in addresses {
        assert!(!image.function(address).label.is_empty());
        image.source(address);
        for (bp, interrupted) in [(None, false), (Some(SP + 32), true), (Some(u64::MAX), false)] {
            let mut before = Registers::new(address.wrapping_add(1 << 20), SP, bp);
            before.interrupted = interrupted;
            let mut registers = before;
            let mut read =
                |at: u64| (at.wrapping_sub(SP) < 256).then_some((1 << 20) + 0x1000 + at % 999);
            let step = image.step(address, &mut registers, cache, &mut read);
            assert_eq!(step == Step::Caller, registers != before);
        }
    }
}

#[test]
fn damaged_files_are_survived() {
    let rounds = std::env::var("CORRUPTION_ROUNDS").map_or(300, |text| text.parse().unwrap());
    let workshop = Workshop::new();
    let (mut random, mut cache, mut opened) =
        (Xorshift(0x2545_f491_4f6c_dd1d), Cache::default(), 0);
    for build in ["g++ -O2 -g $SRC/names.cpp", "clang -g -gz -fuse-ld=lld $SRC/frames.c"] {
        let original = workshop.bytes(&format!("{build}; cat a.out"));
        let main = workshop.extent("a.out", "main").start;
        // Most of a small file is padding.
        let places: Vec<_> = (0..original.len() - 8).filter(|&at| original[at] != 0).collect();
        for round in 0..rounds {
            let mut bytes = original.clone();
            for _ in 0..1 + random.below(30) {
                let at = places[random.below(places.len())];
                match random.below(4) {
                    0 => bytes[at & !7..][..8].fill(0xff),
                    1 => bytes[at..][..4].fill(0),
                    _ => bytes[at + random.below(4)] = random.below(256) as u8,
                }
            }
            if round % 16 == 0 {
                bytes.truncate(random.below(bytes.len()));
            }
            if let Ok(image) = Image::from_bytes("damaged", bytes) {
                opened += 1;
                let near = (0..8).map(|_| main - 0x400 + random.below(0x800) as u64);
                exercise(&image, near.chain([0, u64::MAX]), &mut cache);
            }
        }
    }
    assert!(opened > rounds);
}

#[test]
fn other_files_are_refused_with_the_cause() {
    let error = |bytes: &[u8]| Image::from_bytes("file", bytes.to_vec()).unwrap_err();
    assert!(matches!(error(b""), Error::Malformed(_)));
    assert!(matches!(error(&[b'#'; 100]), Error::Malformed(_)));
    let mut for_arm = Workshop::new().bytes("gcc -nostdlib -static $SRC/bare.S; cat a.out");
    for_arm[18] = 183;
    assert!(matches!(error(&for_arm), Error::Unsupported));
}
