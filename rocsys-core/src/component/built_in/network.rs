//! The traffic of the machine's network interfaces.

use std::ffi::CStr;
use std::io;

use crate::component::{
    Category, Column, Component, Description, Quantity, Reader, Unavailable, Unit, reader,
};
use crate::sys::files;

const PATH: &CStr = c"/proc/thread-self/net/dev";
/// Room for about two thousand interfaces.
const BUFFER_BYTES: usize = 256 << 10;
/// Each with its place on an interface's line.
const FIELDS: [(&str, Unit, usize); 8] = [
    ("rx_bytes", Unit::Bytes, 0),
    ("rx_packets", Unit::Count, 1),
    ("rx_errors", Unit::Count, 2),
    ("rx_dropped", Unit::Count, 3),
    ("tx_bytes", Unit::Bytes, 8),
    ("tx_packets", Unit::Count, 9),
    ("tx_errors", Unit::Count, 10),
    ("tx_dropped", Unit::Count, 11),
];

/// Traffic on the network, from all processes: `network_stats`. The default is all interfaces.
#[derive(Clone, Debug, Default)]
pub struct NetworkStats {
    interface: String,
}

impl NetworkStats {
    /// The traffic of one interface, or of all if the name is empty.
    pub fn of(interface: &str) -> Self {
        Self { interface: interface.trim().to_owned() }
    }
}

/// Each interface's name, and the rest of its line.
fn interfaces(table: &str) -> impl Iterator<Item = (&str, &str)> {
    table.lines().filter_map(|line| line.trim_start().rsplit_once(':'))
}

impl Component for NetworkStats {
    fn describe(&self) -> Description {
        let column = |(place, (name, unit, _))| Column::new(name, unit, Quantity::Change(place));
        Description::new(
            "network_stats",
            "Traffic on the machine's network interfaces",
            Unit::Bytes,
        )
        .aliases(&["network"])
        .categories(&[Category::Io])
        .shared()
        .columns(FIELDS.into_iter().enumerate().map(column))
    }

    fn open(&self) -> Result<Box<dyn Reader>, Unavailable> {
        super::require(PATH)?;
        let (wanted, mut buffer) = (self.interface.clone(), vec![0; BUFFER_BYTES]);
        let table = files::read(PATH, &mut buffer).unwrap_or_default();
        let names: Vec<_> = interfaces(table).map(|(name, _)| name).collect();
        if !wanted.is_empty() && !names.contains(&&*wanted) {
            return Err(Unavailable::Absent(format!(
                "there is no interface '{wanted}'; set NETWORK_INTERFACE to one of {}",
                names.join(", ")
            )));
        }
        Ok(reader(move || {
            let mut sums = None;
            for (name, line) in interfaces(files::read(PATH, &mut buffer)?) {
                if wanted.is_empty() || name == wanted {
                    let sums = sums.get_or_insert([0_u64; FIELDS.len()]);
                    for (sum, (.., field)) in sums.iter_mut().zip(FIELDS) {
                        *sum = sum.wrapping_add(files::number(line, field)?);
                    }
                }
            }
            sums.ok_or(io::ErrorKind::NotFound.into())
        }))
    }
}

impl crate::Typed for NetworkStats {
    type Value = [f64; FIELDS.len()];
}
