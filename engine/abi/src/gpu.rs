//! What the tool that GPU runtimes load asks of the guest. Both come from one build.

use crate::fact::{Fact, FactKind};

/// The guest's [`Functions`].
pub const SYMBOL: &core::ffi::CStr = c"rocsys_guest_gpu";

/// The numbers of `crate::Category`.
#[allow(missing_docs)]
pub mod category {
    pub const DEVICE_HIP: u32 = 4;
    pub const HIP: u32 = 6;
    pub const HSA: u32 = 7;
    pub const COUNTER: u32 = 39;
    pub const CUDA: u32 = 44;
    pub const DEVICE_CUDA: u32 = 45;
    pub const NVTX: u32 = 46;
}

/// One kernel, copy, range or counted value, as every vendor's route gives it.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct Work {
    /// One of [`work`](crate::fact::work).
    pub kind: u32,
    pub name: u32,
    pub device: u32,
    pub queue: u32,
    /// That of its [`FactKind::Launch`], or 0.
    pub correlation: u64,
    /// Both of `CLOCK_MONOTONIC`.
    pub begin_ns: u64,
    pub end_ns: u64,
    /// For a counter, the bits of its value as an `f64`.
    pub bytes: u64,
    /// The name of the counter, if it is a value of one for the kernel with the `name`.
    pub counter: u32,
    pub blocks: u32,
    pub threads: u32,
}

impl Work {
    /// Whether its device is busy meanwhile, as it need not be during a range.
    pub fn occupies_device(&self) -> bool {
        matches!(
            self.kind,
            crate::fact::work::KERNEL | crate::fact::work::COPY | crate::fact::work::FILL
        )
    }

    /// They go into a recording side by side.
    #[inline]
    pub fn to_facts(self) -> [Fact; 2] {
        let span = Fact {
            peer: self.blocks as i32,
            tag: self.threads as i32,
            amount: self.begin_ns,
            order: self.end_ns.saturating_sub(self.begin_ns),
            name: self.counter,
            ..Fact::of(FactKind::Span)
        };
        let (peer, tag, communicator) = (self.device as i32, self.queue as i32, self.kind);
        [
            span,
            Fact {
                kind: FactKind::Work,
                peer,
                tag,
                communicator,
                amount: self.bytes,
                order: self.correlation,
                name: self.name,
            },
        ]
    }

    /// The reverse.
    #[inline]
    pub fn from_facts(span: &Fact, work: &Fact) -> Self {
        Self {
            kind: work.communicator,
            name: work.name,
            device: work.peer as u32,
            queue: work.tag as u32,
            correlation: work.order,
            begin_ns: span.amount,
            end_ns: span.amount.saturating_add(span.order),
            bytes: work.amount,
            counter: span.name,
            blocks: span.peer as u32,
            threads: span.tag as u32,
        }
    }
}

/// Names are given by their ids, and 0 is none.
#[repr(C)]
pub struct Functions {
    /// The address of a function of the tool, which this loads, or 0. `librocsys.so` may be of another
    /// release, so this field stays first.
    pub of_tool: unsafe extern "C" fn(*const core::ffi::c_char) -> usize,
    /// The id of a text of a category.
    pub name: fn(&[u8], u32) -> u32,
    /// Begins a region with a name, which a pop of the second id ends.
    pub begin: fn(u32, u32),
    /// Ends a region, which has launched the work with this correlation unless that is 0.
    pub end: fn(u32, u64),
    /// An instant.
    pub mark: fn(u32),
    /// Work that has ended.
    pub work: fn(&Work),
    /// Gives a device the name that is its PCI address.
    pub device: fn(u32, u32),
    /// Counts records that the vendor's library has dropped, or left unfinished.
    pub lose: fn(u64),
    /// Tells that a range, or the fetching of a runtime's records, has begun (1) or ended (-1).
    pub open_ranges: fn(i32),
    #[allow(missing_docs)]
    pub open_routes: fn(i32),
    /// Whether this thread is in a traced call of RCCL or NCCL.
    pub is_in_rccl: fn() -> bool,
    /// How often anybody has given CUPTI a function for its records.
    pub claims_of_cupti: fn() -> u32,
    /// Runs something without recording its calls.
    pub unseen: fn(&mut dyn FnMut()),
    /// Tells of [`trouble`](crate::runtimes::trouble).
    pub trouble: fn(u32),
    /// The [`wanted`](crate::runtimes::wanted) bits.
    pub wanted: fn() -> u32,
    /// Gives each byte of the counters that are wanted: lines of a name, an instance and a device,
    /// with `-` for all.
    pub events: fn(&mut dyn FnMut(u8)),
    /// Tells that a device lacks the counter in this line.
    pub lack_event: fn(usize),
    /// The id of the place of some code, for an annotation under a key.
    pub place: fn(u32, usize) -> u32,
    /// Annotates the open region with a name, under a key, with a value of a kind of [`Note`].
    ///
    /// [`Note`]: crate::event::Note
    pub annotate: fn(u32, u32, u32, u64),
    /// Annotates a region with a text.
    pub annotate_text: fn(u32, u32, &str),
    /// Tells of the block at an address on a device: its size if it is new, or `None` if it is freed.
    pub block: fn(u64, Option<u64>),
    /// [`is_own_code`], for the guest.
    pub is_own_code: fn(usize) -> bool,
}

/// Whether an address is in the code of the library that calls this.
#[inline]
pub fn is_own_code(address: usize) -> bool {
    // The linker puts these round it.
    unsafe extern "C" {
        static __ehdr_start: u8;
        static etext: u8;
    }
    ((&raw const __ehdr_start).addr()..(&raw const etext).addr()).contains(&address)
}
