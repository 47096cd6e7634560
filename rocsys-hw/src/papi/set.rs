//! PAPI's event sets, one for each of its components.

use std::ffi::c_int;
use std::io;

use papi_sys as sys;
use rocsys_core::component::{Unavailable, leave_out_reads, without_cancellation};

use super::guards::{self, Descriptors, Stack};
use super::{Code, Papi, Registration};
use crate::perf::too_few_counters;

/// A preset may take several descriptors, and other threads may take some meanwhile.
const DESCRIPTORS_PER_EVENT: usize = 8;

/// Events of one of PAPI's components, each with the place of its reading.
#[derive(Clone)]
pub struct Plan {
    papi: &'static Papi,
    component: c_int,
    events: Vec<(usize, Code)>,
    is_multiplexed: bool,
}

impl Plan {
    /// Adds an event to the plan for its component, if that set then starts.
    pub fn add(
        plans: &mut Vec<Self>,
        papi: &'static Papi,
        event: (usize, Code),
        may_multiplex: bool,
    ) -> Result<(), Unavailable> {
        // SAFETY: it has no conditions.
        let component = unsafe { papi.functions.PAPI_get_event_component(event.1.0) };
        let alone = Self { papi, component, events: vec![event], is_multiplexed: false };
        alone.open()?;
        let Some(plan) = plans.iter_mut().find(|plan| plan.component == component) else {
            plans.push(alone);
            return Ok(());
        };
        let mut joined = Self { events: [&plan.events[..], &[event]].concat(), ..*plan };
        if joined.open().is_err() {
            joined.is_multiplexed = may_multiplex.then_some(true).ok_or_else(too_few_counters)?;
            joined.open()?;
        }
        *plan = joined;
        Ok(())
    }

    /// Starts counting for the calling thread.
    pub fn open(&self) -> Result<Set, Unavailable> {
        let check = |status| match status {
            sys::PAPI_OK => Ok(()),
            sys::PAPI_EPERM => Err(Unavailable::Refused(
                "PAPI is refused it; lower kernel.perf_event_paranoid".into(),
            )),
            _ => Err(Unavailable::Absent(format!(
                "PAPI cannot count it here ({}); `rocsys avail -H -A` lists what it can",
                self.papi.explain(status)
            ))),
        };
        let functions = &self.papi.functions;
        let mut set = Set {
            plan: self.clone(),
            handle: sys::PAPI_NULL,
            counts: vec![0; self.events.len()],
            descriptors: Descriptors::default(),
            stack: Stack::own(),
            registration: Some(Registration::new(self.papi)),
        };
        let numbers = guards::free_numbers(DESCRIPTORS_PER_EVENT * self.events.len());
        // SAFETY: the pointer is valid, and the handle is the one that PAPI has just given.
        unsafe {
            check(functions.PAPI_create_eventset(&mut set.handle))?;
            if self.is_multiplexed {
                check(functions.PAPI_multiplex_init())?;
                check(functions.PAPI_assign_eventset_component(set.handle, self.component))?;
                check(functions.PAPI_set_multiplex(set.handle))?;
            }
            self.events
                .iter()
                .try_for_each(|(_, code)| check(functions.PAPI_add_event(set.handle, code.0)))?;
            check(functions.PAPI_start(set.handle))?;
        }
        set.descriptors = Descriptors::among(&numbers);
        Ok(set)
    }
}

/// A set that counts for one thread.
pub struct Set {
    plan: Plan,
    handle: c_int,
    counts: Vec<i64>,
    descriptors: Descriptors,
    stack: Stack,
    registration: Option<Registration<'static>>,
}

impl Set {
    /// PAPI scales the counts of such a set, but does not say by how much.
    pub fn is_multiplexed(&self) -> bool {
        self.plan.is_multiplexed
    }

    /// Puts each count in its place.
    pub fn read(&mut self, readings: &mut [u64]) -> io::Result<()> {
        if !self.descriptors.are_open() || !self.stack.has_room() {
            return Err(io::ErrorKind::Other.into());
        }
        // SAFETY: there is room for a count of each event.
        let read =
            || unsafe { self.plan.papi.functions.PAPI_read(self.handle, self.counts.as_mut_ptr()) };
        if without_cancellation(|| leave_out_reads(read)) != sys::PAPI_OK {
            return Err(io::ErrorKind::Other.into());
        }
        for (&(place, _), &count) in self.plan.events.iter().zip(&self.counts) {
            readings[place] = count as u64;
        }
        Ok(())
    }
}

impl Drop for Set {
    fn drop(&mut self) {
        let (functions, registration) = (&self.plan.papi.functions, self.registration.take());
        if !self.descriptors.are_open() {
            // PAPI would close the program's files.
            return std::mem::forget(registration);
        }
        // SAFETY: the handle is this thread's, and PAPI refuses the steps that do not apply.
        without_cancellation(|| unsafe {
            functions.PAPI_stop(self.handle, self.counts.as_mut_ptr());
            functions.PAPI_cleanup_eventset(self.handle);
            functions.PAPI_destroy_eventset(&mut self.handle);
            drop(registration);
        });
    }
}
