//! Finds out why the kernel does not let us trace a process.

use std::fs;
use std::os::unix::fs::MetadataExt;

use nix::errno::Errno;
use nix::sys::ptrace;
use nix::unistd::{Pid, getgid, getuid};

use crate::procfs::{self, Status};

const CAP_SYS_PTRACE: u32 = 19;

/// Why a process may not be traced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says it")]
pub enum Refusal {
    #[error("process {0} traces it already; detach or end that debugger or tracer first")]
    Traced(u32),
    #[error(
        "a seccomp filter forbids the call; run rocsys outside this sandbox, or start the \
         container with --cap-add=SYS_PTRACE or --security-opt seccomp=unconfined"
    )]
    Seccomp,
    #[error(
        "kernel.yama.ptrace_scope is 3, which forbids attaching until the next boot; launch the \
         program with rocsys instead"
    )]
    YamaForbids,
    #[error(
        "kernel.yama.ptrace_scope is {0}; run rocsys with sudo, allow attaching with `sudo sysctl \
         kernel.yama.ptrace_scope=0`, or launch the program with rocsys"
    )]
    Yama(u32),
    #[error("it runs as user {0} and group {1}; run rocsys as those, or with sudo")]
    OtherUser(u32, u32),
    #[error(
        "it is not dumpable, as after setuid, with file capabilities or after \
         prctl(PR_SET_DUMPABLE, 0); run rocsys with sudo"
    )]
    NotDumpable,
    #[error(
        "rocsys runs as root but lacks CAP_SYS_PTRACE, which this process needs because {0}; \
         start the container with --cap-add=SYS_PTRACE, or launch the program with rocsys"
    )]
    NoCapability(&'static str),
    #[error(
        "a security module, a sandbox or a user namespace forbids it; look for a denial in the \
         kernel's log, give rocsys CAP_SYS_PTRACE, or launch the program with rocsys"
    )]
    Policy,
}

/// What the kernel's decision depends on.
#[derive(Clone, Copy, Default)]
pub struct Facts {
    tracer: u32,
    is_filtered: bool,
    yama_scope: u32,
    is_root: bool,
    is_capable: bool,
    /// The user and group of the process, unless all its ids are ours.
    other_owner: Option<(u32, u32)>,
    is_undumpable: bool,
}

impl Facts {
    pub fn gather(thread: Pid) -> Option<Self> {
        let (own, status) = (Status::own()?, Status::of(thread)?);
        let (user, group) = (getuid().as_raw(), getgid().as_raw());
        let is_ours = status.numbers("Uid").all(|id| id == user)
            && status.numbers("Gid").all(|id| id == group);
        let capabilities = u64::from_str_radix(own.text("CapEff"), 16).unwrap_or(0);
        let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
        let tracer = status.number("TracerPid");
        Some(Self {
            // The kernel names the tracing thread.
            tracer: Status::of(Pid::from_raw(tracer as i32)).map_or(tracer, |it| it.number("Tgid")),
            // No process has this id, so any other answer is not the kernel's own.
            is_filtered: ptrace::interrupt(Pid::from_raw(i32::MAX)) != Err(Errno::ESRCH),
            yama_scope: scope.trim().parse().unwrap_or(0),
            is_root: user == 0,
            is_capable: capabilities >> CAP_SYS_PTRACE & 1 != 0,
            other_owner: (!is_ours).then(|| (status.number("Uid"), status.number("Gid"))),
            // The files of such a process are root's.
            is_undumpable: fs::metadata(procfs::path(thread, "mem")).ok()?.uid() != user,
        })
    }

    pub fn cause(self) -> Refusal {
        let unless_root =
            |cause, need| if self.is_root { Refusal::NoCapability(need) } else { cause };
        match self {
            Self { is_filtered: true, .. } => Refusal::Seccomp,
            Self { tracer: tracer @ 1.., .. } => Refusal::Traced(tracer),
            Self { yama_scope: 3.., .. } => Refusal::YamaForbids,
            Self { is_capable: true, .. } => Refusal::Policy,
            Self { other_owner: Some((user, group)), .. } => {
                unless_root(Refusal::OtherUser(user, group), "it is another user's")
            }
            Self { is_undumpable: true, .. } => Refusal::NotDumpable,
            Self { yama_scope: scope @ 1.., .. } => {
                unless_root(Refusal::Yama(scope), "kernel.yama.ptrace_scope is not 0")
            }
            _ => unless_root(Refusal::Policy, "it has more capabilities or is not dumpable"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_obstacle_is_named_and_root_is_not_sent_to_sudo() {
        let none = Facts::default();
        for (facts, cause) in [
            (Facts { yama_scope: 1, ..none }, Refusal::Yama(1)),
            (Facts { yama_scope: 3, is_capable: true, ..none }, Refusal::YamaForbids),
            (Facts { yama_scope: 1, is_capable: true, ..none }, Refusal::Policy),
            (Facts { yama_scope: 1, other_owner: Some((5, 6)), ..none }, Refusal::OtherUser(5, 6)),
            (Facts { yama_scope: 1, tracer: 7, ..none }, Refusal::Traced(7)),
            (Facts { is_undumpable: true, ..none }, Refusal::NotDumpable),
            (none, Refusal::Policy),
        ] {
            assert_eq!(facts.cause(), cause);
            let for_root = Facts { is_root: true, is_undumpable: false, ..facts }.cause();
            assert!(!for_root.to_string().contains("sudo"), "{for_root}");
        }
    }
}
