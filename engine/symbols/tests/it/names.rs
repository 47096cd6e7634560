//! Labels and lines, against binutils and against the labels of tracing.

use std::collections::BTreeSet;

use rocsys_symbols::{Function, Image};

use crate::tools::Workshop;

const MEASURE: &str = "_ZN6shapes7measureERKNS_6SquareE";

fn function(label: &str, start: u64) -> Function {
    Function { name: label.into(), label: label.into(), start }
}

fn built(command: &str) -> Workshop {
    let workshop = Workshop::new();
    workshop.run(command);
    workshop
}

/// Whether some address of `measure` has both functions inlined.
fn has_inlined_frames(image: &Image, workshop: &Workshop) -> bool {
    workshop.extent("a.out", MEASURE).any(|address| {
        let labels: Vec<_> = image.source(address).into_iter().filter_map(|it| it.label).collect();
        labels == ["shapes::Square::edge", "shapes::Square::area", "shapes::measure"]
    })
}

#[test]
fn every_part_of_a_function_has_the_label_that_tracing_gives_it() {
    let workshop = built("g++ -O2 $SRC/names.cpp; strip a.out -o stripped");
    let cold = workshop.extent("a.out", "with_cold_part.cold");
    let start = workshop.extent("a.out", "with_cold_part").start;
    // A second global name looks just like a function that the linker has folded into this one.
    let label = "with_cold_part or with_cold_part_too".into();
    let named = Function { label, ..function("with_cold_part", start) };
    assert_eq!(workshop.open("a.out").function(cold.start), named);
    let nameless = function(&format!("stripped+{start:#x}"), start);
    assert_eq!(workshop.open("stripped").function(cold.end - 1), nameless);

    for name in ["a.out", "stripped"] {
        let bytes = Box::new(std::fs::read(workshop.path(name)).unwrap());
        let binary = rocsys_patch::Binary::new(name.into(), bytes, &()).unwrap();
        let image = workshop.open(name);
        assert!(binary.plan().functions().len() >= 5);
        for (index, traced) in binary.plan().functions().iter().enumerate() {
            let label = rocsys_patch::Selector::default().label(&binary, index);
            let expected = Function {
                label,
                ..function(&binary.function_name(traced), traced.address.into())
            };
            for address in binary.plan().extents(traced).flatten() {
                assert_eq!(image.function(address.into()), expected);
            }
        }
    }
}

#[test]
fn code_that_nothing_describes_has_few_labels_and_none_of_a_neighbour() {
    let workshop = built(
        "g++ -O2 -shared -fPIC -fno-exceptions -fno-asynchronous-unwind-tables $SRC/names.cpp
        strip a.out -o lib.so",
    );
    let image = workshop.open("lib.so");
    let functions: Vec<_> =
        workshop.extent("a.out", "hidden").map(|at| image.function(at)).collect();
    assert!(functions.iter().all(|function| *function == functions[0]));
    assert_eq!(functions[0].label, format!("lib.so+{:#x}", functions[0].start));
    let measure = workshop.extent("a.out", MEASURE);
    assert_eq!(image.symbol_address(MEASURE), Some(measure.start));
    assert_eq!(image.symbol_address("rand"), None);
    assert_ne!(image.function(measure.end).label, "shapes::measure");
}

#[test]
fn stubs_are_named_after_their_targets() {
    for flags in ["", "-Wl,-z,ibtplt", "-fuse-ld=lld", "-Wl,-z,now"] {
        let workshop = built(&format!("gcc $SRC/frames.c {flags}"));
        let image = workshop.open("a.out");
        let stubs = workshop.run("objdump -d a.out | grep '<[a-z_]*@plt>:$'");
        assert!(stubs.lines().count() > 5);
        for line in stubs.lines() {
            let (address, label) = line.trim_end_matches(">:").split_once(" <").unwrap();
            let start = u64::from_str_radix(address, 16).unwrap();
            assert_eq!(image.function(start), function(label, start));
            assert_eq!(image.function(start + 7), function(label, start));
        }
    }
}

#[test]
fn lines_and_inlined_frames_agree_with_addr2line() {
    for compiler in ["g++ -gdwarf-4", "g++ -gdwarf-5 -gz", "clang++ -gdwarf-4", "clang++ -gdwarf-5"]
    {
        let workshop = built(&format!("{compiler} -O2 $SRC/names.cpp"));
        let image = workshop.open("a.out");
        assert!(has_inlined_frames(&image, &workshop), "{compiler}");
        // binutils misses the inlined frames in clang's DWARF 5, so there only the lines count.
        let frames = if compiler == "clang++ -gdwarf-5" { 1 } else { usize::MAX };
        for address in workshop.extent("a.out", MEASURE).step_by(3) {
            let expected = workshop.run(&format!("addr2line -i -e a.out {address:x}"));
            let expected = expected.lines().map(|line| line.split(" (").next().unwrap());
            let found = image.source(address).into_iter().map(|frame| {
                format!(
                    "{}:{}",
                    frame.file.unwrap(),
                    frame.line.map_or("?".into(), |it| it.to_string())
                )
            });
            let found: Vec<_> = found.take(frames).collect();
            assert_eq!(found, expected.take(frames).collect::<Vec<_>>(), "{compiler}");
        }
    }
}

#[test]
fn debug_files_are_found_in_each_place_and_only_if_they_match() {
    for id in ["0x1234abcd", "none"] {
        let workshop = built(&format!(
            "g++ -O1 -g -Wl,--build-id=$(echo {id} | tr 1 9) $SRC/names.cpp -o other
            g++ -O2 -g -Wl,--build-id={id} $SRC/names.cpp
            objcopy --only-keep-debug --compress-debug-sections a.out a.debug
            mkdir bin; objcopy --strip-all --add-gnu-debuglink=a.debug a.out bin/a"
        ));
        let hidden = workshop.extent("a.out", "hidden").start;
        let open = || workshop.open("bin/a").with_debug_directory(workshop.path("root"));
        assert_eq!(open().build_id(), (id != "none").then_some(&[0x12, 0x34, 0xab, 0xcd][..]));
        let by_id = (id != "none").then_some("root/.build-id/12/34abcd.debug");
        let by_link = ["bin/a.debug", "bin/.debug/a.debug", "root$(pwd -P)/bin/a.debug"];
        for place in by_link.into_iter().chain(by_id) {
            workshop.run(&format!("install -D other {place}"));
            assert_eq!(open().function(hidden).label, format!("a+{hidden:#x}"));
            assert_eq!(open().source(hidden), []);
            workshop.run(&format!("install a.debug {place}"));
            assert_eq!(open().function(hidden + 1), function("hidden", hidden), "{place}");
            assert!(has_inlined_frames(&open(), &workshop), "{place}");
            workshop.run(&format!("rm {place}"));
        }
    }
}

#[test]
fn names_that_dwz_moved_come_from_the_supplementary_file() {
    let workshop = built("g++ -O2 -g $SRC/names.cpp; cp a.out b.out");
    workshop.run("mkdir shared; dwz -m shared/common -r a.out b.out");
    assert!(has_inlined_frames(&workshop.open("a.out"), &workshop));
    workshop.run("rm shared/common");
    let image = workshop.open("a.out");
    assert!(!has_inlined_frames(&image, &workshop));
    assert!(image.source(workshop.extent("a.out", MEASURE).start)[0].line.is_some());
}

#[test]
fn dwarf_names_what_no_symbol_does() {
    let workshop = built("g++ -O2 -g $SRC/names.cpp; strip -s --keep-section='.debug*' a.out -o b");
    let hidden = workshop.extent("a.out", "hidden");
    assert_eq!(workshop.open("b").function(hidden.end - 1), function("hidden", hidden.start));
}

#[test]
fn an_image_outlasts_its_file_and_survives_its_truncation() {
    let workshop = built("g++ -O2 -g $SRC/names.cpp; cp a.out removed; cp a.out cut");
    let (removed, cut) = (workshop.open("removed"), workshop.open("cut"));
    workshop.run("rm removed; : > cut");
    assert!(has_inlined_frames(&removed, &workshop));
    let labels: BTreeSet<_> =
        workshop.extent("a.out", MEASURE).map(|at| cut.function(at).label).collect();
    assert!(labels.len() == 1 && labels.iter().all(|label| label.starts_with("cut+0x")));
}

#[test]
fn images_can_be_shared_between_threads() {
    let workshop = built("g++ -O2 -g $SRC/names.cpp");
    let image = std::sync::Arc::new(workshop.open("a.out"));
    let start = image.symbol_address("hidden").unwrap();
    let label = std::thread::spawn(move || image.source(start).pop().unwrap().label);
    assert_eq!(label.join().unwrap().as_deref(), Some("hidden"));
}
