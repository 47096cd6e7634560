//! Folds on a thread of its own, so that the rings are drained meanwhile.

use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::{io, thread};

use rocsys_format::recording::checkpoint::Part;
use rocsys_format::recording::{Aggregator, Record};

/// Past this many, the writer waits, which bounds the memory.
const WAITING_RECORDS: usize = 16;

enum Job {
    Fold(Box<Record>),
    /// `None` follows the last part.
    Save(Sender<Option<Part>>),
}

/// The thread ends when this is dropped.
pub struct Background(SyncSender<Job>);

fn stopped<T>(_: T) -> io::Error {
    io::Error::other("the flight recorder's thread has stopped")
}

fn serve(mut aggregator: impl Aggregator, jobs: Receiver<Job>) -> io::Result<()> {
    jobs.into_iter().try_for_each(|job| match job {
        Job::Fold(record) => aggregator.fold(*record),
        Job::Save(parts) => {
            aggregator.save(&mut |part| _ = parts.send(Some(part)))?;
            parts.send(None).map_err(stopped)
        }
    })
}

impl Background {
    pub fn start(aggregator: impl Aggregator + 'static) -> io::Result<Self> {
        let (sender, jobs) = mpsc::sync_channel(WAITING_RECORDS);
        thread::Builder::new().name("flight recorder".into()).spawn(|| serve(aggregator, jobs))?;
        Ok(Self(sender))
    }
}

impl Aggregator for Background {
    fn fold(&mut self, record: Record) -> io::Result<()> {
        self.0.send(Job::Fold(Box::new(record))).map_err(stopped)
    }

    fn save(&mut self, put: &mut dyn FnMut(Part)) -> io::Result<()> {
        let (sender, parts) = mpsc::channel();
        self.0.send(Job::Save(sender)).map_err(stopped)?;
        while let Some(part) = parts.recv().map_err(stopped)? {
            put(part);
        }
        Ok(())
    }
}
