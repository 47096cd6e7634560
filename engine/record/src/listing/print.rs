//! The lists as `--print-*` shows them.

use std::collections::BTreeMap;
use std::io::{self, Write};

use rocsys_patch::LabelParts;
use rocsys_text::printable;

use super::List;
use crate::Instrumentation;

/// How a list is printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// Only the modules.
    Modules,
    /// The functions, under a heading for each module.
    Functions {
        /// Whether to show labels in place of names.
        labels: bool,
    },
    /// A module and a function on each line.
    Pairs {
        /// Whether to show labels in place of names.
        labels: bool,
    },
}

/// Prints a list. A function that is left out is followed by the reason.
pub fn print(
    instrumentation: &Instrumentation,
    list: List,
    style: Style,
    output: &mut impl Write,
) -> io::Result<()> {
    let has_labels =
        matches!(style, Style::Functions { labels: true } | Style::Pairs { labels: true });
    let mut modules = BTreeMap::<_, Vec<_>>::new();
    for module in instrumentation.analysed() {
        let parts = if has_labels { module.selector.label } else { LabelParts::default() };
        let functions = module.binary.plan().functions().iter().zip(module.verdicts()).enumerate();
        for (index, (function, verdict)) in
            functions.filter(|&(index, _)| list.holds(module, index))
        {
            let description = module.selector.describe(&module.binary, index);
            let reason = if list == List::Excluded {
                format!(" {}", verdict.reason().name())
            } else {
                String::new()
            };
            let line = format!(
                "[{}][{}]{reason}",
                printable(&description.label(parts)),
                function.instructions
            );
            modules.entry(printable(description.module)).or_default().push(line);
        }
    }
    let list = list.name();
    for (module, mut lines) in modules {
        lines.sort_unstable();
        match style {
            Style::Modules => writeln!(output, "[{list}] [{module}]")?,
            Style::Functions { .. } => {
                writeln!(output, "[{list}] {module}:")?;
                lines.iter().try_for_each(|line| writeln!(output, "[{list}] {line}"))?;
            }
            Style::Pairs { .. } => lines
                .iter()
                .try_for_each(|line| writeln!(output, "[{list}] [{module}] --> {line}"))?,
        }
    }
    output.flush()
}
