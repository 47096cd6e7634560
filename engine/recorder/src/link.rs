//! Finds the functions of the guest, which `rocsys run` preloads.

use std::ffi::c_void;
use std::ops::Deref;
use std::os::fd::{IntoRawFd, OwnedFd};
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};

use rocsys_abi::api::{Functions, SYMBOL};

static FOUND: AtomicPtr<Functions> = AtomicPtr::new(ptr::null_mut());
static HAS_LOOKED: AtomicBool = AtomicBool::new(false);

/// The guest's functions, with safe forms of those that take pointers.
#[derive(Clone, Copy)]
pub struct Guest(&'static Functions);

impl Deref for Guest {
    type Target = Functions;

    #[inline]
    fn deref(&self) -> &Functions {
        self.0
    }
}

impl Guest {
    /// Looks for the guest, whether or not that was done before.
    #[cold]
    pub fn look_up() -> Option<Self> {
        // SAFETY: the name is a C string. Asking for the error clears it, so the program never sees it.
        let found: *mut c_void = unsafe {
            let found = libc::dlsym(libc::RTLD_DEFAULT, SYMBOL.as_ptr());
            libc::dlerror();
            found
        };
        FOUND.store(found.cast(), Release);
        HAS_LOOKED.store(true, Release);
        Self::known()
    }

    #[inline]
    pub fn known() -> Option<Self> {
        // SAFETY: the symbol has this layout, and the guest is never unloaded.
        unsafe { FOUND.load(Acquire).as_ref() }.map(Self)
    }

    #[inline]
    pub fn find() -> Option<Self> {
        Self::known()
            .or_else(|| if HAS_LOOKED.load(Acquire) { Self::known() } else { Self::look_up() })
    }

    #[inline]
    pub fn name(&self, text: &[u8], category: u32) -> u32 {
        // SAFETY: the text is valid for its length.
        unsafe { (self.0.name)(text.as_ptr(), text.len(), category) }
    }

    #[inline]
    pub fn push_text(&self, text: &[u8], category: u32) {
        // SAFETY: the text is valid for its length.
        unsafe { (self.0.push_text)(text.as_ptr(), text.len(), category) }
    }

    #[inline]
    pub fn pop_text(&self, text: &[u8], category: u32) {
        // SAFETY: the text is valid for its length.
        unsafe { (self.0.pop_text)(text.as_ptr(), text.len(), category) }
    }

    pub fn join(&self, socket: OwnedFd, memory: OwnedFd) -> bool {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = ONE_AT_A_TIME.lock();
        // SAFETY: the guest takes over both descriptors, and checks what comes through them.
        unsafe { (self.0.join)(socket.into_raw_fd(), memory.into_raw_fd()) }
    }

    pub fn note_number(&self, kind: u32, name: u32, target: u32, bits: u64) {
        // SAFETY: without a text, the value is only a number.
        unsafe { (self.0.note)(kind, name, target, bits, ptr::null()) }
    }

    pub fn note_text(&self, kind: u32, name: u32, target: u32, text: &[u8]) {
        // SAFETY: with a text, the value is its length.
        unsafe { (self.0.note)(kind, name, target, text.len() as u64, text.as_ptr()) }
    }
}
