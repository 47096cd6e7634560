//! The hardware counters of each kernel. The SDK then runs kernels one after another.

use std::ffi::{CStr, c_char};
use std::sync::OnceLock;
use std::{ptr, slice};

use rocsys_abi::fact::work;
use rocsys_abi::gpu::{Work, category};
use rocsys_abi::runtimes::trouble;

use super::super::system::{self, Library};
use super::super::{Record, amd, guest, label};
use super::{SDK, check, kernel};

/// One that the user has named.
struct Event {
    name: String,
    instance: Option<usize>,
    device: Option<u32>,
}

/// An event as one device has it.
struct Chosen {
    counter: u64,
    label: u32,
    /// The dimension of its instances, and the one that is wanted. Without this, all are added up.
    instance: Option<(u64, usize)>,
}

/// `rocprofiler_record_dimension_info_t`
#[repr(C)]
struct Dimension {
    name: *const c_char,
    size: usize,
    id: u64,
}

type Visit<T, D> = unsafe extern "C" fn(u64, *const T, usize, &mut D) -> i32;
/// The id and the size of the dimension of instances.
type Instances = Option<(u64, usize)>;

struct Counting {
    events: Vec<Event>,
    /// For each device: the handle of its configuration or 0, and what is in that.
    plans: Vec<OnceLock<(u64, Vec<Chosen>)>>,
    counters_of: extern "C" fn(u64, Visit<u64, Vec<u64>>, &mut Vec<u64>) -> i32,
    dimensions_of: extern "C" fn(u64, Visit<Dimension, Instances>, &mut Instances) -> i32,
    describe: extern "C" fn(u64, u32, &mut [*const c_char; 6]) -> i32,
    configure: extern "C" fn(u64, *const u64, usize, &mut u64) -> i32,
    counter_of: extern "C" fn(u64, &mut u64) -> i32,
    position_of: extern "C" fn(u64, u64, &mut usize) -> i32,
}

static COUNTING: OnceLock<Counting> = OnceLock::new();

unsafe extern "C" fn list_counters(
    _: u64,
    ids: *const u64,
    count: usize,
    all: &mut Vec<u64>,
) -> i32 {
    // SAFETY: there are so many.
    all.extend((0..count).map(|index| unsafe { *ids.add(index) }));
    0
}

unsafe extern "C" fn find_instances(
    _: u64,
    all: *const Dimension,
    count: usize,
    found: &mut Instances,
) -> i32 {
    // SAFETY: there are so many, and at least one, each with a name.
    let named = unsafe {
        slice::from_raw_parts(all, count)
            .iter()
            .find(|it| CStr::from_ptr(it.name) == c"DIMENSION_INSTANCE")
    };
    *found = named.map(|it| (it.id, it.size));
    0
}

impl Counting {
    fn choose(&self, event: &Event, counters: &[u64]) -> Option<Chosen> {
        let is_named = |&counter: &u64| {
            let mut info = [ptr::null(); 6];
            // SAFETY: the second field of `rocprofiler_counter_info_v0_t` is its name.
            (self.describe)(counter, 1, &mut info) == 0
                && unsafe { CStr::from_ptr(info[1]) }.to_bytes() == event.name.as_bytes()
        };
        let (counter, mut instances) = (counters.iter().copied().find(is_named)?, None);
        let Some(instance) = event.instance else {
            return Some(Chosen {
                counter,
                label: label(event.name.as_bytes(), category::COUNTER),
                instance: None,
            });
        };
        (self.dimensions_of)(counter, find_instances, &mut instances);
        let (dimension, _) = instances.filter(|&(_, count)| instance < count)?;
        let label = label(format!("{}[{instance}]", event.name).as_bytes(), category::COUNTER);
        Some(Chosen { counter, label, instance: Some((dimension, instance)) })
    }

    /// Not before the first kernel, since it needs HSA to have started.
    fn make_plan(&self, agent: u64, device: u32) -> Option<(u64, Vec<Chosen>)> {
        let (guest, mut counters, mut chosen, mut handle) =
            (guest()?, Vec::new(), Vec::<Chosen>::new(), 0);
        (self.counters_of)(agent, list_counters, &mut counters);
        for (line, event) in
            self.events.iter().enumerate().filter(|(_, it)| it.device.is_none_or(|it| it == device))
        {
            match self.choose(event, &counters) {
                Some(new) if chosen.iter().any(|it| it.label == new.label) => {}
                Some(new) => chosen.push(new),
                None => (guest.lack_event)(line),
            }
        }
        let ids = Vec::from_iter(chosen.iter().map(|it| it.counter));
        if !ids.is_empty() && (self.configure)(agent, ids.as_ptr(), ids.len(), &mut handle) != 0 {
            (guest.trouble)(trouble::GPU_COUNTERS_REFUSED);
            return None;
        }
        Some((handle, chosen))
    }

    /// With the number of the device.
    fn plan(&self, agent: u64) -> Option<(u32, &(u64, Vec<Chosen>))> {
        let device = SDK.get()?.devices.number_of(agent)?;
        Some((
            device,
            self.plans
                .get(device as usize)?
                .get_or_init(|| self.make_plan(agent, device).unwrap_or_default()),
        ))
    }
}

/// The start of `rocprofiler_dispatch_counting_service_data_t`, which has no times in ROCm 6.2. It is
/// passed on the stack, so the rest is not in the way of the other arguments.
#[repr(C)]
struct Dispatch<const TIMES: usize> {
    size: u64,
    correlation: [u64; 2],
    times: [u64; TIMES],
    size_of_rest: u64,
    agent: u64,
    queue: u64,
    kernel: u64,
}

extern "C" fn dispatched<const TIMES: usize>(dispatch: Dispatch<TIMES>, configuration: &mut u64) {
    if let Some((_, &(handle @ 1.., _))) = COUNTING.get().and_then(|it| it.plan(dispatch.agent)) {
        *configuration = handle;
    }
}

/// Each record has `BYTES`, and starts with the id of an instance and its value.
unsafe extern "C" fn counted<const TIMES: usize, const BYTES: usize>(
    dispatch: Dispatch<TIMES>,
    records: *const u8,
    count: usize,
) {
    let Some((counting, (device, (_, chosen)))) =
        COUNTING.get().and_then(|it| Some((it, it.plan(dispatch.agent)?)))
    else {
        return;
    };
    let mut sums = vec![None; chosen.len()];
    for index in 0..count {
        // SAFETY: there are so many.
        let (id, value) = unsafe {
            (Record(records).at(index * BYTES), Record(records).at::<f64>(index * BYTES + 8))
        };
        let (mut counter, mut position) = (0, 0);
        let is_known = (counting.counter_of)(id, &mut counter) == 0;
        for (chosen, sum) in
            chosen.iter().zip(&mut sums).filter(|(it, _)| is_known && it.counter == counter)
        {
            let is_at = |(dimension, instance)| {
                (counting.position_of)(id, dimension, &mut position) == 0 && position == instance
            };
            if chosen.instance.is_none_or(is_at) {
                *sum.get_or_insert(0.0) += value;
            }
        }
    }
    let (name, suspended_ns) = (kernel(dispatch.kernel).0, system::suspended_ns());
    let [begin_ns, end_ns] = match dispatch.times[..] {
        [begin_ns, end_ns] if begin_ns > 0 => [begin_ns, end_ns],
        _ => [system::monotonic_ns() + suspended_ns; 2],
    };
    let common = Work {
        kind: work::COUNTER,
        name,
        device,
        correlation: dispatch.correlation[0],
        begin_ns,
        end_ns,
        ..Work::default()
    };
    for (chosen, sum) in chosen.iter().zip(sums) {
        amd::tell(
            sum.map(|sum| Work { counter: chosen.label, bytes: f64::to_bits(sum), ..common }),
            suspended_ns,
        );
    }
}

pub fn configure(library: Library, context: u64, version: u32) -> Result<(), u32> {
    let ((guest, sdk), mut text) =
        (guest().zip(SDK.get()).ok_or(trouble::GPU_REFUSED)?, Vec::new());
    (guest.events)(&mut |byte| text.push(byte));
    let event = |line: &str| {
        let mut words = line.split(' ');
        Some(Event {
            name: words.next()?.into(),
            instance: words.next()?.parse().ok(),
            device: words.next()?.parse().ok(),
        })
    };
    let events = Vec::from_iter(String::from_utf8_lossy(&text).lines().filter_map(event));
    let is_absent =
        |event: &Event| event.device.is_some_and(|device| device as usize >= sdk.devices.count());
    (0..events.len()).filter(|&line| is_absent(&events[line])).for_each(guest.lack_event);
    let counting = Counting {
        events,
        plans: (0..sdk.devices.count()).map(|_| OnceLock::new()).collect(),
        counters_of: function!(library, c"rocprofiler_iterate_agent_supported_counters": u64, Visit<u64, Vec<u64>>, &mut Vec<u64>),
        dimensions_of: function!(library, c"rocprofiler_iterate_counter_dimensions": u64, Visit<Dimension, Instances>, &mut Instances),
        describe: function!(library, c"rocprofiler_query_counter_info": u64, u32, &mut [*const c_char; 6]),
        configure: function!(library, c"rocprofiler_create_counter_config" | c"rocprofiler_create_profile_config": u64, *const u64, usize, &mut u64),
        counter_of: function!(library, c"rocprofiler_query_record_counter_id": u64, &mut u64),
        position_of: function!(library, c"rocprofiler_query_record_dimension_position": u64, u64, &mut usize),
    };
    COUNTING.get_or_init(|| counting);
    let serve = function!(library,
        c"rocprofiler_configure_callback_dispatch_counting_service" | c"rocprofiler_configure_callback_dispatch_profile_counting_service":
        u64, *const (), usize, *const (), usize);
    check(match version {
        ..500 => serve(context, dispatched::<0> as _, 0, counted::<0, 32> as _, 0),
        _ => serve(context, dispatched::<2> as _, 0, counted::<2, 40> as _, 0),
    })
}
