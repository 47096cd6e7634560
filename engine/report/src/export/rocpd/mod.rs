//! Writes every event of a recording to SQLite, in upstream's format rocpd.

mod agent;
mod database;
mod schema;

use std::io;
use std::path::Path;

use prost::Message;
use rocsys_abi::fact::work;
use rocsys_abi::gpu::Work;
use rocsys_config::Settings;
use rocsys_format::recording::TriggerKind;
use rusqlite::{Result, params};
use rustc_hash::FxHashMap;
use serde_json::json;

use self::database::{Database, Owner};
use super::timeline::{is_of_a_process, look};
use crate::Recording;
use crate::event::Event;
use crate::marks::{ARRIVAL, Batch, Fields, Filter, Lane};
use crate::output::OutputFile;
use crate::pass::{Exporter, Pass};
use crate::polled::Reading;
use crate::programs::ThreadId;
use crate::replay::Profile;
use crate::run::Run;
use crate::sampled::Span;

const NO_DETAILS: [&str; 2] = ["{}", "{}"];

/// A slice that has begun.
struct Open {
    event: i64,
    name: u32,
    begin_ns: u64,
    arguments: usize,
}

pub struct Rocpd {
    file: OutputFile,
    database: Database,
    open: FxHashMap<(ThreadId, u32, Lane), Vec<Open>>,
    /// The events of kernels by their correlation, which the values of their counters refer to.
    dispatches: FxHashMap<(u32, u64), i64>,
    counts_kernels: bool,
}

impl Rocpd {
    /// Returns the position of the next.
    fn arguments(&mut self, event: i64, mut position: usize, fields: &Fields) -> Result<usize> {
        for &flow in &fields.flows {
            self.database.link("launch", flow, event)?;
        }
        for (name, kind, value) in fields.arguments() {
            self.database.insert(
                "arg",
                "event_id, position, type, name, value",
                params![event, position as i64, kind, name, value],
            )?;
            position += 1;
        }
        Ok(position)
    }

    fn region(
        &mut self,
        (process, thread): Owner,
        name: &str,
        (begin_ns, end_ns): (u64, u64),
        event: i64,
    ) -> Result<()> {
        let values = params![
            process,
            thread,
            begin_ns as i64,
            end_ns as i64,
            self.database.string(name)?,
            event
        ];
        self.database.insert("region", "pid, tid, start, end, name_id, event_id", values).map(drop)
    }

    fn batch(&mut self, Batch { track, marks }: &Batch, profile: &Profile) -> Result<()> {
        let owner =
            self.database.owner(profile.programs[track.thread.program].record.pid, track.tid)?;
        let (key, name_of) = ((track.thread, track.fiber, track.lane), |number: u32| {
            &profile.names[number as usize]
        });
        let mut open = self.open.remove(&key).unwrap_or_default();
        for (mark, fields) in marks.with_fields().filter(|it| it.0.name() != Some(ARRIVAL)) {
            let fields = Fields::decode(fields).unwrap_or_default();
            match (track.lane, mark.name()) {
                (Lane::Calls | Lane::Regions(_), Some(name)) => {
                    let event = self.database.event(
                        name_of(name).category(),
                        open.last().map_or(0, |it| it.event),
                        0,
                        NO_DETAILS,
                    )?;
                    open.push(Open {
                        event,
                        name,
                        begin_ns: mark.time_ns,
                        arguments: self.arguments(event, 0, &fields)?,
                    });
                }
                (Lane::Calls | Lane::Regions(_), None) => {
                    let Some(Open { event, name, begin_ns, arguments }) = open.pop() else {
                        continue;
                    };
                    self.arguments(event, arguments, &fields)?;
                    self.region(owner, &name_of(name).text, (begin_ns, mark.time_ns), event)?;
                }
                (Lane::Instants, Some(name)) | (Lane::Counter(name), _) => {
                    let (name, event) = (
                        name_of(name),
                        self.database.event(name_of(name).category(), 0, 0, NO_DETAILS)?,
                    );
                    self.arguments(event, 0, &fields)?;
                    self.database.sample(owner, &name.text, mark.time_ns, event)?;
                    if let Some(value) = fields.counter {
                        let agent = self.database.agent(owner.0, "CPU", 0)?;
                        self.database.count(event, (owner.0, agent), [&name.text, ""], value)?;
                    }
                }
                _ => break,
            }
        }
        self.open.insert(key, open);
        Ok(())
    }

    fn work(&mut self, program: u32, it: &Work, profile: &Profile) -> Result<()> {
        let (Some(name), Some(counter), Some(record)) = (
            profile.names.get(it.name as usize),
            profile.names.get(it.counter as usize),
            profile.programs.all.get(program as usize).map(|it| &it.record),
        ) else {
            return Ok(());
        };
        let (owner @ (process, thread), (begin, end)) =
            (self.database.owner(record.pid, record.pid)?, (it.begin_ns as i64, it.end_ns as i64));
        let shares_event = self.counts_kernels
            && it.correlation != 0
            && matches!(it.kind, work::KERNEL | work::COUNTER);
        let event = match self.dispatches.get(&(program, it.correlation)).filter(|_| shares_event) {
            Some(&event) => event,
            None => self.database.event(name.category(), 0, it.correlation, NO_DETAILS)?,
        };
        if it.correlation != 0 {
            self.database.link("work", profile.flow_of(program, it.correlation), event)?;
        }
        self.dispatches.extend(shares_event.then_some(((program, it.correlation), event)));
        if it.kind == work::RANGE {
            return self.region(owner, &name.text, (it.begin_ns, it.end_ns), event);
        }
        let (database, text) = (&mut self.database, || name.text.to_string().into());
        let (agent, label) =
            (database.agent(process, "GPU", it.device)?, database.string(&name.text)?);
        let [queue, stream] = ["info_queue", "info_stream"].map(|table| {
            database.once(
                table,
                "pid, name",
                &[process.into(), format!("Device {}, queue {}", it.device, it.queue).into()],
            )
        });
        let (queue, stream) = (queue?, stream?);
        match it.kind {
            work::COUNTER => database.count(
                event,
                (process, agent),
                [&counter.text, ""],
                f64::from_bits(it.bytes),
            ),
            work::KERNEL => {
                let object = database.once(
                    "info_code_object",
                    "pid, agent_id",
                    &[process.into(), agent.into()],
                )?;
                let kernel = database.once(
                    "info_kernel_symbol",
                    "pid, code_object_id, kernel_name, display_name",
                    &[process.into(), object.into(), text(), text()],
                )?;
                let grid = i64::from(it.blocks).saturating_mul(it.threads.into());
                let columns = "pid, tid, agent_id, kernel_id, dispatch_id, queue_id, stream_id, start, end, workgroup_size_x, workgroup_size_y, workgroup_size_z, grid_size_x, grid_size_y, grid_size_z, region_name_id, event_id";
                database
                    .insert(
                        "kernel_dispatch",
                        columns,
                        params![
                            process, thread, agent, kernel, event, queue, stream, begin, end,
                            it.threads, 1, 1, grid, 1, 1, label, event
                        ],
                    )
                    .map(drop)
            }
            // The recording has one device for a copy, and its direction in the name.
            _ => {
                let columns = "pid, tid, start, end, name_id, dst_agent_id, src_agent_id, size, queue_id, stream_id, event_id";
                database
                    .insert(
                        "memory_copy",
                        columns,
                        params![
                            process,
                            thread,
                            begin,
                            end,
                            label,
                            agent,
                            agent,
                            it.bytes as i64,
                            queue,
                            stream,
                            event
                        ],
                    )
                    .map(drop)
            }
        }
    }

    fn span(
        &mut self,
        Span { key, tally, end_ns, .. }: Span,
        Run { sampled, .. }: &Run,
    ) -> Result<()> {
        let (thread, kind) = (&sampled.threads[key.thread as usize], sampled.kind(key));
        let frames = Vec::from_iter(
            sampled
                .path(key.stack)
                .into_iter()
                .map(|it| &**sampled.text(sampled.frame(it).function)),
        );
        let data = json!({"message": frames.last().unwrap_or(&""), "samples": tally.count, "value": tally.value, "duration": tally.ns, "is_waiting": kind == TriggerKind::Waiting});
        let category = if matches!(kind, TriggerKind::Running | TriggerKind::Waiting) {
            "timer_sampling"
        } else {
            "overflow_sampling"
        };
        let event = self.database.event(
            category,
            0,
            0,
            [&json!({"frames": frames}).to_string(), &data.to_string()],
        )?;
        let owner = self.database.owner(thread.pid, thread.tid)?;
        self.database.sample(
            owner,
            &format!("Thread {} (S) {}", thread.number, thread.tid),
            end_ns,
            event,
        )
    }

    fn reading(&mut self, reading: &Reading, run: &Run) -> Result<()> {
        let series = &run.polled.series[reading.series].series;
        let Some((name, unit, size, category)) = look(series) else { return Ok(()) };
        let pid = if is_of_a_process(series.metric()) { series.subject } else { run.process.pid };
        let (owner, event) =
            (self.database.owner(pid, pid)?, self.database.event(category, 0, 0, NO_DETAILS)?);
        let agent = if name.starts_with("GPU") {
            self.database.agent(owner.0, "GPU", series.subject)
        } else {
            self.database.agent(owner.0, "CPU", 0)
        }?;
        self.database.sample(owner, &name, reading.time_ns, event)?;
        self.database.count(event, (owner.0, agent), [&name, unit], reading.value / size)
    }

    fn describe_processes(&mut self, run: &Run) -> Result<()> {
        let profile = run.profile();
        for process in run.sampled.processes.values() {
            let life = (run.process.start_ns, profile.last_ns);
            self.database.describe_process(process.pid, 0, &process.command, life)?;
        }
        profile.programs.all.iter().try_for_each(|it| {
            let (record, life) = (&it.record, (it.begin_ns, it.last_ns));
            self.database.describe_process(record.pid, record.parent_pid, &record.command, life)
        })
    }
}

impl Exporter for Rocpd {
    fn observe(&mut self, event: &Event, run: &Run) -> io::Result<()> {
        let result = match event {
            Event::Work { program, work } => self.work(*program, work, run.profile()),
            Event::Samples(spans) => spans.iter().try_for_each(|&it| self.span(it, run)),
            Event::Polls(readings) => readings.iter().try_for_each(|it| self.reading(it, run)),
            _ => Ok(()),
        };
        result.map_err(io::Error::other)
    }

    fn write_marks(&mut self, batches: &[Batch], run: &Run, _: bool) -> io::Result<()> {
        batches.iter().try_for_each(|it| self.batch(it, run.profile())).map_err(io::Error::other)
    }
}

impl Pass<Rocpd> {
    pub fn for_rocpd(recording: &Recording, path: &Path, settings: &Settings) -> Self {
        let exporter = OutputFile::create(path).and_then(|file| {
            Ok(Rocpd {
                database: Database::create(file.temporary_path(), &recording.process)
                    .map_err(io::Error::other)?,
                file,
                open: FxHashMap::default(),
                dispatches: FxHashMap::default(),
                counts_kernels: recording.process.settings.contains_key("rocm_events"),
            })
        });
        let mut unlimited = settings.clone();
        unlimited.timeline.max_slices = 0;
        Self::new(recording, Some((exporter, Filter::ALL)), &unlimited)
    }

    pub fn finish_rocpd(self) -> io::Result<()> {
        let Some(mut rocpd) = self.exporter.transpose()? else { return Ok(()) };
        let described = rocpd.describe_processes(&self.run);
        described.and_then(|()| rocpd.database.finish()).map_err(io::Error::other)?;
        rocpd.file.finish()
    }
}
