//! Tells whether the guest can go on under a seccomp filter, by running the filter.

use crate::x86_64::{AUDIT_ARCH, number};

/// A filter that takes more steps than this, over all its paths, is taken to be hostile.
const MAX_STEPS: u32 = 100_000;
/// Each comparison with an unknown value takes a frame of the program's stack.
const MAX_UNKNOWN_BRANCHES: u32 = 32;

/// The guest relies on the results of these.
const ESSENTIAL_CALLS: &[usize] = &[
    number::FUTEX,
    number::RT_SIGPROCMASK,
    number::GETPID,
    number::GETTID,
    number::GETPPID,
    number::CLOCK_GETTIME,
    number::SIGALTSTACK,
    number::CLOSE,
];
/// It copes if these fail.
const FALLIBLE_CALLS: &[usize] = &[
    number::READ,
    number::OPEN,
    number::ACCESS,
    number::MMAP,
    number::MPROTECT,
    number::MUNMAP,
    number::MREMAP,
    number::MADVISE,
    number::SCHED_YIELD,
    number::SOCKET,
    number::CONNECT,
    number::SENDTO,
    number::RECVFROM,
    number::GETSOCKOPT,
    number::SETSOCKOPT,
    number::FCNTL,
    number::READLINK,
    number::FSTAT,
    number::GETRLIMIT,
    number::RSEQ,
];

/// `struct sock_filter`
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Instruction {
    code: u16,
    if_true: u8,
    if_false: u8,
    constant: u32,
}

/// The worst that a filter does with a system call, whatever its arguments are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Allowed,
    Refused,
    /// It is killed, signalled or held up, or the filter could not be followed.
    Harmed,
}

struct Evaluation<'a> {
    filter: &'a [Instruction],
    call: u32,
    steps: u32,
}

impl Evaluation<'_> {
    /// `value` is the accumulator, unless that depends on the arguments.
    fn run(&mut self, mut next: usize, mut value: Option<u32>, branches: u32) -> Outcome {
        const LOAD: u16 = 0x20;
        const AND: u16 = 0x54;
        const JUMP: u16 = 0x05;
        const RETURN: u16 = 0x06;
        while let Some(&Instruction { code, if_true, if_false, constant }) = self.filter.get(next) {
            (next, self.steps) = (next + 1, self.steps + 1);
            let holds = match code {
                _ if self.steps > MAX_STEPS => break,
                LOAD => {
                    value = [(0, self.call), (4, AUDIT_ARCH)]
                        .into_iter()
                        .find_map(|(offset, known)| (offset == constant).then_some(known));
                    continue;
                }
                AND => {
                    value = value.map(|it| it & constant);
                    continue;
                }
                JUMP => {
                    next += constant as usize;
                    continue;
                }
                RETURN => return outcome_of(constant),
                0x15 => value.map(|it| it == constant),
                0x25 => value.map(|it| it > constant),
                0x35 => value.map(|it| it >= constant),
                0x45 => value.map(|it| it & constant != 0),
                _ => break,
            };
            let [taken, other] = [if_true, if_false].map(|it| next + usize::from(it));
            next = match holds {
                Some(holds) => [other, taken][usize::from(holds)],
                None if branches == MAX_UNKNOWN_BRANCHES => break,
                None => {
                    let first = self.run(taken, value, branches + 1);
                    return first.max(self.run(other, value, branches + 1));
                }
            };
        }
        Outcome::Harmed
    }
}

fn outcome_of(action: u32) -> Outcome {
    const ALLOW: u32 = 0x7fff_0000;
    const LOG: u32 = 0x7ffc_0000;
    const ERRNO: u32 = 0x0005_0000;
    match (action & 0xffff_0000, action & 0xffff) {
        (ALLOW | LOG, _) => Outcome::Allowed,
        // With an error of 0, the call would seem to have worked.
        (ERRNO, 1..) => Outcome::Refused,
        _ => Outcome::Harmed,
    }
}

fn outcome(filter: &[Instruction], call: usize) -> Outcome {
    Evaluation { filter, call: call as u32, steps: 0 }.run(0, None, 0)
}

/// Whether none of the system calls of the guest, and of its meter if it has one, could do harm.
pub fn is_harmless(filter: &[Instruction], has_meter: bool) -> bool {
    let of_meter = if has_meter { number::OF_METER } else { &[] };
    ESSENTIAL_CALLS.iter().all(|&call| outcome(filter, call) == Outcome::Allowed)
        && FALLIBLE_CALLS.iter().chain(of_meter).all(|&it| outcome(filter, it) < Outcome::Harmed)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALLOW: Instruction = of(0x06, 0, 0, 0x7fff_0000);
    const REFUSE: Instruction = of(0x06, 0, 0, 0x0005_0001);
    const KILL: Instruction = of(0x06, 0, 0, 0);
    const LOAD_CALL: Instruction = of(0x20, 0, 0, 0);
    const LOAD_ARGUMENT: Instruction = of(0x20, 0, 0, 16);
    const PERF_EVENT_OPEN: usize = 298;

    const fn of(code: u16, if_true: u8, if_false: u8, constant: u32) -> Instruction {
        Instruction { code, if_true, if_false, constant }
    }

    fn only(call: usize, action: Instruction) -> [Instruction; 7] {
        let (load_arch, is_ours) = (of(0x20, 0, 0, 4), of(0x15, 1, 0, AUDIT_ARCH));
        [load_arch, is_ours, KILL, LOAD_CALL, of(0x15, 0, 1, call as u32), action, ALLOW]
    }

    #[test]
    fn a_filter_is_harmless_unless_it_touches_a_call_that_is_needed() {
        assert!(is_harmless(&only(PERF_EVENT_OPEN, KILL), false));
        assert!(!is_harmless(&only(PERF_EVENT_OPEN, KILL), true));
        assert!(is_harmless(&only(number::SOCKET, REFUSE), true));
        assert!(!is_harmless(&only(number::SOCKET, KILL), false));
        assert!(!is_harmless(&only(number::FUTEX, REFUSE), false));
        assert!(!is_harmless(&only(number::MMAP, of(0x06, 0, 0, 0x0005_0000)), false));
    }

    #[test]
    fn any_argument_may_come() {
        let by_argument = |action| [LOAD_ARGUMENT, of(0x45, 0, 1, 4), action, ALLOW];
        let outcomes = [ALLOW, REFUSE, KILL].map(|it| outcome(&by_argument(it), number::MMAP));
        assert_eq!(outcomes, [Outcome::Allowed, Outcome::Refused, Outcome::Harmed]);
    }

    #[test]
    fn what_cannot_be_followed_is_harmful() {
        let mut forks = [of(0x15, 0, 0, 1); 4096];
        (forks[0], forks[4095]) = (LOAD_ARGUMENT, ALLOW);
        for filter in [&[][..], &[LOAD_CALL], &[of(0x16, 0, 0, 0)], &[of(0x05, 0, 0, !0)], &forks] {
            assert_eq!(outcome(filter, number::FUTEX), Outcome::Harmed);
        }
    }
}
