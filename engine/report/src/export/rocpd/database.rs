//! Inserts rows, and those that they refer to.

use std::path::Path;

use rocsys_format::recording::Process;
use rusqlite::types::Value;
use rusqlite::{Connection, Result, ToSql, params};
use rustc_hash::FxHashMap;

use super::{agent, schema};

/// A process and a thread, by the ids of their rows.
pub type Owner = (i64, i64);

pub struct Database {
    connection: Connection,
    suffix: String,
    /// By their tables and columns.
    statements: FxHashMap<(&'static str, &'static str), String>,
    /// The rows that exist only once, by their tables and values.
    known: FxHashMap<(&'static str, Vec<String>), i64>,
    strings: FxHashMap<Box<str>, i64>,
    agents: FxHashMap<(i64, &'static str, u32), i64>,
    pub last_event: i64,
}

impl Database {
    pub fn create(path: &Path, process: &Process) -> Result<Self> {
        let (time, info) = (process.start_unix_ns, |key| process.info.get(key));
        let guid = format!(
            "{:08x}-{:04x}-{:04x}-{:04x}-{:012x}",
            time >> 32,
            time >> 16 & 0xffff,
            time & 0xffff,
            process.rank & 0xffff,
            process.pid
        );
        let connection = Connection::open(path)?;
        // It has a temporary name until it is whole.
        connection.execute_batch(&format!(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN; {}",
            schema::statements(&guid)
        ))?;
        for table in ["launch", "work"] {
            let suffix = schema::suffix(&guid);
            connection.execute_batch(&format!(
                "CREATE TEMP TABLE rocpd_{table}{suffix} (flow INTEGER, event INTEGER)"
            ))?;
        }
        connection.set_prepared_statement_cache_capacity(32);
        let (statements, known, strings, agents, last_event) = Default::default();
        let mut database = Self {
            connection,
            suffix: schema::suffix(&guid),
            statements,
            known,
            strings,
            agents,
            last_event,
        };
        let host = info("HOSTNAME").map_or("", String::as_str);
        let [system, release, hardware] =
            ["ROCPROFSYS_SYSTEM_NAME", "ROCPROFSYS_SYSTEM_VERSION", "ROCPROFSYS_SYSTEM_PROCESSOR"]
                .map(info);
        database.insert(
            "info_node",
            "hash, machine_id, hostname, system_name, release, hardware_name",
            params![crc32fast::hash(host.as_bytes()), host, host, system, release, hardware],
        )?;
        Ok(database)
    }

    /// Returns the id of the row.
    pub fn insert(
        &mut self,
        table: &'static str,
        columns: &'static str,
        values: &[&dyn ToSql],
    ) -> Result<i64> {
        let statement = || {
            format!(
                "INSERT INTO rocpd_{table}{} ({columns}) VALUES ({})",
                self.suffix,
                vec!["?"; values.len()].join(", ")
            )
        };
        self.connection
            .prepare_cached(self.statements.entry((table, columns)).or_insert_with(statement))?
            .insert(values)
    }

    /// The id of the row with these values, which is added if it is new.
    pub fn once(
        &mut self,
        table: &'static str,
        columns: &'static str,
        values: &[Value],
    ) -> Result<i64> {
        let key = (table, Vec::from_iter(values.iter().map(|it| format!("{it:?}"))));
        if let Some(&id) = self.known.get(&key) {
            return Ok(id);
        }
        let id =
            self.insert(table, columns, &Vec::from_iter(values.iter().map(|it| it as &dyn ToSql)))?;
        self.known.insert(key, id);
        Ok(id)
    }

    pub fn string(&mut self, text: &str) -> Result<i64> {
        if let Some(&id) = self.strings.get(text) {
            return Ok(id);
        }
        let id = self.insert("string", "string", params![text])?;
        self.strings.insert(text.into(), id);
        Ok(id)
    }

    pub fn owner(&mut self, pid: u32, tid: u32) -> Result<Owner> {
        let process = self.once("info_process", "pid", &[pid.into()])?;
        Ok((process, self.once("info_thread", "pid, tid", &[process.into(), tid.into()])?))
    }

    pub fn describe_process(
        &mut self,
        pid: u32,
        parent_pid: u32,
        command: &[String],
        (start_ns, end_ns): (u64, u64),
    ) -> Result<()> {
        let (process, _) = self.owner(pid, pid)?;
        let statement = format!(
            "UPDATE rocpd_info_process{} SET ppid = ?1, command = ?2, init = ?3, start = ?3, fini = ?4, end = ?4 WHERE id = ?5",
            self.suffix
        );
        self.connection
            .execute(
                &statement,
                params![parent_pid, command.join(" "), start_ns as i64, end_ns as i64, process],
            )
            .map(drop)
    }

    /// `parent` is the event of the enclosing region, or 0. `details` are a stack and further data, in JSON.
    pub fn event(
        &mut self,
        category: &str,
        parent: i64,
        correlation: u64,
        details: [&str; 2],
    ) -> Result<i64> {
        // The SDK's tools select by their own names.
        let category = self.string(match category {
            "rocm_hip" => "HIP_RUNTIME_API",
            "rocm_hsa" => "HSA_CORE_API",
            "rocm_roctx" => "MARKER_CORE_API",
            "rccl" => "RCCL_API",
            other => other,
        })?;
        self.last_event += 1;
        let id = self.last_event;
        self.insert(
            "event",
            "id, category_id, stack_id, parent_stack_id, correlation_id, call_stack, extdata",
            params![id, category, id, parent, correlation as i64, details[0], details[1]],
        )
    }

    pub fn sample(
        &mut self,
        (process, thread): Owner,
        track: &str,
        time_ns: u64,
        event: i64,
    ) -> Result<()> {
        let name = self.string(track)?;
        let track =
            self.once("track", "pid, tid, name_id", &[process.into(), thread.into(), name.into()])?;
        self.insert(
            "sample",
            "track_id, timestamp, event_id",
            params![track, time_ns as i64, event],
        )
        .map(drop)
    }

    pub fn agent(&mut self, process: i64, kind: &'static str, index: u32) -> Result<i64> {
        if let Some(&id) = self.agents.get(&(process, kind, index)) {
            return Ok(id);
        }
        let (node, name) = (i64::from(index) + i64::from(kind == "GPU"), format!("{kind} {index}"));
        let details = agent::extdata(&name, kind == "GPU", node, index);
        let id = self.insert(
            "info_agent",
            "pid, type, absolute_index, logical_index, type_index, name, user_name, extdata",
            params![process, kind, node, node, index, name, name, details],
        )?;
        self.agents.insert((process, kind, index), id);
        Ok(id)
    }

    /// `table` is `launch` for the call that began a flow, and `work` for what the GPU did for it.
    pub fn link(&mut self, table: &'static str, flow: u64, event: i64) -> Result<()> {
        self.insert(table, "flow, event", params![flow as i64, event]).map(drop)
    }

    /// `place` is the process and the agent.
    pub fn count(
        &mut self,
        event: i64,
        place: (i64, i64),
        [name, unit]: [&str; 2],
        value: f64,
    ) -> Result<()> {
        let [name, unit] = [name, unit].map(|text| Value::Text(text.into()));
        let counter = self.once(
            "info_pmc",
            "pid, agent_id, name, symbol, units",
            &[place.0.into(), place.1.into(), name.clone(), name, unit],
        )?;
        self.insert("pmc_event", "event_id, pmc_id, value", params![event, counter, value])
            .map(drop)
    }

    /// The SDK's tools draw an arrow between events with the same `stack_id`, and skip a process without a command.
    pub fn finish(self) -> Result<()> {
        let suffix = &self.suffix;
        self.connection.execute_batch(&format!(
            "UPDATE rocpd_event{suffix} AS it SET stack_id = launch.event
                FROM rocpd_work{suffix} AS work JOIN rocpd_launch{suffix} AS launch USING (flow) WHERE it.id = work.event;
            UPDATE rocpd_info_process{suffix} SET command = 'process ' || pid WHERE coalesce(command, '') = '';
            COMMIT"
        ))
    }
}
