//! What a thread needs to take part in virtual speedups.

mod alarm;
mod clock;
mod kernel_time;
mod pace;

use core::sync::atomic::Ordering::Relaxed;

use rocsys_abi::causal::ExperimentState;

pub use self::alarm::Alarm;
pub use self::pace::{Pace, Payment};

pub const IS_BUILT: bool = cfg!(causal_image);

#[inline]
pub fn experiments() -> Option<&'static ExperimentState> {
    super::mailbox()
        .filter(|mailbox| IS_BUILT && mailbox.closed.load(Relaxed) == 0)
        .map(|mailbox| &mailbox.experiments)
}
