//! The counters that the collector reads itself, for the run as a whole.

use std::hash::BuildHasher;
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use rocsys_format::recording::Count;
use rocsys_hw::{Counters, HostCounters, OpenHostCounters, ProcessCounters};
use rustc_hash::FxBuildHasher;

use crate::job::Rank;

/// Makes this the one rank of its host that counts the sockets, for as long as the result lives. The
/// kernel gives the name to only one process, and frees it however that ends.
fn claim_host(rank: &Rank) -> io::Result<UnixDatagram> {
    let job = FxBuildHasher.hash_one((rank.key(), nix::unistd::getuid().as_raw()));
    UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(format!("rocsys-host-{job:016x}"))?)
}

#[derive(Default)]
pub struct Totals {
    process: Option<ProcessCounters>,
    host: Option<OpenHostCounters>,
    _claim: Option<UnixDatagram>,
}

impl Totals {
    /// Has these count a process that has yet to become the program. Returns a warning if it cannot.
    pub fn count_process(&mut self, counters: &Counters, pid: u32) -> Option<String> {
        let opened = counters.open_for_process(pid).map(|it| self.process = Some(it));
        opened.err().map(|reason| format!("leaving out the counters: {reason}"))
    }

    /// Starts these, unless another rank of this host has. Returns a note if it cannot.
    pub fn count_host(&mut self, counters: &HostCounters, rank: Option<&Rank>) -> Option<String> {
        (!counters.is_empty()).then_some(())?;
        let reason = match rank.map(claim_host).transpose() {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => return None,
            Err(error) => {
                format!("the ranks of this host cannot agree on one to count them ({error})")
            }
            Ok(claim) => {
                self._claim = claim;
                counters.start().map(|it| self.host = Some(it)).err()?.to_string()
            }
        };
        Some(format!("the events of whole sockets were not counted: {reason}"))
    }

    pub fn counts_running_processes(&self) -> bool {
        self.process.as_ref().is_some_and(ProcessCounters::are_counting)
    }

    pub fn counts(&mut self) -> Vec<Count> {
        let own = self.process.iter_mut().flat_map(ProcessCounters::counts).map(|it| (it, false));
        let of_host = self.host.iter_mut().flat_map(OpenHostCounters::counts).map(|it| (it, true));
        let record = |(count, is_of_host): (rocsys_hw::Count, _)| Count {
            name: count.name,
            unit: count.unit.name().into(),
            value: count.value,
            share: count.share,
            is_of_host,
        };
        own.chain(of_host).map(record).collect()
    }
}
