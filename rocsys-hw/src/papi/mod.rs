//! PAPI, loaded at run time and never unloaded.

mod find;
mod guards;
mod registration;
mod set;

use std::ffi::{CStr, CString, c_int, c_ulong};
use std::path::PathBuf;
use std::ptr;
use std::sync::OnceLock;

use papi_sys as sys;
use rocsys_config::CounterOptions;
use rocsys_core::component::Unavailable;
pub use set::{Plan, Set};

use self::registration::Registration;

const PRESET_MASK: c_int = c_int::MIN;
const PAPI_EINVAL: c_int = -1;

/// What the values of an event are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// A count of the thread that reads it.
    Thread,
    /// A count of the whole host, which is the same for all its threads and ranks.
    Host,
    /// A level, such as the power of a device.
    Level,
}

impl Scope {
    /// PAPI's components do not say, so it goes by their names.
    pub fn of(name: &str) -> Self {
        const OF_THREADS: [&str; 4] = ["perf_event", "appio", "sde", "example"];
        const OF_LEVELS: [&str; 7] =
            ["nvml", "rocm_smi", "amd_smi", "coretemp", "lmsensors", "micpower", "host_micpower"];
        const LEVELS: [&str; 6] =
            ["POWER_LIMIT", "_POWER:", "THERMAL_SPEC", "TIME_WINDOW", "MAX_", "ENABLED"];
        let (component, event) = name.split_once(":::").unwrap_or((OF_THREADS[0], name));
        let is_among = |names: &[&str]| names.iter().any(|it| it.eq_ignore_ascii_case(component));
        let has = |word: &str| event.to_ascii_uppercase().contains(word);
        if is_among(&OF_THREADS) {
            if has(":CPU=") { Self::Host } else { Self::Thread }
        } else if is_among(&OF_LEVELS) && !has("ENERGY") || LEVELS.into_iter().any(has) {
            Self::Level
        } else {
            Self::Host
        }
    }
}

pub struct Papi {
    functions: sys::Papi,
    pub path: PathBuf,
    /// Whether the program had started it already, and so may have event sets of its own.
    is_shared: bool,
}

/// An event that PAPI knows.
#[derive(Clone, Copy, Debug)]
pub struct Code(c_int);

extern "C" fn thread_id() -> c_ulong {
    // SAFETY: it has no conditions.
    unsafe { libc::pthread_self() }
}

impl Papi {
    /// `setting` is the value of `PAPI_LIBRARY`. A process has one PAPI, so the first path counts.
    pub fn get(setting: &str) -> Result<&'static Self, Unavailable> {
        static LOADED: OnceLock<Result<Papi, Unavailable>> = OnceLock::new();
        match setting.trim() {
            off if off.eq_ignore_ascii_case(CounterOptions::NO_PAPI) => Err(Unavailable::NotSetUp("PAPI is left to the program if that links it, and is off if ROCSYS_PAPI_LIBRARY is none; choose one of perf's events".into())),
            path => LOADED.get_or_init(|| Self::load(path)).as_ref().map_err(Clone::clone),
        }
    }

    fn load(given: &str) -> Result<Self, Unavailable> {
        let open = |path: PathBuf| {
            // SAFETY: the library is trusted like any that the program links.
            let library = unsafe { libloading::Library::new(&path) }.ok()?;
            // SAFETY: the bindings are of functions that every version has.
            let functions = unsafe { sys::Papi::from_library(library) }.ok()?;
            // SAFETY: it has no conditions.
            let is_shared = unsafe { functions.PAPI_is_initialized() } != 0;
            Some(Self { is_shared, functions, path })
        };
        let papi = match given {
            "" => find::candidates().find_map(open).ok_or_else(|| {
                Unavailable::Absent(
                    "PAPI is not installed; install it, or name libpapi.so in ROCSYS_PAPI_LIBRARY"
                        .into(),
                )
            }),
            path => open(path.into()).ok_or_else(|| {
                Unavailable::Absent(format!(
                    "'{path}' cannot be loaded as PAPI; correct ROCSYS_PAPI_LIBRARY"
                ))
            }),
        }?;
        let functions = &papi.functions;
        // SAFETY: PAPI refuses any version but its own, and is as before then. From 7 on, it tells that.
        let status = unsafe {
            let told = functions.PAPI_get_opt(sys::PAPI_LIB_VERSION, ptr::null_mut()) & !0xffff;
            let older =
                (5..=7).rev().flat_map(|major| (0..=7).map(move |it| major << 24 | it << 16));
            let versions = Some(told).filter(|&it| it > 0).into_iter().chain(older);
            let mut answers = versions.map(|version| functions.PAPI_library_init(version));
            match answers.find(|&it| it != PAPI_EINVAL).unwrap_or(PAPI_EINVAL) {
                _ if papi.is_shared => sys::PAPI_OK,
                1.. => functions.PAPI_thread_init(Some(thread_id)),
                error => error,
            }
        };
        if status == sys::PAPI_OK {
            // The program may go on to use PAPI on this thread, and takes it to be known.
            std::mem::forget(Registration::new(&papi));
            return Ok(papi);
        }
        let reason =
            format!("PAPI cannot start ({}); see `papi_component_avail`", papi.explain(status));
        // It may have left handlers behind.
        std::mem::forget(papi);
        Err(Unavailable::Absent(reason))
    }

    fn explain(&self, status: c_int) -> String {
        // SAFETY: it returns null or a constant C string.
        unsafe {
            let text = self.functions.PAPI_strerror(status);
            if text.is_null() {
                status.to_string()
            } else {
                CStr::from_ptr(text).to_string_lossy().into_owned()
            }
        }
    }

    pub fn find(&self, name: &str) -> Option<Code> {
        // PAPI copies names into buffers of about this size.
        const MAX_NAME_BYTES: usize = 500;
        let (name, mut code) =
            (CString::new(name).ok().filter(|_| name.len() <= MAX_NAME_BYTES)?, 0);
        let _known = Registration::new(self);
        // SAFETY: both pointers are valid.
        let status = unsafe { self.functions.PAPI_event_name_to_code(name.as_ptr(), &mut code) };
        (status == sys::PAPI_OK).then_some(Code(code))
    }

    /// The name and the description of an event.
    pub fn describe(&self, Code(code): Code) -> Option<[String; 2]> {
        // Later versions write far more than the bindings have.
        const ROOM: usize = (1 << 20) / size_of::<sys::PAPI_event_info_t>();
        let mut room = Box::<[sys::PAPI_event_info_t]>::new_uninit_slice(ROOM);
        let _known = Registration::new(self);
        // SAFETY: there is room for it, and after a success the first is filled in with C strings.
        unsafe {
            (self.functions.PAPI_get_event_info(code, room[0].as_mut_ptr()) == sys::PAPI_OK).then(
                || {
                    let info = room[0].assume_init_ref();
                    [&info.symbol, &info.long_descr]
                        .map(|text| CStr::from_ptr(text.as_ptr()).to_string_lossy().into_owned())
                },
            )
        }
    }

    /// The native events of all its components.
    pub fn natives(&self) -> impl Iterator<Item = Code> {
        let step = move |mut code, how, component| {
            let _known = Registration::new(self);
            // SAFETY: the pointer is valid.
            let status =
                unsafe { self.functions.PAPI_enum_cmp_event(&mut code, how as c_int, component) };
            (status == sys::PAPI_OK && code & PRESET_MASK == 0).then_some(code)
        };
        // SAFETY: it has no conditions.
        let components = 0..unsafe { self.functions.PAPI_num_components() };
        components.flat_map(move |component| {
            let first = step(1 << 30, sys::PAPI_ENUM_FIRST, component);
            std::iter::successors(first, move |&code| step(code, sys::PAPI_ENUM_EVENTS, component))
                .map(Code)
        })
    }
}
