//! Leads the calls of a library's functions to wrappers.
//!
//! The library's own dynamic symbols are changed, so the loader and `dlsym` give out the wrapper from
//! then on, whatever the scope in which the library was opened. Addresses that the loader has given
//! out already are replaced where it stored them.

use core::sync::atomic::Ordering::Relaxed;

use rocsys_abi::Category;
use rocsys_abi::runtimes::trouble;

use super::map::{Map, Spin, mix};
use super::wrapper::{self, WrapperSpec};
use crate::module::{OpenPages, Tables};
use crate::process::Process;
use crate::x86_64;

/// The entries of wrappers by the address of a function, alone and with its symbol, and their numbers
/// by that address with a label. Different functions may share an address.
static NUMBERS: Spin<Map<usize>> = Spin::new(Map::new());

fn key(address: usize, salt: u64, name: &[u8]) -> u64 {
    name.iter().fold(mix(salt, address as u64), |hash, &byte| mix(hash, byte.into())) | 1 << 63
}

const SYMBOL: u64 = 1;
const LABEL: u64 = 2;

/// The wrapper of this function with this label, which is made if there is none.
pub fn wrapper_of(function: usize, spec: WrapperSpec) -> Option<usize> {
    let key = key(function, LABEL, spec.label[1].as_bytes())
        ^ u64::from(u16::from_le_bytes(spec.details));
    NUMBERS.with(|numbers| {
        numbers.get(key).or_else(|| {
            wrapper::add(function, spec).inspect(|&number| _ = numbers.insert(key, number))
        })
    })
}

pub struct Binder<'a> {
    pub tables: &'a Tables<'a>,
    pub process: &'a Process,
    /// Whether the module was loaded with the program.
    pub is_initial: bool,
    open: OpenPages,
}

impl<'a> Binder<'a> {
    pub fn new(tables: &'a Tables<'a>, process: &'a Process, is_initial: bool) -> Self {
        Self { tables, process, is_initial, open: OpenPages::default() }
    }

    pub fn wants(&self, bit: u32) -> bool {
        self.process.runtimes & bit != 0
    }

    pub fn records(&self, category: Category) -> bool {
        self.process.control.categories.load(Relaxed) & category.bit() != 0
    }

    pub fn defines(&self, symbol: &str) -> bool {
        self.tables.address_of(symbol).is_some()
    }

    /// Sanitizers define some of its functions too, and pass the calls on.
    pub fn is_c_library(&self) -> bool {
        let name =
            self.tables.module.path().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        name.starts_with(b"libc.so") || name.starts_with(b"libpthread.so")
    }

    /// Does nothing if the module has no such function.
    pub fn wrap(&mut self, symbol: &[u8], spec: WrapperSpec) {
        self.wrap_behind(symbol, spec, |_, wrapper| Some(wrapper));
    }

    /// `entry` gives the code that calls are to reach, from the function and its wrapper.
    pub fn wrap_behind(
        &mut self,
        symbol: &[u8],
        spec: WrapperSpec,
        entry: impl Fn(usize, usize) -> Option<usize>,
    ) {
        let module = self.tables.module;
        for export in
            self.tables.exports(symbol).filter(|it| it.is_function && module.contains(it.address))
        {
            let wrapper = wrapper_of(export.address, spec).map(x86_64::thunk);
            let is_done = wrapper.and_then(|it| entry(export.address, it)).is_some_and(|entry| {
                let keys = [export.address as u64, key(export.address, SYMBOL, symbol)];
                NUMBERS.with(|numbers| keys.iter().try_for_each(|&key| numbers.insert(key, entry))).is_some()
                    // SAFETY: the wrapper does what the function does.
                    && unsafe { module.overwrite(export.entry, entry.wrapping_sub(module.bias), &mut self.open) }
            });
            if !is_done {
                super::tell_of(trouble::NOT_WRAPPED);
            }
        }
    }

    /// For functions whose labels are their symbols, with blanks between them.
    pub fn wrap_each(&mut self, symbols: &'static str, spec: WrapperSpec) {
        for symbol in symbols.split_ascii_whitespace() {
            self.wrap(symbol.as_bytes(), WrapperSpec { label: ["", symbol], ..spec });
        }
    }

    /// Wraps the entries of an exported table of functions that hold the one with this symbol.
    pub fn wrap_in_table(&mut self, table: &str, symbol: &'static str, spec: WrapperSpec) {
        let Some(function) = self.tables.address_of(symbol) else { return };
        let spec = WrapperSpec { label: ["", symbol], ..spec };
        for table in self.tables.exports(table.as_bytes()) {
            for place in (table.address..table.address + table.size).step_by(size_of::<usize>()) {
                // SAFETY: the word is in the table, and the wrapper does what the function does.
                let is_done = unsafe {
                    *(place as *const usize) != function
                        || wrapper_of(function, spec).is_some_and(|number| {
                            self.tables.module.overwrite(
                                place,
                                x86_64::thunk(number),
                                &mut self.open,
                            )
                        })
                };
                if !is_done {
                    super::tell_of(trouble::NOT_WRAPPED);
                }
            }
        }
    }

    pub fn rebind_imports(&mut self) {
        let is_whole = NUMBERS.with(|numbers| {
            let imports = self.tables.imports(|address| numbers.get(address as u64).is_some());
            let mut wrapped = imports.filter_map(|(place, address, symbol)| {
                Some((place, numbers.get(key(address, SYMBOL, symbol))?))
            });
            // SAFETY: the wrapper does what the function does.
            wrapped.all(|(place, entry)| unsafe {
                self.tables.module.overwrite(place, entry, &mut self.open)
            })
        });
        if !is_whole {
            super::tell_of(trouble::NOT_WRAPPED);
        }
    }
}
