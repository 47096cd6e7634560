//! Records the calls on files, just above the system calls.
//!
//! The streams of Fortran and C++ and the libraries of MPI all call these functions. The C library's
//! own streams bypass its symbols, but go through a table of functions. So each byte is seen once.

mod descriptors;
mod mapped;
mod names;

use rocsys_abi::Category;
use rocsys_abi::resources::{FileEvent, Operation};
use rocsys_abi::runtimes::{trouble, wanted};

use self::names::Name;
use super::bind::Binder;
use super::resources;
use super::wrapper::{Call, Handler, WrapperSpec};
use crate::record::Writer;

/// How a call tells its file. The low bits are the place of the argument.
mod by {
    pub const PLACE: u8 = 0x07;
    pub const DESCRIPTOR: u8 = 0x00;
    /// A `FILE`, and a `DIR`.
    pub const STREAM: u8 = 0x08;
    pub const LISTING: u8 = 0x10;
    /// The argument before the path is the descriptor of its directory.
    pub const WITHIN: u8 = 0x20;
    /// The fourth argument is an offset.
    pub const OFFSET: u8 = 0x40;
}

#[rustfmt::skip]
const FUNCTIONS: &[(&str, Handler, Operation, u8)] = &[
    ("read __read_chk readv", transfer, Operation::Read, by::DESCRIPTOR),
    ("pread pread64 __pread_chk __pread64_chk preadv preadv64 preadv2 preadv64v2", transfer, Operation::Read, by::OFFSET),
    ("write writev", transfer, Operation::Write, by::DESCRIPTOR),
    ("pwrite pwrite64 pwritev pwritev64 pwritev2 pwritev64v2", transfer, Operation::Write, by::OFFSET),
    ("sendfile sendfile64", copy::<1>, Operation::Write, 0),
    ("copy_file_range splice", copy::<0>, Operation::Write, 2),
    ("aio_return aio_return64", finish_request, Operation::Read, 0),
    ("open open64 __open_2 __open64_2 creat creat64 mkstemp mkstemp64 mkostemp mkostemp64 mkstemps mkstemps64",
        open, Operation::Open, by::DESCRIPTOR),
    ("openat openat64 __openat_2 __openat64_2", open, Operation::Open, by::WITHIN | 1),
    ("fopen fopen64 freopen freopen64", open, Operation::Open, by::STREAM),
    ("opendir", open, Operation::Open, by::LISTING),
    ("close", close, Operation::Close, by::DESCRIPTOR),
    ("closedir", close, Operation::Close, by::LISTING),
    ("pclose", close, Operation::Close, by::STREAM),
    ("dup2 dup3", replace, Operation::Close, 1),
    ("close_range closefrom", close_many, Operation::Close, 0),
    ("lseek lseek64", seek, Operation::Seek, by::DESCRIPTOR),
    ("fsync fdatasync sync_file_range syncfs", on_descriptor, Operation::Sync, by::DESCRIPTOR),
    ("msync", sync_mapping, Operation::Sync, 0),
    ("flock lockf lockf64", on_descriptor, Operation::Lock, by::DESCRIPTOR),
    ("fcntl fcntl64", control, Operation::Lock, by::DESCRIPTOR),
    ("readdir readdir64", list, Operation::Stat, by::LISTING),
    ("fstat fstat64 getdents64", on_descriptor, Operation::Stat, by::DESCRIPTOR),
    ("__fxstat __fxstat64", on_descriptor, Operation::Stat, 1),
    ("ftruncate ftruncate64 fallocate fallocate64 posix_fallocate posix_fallocate64", on_descriptor, Operation::Alter, 0),
    ("stat stat64 lstat lstat64 access", on_path, Operation::Stat, 0),
    ("__xstat __xstat64 __lxstat __lxstat64", on_path, Operation::Stat, 1),
    ("fstatat fstatat64 statx faccessat", on_path, Operation::Stat, by::WITHIN | 1),
    ("__fxstatat __fxstatat64", on_path, Operation::Stat, by::WITHIN | 2),
    ("unlink remove rename mkdir rmdir truncate truncate64", on_path, Operation::Alter, 0),
    ("unlinkat renameat renameat2 mkdirat", on_path, Operation::Alter, by::WITHIN | 1),
];

const OF_STREAMS: [(&str, Handler, Operation); 5] = [
    ("_IO_file_read", transfer, Operation::Read),
    ("_IO_file_write", transfer, Operation::Write),
    ("_IO_file_seek", seek, Operation::Seek),
    ("_IO_file_close", close, Operation::Close),
    ("_IO_file_stat", on_descriptor, Operation::Stat),
];

pub fn wrap(binder: &mut Binder<'_>) {
    if binder.wants(wanted::FILES)
        && binder.tables.module.path().is_empty()
        && binder.defines("_cgo_topofstack")
    {
        super::tell_of(trouble::OWN_SYSTEM_CALLS);
    }
    // Before glibc 2.34, asynchronous requests have a library of their own.
    if !binder.wants(wanted::FILES)
        || !binder.is_c_library() && !binder.tables.module.path().ends_with(b"/librt.so.1")
    {
        return;
    }
    let spec = |handler, operation, by| WrapperSpec {
        details: [operation as u8, by],
        ..WrapperSpec::new(handler, "", Category::HOST)
    };
    for &(symbols, handler, operation, by) in FUNCTIONS {
        binder.wrap_each(symbols, spec(handler, operation, by));
    }
    for table in ["_IO_file_jumps", "_IO_wfile_jumps"] {
        for (symbol, handler, operation) in OF_STREAMS {
            binder.wrap_in_table(table, symbol, spec(handler, operation, by::STREAM));
        }
    }
}

fn operation_of(call: &Call) -> Operation {
    Operation::ALL[usize::from(call.spec.details[0])]
}

/// The argument that tells the file.
unsafe fn subject(call: &Call) -> usize {
    // SAFETY: the table gives its place.
    unsafe { call.argument((call.spec.details[1] & by::PLACE).into()) }
}

/// # Safety
/// The value must be null, or what the call's row says.
#[inline]
unsafe fn descriptor_in(call: &Call, value: usize) -> i32 {
    const FILENO: usize = 112;
    let offset = match call.spec.details[1] & (by::STREAM | by::LISTING) {
        by::STREAM => FILENO,
        by::LISTING => 0,
        _ => return value as i32,
    };
    // SAFETY: glibc keeps the descriptor there.
    if value == 0 { -1 } else { unsafe { *((value + offset) as *const i32) } }
}

#[cold]
fn look_up(writer: Writer, descriptor: i32) -> Name {
    let name = resources::with_workspace(writer, |it| {
        names::of_descriptor(writer.process, descriptor, &mut it.name)
    });
    descriptors::set(descriptor, name.unwrap_or(Name::Unknown));
    name.unwrap_or(Name::Other)
}

#[inline]
fn name_of(writer: Writer, descriptor: i32) -> Name {
    match descriptors::entry(descriptor).map(descriptors::Descriptor::name) {
        _ if descriptor < 0 => Name::Other,
        None | Some(Name::Unknown) => look_up(writer, descriptor),
        Some(name) => name,
    }
}

/// A call that has been made.
#[derive(Clone, Copy)]
struct Timed {
    writer: Writer,
    site: usize,
    result: usize,
    ticks: u64,
    end: u64,
}

impl Timed {
    #[inline(always)]
    fn run(writer: Writer, call: &Call) -> Self {
        let (start, result) = (writer.process.event_time(0), call.run());
        let end = writer.process.event_time(0);
        Self { writer, site: call.site(), result, ticks: end.saturating_sub(start), end }
    }

    /// A signal handler may have forked during the call, and the child has no part in it.
    #[inline(always)]
    fn tell(self, name: Name, operation: Operation, bytes: u64) {
        let Self { writer, site, ticks, end, .. } = self;
        let is_current =
            super::recording(wanted::FILES).is_some_and(|it| core::ptr::eq(it, writer.process));
        match name {
            Name::File(file) if is_current => {
                let call_path =
                    resources::with_workspace(writer, |it| it.unwinder.current(writer, site));
                let event =
                    FileEvent { operation, file, call_path: call_path.unwrap_or(0), bytes, ticks };
                writer.many(&event.to_slots(end), &[]);
            }
            Name::Unknown => resources::lose(writer),
            _ => {}
        }
    }

    /// For a read or a write, whose result is its bytes.
    #[inline(always)]
    fn tell_transfer(
        self,
        (descriptor, name): (i32, Name),
        operation: Operation,
        offset: Option<u64>,
    ) {
        let Ok(bytes) = u64::try_from(self.result as isize) else { return };
        let is_sequential =
            descriptors::entry(descriptor).is_none_or(|it| it.advance(offset, bytes));
        let operation = match (operation, is_sequential) {
            (Operation::Read, false) => Operation::RandomRead,
            (Operation::Write, false) => Operation::RandomWrite,
            _ => operation,
        };
        self.tell(name, operation, bytes);
    }
}

/// Runs a call on a descriptor, and then `tell` if that is a file's.
#[inline(always)]
fn on_file(call: &Call, descriptor: i32, tell: impl FnOnce(Timed, Name)) -> usize {
    let file = resources::writer(wanted::FILES).map(|writer| (writer, name_of(writer, descriptor)));
    let Some((writer, name)) = file.filter(|it| it.1 != Name::Other) else { return call.run() };
    let timed = Timed::run(writer, call);
    tell(timed, name);
    timed.result
}

unsafe fn transfer(call: &Call) -> usize {
    // SAFETY: the table tells the arguments.
    let (descriptor, offset) =
        unsafe { (descriptor_in(call, subject(call)), call.argument(3) as i64) };
    // An offset of -1 stands for the position.
    let offset = u64::try_from(offset).ok().filter(|_| call.spec.details[1] & by::OFFSET != 0);
    on_file(call, descriptor, |timed, name| {
        timed.tell_transfer((descriptor, name), operation_of(call), offset)
    })
}

/// The kernel copies from one descriptor to another. The time goes to the second, if that is a file's.
unsafe fn copy<const SOURCE: usize>(call: &Call) -> usize {
    let Some(writer) = resources::writer(wanted::FILES) else { return call.run() };
    // SAFETY: these are its two descriptors.
    let ends = unsafe { [call.argument(SOURCE), subject(call)] };
    let [source, target] = ends.map(|it| (it as i32, name_of(writer, it as i32)));
    let timed = Timed::run(writer, call);
    let ticks = if target.1 == Name::Other { timed.ticks } else { 0 };
    Timed { ticks, ..timed }.tell_transfer(source, Operation::Read, None);
    timed.tell_transfer(target, Operation::Write, None);
    timed.result
}

/// A thread of the C library has done the work, so there is no time to tell.
unsafe fn finish_request(call: &Call) -> usize {
    const OFFSET: usize = 128;
    // SAFETY: the argument is a `struct aiocb`, which starts with a descriptor and an opcode.
    let ([descriptor, opcode], offset) =
        unsafe { (*(subject(call) as *const [i32; 2]), *((subject(call) + OFFSET) as *const u64)) };
    on_file(call, descriptor, |timed, name| match opcode & 0x7f {
        0 => timed.tell_transfer((descriptor, name), Operation::Read, Some(offset)),
        1 => timed.tell_transfer((descriptor, name), Operation::Write, Some(offset)),
        _ => timed.tell(name, Operation::Sync, 0),
    })
}

unsafe fn seek(call: &Call) -> usize {
    const CURRENT: i32 = 1;
    // SAFETY: the arguments are a file, an offset and its origin.
    let (descriptor, goal) = unsafe {
        (descriptor_in(call, subject(call)), (call.argument(1), call.argument(2) as i32))
    };
    on_file(call, descriptor, |timed, name| {
        if timed.result as isize >= 0 {
            descriptors::entry(descriptor)
                .inspect(|it| it.seek(timed.result as u64, goal != (0, CURRENT)));
            timed.tell(name, Operation::Seek, 0);
        }
    })
}

unsafe fn on_descriptor(call: &Call) -> usize {
    // SAFETY: the table tells the argument.
    on_file(call, unsafe { descriptor_in(call, subject(call)) }, |timed, name| {
        if timed.result as i32 >= 0 {
            timed.tell(name, operation_of(call), 0);
        }
    })
}

unsafe fn control(call: &Call) -> usize {
    /// `F_SETLK` and `F_SETLKW`, for a process and for an open file.
    const LOCKS: [i32; 4] = [6, 7, 37, 38];
    // SAFETY: the arguments are a descriptor and a command.
    unsafe {
        if LOCKS.contains(&(call.argument(1) as i32)) { on_descriptor(call) } else { call.run() }
    }
}

/// Only a call that finds the buffer empty asks the kernel.
unsafe fn list(call: &Call) -> usize {
    // SAFETY: glibc's `DIR` has the size of its data and the offset in that as its third and fourth word.
    let (descriptor, words) = unsafe {
        (descriptor_in(call, subject(call)), (subject(call) as *const [usize; 4]).as_ref())
    };
    match words {
        Some([.., size, offset]) if offset >= size => {
            on_file(call, descriptor, |timed, name| timed.tell(name, Operation::Stat, 0))
        }
        _ => call.run(),
    }
}

unsafe fn sync_mapping(call: &Call) -> usize {
    let Some(writer) = resources::writer(wanted::FILES) else { return call.run() };
    let timed = Timed::run(writer, call);
    if timed.result as i32 == 0 {
        // SAFETY: the first argument is an address.
        timed.tell(mapped::name_at(unsafe { subject(call) }), Operation::Sync, 0);
    }
    timed.result
}

/// Runs a call of `mmap` that is not anonymous.
pub fn map(call: &Call, descriptor: usize, bytes: usize) -> usize {
    on_file(call, descriptor as i32, |timed, name| {
        if timed.result != usize::MAX {
            if let Name::File(file) = name {
                mapped::add(timed.result, bytes, file);
            }
            timed.tell(name, Operation::Map, bytes as u64);
        }
    })
}

/// # Safety
/// The call must have a path.
unsafe fn tell_of_path(call: &Call, timed: Timed, has_failed: bool) {
    let by = call.spec.details[1];
    // SAFETY: the table tells the arguments.
    let name = resources::with_workspace(timed.writer, |it| unsafe {
        let directory =
            (by & by::WITHIN != 0).then(|| call.argument(usize::from(by & by::PLACE) - 1) as i32);
        names::of_path(timed.writer.process, (directory, subject(call)), has_failed, &mut it.name)
    });
    timed.tell(
        name.unwrap_or(Name::Other),
        if has_failed { Operation::Miss } else { operation_of(call) },
        0,
    );
}

unsafe fn on_path(call: &Call) -> usize {
    let Some(writer) = resources::writer(wanted::FILES) else { return call.run() };
    let timed = Timed::run(writer, call);
    // SAFETY: it has one.
    unsafe { tell_of_path(call, timed, timed.result as i32 != 0) };
    timed.result
}

unsafe fn open(call: &Call) -> usize {
    let Some(writer) = resources::writer(wanted::FILES) else { return call.run() };
    let timed = Timed::run(writer, call);
    // SAFETY: the table tells the kind of the result, and the call has a path.
    unsafe {
        match descriptor_in(call, timed.result) {
            ..0 => tell_of_path(call, timed, true),
            descriptor => timed.tell(look_up(writer, descriptor), Operation::Open, 0),
        }
    }
    timed.result
}

/// For a descriptor that is about to be closed, since another thread may get its number at once.
fn take_name(descriptor: i32) -> Name {
    let name = descriptors::entry(descriptor).map_or(Name::Unknown, descriptors::Descriptor::name);
    if name != Name::Unknown {
        descriptors::set(descriptor, Name::Unknown);
    }
    name
}

pub fn forget_descriptor(descriptor: usize) {
    resources::writer(wanted::FILES).inspect(|_| _ = take_name(descriptor as i32));
}

unsafe fn close(call: &Call) -> usize {
    let Some(writer) = resources::writer(wanted::FILES) else { return call.run() };
    // SAFETY: the table tells the argument.
    let name @ Name::File(_) = take_name(unsafe { descriptor_in(call, subject(call)) }) else {
        return call.run();
    };
    let timed = Timed::run(writer, call);
    timed.tell(name, Operation::Close, 0);
    timed.result
}

/// Another thread may use the descriptor meanwhile, so it is forgotten afterwards.
unsafe fn replace(call: &Call) -> usize {
    let result = call.run();
    // SAFETY: the table tells the argument.
    forget_descriptor(unsafe { subject(call) });
    result
}

unsafe fn close_many(call: &Call) -> usize {
    if resources::writer(wanted::FILES).is_some() {
        // SAFETY: the first argument is the lowest descriptor.
        descriptors::forget_from(unsafe { subject(call) } as u32 as usize);
    }
    call.run()
}
