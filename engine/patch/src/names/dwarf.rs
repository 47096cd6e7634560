//! Source files, lines and types, from debug information.

use std::convert::Infallible;
use std::sync::Arc;

use addr2line::{Frame, FrameIter, LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{
    AttributeValue, DwAt, LittleEndian, Reader, SectionId, UnitOffset, UnitRef, constants as dw,
};
use object::{Object, ObjectSection};

use crate::Function;
use crate::elf::Elf;

/// Part of a section of DWARF.
pub type DwarfSlice = gimli::EndianArcSlice<LittleEndian>;
type Dwarf = gimli::Dwarf<DwarfSlice>;
type SplitLoader = dyn Fn(SplitDwarfLoad<DwarfSlice>) -> Option<Dwarf> + Send;

/// Bounds the chains of references, which in a damaged file may be circles.
const MAX_LINKS: usize = 16;

/// What is not known is empty, or 0.
#[derive(Clone, Debug, Default)]
pub struct Source {
    pub file: String,
    pub line: u32,
    pub return_type: String,
    pub parameters: String,
}

/// The sections that describe code. `read` gives the bytes of one.
pub fn load_dwarf(read: impl Fn(SectionId) -> Option<Arc<[u8]>>) -> Dwarf {
    let Ok(dwarf) = Dwarf::load(|id| {
        use SectionId::*;
        // These describe variables, macros and types, and are costly to uncompress.
        let is_needless =
            matches!(id, DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugTypes);
        let bytes = if is_needless { None } else { read(id) };
        Ok::<_, Infallible>(DwarfSlice::new(bytes.unwrap_or_default(), LittleEndian))
    });
    dwarf
}

/// The debug information of a file. Each unit is parsed when it is first needed.
pub struct DebugInfo {
    context: addr2line::Context<DwarfSlice>,
    load_split_unit: Box<SplitLoader>,
}

impl DebugInfo {
    /// `load_split_unit` finds what `-gsplit-dwarf` has put into another file.
    pub fn new(
        dwarf: Dwarf,
        load_split_unit: impl Fn(SplitDwarfLoad<DwarfSlice>) -> Option<Dwarf> + Send + 'static,
    ) -> Option<Self> {
        let context = addr2line::Context::from_dwarf(dwarf).ok()?;
        Some(Self { context, load_split_unit: Box::new(load_split_unit) })
    }

    /// That in the file itself, unless it is absent or unreadable.
    pub(crate) fn within(elf: &Elf<'_>) -> Option<Self> {
        elf.file.section_by_name(".debug_info")?;
        let read = |id: SectionId| {
            Some(elf.file.section_by_name(id.name())?.uncompressed_data().ok()?.into())
        };
        Self::new(load_dwarf(read), |_| None)
    }

    /// For the look-ups of lines, which are never in a split unit.
    pub fn lines(&self) -> &addr2line::Context<DwarfSlice> {
        &self.context
    }

    fn finish<L: LookupContinuation<Buf = DwarfSlice>>(
        &self,
        mut lookup: LookupResult<L>,
    ) -> L::Output {
        loop {
            match lookup {
                LookupResult::Output(output) => return output,
                LookupResult::Load { load, continuation } => {
                    lookup = continuation.resume((self.load_split_unit)(load).map(Arc::new));
                }
            }
        }
    }

    /// The functions that are active at `address`, from the innermost that is inlined there.
    pub fn frames(&self, address: u64) -> Option<FrameIter<'_, DwarfSlice>> {
        // addr2line looks up a range that ends one past the address.
        address.checked_add(1)?;
        self.finish(self.context.find_frames(address)).ok()
    }

    /// The frame of the function that holds `address`, whatever has been inlined there.
    pub(crate) fn outermost_frame(&self, address: u64) -> Option<Frame<'_, DwarfSlice>> {
        let mut frames = self.frames(address)?;
        std::iter::from_fn(|| frames.next().ok()?).last()
    }

    /// The file and line at which the function that starts at `address` is defined.
    pub fn definition(&self, address: u64) -> Option<(String, u32)> {
        self.source(address).map(|source| (source.file, source.line))
    }

    pub(crate) fn source(&self, address: u64) -> Option<Source> {
        let frame = self.outermost_frame(address)?;
        let location = frame.location?;
        let mut source = Source {
            file: location.file?.to_owned(),
            line: location.line.unwrap_or(0),
            ..Source::default()
        };
        let unit = self.finish(self.context.find_dwarf_and_unit(address));
        if let Some((unit, offset)) = unit.zip(frame.dw_die_offset) {
            let entries = Entries(unit);
            let declared =
                entries.inherited(offset, dw::DW_AT_decl_line).and_then(|line| line.udata_value());
            source.line = declared.map_or(source.line, |line| line as u32);
            // Without a name here, its description is in another unit or is only of its address.
            if entries.inherited(offset, dw::DW_AT_name).is_some() {
                source.return_type = entries.type_of(offset, MAX_LINKS);
                source.parameters = entries.parameters(offset).unwrap_or_default();
            }
        }
        Some(source)
    }
}

/// The source of each function.
pub fn sources(debug_info: &DebugInfo, functions: &[Function]) -> Vec<Source> {
    let source = |function: &Function| debug_info.source(function.address.into());
    functions.iter().map(|function| source(function).unwrap_or_default()).collect()
}

struct Entries<'a>(UnitRef<'a, DwarfSlice>);

impl Entries<'_> {
    /// An entry, and then the more general ones that it completes.
    fn lineage(
        &self,
        offset: UnitOffset,
    ) -> impl Iterator<Item = gimli::DebuggingInformationEntry<DwarfSlice>> {
        std::iter::successors(self.0.entry(offset).ok(), |entry| {
            match entry
                .attr_value(dw::DW_AT_abstract_origin)
                .or(entry.attr_value(dw::DW_AT_specification))?
            {
                AttributeValue::UnitRef(offset) => self.0.entry(offset).ok(),
                _ => None,
            }
        })
        .take(MAX_LINKS)
    }

    fn inherited(&self, offset: UnitOffset, name: DwAt) -> Option<AttributeValue<DwarfSlice>> {
        self.lineage(offset).find_map(|entry| entry.attr_value(name))
    }

    /// The type that an entry has, or refers to.
    fn type_of(&self, offset: UnitOffset, links: usize) -> String {
        let entry = match self.inherited(offset, dw::DW_AT_type) {
            None => return "void".into(),
            Some(AttributeValue::UnitRef(offset)) if links > 0 => self.0.entry(offset).ok(),
            Some(_) => None,
        };
        let Some(entry) = entry else { return "?".into() };
        if let Some(Ok(name)) =
            self.inherited(entry.offset(), dw::DW_AT_name).map(|name| self.0.attr_string(name))
        {
            return name.to_string_lossy().map_or("?".into(), String::from);
        }
        self.type_of(entry.offset(), links - 1)
            + match entry.tag() {
                dw::DW_TAG_pointer_type => "*",
                dw::DW_TAG_reference_type => "&",
                dw::DW_TAG_rvalue_reference_type => "&&",
                dw::DW_TAG_const_type => " const",
                dw::DW_TAG_volatile_type => " volatile",
                dw::DW_TAG_array_type => "[]",
                dw::DW_TAG_subroutine_type => "()",
                dw::DW_TAG_restrict_type | dw::DW_TAG_atomic_type => "",
                _ => return "?".into(),
            }
    }

    fn parameters(&self, function: UnitOffset) -> Option<String> {
        // A tuned copy lists its parameters in its own order; the general entry has the source's.
        let mut tree = self.0.entries_tree(Some(self.lineage(function).last()?.offset())).ok()?;
        let mut children = tree.root().ok()?.children();
        let mut types = Vec::new();
        while let Some(child) = children.next().ok()? {
            match child.entry().tag() {
                dw::DW_TAG_formal_parameter => {
                    types.push(self.type_of(child.entry().offset(), MAX_LINKS))
                }
                dw::DW_TAG_unspecified_parameters => types.push("...".into()),
                _ => {}
            }
        }
        Some(format!("({})", types.join(", ")))
    }
}
