//! The settings that leave functions out, beside the selector's patterns and floors.

use std::sync::LazyLock;

use rayon::prelude::*;
use regex::Regex;
use rocsys_config::Settings;
use rocsys_patch::{Binary, Reason, Selector, Verdict};

/// Upstream never patches these.
static BANNED_NAMES: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let parts = r"rocprofsys|omnitrace|tim::|perfetto::|dyninst|MPI_Init|MPI_Finalize|tm_clones|::_M_|::_S_|::__|std::(basic_[a-z]*(stream|buf)|ios_base|locale|_Sp_|__shared_)";
    Regex::new(&format!(r"{parts}|^(std::_|\.|\(|___|_IO_|targ[0-9a-f]+$|Kokkos::Profiling::|__cxa_|__libc_|__GI_)|_internal$")).ok()
});
static BANNED_SOURCES: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"\.[sS]$|^\.\./sysdeps/").ok());

/// `is_library` is about the file.
pub fn apply(
    verdicts: &mut [Verdict],
    binary: &Binary,
    is_library: bool,
    selector: &Selector,
    settings: &Settings,
) {
    let pattern = |text: &str| Regex::new(text).ok().filter(|_| !text.is_empty());
    let (instructions, spared_sources) = (
        pattern(&settings.selection.instruction_exclude),
        pattern(&settings.selection.internal_module_include),
    );
    let is_too_large = is_library
        && (1..verdicts.len()).contains(&(settings.selection.max_library_functions as usize));
    if !is_too_large && instructions.is_none() && !settings.defaults.bans_by_name() {
        return;
    }
    let is_banned = |index| {
        let (description, matches) =
            (selector.describe(binary, index), |pattern: &Option<Regex>, text| {
                pattern.as_ref().is_some_and(|it| it.is_match(text))
            });
        matches(&BANNED_NAMES, &description.name)
            && !selector.internal_function_include.iter().any(|it| it.is_match(&description.name))
            || matches(&BANNED_SOURCES, description.file)
                && !matches(&spared_sources, description.file)
    };
    let selected =
        verdicts.par_iter_mut().enumerate().filter(|it| !matches!(it.1, Verdict::Excluded(_)));
    selected.for_each_init(
        || binary.disassembler(),
        |disassemble, (index, verdict)| {
            let is_unasked =
                matches!(verdict, Verdict::Patched(Reason::Default) | Verdict::Skipped(_));
            let has = |pattern: &Regex| {
                disassemble(&binary.plan().functions()[index])
                    .iter()
                    .any(|it| pattern.is_match(&it.1))
            };
            if settings.defaults.bans_by_name() && is_banned(index) {
                *verdict = Verdict::Excluded(Reason::UpstreamBan);
            } else if is_unasked && is_too_large {
                *verdict = Verdict::Excluded(Reason::LibrarySize);
            } else if is_unasked && instructions.as_ref().is_some_and(has) {
                *verdict = Verdict::Excluded(Reason::InstructionExclude);
            }
        },
    );
}
