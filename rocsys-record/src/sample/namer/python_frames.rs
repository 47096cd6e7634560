//! Puts the open calls of Python into a sampled stack.

use super::{Namer, Ticked};

impl Namer {
    /// The calls take the place of the interpreter's frames, down to its innermost.
    pub(super) fn add_python_frames(&mut self, ticked: Ticked, path: &mut Vec<u32>) {
        if let Some(innermost) = self.locations.last_of_interpreter(path)
            && let calls @ [_, ..] = &self.python.at(ticked.tid, ticked.time_ns)[..]
        {
            let calls = calls
                .iter()
                .map(|calls| self.locations.of_python(&calls.callee, 0, &mut self.unwritten));
            path.splice(..=innermost, calls);
        }
    }
}
