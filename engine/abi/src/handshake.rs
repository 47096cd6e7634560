//! The conversations between the guest and the collector.
//!
//! Before a program's first instruction, over an inherited socket:
//!
//! ```text
//! guest                                collector
//! Module + name, ..., Ready     ->
//!                               <-     Reserve | Stubs + bytes | Patch + patches
//! Reply                         ->     (any number of times)
//!                               <-     Start
//! Hooks                         ->
//! ```
//!
//! If the socket closes instead, the program runs untraced. All else is said over connections to the
//! address of [`socket_name`]. After `Opened`, the libraries of a `dlopen` are treated as above.
//! Before an `exec`:
//!
//! ```text
//! Exec + path                   ->
//!                               <-     Preload + name | Delegate + words | Reply, to stay untraced
//! Reply, if it cannot obey      ->
//! ExecFailed                    ->     or else the guest of the new program begins as above
//! ```

/// The collector's address in the abstract namespace, without the null byte in front.
pub fn socket_name(number: u64) -> [u8; 23] {
    let mut name = *b"rocsys-0000000000000000";
    for (place, shift) in name.iter_mut().rev().zip((0..u64::BITS).step_by(4)) {
        *place = b"0123456789abcdef"[(number >> shift & 15) as usize];
    }
    name
}

/// Holds descriptors, with commas between them: the socket, the shared memory, and any that are only
/// to be closed. The guest removes it from the environment.
pub const DESCRIPTORS_VARIABLE: &str = "ROCSYS_GUEST_DESCRIPTORS";
/// Holds the user's own `LD_PRELOAD=...` entry, if there was one. The guest puts it back.
pub const PRELOAD_VARIABLE: &str = "ROCSYS_GUEST_RESTORE";

/// What the loader's name of an inherited library has between `/proc/PID` and the descriptor. With
/// the plain spelling, the program would get the guest if it opened a descriptor of the same number
/// as a library. A debugger would take `/proc/self` for its own.
pub const INHERITED_INFIX: &str = "/fd/../fd/";

/// Whether the loader has this name for a library that the guest has handed on through an `exec`.
pub fn is_inherited(name: &[u8]) -> bool {
    let rest = name.strip_prefix(b"/proc/").unwrap_or_default();
    let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
    rest[digits..].starts_with(INHERITED_INFIX.as_bytes())
}

/// The function that makes a running program a guest. It takes the number of the collector's socket,
/// its process id, and a process and descriptor that hold the shared memory. It gives 0 or an `errno`.
pub const ATTACH_SYMBOL: &core::ffi::CStr = c"rocsys_guest_attach";
/// The function that gives the address of the newest stub region, or 0; or all ones while the
/// program is being recorded.
pub const REGIONS_SYMBOL: &core::ffi::CStr = c"rocsys_guest_regions";

/// The reply to [`Message::Patch`] when memory does not hold the bytes that the plan expects.
pub const CODE_DIFFERS: i64 = -4096;

/// The size of every message.
pub const MESSAGE_BYTES: usize = 40;

/// A message. Addresses are those of the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Message {
    /// A loaded file. Its name follows; the executable has none.
    Module {
        /// What the loader added to the file's addresses.
        bias: u64,
        /// The address of its dynamic section in the file, to tell if the file was replaced.
        dynamic: u64,
        /// The length of the name.
        name_len: u64,
    },
    /// All modules are listed.
    Ready {
        /// The address of a word that is all ones while calls are to be counted, and otherwise 0.
        running: u64,
        /// How far from the thread pointer the address of the thread's counts is.
        counts: u64,
        /// The offset from the thread pointer of the address of a thread's ring.
        ring: u64,
        /// That of the address of its counters of basic blocks. The next word is 0 until it has them.
        counters: u64,
    },
    /// Map memory for stubs. The reply is its address.
    Reserve {
        /// Bytes, a multiple of the page size.
        size: u64,
        /// The lowest address that may be used.
        lowest: u64,
        /// The address just past the highest.
        highest: u64,
        /// The start of the module: the best place is just below it.
        module: u64,
    },
    /// Fill reserved memory with the stub region that follows, and make it executable.
    Stubs {
        /// Where it goes.
        address: u64,
        /// Its length.
        size: u64,
        /// False if it may be unmapped, as in a rewritten library that is closed.
        lasts: bool,
    },
    /// Apply the patches that follow, which are sorted and lie in one segment: all or none.
    Patch {
        /// The module's bias.
        bias: u64,
        /// How many follow.
        count: u64,
    },
    /// Let the program run.
    Start {
        /// The collector's number for this image, which forked children share.
        image: u64,
        /// Whether threads begin with their functions muted.
        is_muted: bool,
        /// An address at the top of the main thread's stack, for a guest that came too late to see it.
        stack_top: u64,
    },
    /// What the guest has changed in the loader and the C library: for each, an address or 0, and
    /// the five bytes that were there.
    Hooks([[u64; 2]; 2]),
    /// The program has opened libraries.
    Opened {
        /// As in the shared memory.
        token: u64,
        /// Its image.
        image: u64,
    },
    /// The process is about to run another program, whose path follows.
    Exec {
        /// As in the shared memory.
        token: u64,
        /// The process that started this one.
        parent: u64,
        /// The length of the path.
        path_len: u64,
    },
    /// Load these descriptors of the holder into that program. The name of a library follows
    /// that must come before all others.
    Preload {
        /// The shared memory.
        memory: u64,
        /// The guest.
        guest: u64,
        /// The meter, or 0.
        meter: u32,
        /// The timer's library, or 0.
        timer: u32,
        /// The length of the name, or 0.
        first_len: u64,
    },
    /// Run the command that follows, with that program's command at its end. Each word ends with a
    /// null byte.
    Delegate {
        /// The length of the words.
        len: u64,
    },
    /// The process goes on as it was.
    ExecFailed,
    /// A result, or minus an `errno`, or [`CODE_DIFFERS`].
    Reply(i64),
}

impl Message {
    /// The bytes to send.
    pub fn encode(self) -> [u8; MESSAGE_BYTES] {
        let words = match self {
            Self::Module { bias, dynamic, name_len } => [1, bias, dynamic, name_len, 0],
            Self::Ready { running, counts, ring, counters } => [2, running, counts, ring, counters],
            Self::Reserve { size, lowest, highest, module } => [3, size, lowest, highest, module],
            Self::Stubs { address, size, lasts } => [4, address, size, lasts.into(), 0],
            Self::Patch { bias, count } => [5, bias, count, 0, 0],
            Self::Start { image, is_muted, stack_top } => [6, image, is_muted.into(), stack_top, 0],
            Self::Reply(value) => [7, value as u64, 0, 0, 0],
            Self::Hooks([[a, b], [c, d]]) => [8, a, b, c, d],
            Self::Opened { token, image } => [9, token, image, 0, 0],
            Self::Exec { token, parent, path_len } => [10, token, parent, path_len, 0],
            Self::Preload { memory, guest, meter, timer, first_len } => {
                [11, memory, guest, u64::from(meter) | u64::from(timer) << 32, first_len]
            }
            Self::ExecFailed => [12, 0, 0, 0, 0],
            Self::Delegate { len } => [13, len, 0, 0, 0],
        };
        let mut bytes = [0; MESSAGE_BYTES];
        for (place, word) in bytes.as_chunks_mut().0.iter_mut().zip(words) {
            *place = word.to_le_bytes();
        }
        bytes
    }

    /// `None` if the bytes are not a message.
    pub fn decode(bytes: &[u8; MESSAGE_BYTES]) -> Option<Self> {
        let words = bytes.as_chunks().0;
        let [kind, a, b, c, d] = core::array::from_fn(|index| u64::from_le_bytes(words[index]));
        Some(match kind {
            1 => Self::Module { bias: a, dynamic: b, name_len: c },
            2 => Self::Ready { running: a, counts: b, ring: c, counters: d },
            3 => Self::Reserve { size: a, lowest: b, highest: c, module: d },
            4 => Self::Stubs { address: a, size: b, lasts: c != 0 },
            5 => Self::Patch { bias: a, count: b },
            6 => Self::Start { image: a, is_muted: b != 0, stack_top: c },
            7 => Self::Reply(a as i64),
            8 => Self::Hooks([[a, b], [c, d]]),
            9 => Self::Opened { token: a, image: b },
            10 => Self::Exec { token: a, parent: b, path_len: c },
            11 => Self::Preload {
                memory: a,
                guest: b,
                meter: c as u32,
                timer: (c >> 32) as u32,
                first_len: d,
            },
            12 => Self::ExecFailed,
            13 => Self::Delegate { len: a },
            _ => return None,
        })
    }
}
