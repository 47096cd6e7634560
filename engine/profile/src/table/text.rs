//! A table as text, in upstream's layout.

use std::fmt::Write as _;
use std::io::{self, Write};

use rocsys_config::TableOptions;
use rocsys_text::{printable, shortened};

use super::{Cell, Row, ShownUnit, Table};
use crate::description::{Column, Rules, Unit};

/// Deeper labels are indented no further, or a deep recursion would take space by its square.
const MAX_INDENT_DEPTH: usize = 256;
/// However deep a call is, this much of the width is left for its name.
const MIN_NAME_WIDTH: usize = 40;

/// Makes what goes before a label: `|<rank>|<thread>>>> `, and the marks of its depth.
pub struct Decorations {
    rank: String,
    thread_digits: Option<usize>,
}

impl Decorations {
    /// The decoration for a row of this thread and depth.
    pub fn of(&self, thread: u32, depth: usize) -> String {
        let thread = self.thread_digits.map(|digits| format!("|{thread:0digits$}"));
        let indent = " ".repeat(2 * depth.min(MAX_INDENT_DEPTH).saturating_sub(1));
        [
            self.rank.as_str(),
            thread.as_deref().unwrap_or(""),
            ">>> ",
            &indent,
            if depth > 0 { "|_" } else { "" },
        ]
        .concat()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Field {
    Label,
    Count,
    Depth,
    Metric,
    Units,
    Sum,
    Mean,
    Min,
    Max,
    Variance,
    Deviation,
    SelfShare,
    Counted,
}

fn fields(rules: Rules, has_units: bool, has_counted: bool) -> Vec<(Field, &'static str)> {
    let all = [
        (Field::Label, "LABEL", true),
        (Field::Count, "COUNT", true),
        (Field::Depth, "DEPTH", true),
        (Field::Metric, "METRIC", true),
        (Field::Units, "UNITS", has_units),
        (Field::Sum, "SUM", rules.sum),
        (Field::Mean, "MEAN", rules.mean),
        (Field::Min, "MIN", rules.extremes),
        (Field::Max, "MAX", rules.extremes),
        (Field::Variance, "VAR", rules.spread),
        (Field::Deviation, "STDDEV", rules.spread),
        (Field::SelfShare, "% SELF", rules.self_share),
        // Last, so that scripts find the others in their usual places.
        (Field::Counted, "ONLY COUNTED", has_counted),
    ];
    all.into_iter()
        .filter_map(|(field, heading, is_shown)| is_shown.then_some((field, heading)))
        .collect()
}

/// A row without measured calls has no extremes and no spread.
fn has_figure(field: Field, row: &Row) -> bool {
    match field {
        Field::Sum | Field::SelfShare => row.has_values(),
        Field::Mean => row.has_values() && row.all_calls() > 0,
        _ => row.calls() > 0,
    }
}

/// Appends one of the figures of a cell, or nothing if it has none.
fn figure(field: Field, cell: &Cell, column: &Column, unit: &ShownUnit, text: &mut String) {
    let shown = cell.scaled(1.0 / unit.size as f64);
    // The mean of some counts is not a count.
    let fraction = if column.unit == Unit::Count { 1 } else { unit.precision };
    let (value, precision) = match field {
        Field::Sum if !shown.total(column).is_nan() => (shown.total(column), unit.precision),
        _ if column.formula.is_some() => return,
        Field::Mean => (shown.inclusive.mean(), fraction),
        Field::Min => (shown.inclusive.min(), unit.precision),
        Field::Max => (shown.inclusive.max(), unit.precision),
        Field::Variance => (shown.inclusive.variance(), fraction),
        Field::Deviation => (shown.inclusive.variance().sqrt(), fraction),
        _ if !column.is_additive() => return,
        _ if cell.total(column) == 0.0 => (100.0, 1),
        _ => (100.0 * cell.exclusive.sum() / cell.total(column), 1),
    };
    // An empty sum is a negative zero.
    let value = value + 0.0;
    let date = (column.unit == Unit::Date)
        .then(|| jiff::Timestamp::from_microsecond((value * 1e6) as i64));
    let _ = match date {
        Some(Ok(date)) => write!(text, "{date:.6}"),
        _ if unit.is_scientific && field != Field::SelfShare => {
            write!(text, "{value:width$.precision$e}", width = unit.width)
        }
        _ => write!(text, "{value:width$.precision$}", width = unit.width),
    };
}

/// The text of every field of every line, end to end.
#[derive(Default)]
struct Grid {
    text: String,
    ends: Vec<usize>,
}

impl Grid {
    fn fields(&self) -> impl Iterator<Item = &str> {
        self.ends.iter().scan(0, |start, &end| Some(&self.text[std::mem::replace(start, end)..end]))
    }
}

impl Table {
    /// What goes before the labels of this table.
    pub fn decorations(&self) -> Decorations {
        let last = self.rows.iter().map(|row| row.thread).max().unwrap_or(0);
        let rank = self.rank.map_or(String::new(), |(rank, digits)| format!("|{rank:0digits$}"));
        Decorations {
            rank,
            thread_digits: self.has_threads.then(|| last.max(1).ilog10() as usize + 1),
        }
    }

    fn grid(&self, fields: &[(Field, &str)], units: &[ShownUnit], options: &TableOptions) -> Grid {
        let (decorations, width) = (self.decorations(), options.max_width as usize);
        let label = |row: &Row| {
            let deepest = width.saturating_sub(MIN_NAME_WIDTH).max(2) / 2;
            let decoration = decorations.of(row.thread, row.depth.min(deepest));
            let room = width.saturating_sub(decoration.len());
            decoration + &shortened(&printable(&row.label), room)
        };
        let (mut grid, is_marked) = (Grid::default(), self.counted_labels());
        for row in &self.rows {
            for (index, column) in self.description.columns.iter().enumerate() {
                for &(field, _) in fields {
                    match field {
                        Field::Label | Field::Count | Field::Depth | Field::Counted
                            if index > 0 => {}
                        Field::Label => grid.text += &label(row),
                        Field::Count => grid.text += &row.all_calls().to_string(),
                        Field::Counted => {
                            let count = is_marked(&row.label).then(|| format!("{} *", row.counted));
                            let marks =
                                count.into_iter().chain(row.is_estimate.then(|| "~".into()));
                            grid.text += &Vec::from_iter(marks).join(" ");
                        }
                        Field::Depth => grid.text += &row.depth.to_string(),
                        Field::Metric => grid.text += &printable(&column.name),
                        Field::Units => grid.text += &units[index].name,
                        _ if !has_figure(field, row) => {}
                        _ => {
                            figure(field, &row.cells[index], column, &units[index], &mut grid.text)
                        }
                    }
                    grid.ends.push(grid.text.len());
                }
            }
        }
        grid
    }

    /// Writes it with the units and widths of these options. A row has a line for each column.
    pub fn write_text(&self, output: &mut dyn Write, options: &TableOptions) -> io::Result<()> {
        let description = &self.description;
        let units: Vec<_> =
            description.columns.iter().map(|column| ShownUnit::of(column.unit, options)).collect();
        let has_units = units.iter().any(|unit| !unit.name.is_empty());
        let is_marked = |row: &Row| row.counted > 0 || row.is_estimate && !row.is_overhead();
        let fields = fields(description.rules, has_units, self.rows.iter().any(is_marked));
        let grid = self.grid(&fields, &units, options);
        let mut widths: Vec<_> = fields.iter().map(|(_, heading)| heading.len()).collect();
        for (index, text) in (0..fields.len()).cycle().zip(grid.fields()) {
            widths[index] = widths[index].max(text.chars().count());
        }

        let title = printable(&description.summary).to_uppercase();
        let total = |widths: &[usize]| widths.iter().map(|width| width + 3).sum::<usize>() - 3;
        widths[0] += title.chars().count().saturating_sub(total(&widths));
        let rule = format!("|{}|", "-".repeat(total(&widths) + 2));
        // `format!` cannot pad to every width.
        let blanks = " ".repeat(rule.len());
        let put = |output: &mut dyn Write, text: &str, width: usize, halves_before: usize| {
            let gap = width - text.chars().count();
            let (before, after) = (gap * halves_before / 2, gap - gap * halves_before / 2);
            ["| ", &blanks[..before], text, &blanks[..=after]]
                .iter()
                .try_for_each(|part| output.write_all(part.as_bytes()))
        };

        writeln!(output, "{rule}")?;
        put(output, &title, total(&widths), 1)?;
        writeln!(output, "|\n{rule}")?;
        for ((_, heading), &width) in fields.iter().zip(&widths) {
            put(output, heading, width, 1)?;
        }
        writeln!(output, "|\n{rule}")?;
        for (index, text) in (0..fields.len()).cycle().zip(grid.fields()) {
            let is_words = matches!(fields[index].0, Field::Label | Field::Metric | Field::Units);
            put(output, text, widths[index], if is_words { 0 } else { 2 })?;
            if index + 1 == fields.len() {
                writeln!(output, "|")?;
            }
        }
        writeln!(output, "{rule}")?;
        self.notes().try_for_each(|note| writeln!(output, "Note: {}", printable(note)))?;
        output.flush()
    }
}
