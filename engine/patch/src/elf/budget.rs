//! Entries of a damaged file may all name the same bytes, which must not multiply the work.

use crate::Error;

/// Linkers store a name once for all that share it, or its end.
const NAME_SHARING: u64 = 16;

/// How many more bytes may be read.
pub struct Budget {
    left: u64,
    fault: &'static str,
}

impl Budget {
    pub fn for_sections(file: &[u8]) -> Self {
        Self { left: file.len() as u64, fault: "its sections overlap" }
    }

    pub fn for_names(file: &[u8]) -> Self {
        Self { left: NAME_SHARING * file.len() as u64, fault: "its names run into each other" }
    }

    #[inline]
    pub fn spend(&mut self, bytes: u64) -> Result<(), Error> {
        let overdrawn = || Error::Malformed(self.fault.into());
        self.left = self.left.checked_sub(bytes).ok_or_else(overdrawn)?;
        Ok(())
    }
}
