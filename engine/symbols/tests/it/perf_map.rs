//! The map files of JIT compilers.

use std::io::Write;

use rocsys_symbols::PerfMap;

use crate::tools::Workshop;

fn append(workshop: &Workshop, text: &str) {
    let file = std::fs::File::options().create(true).append(true).open(workshop.path("map"));
    file.unwrap().write_all(text.as_bytes()).unwrap();
}

fn label(map: &mut PerfMap, address: u64) -> String {
    map.function(address).map_or("none".into(), |it| format!("{} {:x}", it.label, it.start))
}

#[test]
fn a_map_is_read_as_it_grows() {
    let workshop = Workshop::new();
    let mut map = PerfMap::new(workshop.path("map"));
    assert_eq!(label(&mut map, 0x1000), "none");
    append(&workshop, "0x1000 0x10 int a(b, c)\r\nnonsense\nffffffffffffffff 9 wraps\n2000 10 ha");
    assert_eq!(label(&mut map, 0x100f), "int a(b, c) 1000");
    assert_eq!(label(&mut map, 0x1010), "none");
    assert_eq!(label(&mut map, 0x2000), "none");
    append(&workshop, &format!("lf\n3000 10 {}\n4000 10 last", "long".repeat(50_000)));
    assert_eq!(label(&mut map, 0x2000), "half 2000");
    assert!(label(&mut map, 0x3000).starts_with("longlong"));
    assert_eq!(map.final_function(0x4000).unwrap().label, "last");
}

#[test]
fn later_entries_win() {
    let workshop = Workshop::new();
    append(&workshop, "100 100 old\n140 10 gone\n130 30 new\n1f0 20 over\n");
    let mut map = PerfMap::new(workshop.path("map"));
    let labels = [0x12f, 0x130, 0x145, 0x160, 0x1f0].map(|address| label(&mut map, address));
    assert_eq!(labels, ["old 100", "new 130", "new 130", "old 100", "over 1f0"]);
}

#[test]
fn only_regular_files_are_read() {
    let workshop = Workshop::new();
    workshop.run("mkfifo pipe; mkdir directory");
    for name in ["pipe", "directory"] {
        assert_eq!(PerfMap::new(workshop.path(name)).function(0), None);
    }
}
