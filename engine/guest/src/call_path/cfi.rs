//! Reads from a module's `.eh_frame` how to get from a frame to its caller.
//!
//! It knows what compilers emit for the places of calls. Anything else, such as the frame of a
//! signal, gives no rule.

use rocsys_abi::resources::SAVED_REGISTERS;

use crate::x86_64::unwinding::{FRAME_POINTER, RETURN_ADDRESS, STACK_POINTER};

/// How to find the canonical frame address, which is the caller's stack pointer.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Base {
    /// The caller cannot be found.
    Unknown = 0,
    /// The frame has no caller.
    Root,
    StackPointer,
    /// With its place among the saved registers.
    Register(u8),
    /// The address is stored at the offset from the frame pointer, as in a realigned frame.
    Stored,
}

/// Where a register of the caller is.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Saved {
    Unchanged = 0,
    Lost,
    FromCfa(i16),
    FromFramePointer(i16),
}

/// All zeros are one.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Rule {
    pub base: Base,
    pub offset: i32,
    pub saved: [Saved; SAVED_REGISTERS.len()],
}

impl Rule {
    pub const UNKNOWN: Self =
        Self { base: Base::Unknown, offset: 0, saved: [Saved::Unchanged; SAVED_REGISTERS.len()] };
}

#[derive(Clone, Copy)]
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (first, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*first)
    }

    fn byte(&mut self) -> Option<u8> {
        self.take().map(u8::from_le_bytes)
    }

    fn part(&mut self, length: u64) -> Option<Self> {
        self.0.split_off(..length as usize).map(Self)
    }

    /// A number in LEB128, and how many bits it has.
    fn number(&mut self) -> Option<(u64, u32)> {
        let mut value = 0;
        for shift in (0..63).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some((value, shift + 7));
            }
        }
        None
    }

    fn unsigned(&mut self) -> Option<u64> {
        self.number().map(|it| it.0)
    }

    fn signed(&mut self) -> Option<i64> {
        self.number().map(|(value, bits)| (value << (64 - bits)) as i64 >> (64 - bits))
    }

    fn block(&mut self) -> Option<Self> {
        let length = self.unsigned()?;
        self.part(length)
    }

    /// A value in one of the encodings `DW_EH_PE_*`, without its base.
    fn encoded(&mut self, encoding: u8) -> Option<u64> {
        match encoding & 0xf {
            0 | 4 | 0xc => self.take().map(u64::from_le_bytes),
            3 => self.take().map(|it| u32::from_le_bytes(it).into()),
            0xb => self.take().map(|it| i64::from(i32::from_le_bytes(it)) as u64),
            _ => None,
        }
    }

    /// The offset of an expression that starts with the frame pointer plus one.
    fn frame_pointer_offset(&mut self) -> Option<i64> {
        const BREG0: u8 = 0x70;
        (self.byte()? == BREG0 + FRAME_POINTER).then(|| self.signed())?
    }
}

/// What a common information entry says.
struct Common<'a> {
    code_factor: u64,
    data_factor: i64,
    address_encoding: u8,
    instructions: Reader<'a>,
}

/// A row of the table, as the instructions build it.
#[derive(Clone, Copy)]
struct Row {
    rule: Rule,
    is_root: bool,
}

fn place_of(register: u64) -> Option<usize> {
    SAVED_REGISTERS.iter().position(|&it| u64::from(it) == register)
}

impl Row {
    fn save(&mut self, register: u64, saved: Saved) {
        self.is_root |= register == RETURN_ADDRESS.into() && saved == Saved::Lost;
        place_of(register).inspect(|&place| self.rule.saved[place] = saved);
    }

    fn set_base(&mut self, register: u64) {
        self.rule.base = match place_of(register) {
            _ if register == STACK_POINTER.into() => Base::StackPointer,
            place => place.map_or(Base::Unknown, |it| Base::Register(it as u8)),
        };
    }

    /// Runs instructions until they have passed `distance` bytes of code.
    fn run(mut self, mut code: Reader<'_>, common: &Common<'_>, mut distance: u64) -> Option<Self> {
        const DEREF: u8 = 6;
        let (initial, mut remembered, mut depth) = (self, [self; 3], 0);
        let scaled = |offset: i64| offset.wrapping_mul(common.data_factor);
        let from_cfa = |offset| i16::try_from(scaled(offset)).map_or(Saved::Lost, Saved::FromCfa);
        while let Some(opcode) = code.byte() {
            let (mut advance, low) = (0, u64::from(opcode & 0x3f));
            match opcode {
                0x00 => {}
                0x40..0x80 => advance = low,
                0x02 => advance = code.byte()?.into(),
                0x03 => advance = u16::from_le_bytes(code.take()?).into(),
                0x04 => advance = u32::from_le_bytes(code.take()?).into(),
                0x80..0xc0 => self.save(low, from_cfa(code.unsigned()? as i64)),
                0x05 => self.save(code.unsigned()?, from_cfa(code.unsigned()? as i64)),
                0x11 => self.save(code.unsigned()?, from_cfa(code.signed()?)),
                0xc0.. | 0x06 => {
                    let place = place_of(if opcode == 0x06 { code.unsigned()? } else { low });
                    place.inspect(|&it| self.rule.saved[it] = initial.rule.saved[it]);
                }
                0x07 => self.save(code.unsigned()?, Saved::Lost),
                0x08 => self.save(code.unsigned()?, Saved::Unchanged),
                0x09 => {
                    let (register, _) = (code.unsigned()?, code.unsigned()?);
                    self.rule.saved[place_of(register)?] = Saved::Lost;
                }
                0x0a => (*remembered.get_mut(depth)?, depth) = (self, depth + 1),
                0x0b => (self, depth) = (*remembered.get(depth.checked_sub(1)?)?, depth - 1),
                0x0c => {
                    self.set_base(code.unsigned()?);
                    self.rule.offset = code.unsigned()?.try_into().ok()?;
                }
                0x12 => {
                    self.set_base(code.unsigned()?);
                    self.rule.offset = scaled(code.signed()?).try_into().ok()?;
                }
                0x0d => self.set_base(code.unsigned()?),
                0x0e => self.rule.offset = code.unsigned()?.try_into().ok()?,
                0x13 => self.rule.offset = scaled(code.signed()?).try_into().ok()?,
                0x0f => {
                    let mut expression = code.block()?;
                    let offset =
                        expression.frame_pointer_offset().filter(|_| expression.0 == [DEREF]);
                    self.rule.base = offset.map_or(Base::Unknown, |_| Base::Stored);
                    self.rule.offset = offset.unwrap_or(0).try_into().ok()?;
                }
                0x10 => {
                    let (place, mut expression) = (place_of(code.unsigned()?)?, code.block()?);
                    let offset =
                        expression.frame_pointer_offset().filter(|_| expression.0.is_empty());
                    let offset = offset.and_then(|it| it.try_into().ok());
                    self.rule.saved[place] = offset.map_or(Saved::Lost, Saved::FromFramePointer);
                }
                // The size of the arguments, which only matters for a landing pad.
                0x2e => _ = code.unsigned()?,
                _ => return None,
            }
            let Some(rest) = distance.checked_sub(advance.saturating_mul(common.code_factor))
            else {
                break;
            };
            distance = rest;
        }
        Some(self)
    }
}

/// The mapped segment that holds a module's `.eh_frame_hdr`, and the address of that.
#[derive(Clone, Copy)]
pub struct UnwindTables<'a> {
    pub segment: &'a [u8],
    pub header: u64,
}

impl<'a> UnwindTables<'a> {
    fn at(&self, address: u64) -> Option<Reader<'a>> {
        self.segment.get(address.checked_sub(self.segment.as_ptr() as u64)? as usize..).map(Reader)
    }

    /// The content of the entry at an address, after its length.
    fn entry(&self, address: u64) -> Option<Reader<'a>> {
        let mut reader = self.at(address)?;
        let length = u32::from_le_bytes(reader.take()?);
        reader.part(length.into())
    }

    /// The start of the last function at or before an address, and the address of its entry.
    fn search(&self, address: u64) -> Option<[u64; 2]> {
        const RELATIVE_WORDS: u8 = 0x3b;
        let mut header = self.at(self.header)?;
        let [1, frame_encoding, count_encoding, RELATIVE_WORDS] = header.take()? else {
            return None;
        };
        header.encoded(frame_encoding)?;
        let count = header.encoded(count_encoding)? as usize;
        let pairs: &[[[u8; 4]; 2]] = header.0.as_chunks().0.as_chunks().0.get(..count)?;
        let absolute = |word| self.header.wrapping_add_signed(i32::from_le_bytes(word).into());
        let after = pairs.partition_point(|it| absolute(it[0]) <= address);
        Some(pairs.get(after.checked_sub(1)?)?.map(absolute))
    }

    fn common(&self, address: u64) -> Option<Common<'a>> {
        let mut entry = self.entry(address)?;
        let [0, 0, 0, 0, 1 | 3, b'z'] = entry.take()? else { return None };
        let letters = entry.part(entry.0.iter().position(|&it| it == 0)? as u64 + 1)?;
        let (code_factor, data_factor, _) = (entry.unsigned()?, entry.signed()?, entry.byte()?);
        let (mut data, mut address_encoding) = (entry.block()?, 0);
        for letter in letters.0 {
            match letter {
                b'R' => address_encoding = data.byte()?,
                b'L' => _ = data.byte()?,
                b'P' => _ = data.byte().and_then(|encoding| data.encoded(encoding))?,
                0 => {}
                _ => return None,
            }
        }
        Some(Common { code_factor, data_factor, address_encoding, instructions: entry })
    }

    /// The rule for a frame that is at the instruction with this address.
    pub fn rule(&self, address: u64) -> Option<Rule> {
        let [start, place] = self.search(address)?;
        let mut entry = self.entry(place)?;
        let back = u32::from_le_bytes(entry.take()?);
        let common = self.common((place + 4).checked_sub(back.into())?)?;
        let (_, length) =
            (entry.encoded(common.address_encoding)?, entry.encoded(common.address_encoding)?);
        entry.block().filter(|_| address - start < length)?;
        let initial =
            Row { rule: Rule::UNKNOWN, is_root: false }.run(common.instructions, &common, 0)?;
        let Row { rule, is_root } = initial.run(entry, &common, address - start)?;
        Some(if is_root { Rule { base: Base::Root, ..rule } } else { rule })
    }
}
