//! What functions are called.

mod demangle;
mod dwarf;
mod itanium;
mod label;
mod labels;
mod loops;
mod namesakes;

pub use demangle::{full, plain};
pub use dwarf::{DebugInfo, DwarfSlice, Source, load_dwarf, sources};
pub use labels::{Labels, SymbolSource};
pub use loops::{SourceRange, loop_ranges};

pub use self::label::Label;
pub use crate::elf::FunctionSymbol;

/// The label of a function that has no symbol and starts at `address` in the file `binary`.
pub fn nameless_label(binary: &str, address: u64) -> String {
    format!("{binary}+{address:#x}")
}

/// What stands for a file in such labels. The loader knows a library by its `soname`, and the kernel
/// by the name of the file to which that links.
pub fn nameless_stem(file_name: &str, soname: Option<&[u8]>) -> String {
    let soname = soname.filter(|name| !name.is_empty() && !name.contains(&b'/'));
    soname.map_or(file_name.into(), |name| String::from_utf8_lossy(name).into())
}

/// What a label shows beside the name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LabelParts {
    /// The source file, or else the binary.
    pub file: bool,
    /// The line, after the file.
    pub line: bool,
    /// The return type.
    pub return_type: bool,
    /// The parameter types.
    pub parameters: bool,
}

impl LabelParts {
    /// Every part.
    pub const ALL: Self = Self { file: true, line: true, return_type: true, parameters: true };
}

/// The name of a function and what goes with it. What is not known is empty, or 0.
#[derive(Clone, Debug)]
pub struct Description<'a> {
    /// The demangled name, without parameters.
    pub name: String,
    /// The parameter types, in parentheses.
    pub parameters: String,
    /// The return type.
    pub return_type: &'a str,
    /// The path of the source file.
    pub file: &'a str,
    /// The line of the definition.
    pub line: u32,
    /// The base name of the source file, or else of the binary.
    pub module: &'a str,
    /// What tells it from the file's other functions of that name.
    distinction: Label,
}

impl<'a> Description<'a> {
    pub(crate) fn new(
        label: Label,
        symbol: Option<&[u8]>,
        source: Option<&'a Source>,
        binary: &'a str,
    ) -> Self {
        let name = label.name.clone();
        let file = source.map_or("", |source| &source.file);
        let from_symbol = symbol.and_then(|symbol| demangle::parameters(symbol, &name));
        Self {
            parameters: from_symbol
                .or_else(|| Some(source?.parameters.clone()))
                .unwrap_or_default(),
            return_type: source.map_or("", |source| &source.return_type),
            line: source.map_or(0, |source| source.line),
            module: file.rsplit('/').next().filter(|name| !name.is_empty()).unwrap_or(binary),
            name,
            file,
            distinction: label,
        }
    }

    /// `[<return> ]<name>[(<parameters>)][ [<file>[:<line>]]]`
    pub fn label(&self, parts: LabelParts) -> String {
        self.label_of_part(parts, "")
    }

    /// The label, with `place` before the file.
    pub(crate) fn label_of_part(&self, parts: LabelParts, place: &str) -> String {
        let mut label = String::new();
        if parts.return_type && !self.return_type.is_empty() {
            label.extend([self.return_type, " "]);
        }
        label += &self.name;
        label += if parts.parameters { &self.parameters } else { &self.distinction.parameters };
        let shows_file = parts.file || parts.line && self.line != 0;
        let own_place = self.distinction.place.as_deref();
        if let Some(own) = own_place.filter(|&own| !shows_file || own != self.module) {
            label.extend([" [", own, "]"]);
        }
        label += &self.distinction.folded;
        label += place;
        if parts.line && self.line != 0 {
            label += &format!(" [{}:{}]", self.module, self.line);
        } else if parts.file {
            label.extend([" [", self.module, "]"]);
        }
        label
    }
}
