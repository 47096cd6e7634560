//! A table, for terminals, spreadsheets, scripts and browsers.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use quick_xml::escape::escape;
use rocsys_profile::description::Unit;
use rocsys_sort::DynSort;
use rocsys_text::{printable, shortened, spreadsheet_text};
use serde_json::{Map, Value, json};

use crate::units::{amount, grouped};

const NAME_WIDTH: usize = 100;
const PAGE_NAME_WIDTH: usize = 300;
/// Deeper rows say their depth instead.
const MAX_INDENT: usize = 40;

/// How to write it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Aligned, with rounded values.
    Text {
        /// Whether it may have colours.
        is_coloured: bool,
    },
    /// With exact values.
    Csv,
    /// As JSON, for scripts.
    Json,
}

#[derive(Clone)]
pub(crate) enum Cell {
    Blank,
    /// Nothing for people, and 0 for scripts.
    Zero,
    Text(String),
    /// A text whose end says most, so it is never cut.
    Path(String),
    /// A text that is indented by its depth, and marked if some of its calls were only counted.
    Name(String, usize, bool),
    Count(u64),
    Amount(f64, Unit),
    /// An amount that was not measured whole.
    Estimate(f64, Unit),
    Flag(bool),
    /// An amount with its sign.
    Change(f64, Unit),
    Seconds(f64),
}

impl Cell {
    fn text(&self, width: usize) -> String {
        let name = |text: &str| shortened(&printable(text), width).into_owned();
        match *self {
            Self::Blank => "-".into(),
            Self::Zero => String::new(),
            Self::Text(ref text) => name(text),
            Self::Path(ref text) => printable(text).into_owned(),
            Self::Name(ref text, depth, is_marked) => {
                let beyond = if depth > MAX_INDENT { format!("[{depth}] ") } else { String::new() };
                format!(
                    "{}{beyond}{}{}",
                    "  ".repeat(depth.min(MAX_INDENT)),
                    name(text),
                    if is_marked { " *" } else { "" }
                )
            }
            Self::Count(count) => grouped(count),
            Self::Change(value, unit) if value > 0.0 => format!("+{}", amount(value, unit)),
            Self::Amount(value, unit) | Self::Change(value, unit) => amount(value, unit),
            Self::Estimate(value, unit) => format!("~{}", amount(value, unit)),
            Self::Flag(flag) => flag.to_string(),
            Self::Seconds(seconds) => format!("{seconds:.6} s"),
        }
    }

    fn value(&self) -> Value {
        match *self {
            Self::Blank => Value::Null,
            Self::Zero => json!(0),
            Self::Text(ref text) | Self::Path(ref text) | Self::Name(ref text, ..) => json!(text),
            Self::Count(count) => json!(count),
            Self::Flag(flag) => json!(flag),
            Self::Estimate(value, unit) => Self::Amount(value, unit).value(),
            Self::Amount(value, _) | Self::Change(value, _)
                if value.fract() == 0.0 && value.abs() < i64::MAX as f64 =>
            {
                json!(value as i64)
            }
            Self::Amount(value, _) | Self::Change(value, _) | Self::Seconds(value) => json!(value),
        }
    }

    fn is_text(&self) -> bool {
        matches!(self, Self::Text(_) | Self::Path(_) | Self::Name(..))
    }
}

/// Rows with the same columns.
#[derive(Default)]
pub struct Sheet {
    /// The lines that a text has above the table, and those below it.
    pub(crate) preface: Vec<String>,
    pub(crate) remarks: Vec<String>,
    /// What scripts need to know of the whole.
    pub(crate) about: Map<String, Value>,
    /// The key and the heading of each. One without a heading is only for scripts.
    pub(crate) columns: Vec<(&'static str, &'static str)>,
    pub(crate) rows: Vec<Vec<Cell>>,
    /// How many more rows there would be.
    pub(crate) omitted: usize,
}

fn colour_of(row: &[Cell]) -> Style {
    let colour = row.iter().find_map(|cell| match cell {
        Cell::Text(verdict) if ["slower", "more", "new"].contains(&verdict.as_str()) => {
            Some(AnsiColor::Red)
        }
        Cell::Text(verdict) if ["faster", "less", "gone"].contains(&verdict.as_str()) => {
            Some(AnsiColor::Green)
        }
        _ => None,
    });
    Style::new().fg_color(colour.map(Into::into))
}

/// A page has room for headings that explain themselves.
fn page_heading((key, heading): (&str, &'static str)) -> &'static str {
    match key {
        "total_percent" => "Total %",
        "self_percent" => "Self %",
        "p95" => "95th percentile",
        "p99" => "99th percentile",
        "max_at_seconds" => "Slowest began at",
        "max_on" => "Slowest ran on",
        _ => heading,
    }
}

impl Sheet {
    fn shown(&self) -> Vec<usize> {
        let mut shown = Vec::from_iter(0..self.columns.len());
        shown.retain(|&place| !self.columns[place].1.is_empty());
        // New columns come last for scripts, and the long texts come last for people.
        shown.dyn_sort_by_key(|&place| {
            ["line", "name"].iter().position(|&it| it == self.columns[place].0)
        });
        shown
    }

    fn write_text(&self, output: &mut dyn Write, is_coloured: bool) -> io::Result<()> {
        let shown = self.shown();
        let headings = Vec::from_iter(shown.iter().map(|&place| self.columns[place].1.to_owned()));
        let rows = self.rows.iter().map(|row| {
            (colour_of(row), Vec::from_iter(shown.iter().map(|&place| row[place].text(NAME_WIDTH))))
        });
        let lines = Vec::from_iter([(Style::new().bold(), headings)].into_iter().chain(rows));
        let widths = Vec::from_iter(
            (0..shown.len())
                .map(|at| lines.iter().map(|it| it.1[at].chars().count()).max().unwrap_or(0)),
        );
        let is_left = Vec::from_iter(
            shown.iter().map(|&place| self.rows.iter().any(|row| row[place].is_text())),
        );
        self.preface.iter().try_for_each(|line| writeln!(output, "{}", printable(line)))?;
        for (style, cells) in &lines {
            let pad = |((cell, width), is_left): ((&String, &usize), &bool)| {
                if *is_left { format!("  {cell:width$}") } else { format!("  {cell:>width$}") }
            };
            let (line, style) = (
                String::from_iter(cells.iter().zip(&widths).zip(&is_left).map(pad)),
                if is_coloured { *style } else { Style::new() },
            );
            writeln!(output, "{style}{}{style:#}", line.trim_end())?;
        }
        if self.omitted > 0 {
            writeln!(output, "  and {} more, which --limit 0 shows", grouped(self.omitted as u64))?;
        }
        self.remarks.iter().try_for_each(|line| writeln!(output, "{}", printable(line)))
    }

    fn write_csv(&self, output: &mut dyn Write) -> io::Result<()> {
        let mut writer = csv::Writer::from_writer(Vec::new());
        let field = |cell: &Cell| match cell.value() {
            Value::Null => String::new(),
            Value::String(text) => spreadsheet_text(&text).into_owned(),
            number => number.to_string(),
        };
        writer.write_record(self.columns.iter().map(|it| it.0))?;
        self.rows.iter().try_for_each(|row| writer.write_record(row.iter().map(field)))?;
        writer.flush()?;
        output.write_all(writer.get_ref())
    }

    pub(crate) fn row_json(&self, row: &[Cell]) -> Value {
        let cells = self.columns.iter().zip(row);
        Value::Object(cells.map(|(column, cell)| (column.0.into(), cell.value())).collect())
    }

    fn write_json(&self, output: &mut dyn Write) -> io::Result<()> {
        let mut whole = self.about.clone();
        whole.extend([
            ("omitted".into(), json!(self.omitted)),
            ("rows".into(), self.rows.iter().map(|row| self.row_json(row)).collect()),
        ]);
        writeln!(output, "{}", Value::Object(whole))
    }

    /// Values are in nanoseconds, bytes or the like, except in a text.
    pub fn write(&self, output: &mut dyn Write, layout: Layout) -> io::Result<()> {
        match layout {
            Layout::Text { is_coloured } => self.write_text(output, is_coloured),
            Layout::Csv => self.write_csv(output),
            Layout::Json => self.write_json(output),
        }
    }

    /// The preface and the remarks, for above a page's graph and table.
    pub(crate) fn html_preface(&self) -> String {
        let lines = self.preface.iter().chain(&self.remarks).filter(|line| !line.is_empty());
        lines.map(|line| format!("<p>{}</p>", crate::units::html_text(line))).collect()
    }

    /// With as many rows as fit into about `max_bytes`. Each number carries its exact value.
    pub(crate) fn html(&self, max_bytes: usize) -> String {
        let mut shown = self.shown();
        let is_text = |place: usize| self.rows.iter().any(|row| row[place].is_text());
        let first = if self.columns.iter().any(|it| it.0 == "path") { "path" } else { "name" };
        shown.dyn_sort_by_key(|&place| self.columns[place].0 != first);
        let heading = |&place: &usize| {
            format!(
                "<th{}><button>{}</button>",
                if is_text(place) { " class=text" } else { "" },
                page_heading(self.columns[place])
            )
        };
        let mut html = format!(
            "<div class=sheet><table><thead><tr>{}<tbody>",
            String::from_iter(shown.iter().map(heading))
        );
        let cell = |cell: &Cell| match (cell.value(), cell.text(PAGE_NAME_WIDTH)) {
            (Value::Number(exact), text) => format!("<td data-value={exact}>{text}"),
            (_, text) => {
                format!("<td{}>{}", if cell.is_text() { " class=text" } else { "" }, escape(text))
            }
        };
        let mut rows = self.rows.iter();
        while html.len() < max_bytes
            && let Some(row) = rows.next()
        {
            html.extend(
                ["<tr>".into()].into_iter().chain(shown.iter().map(|&place| cell(&row[place]))),
            );
        }
        html += "</table></div>";
        if let more @ 1.. = rows.len() + self.omitted {
            html += &format!(
                "<p class=aside>{} smaller rows are left out; <code>rocsys report</code> and <code>rocsys diff</code> print all.</p>",
                grouped(more as u64)
            );
        }
        html
    }
}
