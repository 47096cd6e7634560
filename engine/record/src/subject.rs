//! The process that is recorded.

use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use rocsys_abi::ring::Control;

use crate::attach::Attachment;
use crate::measures::Entry;
use crate::supervise::child::Child;
use crate::supervise::signals;
use crate::sys::{self, Shared};
use crate::{Error, procfs};

pub enum Subject {
    /// One that the collector launched.
    Child(Child),
    /// One that started the collector, and may go on after the recording.
    Joined { pid: u32, control: Arc<Shared<Control>> },
    /// Some that were running already, and go on.
    Attached(Attachment),
}

/// What is owed to whoever waits for the outputs.
#[derive(Default)]
pub struct ExitDisposition {
    status: Option<ExitStatus>,
    is_timed_out: bool,
    /// 0 if it is not known.
    pub(crate) peak_resident_bytes: u64,
    waiting: Option<Arc<Shared<Control>>>,
}

impl Subject {
    pub fn pid(&self) -> u32 {
        match self {
            Self::Child(child) => child.pid(),
            Self::Joined { pid, .. } => *pid,
            Self::Attached(attachment) => attachment.pids[0],
        }
    }

    pub fn entry(&self) -> Entry {
        match self {
            Self::Child(_) => Entry::Launched,
            Self::Joined { .. } => Entry::Joined,
            Self::Attached(_) => Entry::Attached,
        }
    }

    /// From now on, nothing that happens to rocsys ends the program.
    pub fn release(&mut self) {
        if let Self::Child(child) = self {
            child.release();
        }
    }

    pub fn ended_ns(&self) -> Option<u64> {
        match self {
            Self::Child(child) => child.ended_ns(),
            Self::Joined { pid, control } => {
                (control.left.load(SeqCst) != 0 || procfs::has_ended(*pid)).then(sys::monotonic_ns)
            }
            Self::Attached(attachment) => attachment.is_over().then(sys::monotonic_ns),
        }
    }

    pub fn had_children(&self) -> bool {
        matches!(self, Self::Child(child) if child.had_children())
    }

    /// For when the guest has hung up.
    pub fn early_end(&mut self) -> Error {
        match self {
            Self::Child(child) => Error::EndedEarly(child.wait().0),
            Self::Joined { .. } => Error::NotJoined,
            Self::Attached(_) => rocsys_ptrace::Error::Ended(self.pid()).into(),
        }
    }

    pub fn wait(&mut self) -> ExitDisposition {
        let running = |pids: &[u32]| {
            let peak =
                |pid| procfs::status_field(&procfs::text(format!("/proc/{pid}/status"))?, "VmHWM");
            let peak_resident_bytes = pids.iter().filter_map(peak).max().unwrap_or(0) * 1024;
            ExitDisposition { peak_resident_bytes, ..ExitDisposition::default() }
        };
        match self {
            Self::Child(child) => {
                let (status, peak_resident_bytes) = child.wait();
                let (status, is_timed_out) = (Some(status), child.is_timed_out());
                ExitDisposition { status, is_timed_out, peak_resident_bytes, waiting: None }
            }
            Self::Joined { pid, control } => {
                ExitDisposition { waiting: Some(control.clone()), ..running(&[*pid]) }
            }
            Self::Attached(attachment) => running(&attachment.pids),
        }
    }
}

impl ExitDisposition {
    pub(crate) fn status(&self) -> Option<ExitStatus> {
        self.status
    }

    /// Whether the program has not failed.
    pub fn has_succeeded(&self) -> bool {
        !self.is_timed_out && self.status.is_none_or(|status| status.success())
    }

    /// Why rocsys has ended the program, if it has.
    pub fn warning(&self) -> Option<&'static str> {
        self.is_timed_out.then_some("the program was ended, since it ran past CI_TIMEOUT")
    }

    /// Ends this process as the program ended, or lets a program that waits go on.
    pub fn exit(self) -> ! {
        if let Some(control) = &self.waiting {
            control.reported.store(1, SeqCst);
            sys::futex_wake(&control.reported);
        }
        match self.status.unwrap_or_default() {
            status if status.success() && self.is_timed_out => std::process::exit(1),
            status => signals::exit_like(status),
        }
    }
}
