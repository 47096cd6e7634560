//! Makes up the recordings of a job, and merges them. The benchmarks use this too.

use std::fs::{self, File};
use std::path::Path;

use rocsys_abi::fact::{Fact, FactKind, pattern};
use rocsys_config::Settings;
use rocsys_format::recording::{
    Calls, End, Function, Functions, Job, Process, Record, Step, StepCompressor, StepEncoder,
    Writer,
};
use rocsys_report::{Member, Merge, MergeDirectory, Profiles, Summary};

pub const RANKS_OF_HOST: u32 = 4;
pub const STEP_NS: u64 = 1_000_000;
/// Rank 1 computes for so much longer than the others.
pub const DELAY_NS: u64 = 300_000;
const LATENCY_NS: u64 = 3000;
const LABELS: [&str; 5] = ["MPI_Init", "MPI_Send", "MPI_Recv", "MPI_Allreduce", "compute"];

/// What the clock of a rank's host reads. Its time of day is just as wrong.
pub fn clock_ns(rank: u32, true_ns: u64) -> u64 {
    let host = u64::from(rank / RANKS_OF_HOST);
    (host * 7 % 11 + 1) * 1_000_000_000 + true_ns + true_ns * (host % 5) / 100_000
}

/// In each step it computes, sends to the next rank, receives from the one before, and reduces.
fn write_rank(path: &Path, rank: u32, size: u32, steps: u64) {
    let (start_ns, end_ns) = (clock_ns(rank, 0), clock_ns(rank, (steps + 1) * STEP_NS));
    let job = Some(Job { id: "made up".into(), size, clock: (rank / RANKS_OF_HOST).to_string() });
    let (pid, name) = (100 + rank % RANKS_OF_HOST, "app".into());
    let process =
        Process { pid, rank, name, start_ns, start_unix_ns: start_ns, job, ..Process::default() };
    let function = |label: &str| {
        let category = if label.starts_with("MPI") { "mpi" } else { "user" }.into();
        Function { label: label.into(), category, ..Function::default() }
    };
    let mut writer = Writer::new(File::create(path).unwrap()).unwrap();
    writer.append(Record::Process(process.into())).unwrap();
    writer.append(Record::Functions(Functions { functions: LABELS.map(function).into() })).unwrap();

    let (mut encoder, mut compressor) =
        (StepEncoder::new(start_ns), StepCompressor::new().unwrap());
    let call =
        |encoder: &mut StepEncoder, number, [from_ns, to_ns]: [u64; 2], fact: Option<Fact>| {
            encoder.extend(&[Step::Enter(number)], &[clock_ns(rank, from_ns)]);
            if let Some(fact) = fact {
                encoder.extend(&[Step::Fact], &[clock_ns(rank, to_ns)]);
                encoder.add_fact(&fact, true);
            }
            encoder.extend(&[Step::Pop(number)], &[clock_ns(rank, to_ns)]);
        };
    let fact = |kind, peer: u32, tag, order| {
        Some(Fact { peer: peer as i32, tag, amount: 64, order, ..Fact::of(kind) })
    };
    call(&mut encoder, 0, [10, STEP_NS - 10], fact(FactKind::Init, rank, size as i32, 0));
    let (next, before) = ((rank + 1) % size, (rank + size - 1) % size);
    for step in 1..=steps {
        let sent_ns = |rank| step * STEP_NS + 500_000 + if rank == 1 { DELAY_NS } else { 0 };
        let received_ns = sent_ns(rank).max(sent_ns(before)) + LATENCY_NS;
        call(&mut encoder, 4, [step * STEP_NS, sent_ns(rank) - 10], None);
        call(
            &mut encoder,
            1,
            [sent_ns(rank), sent_ns(rank) + 100],
            fact(FactKind::Send, next, 0, 2 * step),
        );
        call(
            &mut encoder,
            2,
            [sent_ns(rank) + 200, received_ns],
            fact(FactKind::Receive, before, 0, 2 * step + 1),
        );
        let reduction = fact(FactKind::Collective, u32::MAX, pattern::ALL, step);
        call(&mut encoder, 3, [received_ns + 10, sent_ns(1) + 2 * LATENCY_NS], reduction);
        if step % 1000 == 0 || step == steps {
            let calls = encoder.take(&mut compressor).unwrap();
            writer
                .append(Record::Calls(Calls {
                    tid: pid,
                    end_ns: (step == steps).then_some(end_ns),
                    ..calls
                }))
                .unwrap();
        }
    }
    writer.append(Record::End(End { end_ns, exit_status: Some(0), ..End::default() })).unwrap();
}

pub fn write_job(directory: &Path, size: u32, steps: u64) -> Vec<Member> {
    let member = |rank| Member { rank, path: directory.join(format!("recording-{rank}.rocsys")) };
    (0..size).map(member).inspect(|it| write_rank(&it.path, it.rank, size, steps)).collect()
}

pub fn merge(directory: &Path, members: Vec<Member>) -> Summary {
    fs::create_dir_all(directory.join("board")).unwrap();
    let (merge_dir, settings) =
        (&MergeDirectory::new(directory.join("board")), &Settings::default());
    let merge = Merge {
        members,
        merge_dir,
        settings,
        directory: None,
        profiles: Profiles::All,
        window: None,
    };
    let summary = merge.lead(true, &()).unwrap();
    assert!(summary.errors.is_empty(), "{:?}", summary.errors);
    summary
}
