//! What only some calls have: annotations, flows, and the values of components.

use rocsys_profile::{Lap, Readings};

use super::declared::OpenReadings;

#[derive(Default)]
pub struct Extra {
    pub lap: Lap,
    /// As fields of the timeline's events.
    pub annotations: Vec<u8>,
    /// The fields for the flows at its beginning, at its end, and at a mark just before its end.
    pub flows: [Vec<u8>; 3],
    /// How many facts the annotations tell of.
    pub facts: u32,
    pub declared: OpenReadings,
}

/// The place of an [`Extra`], which keeps a frame small. The default is none.
#[derive(Clone, Copy, Default)]
pub struct ExtraId(u32);

/// They are used again, so that a call allocates nothing.
#[derive(Default)]
pub struct Extras {
    all: Vec<Extra>,
    unused: Vec<ExtraId>,
}

impl Extras {
    #[inline]
    pub fn get(&mut self, extra_id: ExtraId) -> Option<&mut Extra> {
        self.all.get_mut((extra_id.0 as usize).wrapping_sub(1))
    }

    pub fn peek(&self, extra_id: ExtraId) -> Option<&Extra> {
        self.all.get((extra_id.0 as usize).wrapping_sub(1))
    }

    /// Fills in the ticket if it is none.
    pub fn require(&mut self, extra_id: &mut ExtraId) -> &mut Extra {
        if extra_id.0 == 0 {
            *extra_id = self.unused.pop().unwrap_or_else(|| {
                self.all.push(Extra::default());
                ExtraId(self.all.len() as u32)
            });
            let Extra { annotations, flows, facts, declared, .. } =
                &mut self.all[extra_id.0 as usize - 1];
            flows.iter_mut().chain([annotations]).for_each(Vec::clear);
            *facts = 0;
            declared.clear();
        }
        &mut self.all[extra_id.0 as usize - 1]
    }

    /// It stays as it is until the next `require`.
    #[inline]
    pub fn give_back(&mut self, extra_id: ExtraId) -> Option<&mut Extra> {
        self.unused.extend(Some(extra_id).filter(|extra_id| extra_id.0 != 0));
        self.get(extra_id)
    }
}

/// The components of one thread.
pub struct Measuring {
    pub now: Readings,
    pub before: Readings,
    /// For the whole thread, from its first readings.
    pub lap: Option<Lap>,
    /// The last readings of which any were valid.
    pub last_valid: Readings,
    /// Whether those are from the thread's end.
    pub is_closing: bool,
}

impl Measuring {
    pub fn new(blank: Readings) -> Self {
        Self {
            before: blank.clone(),
            last_valid: blank.clone(),
            now: blank,
            lap: None,
            is_closing: false,
        }
    }

    pub fn take_in(&mut self, words: &[u64]) {
        std::mem::swap(&mut self.before, &mut self.now);
        self.now.valid = words[0];
        self.now.values.copy_from_slice(&words[1..]);
        if self.now.valid != 0 {
            self.last_valid.clone_from(&self.now);
        }
    }
}
