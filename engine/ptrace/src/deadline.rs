//! Polls for what cannot be awaited with a time limit.

use std::thread;
use std::time::{Duration, Instant};

/// Measures a wait from its creation.
pub struct Deadline(Instant);

impl Deadline {
    pub fn new() -> Self {
        Self(Instant::now())
    }

    pub fn has_waited(&self, time: Duration) -> bool {
        self.0.elapsed() >= time
    }

    /// Sleeps for a part of the time so far: a short wait ends promptly, and a long one is cheap.
    pub fn pause(&self) {
        let (shortest, longest) = (Duration::from_micros(10), Duration::from_millis(2));
        thread::sleep((self.0.elapsed() / 8).clamp(shortest, longest));
    }
}
