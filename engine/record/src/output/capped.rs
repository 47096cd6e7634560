//! A recording that stops at a size.

use std::fs::File;
use std::io;

use rocsys_format::recording::{Calls, Error, Frozen, Record, Writer, past_limit};
use rustc_hash::FxHashSet;

use super::Losses;

/// Held back for the file's header, the tallies and the end.
const LAST_BYTES: u64 = 4096;
/// Held back for the record that ends a thread.
const THREAD_END_BYTES: u64 = 64;

pub struct Capped {
    writer: Writer<File>,
    room: u64,
    /// For good, since later records refer to those that were dropped.
    is_full: bool,
    /// The threads that the file has, and whose end it lacks.
    open: FxHashSet<u32>,
    /// Once the file is full, the tally changes all the time. The first is written, in case the
    /// collector is killed, and the latest waits here for the end.
    tally: Option<Record>,
}

/// Ends a thread at the first of these steps, up to which its open calls are known to have lasted.
fn last_of_thread(dropped: &Calls) -> Option<Calls> {
    let mut first_ns = None;
    let _ = dropped.for_each_step(|time_ns, _, _| {
        first_ns = Some(time_ns);
        Err(Error::Damaged("only the first step is wanted"))
    });
    let Calls { thread, tid, program, own_number, .. } = *dropped;
    let end_ns = Some(first_ns.or(dropped.end_ns)?);
    Some(Calls { thread, tid, program, own_number, end_ns, ..Calls::default() })
}

impl Capped {
    pub fn new(writer: Writer<File>, bytes: u64) -> Self {
        let room = bytes.saturating_sub(LAST_BYTES);
        Self { writer, room, is_full: false, open: FxHashSet::default(), tally: None }
    }

    fn append(&mut self, record: &Frozen) -> io::Result<()> {
        self.room = self.room.saturating_sub(record.bytes());
        self.writer.append_frozen(record)
    }

    /// Returns whether it did.
    fn append_if_it_fits(&mut self, record: &Record) -> io::Result<bool> {
        if !self.is_full {
            let frozen = Frozen::new(record.clone())?;
            self.is_full =
                frozen.bytes() + (self.open.len() as u64 + 1) * THREAD_END_BYTES > self.room;
            if !self.is_full {
                self.append(&frozen)?;
            }
        }
        Ok(!self.is_full)
    }

    /// `calls` is how many calls the record has.
    pub fn write(&mut self, record: Record, calls: u64, losses: &mut Losses) -> io::Result<()> {
        if self.append_if_it_fits(&record)? {
            if let Record::Calls(Calls { thread, end_ns, .. }) = record {
                _ = if end_ns.is_some() {
                    self.open.remove(&thread)
                } else {
                    self.open.insert(thread)
                };
            }
            return Ok(());
        }
        match record {
            Record::Calls(dropped) => {
                if self.open.contains(&dropped.thread)
                    && let Some(last) = last_of_thread(&dropped)
                {
                    self.open.remove(&dropped.thread);
                    self.writer.append(Record::Calls(last))?;
                }
                losses.add(past_limit::CALLS, calls);
            }
            Record::Samples(dropped) => {
                dropped.samples.iter().for_each(|it| losses.add(past_limit::SAMPLES, it.count));
            }
            Record::Metrics(dropped) => {
                losses.add(past_limit::READINGS, dropped.values.len() as u64)
            }
            Record::Program(_) => losses.add(past_limit::PROGRAMS, 1),
            Record::Functions(_) | Record::AuxiliarySamples(_) => {}
            // The code of hot functions would be missed less than counts.
            Record::Code(code) if !code.is_counted => {}
            Record::Tally(_) => {
                if self.tally.replace(record.clone()).is_none() {
                    self.writer.append(record)?;
                }
            }
            Record::End(_) => {
                self.tally
                    .take()
                    .into_iter()
                    .chain([record])
                    .try_for_each(|it| self.writer.append(it))?;
            }
            // Libraries, coverage, work, heaps and files grow with the code, and hardly with the time.
            _ => self.writer.append(record)?,
        }
        Ok(())
    }
}
