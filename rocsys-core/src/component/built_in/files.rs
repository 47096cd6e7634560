//! The bytes that the calling thread reads and writes, each with its rate.

use crate::component::Category::Io;
use crate::component::Quantity::{Change, Ratio};
use crate::component::{Column, Reader, Unavailable, Unit, reader};
use crate::sys::clock_ns;
use crate::sys::files::Transfers;

fn with_rate(name: &str) -> [Column; 2] {
    [
        Column::new(name, Unit::Bytes, Change(0)),
        Column::new(format!("{name}_rate"), Unit::BytesPerSecond, Ratio(0, 1)),
    ]
}

fn transferred(field: fn(Transfers) -> u64) -> Result<Box<dyn Reader>, Unavailable> {
    super::require(Transfers::PATH)?;
    Ok(reader(move || Ok([field(Transfers::of_thread()?), clock_ns(libc::CLOCK_MONOTONIC)?])))
}

super::components! {
    /// Bytes read through system calls, and their rate
    ReadChar -> [f64; 2]: ("read_char", Bytes).columns(with_rate("read_char"))
        .aliases(&["rchar"]).categories(&[Io])
        => transferred(|bytes| bytes.read);
    /// Bytes written through system calls, and their rate
    WrittenChar -> [f64; 2]: ("written_char", Bytes).columns(with_rate("written_char"))
        .aliases(&["write_char", "wchar"]).categories(&[Io])
        => transferred(|bytes| bytes.written);
    /// Bytes read from storage, and their rate
    ReadBytes -> [f64; 2]: ("read_bytes", Bytes).columns(with_rate("read_bytes")).categories(&[Io])
        => transferred(|bytes| bytes.from_storage);
    /// Bytes written to storage, and their rate
    WrittenBytes -> [f64; 2]: ("written_bytes", Bytes).columns(with_rate("written_bytes"))
        .aliases(&["write_bytes"]).categories(&[Io])
        => transferred(|bytes| bytes.to_storage);
}
