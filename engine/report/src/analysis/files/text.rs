//! The files in words, and as a sheet.

use std::cmp::Reverse;
use std::fmt::{self, Formatter};

use rocsys_format::recording::{MAX_FILES, REQUEST_BINS};
use rocsys_profile::description::Unit;
use rocsys_sort::DynSort;
use rocsys_text::printable;
use serde_json::json;

use super::{Counts, File, Files, sum_of};
use crate::shares::percent;
use crate::sheet::{Cell, Sheet};
use crate::units::{ROWS, bytes, counted, duration, grouped};

const PATH_WIDTH: usize = 48;
/// A table ends with the last file that has this percentage of the time.
const MIN_PERCENT: f64 = 0.5;

/// Those without a heading are only for scripts.
#[rustfmt::skip]
const COLUMNS: [(&str, &str); 29] = [
    ("ns", "Time"), ("read_bytes", "Read"), ("reads", "Reads"), ("written_bytes", "Written"), ("writes", "Writes"),
    ("mean_request_bytes", "Mean size"), ("sequential_percent", "Sequential"), ("opens", "Opens"), ("seeks", "Seeks"),
    ("syncs", "Syncs"), ("stats", "Stats"), ("mapped_bytes", "Mapped"), ("ranks", "Ranks"), ("path", "File"),
    ("name", "Mostly by"), ("closes", ""), ("alterations", ""), ("misses", ""), ("locks", ""), ("metadata_ns", ""), ("sync_ns", ""),
    ("under_100", ""), ("under_1k", ""), ("under_10k", ""), ("under_100k", ""), ("under_1m", ""), ("under_10m", ""),
    ("under_100m", ""), ("larger", ""),
];

/// Some of so many rows may stand for several files.
pub fn count_of(rows: usize) -> String {
    let over = if rows > MAX_FILES { "over " } else { "" };
    format!("{over}{}", counted(rows.min(MAX_FILES) as u64, "file", "files"))
}

impl File {
    /// The end of a long path says most.
    pub fn short_path(&self) -> String {
        let path = printable(&self.path);
        match path
            .char_indices()
            .nth_back(PATH_WIDTH)
            .and(path.char_indices().nth_back(PATH_WIDTH - 4))
        {
            Some((start, _)) => format!("...{}", &path[start..]),
            None => path.into_owned(),
        }
    }

    fn cells(&self) -> Vec<Cell> {
        let it = &self.counts;
        let count = |count| if count == 0 { Cell::Zero } else { Cell::Count(count) };
        let size =
            |bytes| if bytes == 0 { Cell::Zero } else { Cell::Amount(bytes as f64, Unit::Bytes) };
        let time = |ns| Cell::Amount(ns as f64, Unit::Nanoseconds);
        let sequential = 100.0 - percent(it.random_requests as f64, it.requests() as f64);
        let [mean, sequential] =
            it.mean_request_bytes().map_or([Cell::Blank, Cell::Blank], |mean| {
                [Cell::Amount(mean as f64, Unit::Bytes), Cell::Amount(sequential, Unit::Percent)]
            });
        let caller = self.call_paths.iter().max_by_key(|it| it.ns).map(|it| it.site.to_string());
        let mut cells = vec![
            time(it.ns),
            size(it.read_bytes),
            count(it.reads),
            size(it.written_bytes),
            count(it.writes),
        ];
        cells.extend([mean, sequential]);
        cells.extend([it.opens, it.seeks, it.syncs, it.stats].map(count));
        cells.extend([size(it.mapped_bytes), Cell::Text(self.ranks.clone().into())]);
        cells.extend([Cell::Path(self.path.clone()), Cell::Text(caller.unwrap_or_default())]);
        cells.extend([it.closes, it.alterations, it.misses, it.locks].map(count));
        cells.extend([it.metadata_ns, it.sync_ns].map(time));
        cells.extend(
            (0..=REQUEST_BINS.len())
                .map(|bin| count(it.read_sizes[bin].saturating_add(it.write_sizes[bin]))),
        );
        cells
    }
}

impl Files {
    pub(super) fn line(&self) -> String {
        let sum = sum_of(self.all());
        let requests = |count| counted(count, "request", "requests");
        format!(
            "{} in {}: read {} in {}, wrote {} in {}, and made {} on metadata",
            duration(sum.ns),
            count_of(self.all().len()),
            bytes(sum.read_bytes),
            requests(sum.reads),
            bytes(sum.written_bytes),
            grouped(sum.writes),
            counted(sum.metadata_calls(), "call", "calls"),
        )
    }

    pub fn write_table(&self, output: &mut Formatter<'_>) -> fmt::Result {
        let whole = sum_of(self.all()).ns as f64;
        let rows = self
            .all()
            .iter()
            .take(ROWS)
            .take_while(|it| percent(it.counts.ns as f64, whole) >= MIN_PERCENT);
        for (place, file) in rows.enumerate() {
            if place == 0 {
                let [time, read, written, requests] = ["Time", "Read", "Written", "Requests"];
                writeln!(
                    output,
                    "\n{time:>10} {read:>9} {written:>9} {requests:>10} {:>9}  Files by time",
                    "Metadata"
                )?;
            }
            let it @ Counts { read_bytes, written_bytes, .. } = file.counts;
            let [read, written] = [read_bytes, written_bytes]
                .map(|it| if it == 0 { String::new() } else { bytes(it) });
            let mapped = if it.mapped_bytes > 0 { " (mapped)" } else { "" };
            let caller = file
                .call_paths
                .first()
                .map_or(String::new(), |it| format!(", by {}", it.site.alone()));
            let (time, requests, metadata) =
                (duration(it.ns), grouped(it.requests()), grouped(it.metadata_calls()));
            writeln!(
                output,
                "{time:>10} {read:>9} {written:>9} {requests:>10} {metadata:>9}  {}{mapped}{caller}",
                file.short_path()
            )?;
        }
        Ok(())
    }

    /// At most `limit` of the files that `admits` takes, in the order of `key`, the largest first, and then by path.
    pub fn sheet(
        &self,
        admits: impl Fn(&str) -> bool,
        key: impl Fn(&Counts) -> u64,
        limit: usize,
    ) -> Sheet {
        let mut files = Vec::from_iter(self.all().iter().filter(|it| admits(&it.path)));
        files.dyn_sort_by_key(|it| (Reverse(key(&it.counts)), &it.path));
        let is_idle = |name: &str| match name {
            "ranks" => self.ranks.len() < 2,
            "mapped_bytes" => files.iter().all(|it| it.counts.mapped_bytes == 0),
            "syncs" => files.iter().all(|it| it.counts.syncs == 0),
            _ => false,
        };
        let has_sums = files.iter().take(limit).any(|it| it.path.ends_with('/'));
        let remark = "A path that ends with / stands for other files there, and for names that were not found";
        Sheet {
            preface: vec![format!("Files. All threads together spent {}", self.line())],
            remarks: Vec::from_iter(has_sums.then(|| remark.into())),
            about: [("sum".into(), json!(sum_of(self.all()).ns))].into_iter().collect(),
            columns: COLUMNS
                .map(|(key, heading)| (key, if is_idle(key) { "" } else { heading }))
                .into(),
            rows: files.iter().take(limit).map(|it| it.cells()).collect(),
            omitted: files.len().saturating_sub(limit),
        }
    }
}
