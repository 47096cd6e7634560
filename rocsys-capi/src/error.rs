//! Why a call failed, kept for the calling thread to ask.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{self, AssertUnwindSafe};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Setting(#[from] rocsys_config::Error),
    #[error(transparent)]
    Component(#[from] rocsys_core::component::Error),
    #[error(transparent)]
    Counters(#[from] rocsys_hw::Error),
    #[error("nothing is to be measured; name a component or an event")]
    NothingNamed,
    #[error("a pointer is null; check the result of rocsys_stopwatch_open")]
    Null,
    #[error("there is no unit '{0}'; give count, bytes or nanoseconds")]
    UnknownUnit(String),
    #[error("the component's function is null; give one that returns a reading")]
    NoReader,
    #[error("{0} components are registered already, which is the limit; register fewer")]
    TooManyComponents(usize),
    #[error("the stopwatch belongs to another thread; open one on each")]
    OtherThread,
    #[error(transparent)]
    Start(#[from] rocsys_recorder::StartError),
    #[error("this process has been recorded already; call rocsys_stop and rocsys_start to pause")]
    RecordedAlready,
    #[error("rocsys has a fault; please report the message on standard error")]
    Panicked,
}

thread_local! {
    static LATEST: RefCell<CString> = RefCell::default();
}

/// Keeps the message of an error, and keeps a panic from the caller.
pub fn guarded<T>(action: impl FnOnce() -> Result<T, Error>) -> Option<T> {
    let result = panic::catch_unwind(AssertUnwindSafe(action)).unwrap_or(Err(Error::Panicked));
    let keep = |error: Error| {
        LATEST
            .try_with(|latest| latest.replace(CString::new(error.to_string()).unwrap_or_default()))
    };
    result.map_err(keep).ok()
}

pub fn latest() -> *const c_char {
    LATEST.try_with(|latest| latest.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}
