//! What only some calls have: annotations, flows, and the values of components.

use rocsys_profile::{Lap, Readings};

use super::declared::OpenReadings;

#[derive(Default)]
pub struct Extra {
    pub lap: Lap,
    /// As fields of the timeline's events.
    pub annotations: Vec<u8>,
    /// The same for the flows at its beginning, at its end, and at a mark just before its end.
    pub flows: [Vec<u8>; 3],
    /// How many facts the annotations tell of.
    pub facts: u32,
    pub declared: OpenReadings,
}

/// The place of an [`Extra`], which keeps a frame small. The default is none.
#[derive(Clone, Copy, Default)]
pub struct Ticket(u32);

/// They are used again, so that a call allocates nothing.
#[derive(Default)]
pub struct Extras {
    all: Vec<Extra>,
    unused: Vec<Ticket>,
}

impl Extras {
    #[inline]
    pub fn get(&mut self, ticket: Ticket) -> Option<&mut Extra> {
        self.all.get_mut((ticket.0 as usize).wrapping_sub(1))
    }

    pub fn peek(&self, ticket: Ticket) -> Option<&Extra> {
        self.all.get((ticket.0 as usize).wrapping_sub(1))
    }

    /// Fills in the ticket if it is none.
    pub fn require(&mut self, ticket: &mut Ticket) -> &mut Extra {
        if ticket.0 == 0 {
            *ticket = self.unused.pop().unwrap_or_else(|| {
                self.all.push(Extra::default());
                Ticket(self.all.len() as u32)
            });
            let Extra { annotations, flows, facts, declared, .. } =
                &mut self.all[ticket.0 as usize - 1];
            flows.iter_mut().chain([annotations]).for_each(Vec::clear);
            *facts = 0;
            declared.clear();
        }
        &mut self.all[ticket.0 as usize - 1]
    }

    /// It stays as it is until the next `require`.
    #[inline]
    pub fn give_back(&mut self, ticket: Ticket) -> Option<&mut Extra> {
        self.unused.extend(Some(ticket).filter(|ticket| ticket.0 != 0));
        self.get(ticket)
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
