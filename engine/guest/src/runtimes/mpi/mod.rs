//! MPI, in the ABIs of Open MPI, of MPICH and of the standard.
//!
//! The outermost wrapper of a call makes its region, be that of Fortran, of a PMPI tool or of C.
//! The first C function below it tells the facts. What MPI calls on its own behalf is passed by.

mod abi;
mod collectives;
mod communicators;
mod messages;
mod spawn;
mod table;
mod world;

use core::cell::Cell;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use rocsys_abi::Category;
use rocsys_abi::fact::{ANY, Fact, FactKind, pattern};
use rocsys_abi::runtimes::{trouble, wanted};

use self::abi::{Abi, Arguments, IS_IN_USE};
use self::communicators::Origin;
use self::table::{FUNCTIONS, Role};
use super::bind::Binder;
use super::region;
use super::region::Region;
use super::wrapper::{Call, WrapperSpec};
use crate::runtime_state::Nesting;
use crate::sys::watchdog::RECHECK_NS;
use crate::sys::{self, Text};
use crate::{thread, tracing};

/// The second detail of a wrapper has an [`Abi`] or 0, and these bits.
const IS_LARGE: u8 = 4;
const IS_IMMEDIATE: u8 = 8;

pub fn wrap(binder: &mut Binder<'_>) {
    if !binder.wants(wanted::MPI) || binder.tables.module.path().is_empty() {
        return;
    }
    let has_c = binder.defines("MPI_Init") || binder.defines("PMPI_Init");
    let has_fortran = binder.defines("mpi_init_") || binder.defines("mpi_init_f08_");
    let abi = has_c.then(|| Abi::adopt(binder.tables)).flatten().map_or(0, |abi| abi as u8);
    if has_c {
        binder
            .wrap_each("MPI_Pcontrol PMPI_Pcontrol", WrapperSpec::new(control, "", Category::MPI));
    }
    let c = [
        ("MPI_", "", abi),
        ("PMPI_", "", abi),
        ("MPI_", "_c", abi | IS_LARGE),
        ("PMPI_", "_c", abi | IS_LARGE),
    ];
    let fortran = ["_", "", "__", "_f08_", "_f08ts_", "_f08_large_", "_f08ts_large_"]
        .map(|end| ("mpi_", end, 0));
    let spellings =
        c.into_iter().filter(|_| has_c).chain(fortran.into_iter().filter(|_| has_fortran));
    for (start, end, flags) in spellings {
        for (index, (names, _)) in (0..).zip(FUNCTIONS) {
            for name in names.split_ascii_whitespace() {
                let mut bytes = [0; 64];
                let mut symbol = Text::new(&mut bytes);
                let letters = name
                    .bytes()
                    .map(|it| if start == "mpi_" { it.to_ascii_lowercase() } else { it });
                let _ = start
                    .bytes()
                    .chain(letters)
                    .chain(end.bytes())
                    .try_for_each(|it| symbol.push(&[it]));
                let details = [index, flags | if name.starts_with('I') { IS_IMMEDIATE } else { 0 }];
                let (handler, category) = (intercept as _, Category::MPI);
                binder.wrap(
                    symbol.bytes(),
                    WrapperSpec {
                        handler,
                        label: ["MPI_", name],
                        category,
                        uses_stack: true,
                        details,
                    },
                );
            }
        }
    }
}

/// The standard gives other levels no meaning that applies here.
unsafe fn control(call: &Call) -> usize {
    // SAFETY: the first argument is the level.
    if let level @ (0 | 1) = unsafe { call.argument(0) } as i32 {
        super::pause::set(level == 0);
    }
    call.run()
}

impl Nesting {
    /// An error handler may have thrown or jumped out of the call, whose mark then is gone.
    #[inline]
    fn is_inside(&self, here: usize) -> bool {
        const MAX_DEPTH_BYTES: usize = 8 << 20;
        let mark = self.mark.get();
        // SAFETY: it lies just above the caller's frame, on a stack that had it.
        mark != 0
            && mark.wrapping_sub(here + 1) < MAX_DEPTH_BYTES
            && unsafe { (mark as *const usize).read_volatile() } == !mark
    }
}

unsafe fn intercept(call: &Call) -> usize {
    let (nesting, mark) = (&thread::current().runtimes.mpi, Cell::new(0));
    let here = mark.as_ptr() as usize;
    let is_outermost = !nesting.is_inside(here);
    if is_outermost {
        Region(nesting.region.replace(call.name())).end();
        // SAFETY: the mark is valid.
        unsafe { mark.as_ptr().write_volatile(!here) };
        nesting.mark.set(here);
        nesting.is_in_c.set(false);
        call.begin();
    } else if nesting.is_in_c.get() {
        return call.run();
    }
    let [index, flags] = call.spec.details;
    let role = &FUNCTIONS[usize::from(index)].1;
    let abi =
        [Abi::OpenMpi, Abi::Mpich, Abi::Standard].into_iter().find(|&abi| abi as u8 == flags & 3);
    nesting.is_in_c.set(abi.is_some());
    let outcome = match abi.filter(|_| !matches!(role, Role::Plain)) {
        Some(abi) => {
            let given = Arguments { call, abi, is_large: flags & IS_LARGE != 0 };
            // SAFETY: the table gives each function its role.
            unsafe { play(role, given, flags & IS_IMMEDIATE != 0) }
        }
        None => Outcome::of(call),
    };
    nesting.is_in_c.set(false);
    if is_outermost {
        if matches!(role, Role::Init) && !IS_IN_USE.load(Relaxed) {
            super::tell_of(trouble::UNKNOWN_MPI);
        }
        nesting.mark.set(0);
        Region(nesting.region.replace(0)).end_at(outcome.time);
    }
    outcome.result
}

/// A call that has returned, and when.
#[derive(Clone, Copy)]
struct Outcome {
    result: usize,
    time: u64,
}

impl Outcome {
    #[inline(always)]
    fn of(call: &Call) -> Self {
        Self { result: call.run(), time: region::now() }
    }

    fn is_good(self) -> bool {
        self.result as i32 == 0
    }

    /// The arguments of a call that has failed may be anything, so nothing looks at them.
    #[inline(always)]
    fn telling(self, fact: impl FnOnce() -> Option<Fact>) -> Self {
        self.is_good().then(fact).flatten().inspect(|&fact| region::tell(fact, self.time));
        self
    }
}

/// The launcher is about to kill every process of the job, and may not spare the collector.
fn tell_of_abort(code: i32) {
    region::tell(Fact { tag: code, ..Fact::of(FactKind::Abort) }, region::now());
    let Some(process) = tracing::traced() else { return };
    let (ticket, done) =
        (process.control.flushes_wanted.fetch_add(1, SeqCst), &process.control.flushes_done);
    process.wake_collector();
    for _ in (0..20).take_while(|_| done.load(SeqCst) <= ticket && !process.collector_is_gone()) {
        sys::futex_wait(done, ticket, RECHECK_NS);
    }
}

/// # Safety
/// The call must have this role.
#[inline(never)]
unsafe fn play(role: &Role, given: Arguments<'_>, is_immediate: bool) -> Outcome {
    let (call, abi) = (given.call, given.abi);
    // SAFETY: passed on to the caller.
    unsafe {
        let find = |index| communicators::find(abi, given.handle(index));
        let then =
            |action: &dyn Fn() -> Option<()>| Outcome::of(call).telling(|| action().and(None));
        match *role {
            Role::Plain => Outcome::of(call),
            Role::Init => Outcome::of(call).telling(|| world::look(abi)),
            Role::Finalize => then(&|| world::look(abi).map(drop)),
            Role::Abort => {
                tell_of_abort(given.int(1));
                Outcome::of(call)
            }
            Role::Send { may_wait } => messages::send(given, may_wait),
            Role::Receive => messages::receive(given, 3, false, false),
            Role::Post => messages::receive(given, 3, true, false),
            Role::Exchange { source, is_posted } => {
                messages::receive(given, source, is_posted, true)
            }
            Role::SendLater => messages::prepare(given, true),
            Role::ReceiveLater => messages::prepare(given, false),
            Role::Start => messages::start(given, 0, 1),
            Role::StartAll => messages::start(given, 1, given.int(0).max(0) as usize),
            Role::FreeRequest => messages::free_request(given),
            Role::Match { has_flag } => messages::probe(given, has_flag),
            Role::Probe => messages::wait_for_message(given),
            Role::Spawn { is_multiple } => spawn::spawn(given, is_multiple),
            Role::OpenSession => then(&|| {
                world::replace_session(0, given.stored_handle(2, 0));
                None
            }),
            Role::CloseSession => {
                (given.pointer(0) != 0)
                    .then(|| world::replace_session(given.stored_handle(0, 0), 0));
                Outcome::of(call)
            }
            Role::ReceiveMatched => messages::receive_matched(given, false),
            Role::PostMatched => messages::receive_matched(given, true),
            Role::Complete(completes, flag) => messages::complete(given, completes, flag),
            Role::Collective { pattern, communicator: index, has_root, volume } => {
                Outcome::of(call).telling(|| {
                    let communicator = find(index)?;
                    let (is_plain, id) = (!communicator.is_inter, communicator.id);
                    let amount = if is_plain { volume.bytes(given, &communicator) } else { 0 };
                    let tag = match pattern {
                        _ if is_immediate || !is_plain => pattern::LOOSE,
                        // With no data, a call may return at once.
                        pattern::ALL if amount == 0 && index != 0 => pattern::SOME,
                        _ => pattern,
                    };
                    let peer =
                        if has_root { communicator.world_rank(given.int(index - 1)) } else { ANY };
                    let order = communicators::count_call(given.handle(index));
                    Some(Fact {
                        peer,
                        tag,
                        communicator: id,
                        amount,
                        order,
                        ..Fact::of(FactKind::Collective)
                    })
                })
            }
            Role::NewCommunicator(index) => then(&|| {
                let origin = Origin::Parent(communicators::origin(&find(0)?));
                communicators::describe(abi, given.stored_handle(index, 0), origin).map(drop)
            }),
            Role::CommunicatorOfGroup(index) => Outcome::of(call).telling(|| {
                communicators::describe(abi, given.stored_handle(index, 0), Origin::Members);
                world::start_by_session(abi)
            }),
            Role::CopyCommunicator(index) => then(&|| {
                find(0).map(|it| communicators::add_copy(it, given.stored_handle(index, 0)))
            }),
            Role::FreeCommunicator => messages::free_communicator(given),
            Role::NewWindow(index, window) => then(&|| {
                find(index).map(|it| communicators::add_window(it, given.stored_handle(window, 0)))
            }),
            Role::Access { is_put, count, target, window } => Outcome::of(call).telling(|| {
                let communicator = communicators::of_window(given.handle(window))?;
                let peer =
                    Some(communicator.world_rank(given.int(target))).filter(|&peer| peer >= 0)?;
                let kind = if is_put { FactKind::Put } else { FactKind::Get };
                Some(Fact {
                    peer,
                    communicator: communicator.id,
                    amount: given.block(count),
                    ..Fact::of(kind)
                })
            }),
            Role::File(count) => Outcome::of(call).telling(|| {
                Some(Fact { amount: given.block(count), ..Fact::of(FactKind::Transfer) })
            }),
        }
    }
}
