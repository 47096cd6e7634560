//! Events that belong to whole sockets or hosts, such as those of memory controllers and RAPL.

use std::io;
use std::time::Instant;

use rocsys_core::Component;
use rocsys_core::component::{Category, Column, Description, Quantity, Reader, Unavailable, Unit};

use crate::count::Count;
use crate::events::{Event, Names, SocketEvent};
use crate::papi;
use crate::perf::{Group, PerfEvent, Target};

const CAVEAT: &str = "the sockets have too few counters, so their counts are scaled estimates";

/// Events that are counted for all sockets of the host, whichever programs cause them. A recording
/// has their totals once for each host, and no values for calls.
#[derive(Clone, Default)]
pub struct HostCounters {
    events: Vec<(String, Event)>,
    papi: Vec<papi::Plan>,
}

fn open_instance(&(event, cpu): &(PerfEvent, usize)) -> Result<Group, Unavailable> {
    Group::open(&[(0, event)], Target::Socket(cpu)).map_err(|error| event.refusal_up_to(0, &error))
}

fn unit_of(event: &Event) -> Unit {
    if let Event::Socket(event) = event { event.unit } else { Unit::Count }
}

impl HostCounters {
    /// That of the component.
    pub const NAME: &str = "host_counters";

    pub(crate) fn availability_of(event: &SocketEvent) -> Result<(), Unavailable> {
        event.instances.iter().take(1).try_for_each(|it| open_instance(it).map(drop))
    }

    /// Gives the name of the event's column.
    pub(crate) fn add(
        &mut self,
        name: &str,
        event: &Event,
        names: &Names,
    ) -> Result<String, Unavailable> {
        if let Some(same) = self.events.iter().find(|it| it.1 == *event) {
            return Ok(same.0.clone());
        }
        if let Event::Papi(own) = event {
            let papi = names.papi()?;
            let code = papi
                .find(own)
                .ok_or_else(|| Unavailable::Absent("PAPI does not know it".into()))?;
            papi::Plan::add(&mut self.papi, papi, (self.events.len(), code), false)?;
        }
        self.events.push((name.into(), event.clone()));
        Ok(name.into())
    }

    /// Whether it has no events.
    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    /// Starts counting.
    pub fn start(&self) -> Result<OpenHostCounters, Unavailable> {
        let open = |(_, event): &(_, Event)| match event {
            Event::Socket(event) => event.instances.iter().map(open_instance).collect(),
            _ => Ok(Vec::new()),
        };
        Ok(OpenHostCounters {
            groups: self.events.iter().map(open).collect::<Result<_, _>>()?,
            sets: self.papi.iter().map(papi::Plan::open).collect::<Result<_, _>>()?,
            events: self.events.clone(),
            origin: Instant::now(),
        })
    }
}

impl Component for HostCounters {
    fn describe(&self) -> Description {
        let count = self.events.len();
        let events = self.events.iter().enumerate();
        let events =
            events.map(|(place, it)| Column::new(&it.0, unit_of(&it.1), Quantity::Change(place)));
        let caveat =
            Column::new("host_multiplexed", Unit::Percent, Quantity::Ratio(count + 1, count));
        Description::new(Self::NAME, "The counters of whole sockets", Unit::Count)
            .categories(&[Category::HardwareCounter])
            .columns(events.chain([caveat.caveat(CAVEAT)]))
            .shared()
    }

    fn open(&self) -> Result<Box<dyn Reader>, Unavailable> {
        Ok(Box::new(self.start()?))
    }
}

/// [`HostCounters`] that count.
pub struct OpenHostCounters {
    events: Vec<(String, Event)>,
    /// For each event, one for each unit of each socket.
    groups: Vec<Vec<Group>>,
    sets: Vec<papi::Set>,
    origin: Instant,
}

impl OpenHostCounters {
    /// The scaled total of an event of perf, and the least share of the time that a unit has counted.
    fn total(&mut self, index: usize) -> io::Result<Option<(f64, f64)>> {
        let Event::Socket(SocketEvent { scale, .. }) = self.events[index].1 else {
            return Ok(None);
        };
        let (mut total, mut least) = (0.0, 1.0_f64);
        for group in &mut self.groups[index] {
            let times = group.read_by_kernel()?;
            let share = times.running_ns as f64 / times.enabled_ns.max(1) as f64;
            total +=
                group.counts().filter(|_| share > 0.0).map(|it| it.1 as f64 / share).sum::<f64>();
            least = least.min(share);
        }
        Ok(Some((total * scale, least)))
    }

    /// What they have counted so far.
    pub fn counts(&mut self) -> Vec<Count> {
        let mut of_papi = vec![0; self.events.len()];
        let is_papi_read = self.sets.iter_mut().all(|set| set.read(&mut of_papi).is_ok());
        let count = |index: usize| {
            let (total, share) = match self.total(index) {
                Ok(None) => (of_papi[index] as f64, is_papi_read.into()),
                total => total.ok().flatten().unwrap_or_default(),
            };
            Count::scaled(
                &self.events[index].0,
                unit_of(&self.events[index].1),
                total * share,
                share,
            )
        };
        (0..of_papi.len()).map(count).collect()
    }
}

impl Reader for OpenHostCounters {
    fn read(&mut self, readings: &mut [u64]) -> io::Result<()> {
        let [counts @ .., elapsed_ns, estimated_ns] = readings else {
            return Err(io::ErrorKind::InvalidInput.into());
        };
        self.sets.iter_mut().try_for_each(|set| set.read(counts))?;
        let mut least = 1.0_f64;
        for (index, count) in counts.iter_mut().enumerate() {
            if let Some((total, share)) = self.total(index)? {
                let is_energy = unit_of(&self.events[index].1) == Unit::Joules;
                *count = (if is_energy { total * 1e9 } else { total }) as u64;
                least = least.min(share);
            }
        }
        *elapsed_ns = self.origin.elapsed().as_nanos() as u64;
        *estimated_ns = (*elapsed_ns as f64 * (1.0 - least)) as u64;
        Ok(())
    }
}
