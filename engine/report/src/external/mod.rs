//! Records that may not fit into memory.

mod sorter;
mod table;

use std::io;
use std::iter::Peekable;

use itertools::Itertools;

pub use self::sorter::Sorter;
pub use self::table::{Table, TableWriter};

/// Merges streams that are each in order.
pub fn merged<T: Ord>(
    streams: impl IntoIterator<Item = impl Iterator<Item = io::Result<T>>>,
) -> impl Iterator<Item = io::Result<T>> {
    streams.into_iter().kmerge_by(|a, b| a.as_ref().ok() < b.as_ref().ok())
}

/// Takes the next record if it is such a one.
pub fn next_if<T>(
    stream: &mut Peekable<impl Iterator<Item = io::Result<T>>>,
    is_such: impl FnOnce(&T) -> bool,
) -> io::Result<Option<T>> {
    stream.next_if(|next| next.as_ref().map_or(true, is_such)).transpose()
}

/// Passes over the records with lower keys, and takes the next if it has this one.
pub fn seek<T, K: Ord>(
    stream: &mut Peekable<impl Iterator<Item = io::Result<T>>>,
    wanted: K,
    key: impl Fn(&T) -> K,
) -> io::Result<Option<T>> {
    while next_if(stream, |it| key(it) < wanted)?.is_some() {}
    next_if(stream, |it| key(it) == wanted)
}
