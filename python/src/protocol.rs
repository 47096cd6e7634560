//! What the hook tells the collector, beside the start and the end of each call.
//!
//! A name of the category `python` is either a plain label or one of the records here, which start
//! with a byte that no UTF-8 has. Equal records get one id, in all processes of a recording.

/// The kinds of the notes. Each has the name of a function, unless it says otherwise.
pub mod note {
    /// The function's bytecode lies at this address in the process.
    pub const BYTECODE: u32 = 40;
    /// The thread goes on in the greenlet at this address, or at 0 in its first. The name means
    /// nothing.
    pub const GREENLET: u32 = 41;
    /// The coroutine has finished, so many nanoseconds after it began.
    pub const COROUTINE_END: u32 = 42;
}

/// The label of the calls with which the hook measures its cost. They are not recorded.
pub const CALIBRATION: &str = "[rocsys calibration]";
/// An instruction or a cache entry of the bytecode takes so many bytes.
pub const CODE_UNIT_BYTES: u32 = 2;

const FUNCTION: u8 = 0xff;
const CALL: u8 = 0xfe;
/// Longer names would be cut.
const MAX_RECORD_BYTES: usize = 16 << 10;
const MAX_TEXT_BYTES: usize = 4 << 10;

/// A function, with all that tells it from others.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Function {
    /// Its name, with the parts that the user has asked for.
    pub label: String,
    /// Its name with its class, or with the functions around it.
    pub qualified: String,
    /// Empty for a built-in function.
    pub file: String,
    /// Where it begins.
    pub line: u32,
    /// How many functions of its name begin before it on that line.
    pub ordinal: u32,
    /// The lines of its bytecode.
    pub lines: LineTable,
}

/// Calls of a function that have something in common.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    /// The id of the [`Function`].
    pub function: u32,
    /// The offset in the caller's bytecode, in bytes, if it is known.
    pub site: Option<u32>,
    /// Takes the place of the function's label, unless it is empty.
    pub label: String,
}

/// The line of each instruction.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LineTable {
    /// The size of the bytecode.
    pub bytes: u32,
    /// For each run of instructions: how many units it has in the low byte, and its line above.
    runs: Vec<u32>,
}

impl LineTable {
    /// Gives a line to the bytecode from the end of the table up to this offset.
    pub fn extend_to(&mut self, end: u32, line: u32) {
        let mut units = end.saturating_sub(self.bytes) / CODE_UNIT_BYTES;
        self.bytes = self.bytes.max(end);
        while units > 0 {
            match self.runs.last_mut().filter(|run| **run >> 8 == line && **run & 0xff < 0xff) {
                Some(run) => {
                    let added = units.min(0xff - (*run & 0xff));
                    (*run, units) = (*run + added, units - added);
                }
                None => {
                    let added = units.min(0xff);
                    self.runs.push(line << 8 | added);
                    units -= added;
                }
            }
        }
    }

    /// The line at this offset, or 0.
    pub fn line_at(&self, offset: u32) -> u32 {
        let mut end = 0;
        let holds_it = |run: &&u32| {
            end += (**run & 0xff) * CODE_UNIT_BYTES;
            offset < end
        };
        self.runs.iter().find(holds_it).map_or(0, |run| run >> 8)
    }
}

fn put_text(text: &str, bytes: &mut Vec<u8>) {
    let text = &text.as_bytes()[..text.len().min(MAX_TEXT_BYTES)];
    bytes.extend((text.len() as u32).to_le_bytes());
    bytes.extend(text);
}

fn take_number(bytes: &mut &[u8]) -> Option<u32> {
    let (number, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(u32::from_le_bytes(*number))
}

fn take_text(bytes: &mut &[u8]) -> Option<String> {
    let length = take_number(bytes)? as usize;
    Some(String::from_utf8_lossy(bytes.split_off(..length)?).into_owned())
}

impl Function {
    /// The lines at the end of a very long function may be left out.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = vec![FUNCTION];
        for text in [&self.label, &self.qualified, &self.file] {
            put_text(text, &mut bytes);
        }
        let numbers = [self.line, self.ordinal, self.lines.bytes];
        bytes.extend(numbers.iter().chain(&self.lines.runs).flat_map(|it| it.to_le_bytes()));
        bytes.truncate(MAX_RECORD_BYTES);
        bytes
    }

    /// `None` if they are anything else.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let rest = &mut bytes.strip_prefix(&[FUNCTION])?;
        Some(Self {
            label: take_text(rest)?,
            qualified: take_text(rest)?,
            file: take_text(rest)?,
            line: take_number(rest)?,
            ordinal: take_number(rest)?,
            lines: LineTable {
                bytes: take_number(rest)?,
                runs: std::iter::from_fn(|| take_number(rest)).collect(),
            },
        })
    }
}

impl Call {
    /// For a name.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = vec![CALL];
        bytes.extend([self.function, self.site.unwrap_or(u32::MAX)].map(u32::to_le_bytes).concat());
        put_text(&self.label, &mut bytes);
        bytes
    }

    /// `None` if they are anything else.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let rest = &mut bytes.strip_prefix(&[CALL])?;
        Some(Self {
            function: take_number(rest)?,
            site: Some(take_number(rest)?).filter(|&site| site != u32::MAX),
            label: take_text(rest)?,
        })
    }
}
