//! Components whose values come from polled sensors. They cover whole devices, whichever programs
//! use them. A reading asks the driver and takes a lock, so it does not suit a signal handler.

use rocsys_core::component::Category::{Gpu, Memory, Power, Sampling};
use rocsys_core::component::Quantity::{AtStop, Ratio};
use rocsys_core::component::{
    Description, Reader, Rules, Sensor, Source, Unavailable, Unit, reader,
};
use rocsys_core::{Component, Typed};

use super::poller::{Combination, Poller};
use crate::sensors::{self, Metric};

/// The energy of all CPU packages, their memory and the GPUs, in joules: `energy`.
///
/// It has those of them that this user may read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Energy;

impl Component for Energy {
    fn describe(&self) -> Description {
        let mut rules = Rules::ALL;
        rules.spread = false;
        Description::new("energy", "Energy of the processors and GPUs", Unit::Joules)
            .categories(&[Sampling, Power])
            .rules(rules)
            .shared()
            .source(Source::Polling(Sensor::Energy))
    }

    fn open(&self) -> Result<Box<dyn Reader>, Unavailable> {
        let gpus = gpus_with(Metric::Power, None).unwrap_or_default();
        let counters = match sensors::energy_counters() {
            Err(reason) if gpus.is_empty() => return Err(reason),
            counters => counters.unwrap_or_default(),
        };
        let poller = Poller::start(gpus, Metric::Power, Combination::Sum, counters)?;
        Ok(reader(move || Ok([poller.poll()?.integral])))
    }
}

impl Typed for Energy {
    type Value = f64;
}

fn gpus_with(metric: Metric, index: Option<usize>) -> Result<Vec<sensors::Gpu>, Unavailable> {
    let mut gpus = sensors::gpus()?;
    if let Some(index) = index.filter(|&index| index >= gpus.len()) {
        let count = gpus.len();
        return Err(Unavailable::Absent(format!(
            "there is no GPU {index}; choose one below {count}"
        )));
    }
    gpus.retain(|gpu| index.is_none_or(|it| it == gpu.index()) && gpu.metrics().contains(&metric));
    let lacking =
        || Unavailable::Absent("no GPU here has that sensor; choose another component".into());
    (!gpus.is_empty()).then_some(gpus).ok_or_else(lacking)
}

/// Gives the integral and the time, whose changes make a mean.
fn mean(poller: Poller) -> Box<dyn Reader> {
    reader(move || poller.poll().map(|it| [it.integral, it.time_ns]))
}

fn level(poller: Poller) -> Box<dyn Reader> {
    reader(move || Ok([poller.poll()?.value.round() as u64]))
}

macro_rules! gpu_components {
    ($(
        $(#[$doc:meta])* $type:ident -> $value:ty: $description:expr, $categories:expr;
        $metric:ident, $combination:ident, $reader:ident;
    )*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $type(Option<usize>);

        impl $type {
            /// Covers all GPUs that have the sensor.
            pub fn all() -> Self {
                Self(None)
            }

            /// Covers the GPU with this place in [`sensors::gpus`].
            pub fn of(index: usize) -> Self {
                Self(Some(index))
            }
        }

        impl Component for $type {
            fn describe(&self) -> Description {
                $description
                    .categories(&[&[Sampling, Gpu][..], &$categories].concat())
                    .rules(Rules::LEVEL)
                    .shared()
                    .source(Source::Polling(Sensor::$type))
            }

            fn open(&self) -> Result<Box<dyn Reader>, Unavailable> {
                let gpus = gpus_with(Metric::$metric, self.0)?;
                Poller::start(gpus, Metric::$metric, Combination::$combination, Vec::new()).map($reader)
            }
        }

        impl Typed for $type {
            type Value = $value;
        }
    )*};
}

gpu_components! {
    /// How busy the GPUs were on average, in percent: `sampling_gpu_busy_percent`.
    GpuBusy -> f64: Description::new("sampling_gpu_busy_percent", "How busy a GPU is", Unit::Percent)
        .aliases(&["sampling_gpu_busy", "sampling_gpu_util"]).quantity(Ratio(0, 1)), [];
        Busy, MeanFraction, mean;

    /// The bytes in use on the GPUs at the end of a region: `sampling_gpu_memory_usage`.
    GpuMemory -> u64: Description::new("sampling_gpu_memory_usage", "Memory in use on a GPU", Unit::Bytes)
        .quantity(AtStop(0)), [Memory];
        Memory, Sum, level;

    /// The mean power of the GPUs together, in watts: `sampling_gpu_power`.
    GpuPower -> f64: Description::new("sampling_gpu_power", "Power that a GPU draws", Unit::Watts)
        .quantity(Ratio(0, 1)), [Power];
        Power, Sum, mean;

    /// The mean temperature of the hottest GPU, in degrees Celsius: `sampling_gpu_temperature`.
    GpuTemperature -> f64: Description::new("sampling_gpu_temperature", "Temperature of a GPU", Unit::Celsius)
        .aliases(&["sampling_gpu_temp"]).quantity(Ratio(0, 1)), [Power];
        Temperature, Max, mean;
}
