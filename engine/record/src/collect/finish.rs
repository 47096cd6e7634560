//! Ends a recording, and lets go of what still runs.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use libc::SIGKILL;
use nix::sys::signal::Signal;
use rocsys_abi::ring::LibraryName;
use rocsys_format::recording::{End, Record};

use super::Collector;
use crate::monitor::Monitor;
use crate::out_of_memory::KillCounter;
use crate::subject::{ExitDisposition, Subject};
use crate::{procfs, runtimes};

/// How long a detach waits for a library or a program that is being patched.
const TIMEOUT: Duration = Duration::from_secs(5);

/// How a run ended.
pub struct Collected {
    /// What to do once the outputs are written.
    pub disposition: ExitDisposition,
    /// The last records, which are in the recording too unless writing it failed.
    pub last_records: [Record; 2],
    /// Why the recording stops early.
    pub write_error: Option<io::Error>,
}

impl Collector {
    /// The first process ended at `ended_ns`, and all that happened before `now_ns` is drained.
    pub(super) fn finish(mut self, ended_ns: u64, now_ns: u64) -> Collected {
        self.control.closed.store(1, SeqCst);
        self.counts = self.observers.totals.counts();
        let survivors = self.recorded_processes();
        let mut living =
            Vec::from_iter(self.processes.living().map(|it| (it.identity.pid, it.identity.image)));
        self.processes.note_all_ended(now_ns);
        self.lanes.close(&mut self.processes, &self.drain_context);
        self.drain_context.sink.write_visits(true, now_ns);
        let mut resources = self.drain_context.sink.resources.take();
        // Its names are found while the sampler ends.
        resources.iter_mut().for_each(|it| it.flush(true, now_ns));
        let gone_ns = self.processes.gone_ns.max(ended_ns);
        self.observers.sampler.iter().for_each(|sampler| sampler.stop(gone_ns));
        if let Some(governor) = self.governor.take() {
            governor.finish(gone_ns, &self.drain_context.sink.output);
        }

        let mut notes = self.observers.installer.instrumentation.unheeded_defaults();
        notes.append(&mut self.observers.notes);
        if self.observers.totals.counts_running_processes() {
            notes.push("the program left processes running, whose later events were not counted; --child-timeout waits longer for them".into());
        }
        notes.extend(runtimes::troubles(&self.drain_context.memory));
        let is_attached = matches!(self.subject, Subject::Attached(_));
        let uses_gpu = |&(pid, _): &(u32, _)| procfs::uses_gpu(pid);
        let is_unfollowed = is_attached && living.iter().any(uses_gpu);
        let gpu_alerts = runtimes::gpu_alerts(
            &self.drain_context.memory,
            is_unfollowed.then_some("an attach traces none; launch the program with rocsys"),
        );
        if let Subject::Attached(attachment) = &mut self.subject {
            self.observers.server.iter().for_each(|server| server.wait_until_idle(TIMEOUT));
            living.extend(self.lanes.unseen(&self.drain_context));
            notes.extend(attachment.detach(&living));
            self.lanes.free_slots(&self.drain_context.memory);
        } else if matches!(self.subject, Subject::Child(_)) && survivors > 0 {
            let (count, them) = if survivors == 1 {
                ("1 process".into(), "it")
            } else {
                (format!("{survivors} processes"), "them")
            };
            notes.push(format!("{count} outlived the program and ran on untraced; --child-timeout waits longer for {them}"));
        }
        // The last poll needs the program to be a zombie still.
        let polling = self.observers.monitor.take().map_or(Vec::new(), Monitor::finish);
        let (sampler, output) = (self.observers.sampler.take(), &self.drain_context.sink.output);
        notes.extend(
            sampler
                .into_iter()
                .flat_map(|sampler| sampler.finish(output, is_attached))
                .chain(polling),
        );

        self.drain_context.sink.write_work();
        resources.into_iter().for_each(|it| it.finish(now_ns));

        let misses_execs =
            self.control.misses_execs.load(Relaxed) != 0 || self.observers.server.is_none();
        let had_children = self.control.untraced_children.load(Relaxed) > 0
            || misses_execs && self.subject.had_children();
        for (place, name) in self.control.library_names.iter().enumerate() {
            name.set(format!("{}{place}", LibraryName::GONE).as_bytes());
        }
        let disposition = self.subject.wait();
        let status = disposition.status();
        let name = |signal| {
            Signal::try_from(signal)
                .map_or_else(|_| format!("signal {signal}"), |known| known.to_string())
        };
        log::info!(
            "the program has ended ({}), and {survivors} of its processes live on",
            status.map_or("no status".into(), |it| it.to_string())
        );
        let end_ns = self.processes.end_ns.unwrap_or(gone_ns);
        // A shell passes a signal on in its status.
        let was_killed = status
            .is_some_and(|it| it.signal() == Some(SIGKILL) || it.code() == Some(128 + SIGKILL));
        let end = End {
            end_ns,
            paused_ns: self.control.pauses.total_ns(end_ns),
            exit_status: status.and_then(|status| status.code()).map(|code| code as u32),
            signal: status.and_then(|status| status.signal()).map(name),
            had_children,
            replaced: self.processes.lost_an_exec,
            late_libraries: self.control.late_libraries.load(Relaxed),
            gone_ns,
            notes,
            gpu_alerts,
            peak_resident_bytes: disposition.peak_resident_bytes,
            out_of_memory: self
                .observers
                .kill_counter
                .as_ref()
                .filter(|_| was_killed)
                .and_then(KillCounter::cause),
        };
        let last_records = [Record::Tally(self.tally(true)), Record::End(end)];
        last_records.iter().for_each(|record| _ = output.write(record.clone()));
        let write_error = output.close();
        self.observers.requests.note_collected();
        Collected { disposition, last_records, write_error }
    }
}
