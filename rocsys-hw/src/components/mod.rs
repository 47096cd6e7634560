//! The components of sensors, of sampled stacks and of GPU runtimes. Those of sensors work in a
//! [`Meter`](rocsys_core::Meter) too.
//!
//! ```
//! use rocsys_core::Meter;
//! use rocsys_hw::components::{Energy, GpuBusy};
//!
//! match Meter::new((Energy, GpuBusy::all())) {
//!     Ok(mut meter) => {
//!         let solve = meter.start("solve");
//!         std::thread::sleep(std::time::Duration::from_millis(200));
//!         let (joules, percent) = solve.stop()?;
//!         println!("{joules} J, with the GPUs {percent}% busy");
//!     }
//!     // This machine may have no GPU.
//!     Err(error) => eprintln!("{error}"),
//! }
//! # Ok::<(), rocsys_core::component::Error>(())
//! ```

mod polled;
mod poller;
mod recorded;

use rocsys_core::Registry;

pub use self::polled::{Energy, GpuBusy, GpuMemory, GpuPower, GpuTemperature};
pub use self::recorded::{CoroutineLatency, CountedWork, DeviceWork, FileIo, HeapUse, Sampled};

pub(crate) fn register(registry: &mut Registry) {
    Sampled::ALL.into_iter().for_each(|it| registry.replace(it));
    registry.replace(GpuBusy::all());
    registry.replace(GpuMemory::all());
    registry.replace(GpuPower::all());
    registry.replace(GpuTemperature::all());
    registry.replace(Energy);
    DeviceWork::ALL.into_iter().for_each(|it| registry.replace(it));
    registry.replace(CoroutineLatency);
    CountedWork::ALL.into_iter().for_each(|it| registry.replace(it));
    HeapUse::ALL.into_iter().for_each(|it| registry.replace(it));
    registry.replace(FileIo);
    recorded::UNSUPPORTED.into_iter().for_each(|it| registry.replace(it));
}

#[cfg(test)]
mod tests {
    use rocsys_config::Settings;
    use rocsys_profile::table::Table;

    fn headings(component: &str) -> String {
        let settings = Settings::default();
        let description =
            crate::registry(&Default::default(), &settings).find(component).unwrap().describe();
        let mut text = Vec::new();
        Table::new(description, Vec::new()).write_text(&mut text, &settings.tables).unwrap();
        let text = String::from_utf8(text).unwrap();
        let line = text.lines().nth(3).unwrap();
        line.split('|').skip(5).map(str::trim).collect::<Vec<_>>().join(" ").trim().to_owned()
    }

    #[test]
    fn a_component_shows_only_the_figures_that_make_sense_for_it() {
        assert_eq!(headings("wall_clock"), "UNITS SUM MEAN MIN MAX VAR STDDEV % SELF");
        assert_eq!(headings("minor_page_faults"), "SUM MEAN MIN MAX VAR STDDEV % SELF");
        assert_eq!(headings("trip_count"), "SUM");
        assert_eq!(headings("sampling_percent"), "UNITS SUM");
        assert_eq!(headings("sampling_gpu_power"), "UNITS MEAN MIN MAX VAR STDDEV");
    }
}
