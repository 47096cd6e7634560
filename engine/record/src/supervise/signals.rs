//! The program gets the signals that are meant for it, and rocsys outlives them.

use std::mem::MaybeUninit;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::unistd::Pid;

/// Those that control a job, and those that rocsys brings on itself and survives.
const NOT_FORWARDED: [Signal; 7] = [
    Signal::SIGTSTP,
    Signal::SIGTTIN,
    Signal::SIGTTOU,
    Signal::SIGCONT,
    Signal::SIGCHLD,
    Signal::SIGPIPE,
    Signal::SIGXFSZ,
];

/// This includes the real-time signals. A fault in rocsys itself still ends it, blocked or not.
fn forwarded() -> SigSet {
    let mut set = SigSet::all();
    NOT_FORWARDED.into_iter().for_each(|signal| set.remove(signal));
    set
}

/// Rust's runtime ignores `SIGPIPE` before `main`, so this has to be noted earlier still.
static PIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_PIPE: extern "C" fn() = {
    extern "C" fn note() {
        PIPE_WAS_IGNORED.store(is_ignored(libc::SIGPIPE), Relaxed);
    }
    note
};

pub fn is_ignored(signal: i32) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: this only reads the action, and zeros are a valid one should it fail.
    unsafe {
        libc::sigaction(signal, ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

fn set_ignored(signal: i32, ignored: bool) {
    // SAFETY: no handler is installed.
    unsafe { libc::signal(signal, if ignored { libc::SIG_IGN } else { libc::SIG_DFL }) };
}

/// How signals were when rocsys started, which is how the program must find them.
#[derive(Clone, Copy)]
pub struct Inherited {
    mask: SigSet,
    ignored: [(i32, bool); 3],
}

impl Inherited {
    /// Safe to call after a fork.
    pub fn restore(&self) {
        self.ignored.iter().for_each(|&(signal, ignored)| set_ignored(signal, ignored));
        let _ = self.mask.thread_set_mask();
    }
}

/// Blocks the forwarded signals in this thread and in those that it will start.
pub fn take_over() -> Inherited {
    let ignored = [
        (libc::SIGPIPE, PIPE_WAS_IGNORED.load(Relaxed)),
        (libc::SIGCHLD, is_ignored(libc::SIGCHLD)),
        (libc::SIGXFSZ, is_ignored(libc::SIGXFSZ)),
    ];
    // The program's status must be kept for us, and a file that is too large must be an error.
    set_ignored(libc::SIGCHLD, false);
    set_ignored(libc::SIGXFSZ, true);
    let mask =
        forwarded().thread_swap_mask(SigmaskHow::SIG_BLOCK).unwrap_or_else(|_| SigSet::empty());
    Inherited { mask, ignored }
}

/// For an attach. Blocks the signals that would end or suspend rocsys with its patches in the
/// program, and gives a function that waits for one.
pub fn take_over_all() -> impl Fn() -> Option<i32> {
    take_over();
    let set = forwarded() | Signal::SIGTSTP | Signal::SIGTTIN | Signal::SIGTTOU;
    let _ = set.thread_block();
    move || Received::next_of(&set).map(|it| it.number()).filter(|&it| !is_ignored(it))
}

/// A signal that rocsys has taken. Not through `nix`, which has no name for a real-time one.
pub struct Received(libc::siginfo_t);

impl Received {
    /// Waits for a forwarded signal.
    pub fn next() -> Option<Self> {
        Self::next_of(&forwarded())
    }

    fn next_of(set: &SigSet) -> Option<Self> {
        let mut info = MaybeUninit::<libc::siginfo_t>::zeroed();
        // SAFETY: both pointers are valid, and so are zeros should it fail.
        unsafe {
            (libc::sigwaitinfo(set.as_ref(), info.as_mut_ptr()) > 0)
                .then(|| Self(info.assume_init()))
        }
    }

    pub fn number(&self) -> i32 {
        self.0.si_signo
    }

    /// Whether it means nothing to the program: that sent it, or it is about rocsys's own time.
    pub fn is_not_for(&self, program: Pid) -> bool {
        match self.0.si_code {
            libc::SI_KERNEL => self.number() == libc::SIGXCPU,
            // SAFETY: any contents of the field are valid.
            _ => program.as_raw() == unsafe { self.0.si_pid() },
        }
    }

    pub fn pass_to(&self, program: Pid) {
        // SAFETY: the value is only copied, and the calls touch no memory.
        unsafe {
            match self.0.si_code {
                libc::SI_QUEUE => {
                    libc::sigqueue(program.as_raw(), self.number(), self.0.si_value())
                }
                _ => libc::kill(program.as_raw(), self.number()),
            }
        };
    }
}

/// Takes a blocked signal, if it is pending or comes in time. Safe to call after a fork.
pub fn take(signal: i32, patience: &libc::timespec) -> bool {
    let mut set = *SigSet::empty().as_ref();
    // SAFETY: the set and the time are valid, and no details are asked for.
    unsafe {
        libc::sigaddset(&mut set, signal);
        libc::sigtimedwait(&set, ptr::null_mut(), patience) > 0
    }
}

/// Ends this process the way in which the program ended: with its status, or by its signal.
pub fn exit_like(status: ExitStatus) -> ! {
    if let Some(signal) = status.signal() {
        // The program's core dump is the interesting one, and ours might overwrite it.
        let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
        let _ = nix::sys::prctl::set_dumpable(false);
        set_ignored(signal, false);
        // Only this one is let through, since others may be pending.
        let mut set = *SigSet::empty().as_ref();
        // SAFETY: the set is valid, and ending the process is the purpose.
        unsafe {
            libc::sigaddset(&mut set, signal);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, ptr::null_mut());
            libc::raise(signal);
        }
    }
    std::process::exit(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)))
}
