//! Writes every event of a recording to SQLite, in upstream's format rocpd.

mod agent;
mod database;
mod schema;

use std::path::PathBuf;
use std::{fs, io};

use prost::Message;
use rocsys_abi::fact::{Deed, work};
use rocsys_abi::gpu::Work;
use rocsys_config::Settings;
use rocsys_format::recording::{self, Calls, Record, Step, TriggerKind};
use rusqlite::{Result, params};
use rustc_hash::FxHashMap;
use serde_json::json;

use self::database::{Database, Owner};
use crate::output::written;
use crate::pass::Pass;
use crate::polled::Reading;
use crate::replay::{Profile, ThreadId};
use crate::sampled::Span;
use crate::timeline::{ARRIVAL, Fields, Filter, Lane, Run, is_of_a_process, look};
use crate::{Error, Recording};

const NO_DETAILS: [&str; 2] = ["{}", "{}"];

/// A slice that has begun.
struct Open {
    event: i64,
    name: u32,
    begin_ns: u64,
    arguments: usize,
}

struct Exporter {
    database: Database,
    open: FxHashMap<(ThreadId, u32, Lane), Vec<Open>>,
    /// The events of kernels by their correlation, which the values of their counters refer to.
    dispatches: FxHashMap<(u32, u64), i64>,
    counts_kernels: bool,
}

/// What a record has beside the marks of its threads.
enum Found {
    Work(u32, Vec<Work>),
    Spans(Vec<Span>),
    Readings(Vec<Reading>),
}

fn work_in(calls: &Calls, words: usize) -> std::result::Result<Vec<Work>, recording::Error> {
    let (mut all, mut span) = (Vec::new(), None);
    calls.for_each_step(|_, step, details| {
        match step {
            Step::Readings => _ = details.readings(words)?,
            Step::Note => _ = details.note()?,
            Step::Fact => match details.fact()? {
                Some((fact, _)) if fact.deed == Deed::Span => span = Some(fact),
                Some((fact, _)) if fact.deed == Deed::Work => {
                    all.extend(span.take().map(|span| Work::from_facts(&span, &fact)))
                }
                _ => {}
            },
            _ => {}
        }
        Ok(())
    })?;
    Ok(all)
}

impl Exporter {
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

    fn run(&mut self, Run { track, marks }: &Run, profile: &Profile) -> Result<()> {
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
        Span { key, tally, end_ns }: Span,
        Pass { sampled, .. }: &Pass,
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

    fn reading(&mut self, reading: &Reading, pass: &Pass) -> Result<()> {
        let series = &pass.polled.series[reading.series].series;
        let Some((name, unit, size, category)) = look(series) else { return Ok(()) };
        let pid = if is_of_a_process(series.metric()) {
            series.subject
        } else {
            pass.recording.process.pid
        };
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

    fn add(&mut self, found: Option<Found>, pass: &mut Pass) -> Result<()> {
        let (runs, profile) = (std::mem::take(&mut pass.replay.runs), &pass.replay.outputs.profile);
        runs.iter().try_for_each(|run| self.run(run, profile))?;
        match found {
            Some(Found::Work(program, all)) => {
                all.iter().try_for_each(|it| self.work(program, it, profile))
            }
            Some(Found::Spans(spans)) => spans.into_iter().try_for_each(|it| self.span(it, pass)),
            Some(Found::Readings(readings)) => {
                readings.iter().try_for_each(|it| self.reading(it, pass))
            }
            None => Ok(()),
        }
    }

    fn export(mut self, mut pass: Pass) -> Result<()> {
        let mut found = None;
        while pass.read_record_through(|pass, record| {
            match record {
                Record::Samples(samples) => found = Some(Found::Spans(pass.sampled.add(samples)?)),
                Record::Metrics(metrics) => {
                    found = Some(Found::Readings(pass.polled.add(&metrics)?))
                }
                Record::Calls(ref calls) if !calls.details.is_empty() => {
                    found =
                        Some(Found::Work(calls.program, work_in(calls, pass.recording.words())?));
                    return Ok(Some(record));
                }
                other => return Ok(Some(other)),
            }
            Ok(None)
        }) {
            self.add(found.take(), &mut pass)?;
        }
        pass.end_threads();
        self.add(None, &mut pass)?;
        let profile = &pass.replay.outputs.profile;
        for process in pass.sampled.processes.values() {
            self.database.describe_process(
                process.pid,
                0,
                &process.command,
                (pass.recording.process.start_ns, profile.last_ns),
            )?;
        }
        for program in &profile.programs.all {
            let record = &program.record;
            self.database.describe_process(
                record.pid,
                record.parent_pid,
                &record.command,
                (program.begin_ns, program.last_ns),
            )?;
        }
        self.database.finish()
    }
}

pub fn write(
    recording: Recording,
    path: PathBuf,
    settings: &Settings,
) -> std::result::Result<PathBuf, Error> {
    let (temporary, mut unlimited) =
        (path.with_extension(format!("{:x}.partial", fastrand::u64(..))), settings.clone());
    unlimited.timeline.max_slices = 0;
    let mut pass = Pass::new(recording, None, Filter::NONE, &unlimited);
    pass.replay.outputs.filter = Filter::ALL;
    let counts_kernels = pass.recording.process.settings.contains_key("rocm_events");
    let exporter = |database| Exporter {
        database,
        open: FxHashMap::default(),
        dispatches: FxHashMap::default(),
        counts_kernels,
    };
    let result = fs::create_dir_all(path.with_file_name("")).and_then(|()| {
        Database::create(&temporary, &pass.recording.process)
            .and_then(|database| exporter(database).export(pass))
            .map_err(io::Error::other)?;
        fs::rename(&temporary, &path)
    });
    written(path, result.inspect_err(|_| _ = fs::remove_file(&temporary)))
}
