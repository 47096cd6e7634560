//! Long runs and many processes, on made-up recordings.

use std::env;
use std::fs::{self, File};
use std::process::{Command, Stdio};
use std::time::{Instant, SystemTime};

use rocsys_config::{Launch, OutputNames, Settings};
use rocsys_format::recording::{
    Calls, FlightRecorder, Function, Functions, Limits, MAX_STEPS, Process, Program, Record, Step,
    StepCompressor, StepEncoder, Writer,
};
use rocsys_report::{Recording, Report};

#[path = "../tests/synthetic/ranks.rs"]
mod ranks;

const FUNCTIONS: u32 = 32;

fn functions() -> Record {
    let function = |number| Function { label: format!("f{number}"), ..Function::default() };
    Record::Functions(Functions { functions: (0..FUNCTIONS).map(function).collect() })
}

/// Calls that nest two deep, over some hundreds of paths. Returns their duration too.
fn calls(steps: usize) -> (Calls, u64) {
    let mut encoder = StepEncoder::new(0);
    for round in 0..steps as u32 / 4 {
        let [outer, inner] = [round % FUNCTIONS, round % 31].map(Step::Enter);
        let noise = u64::from(round.wrapping_mul(0x9e37_79b9) >> 28);
        let times_ns = [1, 2, 3, 4].map(|place| encoder.last_ns() + place * (15 + noise));
        encoder.extend(&[outer, inner, Step::Return, Step::Return], &times_ns);
    }
    (encoder.take(&mut StepCompressor::new().unwrap()).unwrap(), encoder.last_ns())
}

fn folding() {
    const RECORDS: u64 = 1000;
    let limits = Limits { bytes: 1_000_000, ns: u64::MAX };
    let mut recorder =
        FlightRecorder::new(Process::default(), limits, rocsys_report::aggregator).unwrap();
    let ((calls, span_ns), start) = (calls(MAX_STEPS), Instant::now());
    recorder.add(functions(), 0).unwrap();
    for base_ns in (0..RECORDS).map(|index| index * span_ns) {
        recorder.add(Record::Calls(Calls { base_ns, ..calls.clone() }), base_ns).unwrap();
    }
    let bytes: u64 = recorder.records(0).unwrap().iter().map(|record| record.bytes()).sum();
    let millions = (RECORDS * MAX_STEPS as u64) as f64 / 1e6;
    let rate = millions / start.elapsed().as_secs_f64();
    println!(
        "folding {millions:.0} million events: {rate:.0} million a second, {bytes} bytes kept"
    );
}

fn children(count: u32) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("recording.rocsys");
    let mut writer = Writer::new(File::create(&path).unwrap()).unwrap();
    writer.append(Record::Process(Process { pid: 1, ..Process::default() }.into())).unwrap();
    writer.append(functions()).unwrap();
    let (calls, span_ns) = calls(20);
    for program in 1..=count {
        let (pid, base_ns) = (program + 1, u64::from(program) * span_ns);
        let child = Program { pid, name: "child".into(), start_ns: base_ns, ..Program::default() };
        let (own_number, end_ns) = (Some(0), Some(base_ns + span_ns));
        let calls =
            Calls { thread: program, program, own_number, base_ns, end_ns, ..calls.clone() };
        writer.append(Record::Program(child)).unwrap();
        writer.append(Record::Calls(calls)).unwrap();
    }

    let (settings, start) = (Settings::default(), Instant::now());
    let launch = Launch { name: "make", pid: 1, rank: 0, time: SystemTime::UNIX_EPOCH };
    let names = OutputNames::within(directory.path().into(), &settings, &launch);
    let summary = Report::new(Recording::open(&path).unwrap(), &settings, &names).finish(&[], &());
    let seconds = start.elapsed().as_secs_f64();
    let bytes: u64 = summary.files.iter().map(|file| fs::metadata(file).unwrap().len()).sum();
    let lines = summary.to_string().lines().count();
    println!("{count} children: {seconds:.2} s, {} MB of files, {lines} lines", bytes / 1_000_000);
}

fn number_in(file: &str, key: &str) -> f64 {
    let text = fs::read_to_string(file).unwrap();
    let line = text.lines().find_map(|line| line.strip_prefix(key)).unwrap();
    line.split_whitespace().next().unwrap().parse().unwrap()
}

/// Prints the seconds, the reads and writes, the files, and the peak in MiB.
fn merge_once(size: u32, steps: u64) {
    let calls = || number_in("/proc/self/io", "syscr:") + number_in("/proc/self/io", "syscw:");
    let directory = tempfile::tempdir().unwrap();
    let members = ranks::write_job(directory.path(), size, steps);
    let (start, calls_before) = (Instant::now(), calls());
    ranks::merge(directory.path(), members);
    let (seconds, calls) = (start.elapsed().as_secs_f64(), calls() - calls_before);
    let summary = fs::read(directory.path().join("summary.json")).unwrap();
    let summary: serde_json::Value = serde_json::from_slice(&summary).unwrap();
    assert_eq!(summary["job"]["messages"]["matched"], u64::from(size) * steps);
    let files = ["", "board"].map(|it| fs::read_dir(directory.path().join(it)).unwrap().count());
    let peak = number_in("/proc/self/status", "VmHWM:") / 1024.0;
    println!("{seconds} {calls} {} {peak}", files[0] + files[1]);
}

/// Each merge has a process of its own, for its peak of memory.
fn merging(what: &str, jobs: [(u32, u64); 2]) {
    let [small, large] = jobs.map(|(size, steps)| {
        let words = ["merge".into(), size.to_string(), steps.to_string()];
        let mut child = Command::new(env::current_exe().unwrap());
        let text = child.args(words).stderr(Stdio::inherit()).output().unwrap().stdout;
        let text = String::from_utf8(text).unwrap();
        Vec::from_iter(text.split_whitespace().map(|it| it.parse::<f64>().unwrap()))
    });
    println!("merging {what} (targets: 12 times, and 1,024 MiB)");
    for (index, name) in ["seconds", "reads and writes", "files", "MiB"].into_iter().enumerate() {
        let (small, large) = (small[index], large[index]);
        println!("  {name}: {large:.1} / {small:.1} = {:.1}", large / small);
    }
}

fn main() {
    if let [_, verb, size, steps] = &Vec::from_iter(env::args())[..]
        && verb == "merge"
    {
        return merge_once(size.parse().unwrap(), steps.parse().unwrap());
    }
    merging("10,000 ranks / 1,000", [(1000, 100), (10_000, 100)]);
    merging("20 million messages / 2 million", [(100, 20_000), (100, 200_000)]);
    folding();
    [1000, 10_000].into_iter().for_each(children);
}
