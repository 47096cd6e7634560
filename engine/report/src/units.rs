//! Numbers in words, as every output shows them.

use std::collections::BTreeMap;

use quick_xml::escape::escape;
use rocsys_profile::description::Unit;
use rocsys_sort::DynSort;
use rocsys_text::{printable, shortened};

pub const ROWS: usize = 10;

pub const NAME_WIDTH: usize = 72;

/// `1234567` as `1,234,567`.
pub fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

pub fn counted(number: u64, one: &str, many: &str) -> String {
    format!("{} {}", grouped(number), if number == 1 { one } else { many })
}

pub fn duration(ns: u64) -> String {
    match ns {
        ..1_000 => format!("{ns} ns"),
        1_000..1_000_000 => format!("{:.1} us", ns as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.1} ms", ns as f64 / 1e6),
        _ => format!("{:.3} s", ns as f64 / 1e9),
    }
}

/// A value of a component, in a unit that fits it.
pub fn amount(value: f64, unit: Unit) -> String {
    let (sign, size) = (if value < 0.0 { "-" } else { "" }, value.abs());
    let scaled = |unit: &str| {
        let power = (size.max(1.0).log10() as usize / 3).min(4);
        let precision = usize::from(power > 0);
        format!(
            "{:.precision$} {}{unit}",
            size / 1000_f64.powi(power as i32),
            ["", "k", "M", "G", "T"][power]
        )
    };
    let text = match unit {
        _ if value.is_nan() => "-".into(),
        Unit::Nanoseconds => duration(size as u64),
        Unit::Bytes => scaled("B"),
        Unit::BytesPerSecond => scaled("B/s"),
        Unit::FlopsPerSecond => scaled("FLOP/s"),
        Unit::Hertz if size >= 1e8 => format!("{:.2} GHz", size / 1e9),
        Unit::Hertz => scaled("Hz"),
        Unit::Count => grouped(size as u64),
        Unit::Percent => format!("{size:.1}%"),
        Unit::Watts => format!("{size:.0} W"),
        Unit::Celsius => format!("{size:.0} C"),
        Unit::Joules if size < 1.0 => format!("{:.2} mJ", size * 1e3),
        Unit::Joules if size < 1e3 => format!("{size:.2} J"),
        Unit::Joules => scaled("J"),
        Unit::PerSecond if size >= 1e3 => scaled("/s"),
        Unit::PerSecond if size >= 0.1 => format!("{size:.2} /s"),
        _ if size > 0.0 && size < 1e-4 => format!("{size:.1e}"),
        _ if size > 0.0 && size < 0.1 => format!("{size:.4}"),
        _ => format!("{size:.2}"),
    };
    format!("{sign}{text}")
}

pub fn bytes(count: u64) -> String {
    amount(count as f64, Unit::Bytes)
}

/// The most frequent first.
pub fn by_cause(counts: &BTreeMap<String, u64>) -> String {
    let mut causes: Vec<_> = counts.iter().collect();
    causes.dyn_sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let causes: Vec<_> = causes
        .iter()
        .map(|(cause, count)| format!("{} {}", grouped(**count), printable(cause)))
        .collect();
    causes.join(", ")
}

/// Users' text as HTML.
pub fn html_text(text: &str) -> String {
    escape(shortened(&printable(text), MAX_TEXT)).into_owned()
}
pub const MAX_TEXT: usize = 2000;
