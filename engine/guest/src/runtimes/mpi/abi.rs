//! The three layouts of MPI's handles, constants and statuses.

use core::mem::transmute;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use crate::module::Tables;
use crate::runtimes::wrapper::Call;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Abi {
    /// Handles are pointers.
    OpenMpi = 1,
    /// Handles are of type `int`. Intel's, Cray's and MVAPICH have it too.
    Mpich = 2,
    /// That of the standard, from MPI 5. Handles are pointers.
    Standard = 3,
}

/// The library's functions that wrappers call.
#[derive(Clone, Copy)]
pub enum Helper {
    TypeSize,
    CommFromFortran,
    CommRank,
    CommSize,
    CommIsInter,
    CommGroup,
    CommRemoteGroup,
    GroupSize,
    GroupTranslate,
    GroupFree,
    Initialized,
    Finalized,
    WindowGroup,
    GroupRank,
    GroupOfSession,
    Count,
    IsCancelled,
}

#[rustfmt::skip]
const HELPERS: [&str; 17] = [
    "PMPI_Type_size_x", "PMPI_Comm_f2c", "PMPI_Comm_rank", "PMPI_Comm_size", "PMPI_Comm_test_inter",
    "PMPI_Comm_group", "PMPI_Comm_remote_group", "PMPI_Group_size", "PMPI_Group_translate_ranks",
    "PMPI_Group_free", "PMPI_Initialized", "PMPI_Finalized", "PMPI_Win_get_group", "PMPI_Group_rank",
    "PMPI_Group_from_session_pset", "PMPI_Get_count_c", "PMPI_Test_cancelled",
];
/// Each of the others is called only after a call that shows that the library has it.
const REQUIRED: usize = 12;
static ADDRESSES: [[AtomicUsize; HELPERS.len()]; 3] =
    [const { [const { AtomicUsize::new(0) }; HELPERS.len()] }; 3];
/// Whether a library is in use, so that another must not take its place.
pub static IS_IN_USE: AtomicBool = AtomicBool::new(false);

/// Room for a status of any ABI.
pub type StatusRoom = [usize; 4];

/// What a status says. The source is negative if there was no message.
pub struct Status {
    pub source: i32,
    pub tag: i32,
    pub bytes: u64,
    pub is_cancelled: bool,
}

impl Abi {
    /// Must come before the library's functions are wrapped.
    pub fn adopt(tables: &Tables<'_>) -> Option<Self> {
        let defines = |symbol| tables.address_of(symbol).is_some();
        let name = tables.module.path().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        let abi = match () {
            () if name.starts_with(b"libmpi_abi") => Self::Standard,
            () if defines("ompi_mpi_comm_world") => Self::OpenMpi,
            () if defines("MPIR_Dup_fn") => Self::Mpich,
            () => return None,
        };
        // Only Open MPI's constants have to be asked for.
        let is_needless =
            |it| abi != Self::OpenMpi && it == HELPERS[Helper::CommFromFortran as usize];
        let required = &HELPERS[..if abi == Self::Standard { HELPERS.len() } else { REQUIRED }];
        let is_whole = required.iter().all(|&it| defines(it) || is_needless(it));
        (is_whole && !IS_IN_USE.load(Relaxed)).then(|| {
            let found = HELPERS.iter().map(|it| tables.address_of(it).unwrap_or(0));
            ADDRESSES[abi as usize - 1]
                .iter()
                .zip(found)
                .for_each(|(place, it)| place.store(it, Relaxed));
            abi
        })
    }

    /// # Safety
    /// The arguments must be right for that function.
    #[inline]
    pub unsafe fn call<const N: usize>(self, helper: Helper, given: [usize; N]) -> usize {
        type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize) -> usize;
        let [a, b, c, d, e] = core::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
        // SAFETY: passed on to the caller. A function ignores further arguments.
        unsafe {
            transmute::<usize, Function>(
                ADDRESSES[self as usize - 1][helper as usize].load(Relaxed),
            )(a, b, c, d, e)
        }
    }

    /// For a function that takes a handle, and stores a handle or a number.
    ///
    /// # Safety
    /// The handle must be valid.
    #[inline]
    pub unsafe fn ask(self, helper: Helper, handle: usize) -> usize {
        let mut answer = 0_usize;
        // SAFETY: passed on to the caller.
        unsafe { self.call(helper, [handle, core::ptr::from_mut(&mut answer) as usize]) };
        answer
    }

    /// `MPI_COMM_WORLD` and `MPI_COMM_NULL`.
    ///
    /// # Safety
    /// MPI or a session must have been started.
    pub unsafe fn world_and_null(self) -> [usize; 2] {
        match self {
            // SAFETY: Fortran's handles have these numbers.
            Self::OpenMpi => [0, 2].map(|it| unsafe { self.call(Helper::CommFromFortran, [it]) }),
            Self::Mpich => [0x4400_0000, 0x0400_0000],
            Self::Standard => [0x101, 0x100],
        }
    }

    /// Whether this is between `MPI_Init` and `MPI_Finalize`.
    pub fn has_world(self) -> bool {
        let is = |helper| {
            let mut flag = 0_i32;
            // SAFETY: these two may be called at any time.
            unsafe { self.call(helper, [core::ptr::from_mut(&mut flag) as usize]) };
            flag != 0
        };
        is(Helper::Initialized) && !is(Helper::Finalized)
    }

    pub fn any_source(self) -> i32 {
        if self == Self::Mpich { -2 } else { -1 }
    }

    pub fn in_place(self) -> usize {
        if self == Self::Mpich { usize::MAX } else { 1 }
    }

    pub fn ignored_status(self) -> usize {
        usize::from(self == Self::Mpich)
    }

    /// # Safety
    /// There must be a handle at that index of that array.
    #[inline]
    pub unsafe fn handle_in(self, array: usize, index: usize) -> usize {
        // SAFETY: passed on to the caller.
        unsafe {
            match self {
                Self::OpenMpi | Self::Standard => *(array as *const usize).add(index),
                Self::Mpich => *(array as *const u32).add(index) as usize,
            }
        }
    }

    /// # Safety
    /// There must be a status at that index of that array.
    #[inline]
    pub unsafe fn status_in(self, array: usize, index: usize) -> Status {
        if self == Self::Standard {
            const BYTE: usize = 0x247;
            let (status, mut bytes) = (array + index * size_of::<[i32; 8]>(), 0_i64);
            // SAFETY: passed on to the caller. The rest of such a status is each library's own.
            unsafe {
                let [source, tag] = *(status as *const [i32; 2]);
                self.call(Helper::Count, [status, BYTE, core::ptr::from_mut(&mut bytes) as usize]);
                let is_cancelled = self.ask(Helper::IsCancelled, status) as i32 != 0;
                Status { source, tag, bytes: bytes.max(0) as u64, is_cancelled }
            }
        } else if self == Self::OpenMpi {
            // SAFETY: passed on to the caller.
            let [source, tag, _, cancelled, low, high] =
                unsafe { *(array as *const [i32; 6]).add(index) };
            Status {
                source,
                tag,
                bytes: u64::from(high as u32) << 32 | u64::from(low as u32),
                is_cancelled: cancelled != 0,
            }
        } else {
            // SAFETY: passed on to the caller.
            let [low, high, source, tag, _] = unsafe { *(array as *const [i32; 5]).add(index) };
            Status {
                source,
                tag,
                bytes: u64::from(high as u32 >> 1) << 32 | u64::from(low as u32),
                is_cancelled: high & 1 != 0,
            }
        }
    }
}

/// A call of a C function whose ABI is known. Each method is unsafe because the argument with that
/// index must be of that kind, and valid: most are so only once the call has succeeded.
#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    pub call: &'a Call,
    pub abi: Abi,
    /// Whether counts have 64 bits.
    pub is_large: bool,
}

#[allow(clippy::undocumented_unsafe_blocks, reason = "each passes the one condition on")]
impl Arguments<'_> {
    #[inline]
    pub unsafe fn pointer(self, index: usize) -> usize {
        unsafe { self.call.argument(index) }
    }

    #[inline]
    pub unsafe fn int(self, index: usize) -> i32 {
        unsafe { self.call.argument(index) as i32 }
    }

    #[inline]
    pub unsafe fn stored_int(self, index: usize, place: usize) -> i32 {
        unsafe { *(self.pointer(index) as *const i32).add(place) }
    }

    #[inline]
    pub unsafe fn handle(self, index: usize) -> usize {
        unsafe {
            if self.abi != Abi::Mpich {
                self.pointer(index)
            } else {
                self.int(index) as u32 as usize
            }
        }
    }

    #[inline]
    pub unsafe fn stored_handle(self, index: usize, place: usize) -> usize {
        unsafe { self.abi.handle_in(self.pointer(index), place) }
    }

    #[inline]
    pub unsafe fn count(self, index: usize) -> u64 {
        unsafe {
            if self.is_large { self.pointer(index) as i64 } else { self.int(index).into() }.max(0)
                as u64
        }
    }

    pub unsafe fn stored_count(self, index: usize, place: usize) -> u64 {
        unsafe {
            if self.is_large {
                *(self.pointer(index) as *const i64).add(place)
            } else {
                self.stored_int(index, place).into()
            }
            .max(0) as u64
        }
    }

    /// The type may be anything if there are no items.
    #[inline]
    pub unsafe fn bytes(self, items: u64, datatype: usize) -> u64 {
        if items == 0 {
            0
        } else {
            items.saturating_mul(
                unsafe { self.abi.ask(Helper::TypeSize, datatype) as i64 }.max(0) as u64
            )
        }
    }

    /// For a count that its type follows.
    #[inline]
    pub unsafe fn block(self, index: usize) -> u64 {
        unsafe { self.bytes(self.count(index), self.handle(index + 1)) }
    }

    /// Has the call fill `room` if the program ignores its statuses. Returns where they go.
    #[inline]
    pub unsafe fn require_status(self, index: usize, room: *mut StatusRoom) -> usize {
        unsafe {
            if self.pointer(index) == self.abi.ignored_status() {
                self.call.replace(index, room as usize);
            }
            self.pointer(index)
        }
    }
}
