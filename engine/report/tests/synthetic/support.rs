//! Builds recordings, and reads their outputs.

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::SystemTime;

use rocsys_config::{Launch, OutputNames, Settings};
use rocsys_format::recording::{
    Calls, End, Frozen, Function, Functions, Module, Process, Program, Record, Selection, Step,
    StepCompressor, StepEncoder, Writer,
};
use rocsys_report::{Recording, Report, Summary};
use serde_json::Value;
use tempfile::TempDir;

pub const PID: u32 = 100;
pub const START_NS: u64 = 1000;
pub const MAIN: u32 = 0;
pub const WORK: u32 = 1;
pub const TINY: u32 = 2;

pub fn process() -> Process {
    let selection = Some(Selection { patched: 3, ..Selection::default() });
    Process {
        pid: PID,
        name: "app".into(),
        command: vec!["./app".into()],
        start_ns: START_NS,
        modules: vec![Module { selection, ..Module::default() }],
        ..Process::default()
    }
}

pub fn functions() -> Record {
    let function = |label: &str| Function { label: label.into(), ..Function::default() };
    Record::Functions(Functions { functions: ["main", "work", "tiny"].map(function).into() })
}

pub fn program(pid: u32, name: &str, start_ns: u64) -> Program {
    let (parent_pid, command) = (if pid == PID { 0 } else { PID }, vec![format!("./{name}")]);
    Program { pid, parent_pid, command, name: name.into(), start_ns, left_out: None }
}

/// Steps of the first thread of the first program.
pub fn steps(steps: &[(u64, Step)]) -> Calls {
    let mut encoder = StepEncoder::new(steps.first().map_or(START_NS, |first| first.0));
    steps.iter().for_each(|&(time_ns, step)| encoder.extend(&[step], &[time_ns]));
    Calls { tid: PID, ..encoder.take(&mut StepCompressor::new().unwrap()).unwrap() }
}

/// A thread that makes one call of `work`, and ends with that.
pub fn worker(program: u32, own_number: u32, tid: u32, [from_ns, to_ns]: [u64; 2]) -> Record {
    let calls = steps(&[(from_ns, Step::Enter(WORK)), (to_ns, Step::Return)]);
    let (thread, own_number) = (program * 10 + own_number, Some(own_number));
    Record::Calls(Calls { thread, program, own_number, tid, end_ns: Some(to_ns), ..calls })
}

pub fn end(end_ns: u64) -> Record {
    Record::End(End { end_ns, exit_status: Some(0), ..End::default() })
}

pub struct Outputs {
    directory: TempDir,
    summary: Summary,
}

impl Outputs {
    pub fn of(process: Process, records: &[Record], given: &[(&str, &str)]) -> Self {
        let records = [Record::Process(process.into())].into_iter().chain(records.iter().cloned());
        Self::of_frozen(&Vec::from_iter(records.map(|record| Frozen::new(record).unwrap())), given)
    }

    pub fn of_frozen(records: &[Frozen], given: &[(&str, &str)]) -> Self {
        let directory = TempDir::new().unwrap();
        let path = directory.path().join("recording.rocsys");
        let mut writer = Writer::new(File::create(&path).unwrap()).unwrap();
        records.iter().for_each(|record| writer.append_frozen(record).unwrap());

        let mut settings = Settings::default();
        for (name, value) in
            [("timing_units", "nsec"), ("timing_precision", "0")].iter().chain(given)
        {
            settings.set(name, value).unwrap();
        }
        let launch = Launch { name: "app", pid: PID, rank: 0, time: SystemTime::UNIX_EPOCH };
        let names = OutputNames::within(directory.path().into(), &settings, &launch);
        let summary =
            Report::new(Recording::open(&path).unwrap(), &settings, &names).finish(&[], &());
        assert!(summary.errors.is_empty(), "{:?}", summary.errors);
        Self { directory, summary }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.text(name)).unwrap()
    }

    pub fn summary(&self) -> Value {
        self.json("summary-100.json")
    }

    pub fn terminal(&self) -> String {
        self.summary.to_string()
    }

    /// The label, the count and the sum of each row of a process's text profile.
    pub fn rows(&self, pid: u32) -> Vec<String> {
        let row = |line: &str| {
            let fields = Vec::from_iter(line.strip_prefix("| |")?.split(" | ").map(str::trim));
            let sum = fields[5].parse::<f64>().map_or("-".into(), |sum| sum.to_string());
            Some(format!("{} {} {sum}", fields[0], fields[1]))
        };
        self.text(&format!("wall_clock-{pid}.txt")).lines().filter_map(row).collect()
    }
}

/// Takes the shares out of a row of a summary's totals. They must be those of its times in `whole_ns`.
pub fn take_shares(row: &mut Value, whole_ns: u64) {
    for side in ["self", "total"] {
        let ns = row[format!("{side}_ns")].as_f64().unwrap();
        let share = row.as_object_mut().unwrap().remove(&format!("{side}_percent")).unwrap();
        assert!((share.as_f64().unwrap() - 100.0 * ns / whole_ns as f64).abs() < 1e-9, "{share}");
    }
}
