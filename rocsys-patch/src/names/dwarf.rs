//! Source files, lines and types, from debug information in the file itself.

use std::borrow::Cow;

use gimli::{
    AttributeValue, DwAt, EndianSlice, LittleEndian, UnitOffset, UnitRef, constants as dw,
};
use object::{Object, ObjectSection};

use crate::Function;
use crate::elf::Elf;

type Slice<'a> = EndianSlice<'a, LittleEndian>;
pub type Context<'a> = addr2line::Context<Slice<'a>>;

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

/// Lets `read` look at the debug information, unless that is absent or unreadable.
pub fn with_context<T>(elf: &Elf<'_>, read: impl FnOnce(&Context<'_>) -> T) -> Option<T> {
    let load = |id: gimli::SectionId| match elf.file.section_by_name(id.name()) {
        Some(section) => section.uncompressed_data(),
        None => Ok(Cow::default()),
    };
    elf.file.section_by_name(".debug_info")?;
    let sections = gimli::DwarfSections::load(load).ok()?;
    let dwarf = sections.borrow(|bytes| EndianSlice::new(bytes, LittleEndian));
    Some(read(&Context::from_dwarf(dwarf).ok()?))
}

/// The source of each function, or nothing if the debug information is absent or unreadable.
pub fn sources(elf: &Elf<'_>, functions: &[Function]) -> Vec<Source> {
    let read = |context: &Context<'_>| {
        (functions.iter())
            .map(|function| source(context, function.address.into()).unwrap_or_default())
            .collect()
    };
    with_context(elf, read).unwrap_or_default()
}

/// The frame of the function that holds `address`, whatever has been inlined there.
pub fn outermost_frame<'a, 'b>(
    context: &'a Context<'b>,
    address: u64,
) -> Option<addr2line::Frame<'a, Slice<'b>>> {
    let mut frames = context.find_frames(address).skip_all_loads().ok()?;
    std::iter::from_fn(|| frames.next().ok()?).last()
}

pub fn source(context: &Context<'_>, address: u64) -> Option<Source> {
    let frame = outermost_frame(context, address)?;
    let location = frame.location?;
    let mut source = Source {
        file: location.file?.to_owned(),
        line: location.line.unwrap_or(0),
        ..Source::default()
    };
    let unit = context.find_dwarf_and_unit(address).skip_all_loads();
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

struct Entries<'a, 'b>(UnitRef<'a, Slice<'b>>);

impl<'b> Entries<'_, 'b> {
    /// An entry, and then the more general ones that it completes.
    fn lineage(
        &self,
        offset: UnitOffset,
    ) -> impl Iterator<Item = gimli::DebuggingInformationEntry<Slice<'b>>> {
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

    fn inherited(&self, offset: UnitOffset, name: DwAt) -> Option<AttributeValue<Slice<'b>>> {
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
            return name.to_string_lossy().into_owned();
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
