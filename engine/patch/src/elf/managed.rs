//! Recognises code that its runtime reads, checks, copies or rewrites, and that so cannot be patched.

use object::{Object, ObjectSymbol};

use super::Elf;

enum Mark {
    Section(&'static str),
    /// A symbol that the file exports.
    Export(&'static str),
}

use Mark::{Export, Section};

/// Each with what users are told.
const RUNTIMES: &[(&[Mark], &str)] = &[
    (
        &[Section(".gopclntab"), Section(".note.go.buildid")],
        "it holds Go code, whose runtime moves stacks and looks up every address on them",
    ),
    (
        &[Export("mono_aot_file_info")],
        "it holds code that Mono has precompiled, and that Mono decodes and rewrites",
    ),
    (
        &[Section("__managedcode")],
        "it holds precompiled .NET code, whose runtime looks up the address of each interrupted thread",
    ),
    (
        &[Section(".svm_heap")],
        "it is a native image of GraalVM, whose runtime looks up every address on its stacks",
    ),
    (
        &[Export("_kDartIsolateSnapshotInstructions"), Export("oatexec")],
        "it holds a snapshot of a virtual machine's code, among which that machine keeps data",
    ),
    (
        &[Section("xray_instr_map")],
        "it was built with -fxray-instrument, whose runtime rewrites entries and exits",
    ),
    (
        &[Export("BORINGSSL_bcm_text_start"), Export("BORINGSSL_integrity_test")],
        "it is a FIPS module, which checks its own code",
    ),
];

impl Elf<'_> {
    /// Why its code is not the CPU's alone, if that is so.
    pub fn managed_code(&self) -> Option<&'static str> {
        let of_export = |name: &[u8]| {
            let is_it = |mark: &Mark| matches!(mark, Export(own) if own.as_bytes() == name);
            RUNTIMES.iter().find(|(marks, _)| marks.iter().any(is_it))
        };
        let is_present = |mark: &Mark| matches!(mark, Section(name) if self.file.section_by_name(name).is_some());
        let mut exports = self.file.dynamic_symbols().filter(|symbol| !symbol.is_undefined());
        (RUNTIMES.iter().find(|(marks, _)| marks.iter().any(is_present)))
            .or_else(|| exports.find_map(|symbol| of_export(symbol.name_bytes().ok()?)))
            .map(|&(_, reason)| reason)
    }
}
