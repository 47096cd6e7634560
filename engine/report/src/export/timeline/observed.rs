//! The part of the timeline that comes from sampling and polling.

use std::io;

use rocsys_abi::Category;
use rocsys_config::Settings;
use rocsys_format::recording::{Metric, SampledProcess, SampledThread, Series, TriggerKind};
use rustc_hash::FxHashMap;

use super::Timeline;
use super::call_stacks::CallStacks;
use super::sampled_slices::SampledSlices;
use crate::marks::proto::TracePacket;
use crate::marks::{Batch, Filter, Lane, Marks, proto};
use crate::polled::{Polled, Reading};
use crate::sampled::{Sampled, Span};

pub struct Observed {
    settings: Settings,
    filter: Filter,
    slices: SampledSlices,
    stacks: CallStacks,
    /// The track of each series, if it is shown.
    series: FxHashMap<usize, Option<u32>>,
    /// Slices, call stacks and values each have this limit.
    limit: u64,
    values: u64,
}

/// Upstream's name and unit for the track of a series, the size of that unit, and its category.
pub fn look(series: &Series) -> Option<(String, &'static str, f64, &'static str)> {
    let of_process = |what| format!("CPU {what} (S)");
    let numbered = |what| format!("{what} [{}] (S)", series.subject);
    Some(match series.metric() {
        Metric::Unknown => return None,
        Metric::ResidentBytes => (of_process("Memory Usage"), "MB", 1e6, "process_page_fault"),
        Metric::VirtualBytes => {
            (of_process("Virtual Memory Usage"), "MB", 1e6, "process_virtual_memory")
        }
        Metric::PeakResidentBytes => (of_process("Peak Memory"), "MB", 1e6, "process_memory_hwm"),
        Metric::ContextSwitches => {
            (of_process("Context Switches"), "", 1.0, "process_context_switch")
        }
        Metric::PageFaults => (of_process("Page Faults"), "", 1.0, "process_page_fault"),
        Metric::UserSeconds => (of_process("User Time"), "sec", 1.0, "process_user_cpu_time"),
        Metric::KernelSeconds => (of_process("Kernel Time"), "sec", 1.0, "process_kernel_cpu_time"),
        Metric::HeapBytes => ("Heap".into(), "MB", 1e6, "process_memory_hwm"),
        Metric::GpuHeapBytes => ("Heap on GPUs".into(), "MB", 1e6, "device_memory_usage"),
        Metric::CpuMegahertz => (numbered("CPU Frequency"), "MHz", 1.0, "cpu_frequency"),
        Metric::GpuBusyPercent => (numbered("GPU Busy"), "%", 1.0, "device_busy"),
        Metric::GpuBytes => (numbered("GPU Memory Usage"), "megabytes", 1e6, "device_memory_usage"),
        Metric::GpuWatts => (numbered("GPU Power"), "watts", 1.0, "device_power"),
        Metric::GpuCelsius => (numbered("GPU Temperature"), "deg C", 1.0, "device_temp"),
        Metric::GpuHertz => (numbered("GPU GFX Clock"), "MHz", 1e6, "device_busy"),
        Metric::GpuMemoryHertz => (numbered("GPU Memory Clock"), "MHz", 1e6, "device_busy"),
        Metric::GpuPcieBytesPerSecond => {
            (numbered("GPU PCIe Traffic"), "MB/s", 1e6, "device_memory_usage")
        }
        Metric::GpuXgmiReadBytesPerSecond => {
            (numbered("GPU XGMI Reads"), "MB/s", 1e6, "device_memory_usage")
        }
        Metric::GpuXgmiWrittenBytesPerSecond => {
            (numbered("GPU XGMI Writes"), "MB/s", 1e6, "device_memory_usage")
        }
        Metric::Joules => {
            (format!("CPU Energy [{}] (S)", series.name), "joules", 1.0, "device_power")
        }
    })
}

pub fn is_of_a_process(metric: Metric) -> bool {
    (Metric::ResidentBytes as i32..=Metric::KernelSeconds as i32).contains(&(metric as i32))
        || matches!(metric, Metric::HeapBytes | Metric::GpuHeapBytes)
}

impl Observed {
    pub fn new(settings: &Settings, filter: Filter, limit: u64) -> Self {
        Self {
            settings: settings.clone(),
            filter,
            slices: SampledSlices::new(settings.timeline.annotations, limit),
            stacks: CallStacks::new(limit),
            series: FxHashMap::default(),
            limit,
            values: 0,
        }
    }

    /// Whether the limit has left something out.
    pub fn is_cut(&self) -> bool {
        self.slices.is_cut() || self.stacks.is_cut() || self.values > self.limit
    }

    pub fn name(
        timeline: &mut Timeline,
        processes: &[SampledProcess],
        threads: &[SampledThread],
    ) -> io::Result<()> {
        for SampledProcess { pid, command, name } in processes {
            timeline.name_process(*pid, name, command, false)?;
        }
        let named = |it: &SampledThread| proto::TreeThread {
            tid: it.tid,
            name: it.name.clone(),
            tgid: it.pid,
        };
        let process_tree =
            Some(proto::ProcessTree { threads: threads.iter().map(named).collect() });
        let (timestamp, timestamp_clock_id) = (Some(timeline.start_ns), proto::CLOCK_MONOTONIC);
        let packet =
            TracePacket { timestamp, timestamp_clock_id, process_tree, ..TracePacket::default() };
        if threads.is_empty() { Ok(()) } else { timeline.packet(packet) }
    }

    pub fn add_samples(
        &mut self,
        timeline: &mut Timeline,
        sampled: &Sampled,
        spans: &[Span],
    ) -> io::Result<()> {
        for span in spans {
            let category = match sampled.kind(span.key) {
                TriggerKind::Running | TriggerKind::Waiting => Category::TIMER_SAMPLING,
                TriggerKind::Overflow => Category::OVERFLOW_SAMPLING,
                TriggerKind::Counter => continue,
            };
            if self.settings.records(category)
                && self.filter.overlaps(span.end_ns.saturating_sub(span.tally.ns), span.end_ns)
            {
                self.slices.add(timeline, sampled, span, category)?;
                if sampled.has_a_share(span.key) {
                    self.stacks.add(timeline, sampled, span)?;
                }
            }
        }
        self.stacks.write(timeline)?;
        self.slices.write(timeline)
    }

    pub fn add_readings(
        &mut self,
        timeline: &mut Timeline,
        polled: &Polled,
        readings: &[Reading],
    ) -> io::Result<()> {
        let mut marks = FxHashMap::<u32, (f64, Marks)>::default();
        for reading in readings.iter().filter(|reading| self.filter.spans(reading.time_ns)) {
            let series = &polled.series[reading.series].series;
            if !self.series.contains_key(&reading.series) {
                let is_recorded =
                    |name| Category::all().any(|it| it.name() == name && self.settings.records(it));
                let pid =
                    if is_of_a_process(series.metric()) { series.subject } else { timeline.pid };
                let shown = look(series).filter(|&(.., category)| is_recorded(category));
                let track =
                    shown.map(|(name, unit, ..)| timeline.add_below_process(pid, name, Some(unit)));
                self.series.insert(reading.series, track.transpose()?);
            }
            let Some(track) = self.series[&reading.series] else { continue };
            self.values += 1;
            if self.values <= self.limit {
                let (size, marks) = marks
                    .entry(track)
                    .or_insert_with(|| (look(series).map_or(1.0, |it| it.2), Marks::default()));
                marks.count(reading.time_ns, reading.value / *size);
            }
        }
        let batches =
            marks.into_iter().map(|(track, (_, marks))| Batch::apart(Lane::Polled(track), marks));
        timeline.write(&Vec::from_iter(batches), &[], false)
    }

    pub fn finish(&mut self, timeline: &mut Timeline) -> io::Result<()> {
        self.slices.end_all();
        self.slices.write(timeline)
    }
}
