//! Finds the functions that stand in for one of MPI and pass its calls on, as those of a PMPI tool
//! or of a language binding do. Each such call is a region already.

use rocsys_patch::{Binary, Reason, SymbolSource, Verdict};
use rustc_hash::FxHashSet;

/// What `MPI_Send`, `PMPI_Send`, `mpi_send_` and `pmpi_send_f08_` have in common.
fn mpi_operation(symbol: &[u8]) -> Option<String> {
    let name = symbol.strip_prefix(b"P").or(symbol.strip_prefix(b"p")).unwrap_or(symbol);
    let (prefix, operation) = name.split_at_checked(4)?;
    prefix.eq_ignore_ascii_case(b"mpi_").then_some(())?;
    let operation = str::from_utf8(operation).ok()?.trim_end_matches('_').to_ascii_lowercase();
    let binding = ["_f08", "_f08ts", "_f"].iter().find_map(|end| operation.strip_suffix(end));
    Some(binding.unwrap_or(&operation).to_owned())
}

/// Leaves those out that the user has not asked for.
pub fn exclude(verdicts: &mut [Verdict], binary: &Binary) {
    let defined = binary.functions().filter_map(|(at, symbol)| Some((at, mpi_operation(symbol)?)));
    let defined = Vec::from_iter(defined);
    if defined.is_empty() {
        return;
    }
    let imports = rocsys_patch::imported_symbols(binary.bytes());
    let imported = FxHashSet::from_iter(imports.into_iter().filter_map(mpi_operation));
    let passing = defined.iter().filter(|(_, operation)| imported.contains(operation));
    let addresses = FxHashSet::from_iter(passing.map(|&(address, _)| address));
    for (verdict, function) in verdicts.iter_mut().zip(binary.plan().functions()) {
        let is_unasked = matches!(verdict, Verdict::Patched(Reason::Default) | Verdict::Skipped(_));
        if is_unasked && addresses.contains(&function.address.into()) {
            *verdict = Verdict::Excluded(Reason::MpiInterposer);
        }
    }
}
