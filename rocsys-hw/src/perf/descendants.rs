//! Tells whether a process has left others running.

use std::os::fd::{AsRawFd, BorrowedFd};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use perf_event::events::Software;
use perf_event::{Builder, Counter};

use super::page::Page;

/// An event that all threads and children of a process inherit. It hangs up when the last has ended.
pub struct Descendants {
    event: Counter,
    /// Without a page, an event seems hung up from the start.
    _page: Page,
}

impl Descendants {
    pub fn follow(pid: u32) -> Option<Self> {
        // Only an inherited event of one CPU can have a page.
        let cpu = nix::sched::sched_getcpu().ok()?;
        let mut builder = Builder::new(Software::DUMMY);
        let event = builder.observe_pid(pid as i32).one_cpu(cpu).inherit(true).build().ok()?;
        Some(Self { _page: Page::map(&event)?, event })
    }

    pub fn are_running(&self) -> bool {
        // SAFETY: the event keeps its descriptor open.
        let descriptor = unsafe { BorrowedFd::borrow_raw(self.event.as_raw_fd()) };
        poll(&mut [PollFd::new(descriptor, PollFlags::POLLHUP)], PollTimeout::ZERO) == Ok(0)
    }
}
