//! The components that the program has registered, and the regions that read them.

use std::ffi::c_void;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::{Mutex, OnceLock};

use rocsys_abi::Category;
use rocsys_core::component::{Description, Reader, Unavailable, reader};
use rocsys_core::{Component, Registry};
use rocsys_recorder::{FrontEnd, Name, Recorder};

use crate::error::Error;

const MAX_COMPONENTS: usize = 16;

/// They are only ever added, so a signal handler can read them without a lock.
static REGISTERED: [OnceLock<Registered>; MAX_COMPONENTS] =
    [const { OnceLock::new() }; MAX_COMPONENTS];
static COUNT: AtomicUsize = AtomicUsize::new(0);

/// A function of the program that gives a reading, with its argument.
#[derive(Clone, Copy)]
pub struct Callback {
    function: unsafe extern "C" fn(*mut c_void) -> u64,
    context: usize,
}

impl Callback {
    /// # Safety
    /// Any thread may call the function with this context, for as long as the process lives.
    pub unsafe fn new(
        function: unsafe extern "C" fn(*mut c_void) -> u64,
        context: *mut c_void,
    ) -> Self {
        Self { function, context: context as usize }
    }

    fn read(self) -> u64 {
        // SAFETY: whoever made this has vouched for it.
        unsafe { (self.function)(self.context as *mut c_void) }
    }
}

#[derive(Clone)]
struct OwnComponent {
    description: Description,
    callback: Callback,
}

impl Component for OwnComponent {
    fn describe(&self) -> Description {
        self.description.clone()
    }

    fn open(&self) -> Result<Box<dyn Reader>, Unavailable> {
        let callback = self.callback;
        Ok(reader(move || Ok([callback.read()])))
    }
}

struct Registered {
    component: OwnComponent,
    declaration: String,
    /// That of the declaration, or 0 until there is a recording.
    name: AtomicU32,
}

fn registered() -> impl Iterator<Item = &'static Registered> {
    REGISTERED.iter().map_while(OnceLock::get)
}

pub fn add_to(registry: &mut Registry) {
    registered().for_each(|it| registry.replace(it.component.clone()));
}

pub fn register(description: Description, callback: Callback) -> Result<(), Error> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _guard = ONE_AT_A_TIME.lock();
    let (declaration, component) =
        (description.to_declaration(), OwnComponent { description, callback });
    let mut registry = rocsys_hw::registry(&Default::default(), &Default::default());
    add_to(&mut registry);
    registry.register(component.clone())?;
    let free =
        REGISTERED.get(COUNT.load(Relaxed)).ok_or(Error::TooManyComponents(MAX_COMPONENTS))?;
    free.get_or_init(|| Registered { component, declaration, name: AtomicU32::new(0) });
    COUNT.fetch_add(1, Release);
    Ok(())
}

#[inline(always)]
fn exist() -> bool {
    COUNT.load(Acquire) != 0
}

#[inline(never)]
fn record_readings(recorder: Recorder, region: Name) {
    for Registered { component, declaration, name } in registered() {
        if name.load(Relaxed) == 0 {
            name.store(recorder.name(declaration.as_bytes(), Category::USER).to_bits(), Relaxed);
        }
        recorder.add_readings(
            Name::from_bits(name.load(Relaxed)),
            region,
            &[component.callback.read()],
        );
    }
}

/// Begins a region, and reads the components.
#[inline(always)]
pub fn push(recorder: Recorder, region: Name) {
    if !exist() {
        return recorder.push(region);
    }
    recorder.push(region);
    record_readings(recorder, region);
}

/// Reads the components, and ends a region.
#[inline(always)]
pub fn pop(recorder: Recorder, region: Name) {
    if exist() {
        record_readings(recorder, region);
    }
    recorder.pop(region);
}

#[inline(always)]
pub fn push_text(recorder: Recorder, text: &[u8]) {
    match exist() {
        true => push(recorder, recorder.name(text, Category::USER)),
        false => recorder.push_text(text, Category::USER),
    }
}

#[inline(always)]
pub fn pop_text(recorder: Recorder, text: &[u8]) {
    match exist() {
        true => pop(recorder, recorder.name(text, Category::USER)),
        false => recorder.pop_text(text, Category::USER),
    }
}
