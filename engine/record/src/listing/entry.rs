//! What the reports say about one function.

use std::io::{self, Write};

use rocsys_patch::Verdict;
use rocsys_text::printable;
use serde::Serialize;

use crate::Module;

#[derive(Serialize)]
pub struct Entry<'a> {
    start_address: String,
    address_range: u32,
    num_instructions: u32,
    module: &'a str,
    binary: &'a str,
    function: String,
    signature: Signature<'a>,
    linkage: &'static str,
    visibility: &'static str,
    num_basic_blocks: u32,
    num_outer_loops: u32,
    heuristics: Heuristics,
    /// The name of a `Reason`.
    reason: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    instructions: Option<Vec<String>>,
}

#[derive(Serialize)]
struct Signature<'a> {
    r#loop: bool,
    row: u32,
    r#return: &'a str,
    name: String,
    params: String,
    file: &'a str,
    /// The label.
    signature: String,
}

#[derive(Serialize)]
struct Heuristics {
    should_instrument: bool,
    is_selected: bool,
    is_instrumentable: bool,
}

macro_rules! row {
    ($output:expr, $($cell:expr),*) => {
        writeln!($output, "{:>12} {:>12} {:>13} {:>6} {:<8} {:<10} {:<24} {}  {}  {}", $($cell),*)
    };
}

pub fn text_heading() -> String {
    use std::fmt::Write;
    let mut heading = String::new();
    let _ = row!(
        heading,
        "StartAddress",
        "AddressRange",
        "#Instructions",
        "Ratio",
        "Linkage",
        "Visibility",
        "Module",
        "Function",
        "FunctionSignature",
        "Reason"
    );
    heading
}

impl<'a> Entry<'a> {
    pub fn new(module: &'a Module, index: usize, instructions: Option<Vec<(u32, String)>>) -> Self {
        let (binary, verdict) = (&module.binary, module.verdicts()[index]);
        let (function, description) =
            (&binary.plan().functions()[index], module.selector.describe(binary, index));
        let line = |(address, text)| format!("{address:#x}: {text}");
        Self {
            start_address: format!("{:#x}", function.address),
            address_range: function.size,
            num_instructions: function.instructions,
            module: description.module,
            binary: binary.name(),
            function: description.name.clone(),
            signature: Signature {
                r#loop: false,
                row: description.line,
                r#return: description.return_type,
                file: description.file,
                signature: description.label(module.selector.label),
                name: description.name,
                params: description.parameters,
            },
            linkage: binary.linkage(function).name(),
            visibility: binary.visibility(function).name(),
            num_basic_blocks: function.blocks,
            num_outer_loops: function.outer_loops,
            heuristics: Heuristics {
                should_instrument: verdict.is_patched(),
                is_selected: !matches!(verdict, Verdict::Excluded(_)),
                is_instrumentable: function.flaw().is_none()
                    && !matches!(verdict, Verdict::Skipped(_)),
            },
            reason: verdict.reason().name(),
            instructions: instructions
                .map(|instructions| instructions.into_iter().map(line).collect()),
        }
    }

    pub fn write_text(&self, output: &mut impl Write) -> io::Result<()> {
        let hundredths =
            u64::from(self.address_range) * 100 / u64::from(self.num_instructions.max(1));
        row!(
            output,
            self.start_address,
            self.address_range,
            self.num_instructions,
            format!("{}.{:02}", hundredths / 100, hundredths % 100),
            self.linkage,
            self.visibility,
            printable(self.module),
            printable(&self.function),
            printable(&self.signature.signature),
            self.reason
        )
    }
}
