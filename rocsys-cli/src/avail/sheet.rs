//! A table as a box of text, as Markdown or as CSV.

use rocsys_text::{printable, spreadsheet_text};

use super::Arguments;

/// Many rows have the same reason, so a box has each once, below it.
const REASON: &str = "REASON";
/// No column is cut to less.
const MIN_WIDTH: usize = 12;

pub struct Sheet {
    /// The first has the headings.
    rows: Vec<Vec<String>>,
}

fn cut(text: &str, width: usize) -> String {
    match text.chars().count() {
        length if length <= width => text.to_owned() + &" ".repeat(width - length),
        _ => text.chars().take(width.saturating_sub(3)).chain("...".chars()).take(width).collect(),
    }
}

impl Sheet {
    /// Each column has its heading, and whether it is shown.
    pub fn new<const N: usize>(
        columns: [(&str, bool); N],
        rows: impl Iterator<Item = [String; N]>,
        is_sorted: bool,
    ) -> Self {
        let shown = |row: [String; N]| {
            row.into_iter()
                .zip(columns)
                .filter_map(|(cell, (_, is_shown))| is_shown.then_some(cell))
                .collect()
        };
        let mut rows: Vec<_> = [columns.map(|(heading, _)| heading.into())]
            .into_iter()
            .chain(rows)
            .map(shown)
            .collect();
        if is_sorted {
            rows[1..].sort();
        }
        Self { rows }
    }

    pub fn render(&self, arguments: &Arguments, is_terminal: bool) -> Vec<u8> {
        match arguments {
            Arguments { csv: true, .. } => self.csv(arguments.csv_separator).unwrap_or_default(),
            Arguments { markdown: true, .. } => self.markdown().into(),
            _ => self.boxed(arguments, is_terminal).into(),
        }
    }

    /// Upstream's rows end with the separator.
    fn csv(&self, separator: u8) -> Option<Vec<u8>> {
        let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
        let cell = |text: &String| {
            if text.parse::<f64>().is_ok() { text.clone() } else { spreadsheet_text(text).into() }
        };
        self.rows
            .iter()
            .try_for_each(|row| writer.write_record(row.iter().map(cell).chain([String::new()])))
            .ok()?;
        writer.into_inner().ok()
    }

    fn markdown(&self) -> String {
        let escaped = |cell: &String| {
            // The keys of paths come as code.
            if cell.strip_prefix("`%").and_then(|it| it.strip_suffix('`')).is_some_and(|key| {
                key.chars().all(|it| it.is_ascii_alphanumeric() || "%_{}".contains(it))
            }) {
                return cell.clone();
            }
            let escape =
                |character| ["\\|<>[]*`&".contains(character).then_some('\\'), Some(character)];
            printable(cell).chars().flat_map(escape).flatten().collect::<String>()
        };
        let line = |row: &Vec<String>| {
            format!("| {} |\n", row.iter().map(escaped).collect::<Vec<_>>().join(" | "))
        };
        let rule = format!("|{}\n", "---|".repeat(self.rows[0].len()));
        [line(&self.rows[0]), rule].into_iter().chain(self.rows[1..].iter().map(line)).collect()
    }

    /// The rows with each reason replaced by its number, and the reasons.
    fn with_footnotes(&self) -> (Vec<Vec<String>>, Vec<String>) {
        let printable_row =
            |row: &Vec<String>| row.iter().map(|cell| printable(cell).into_owned()).collect();
        let (mut rows, mut reasons): (Vec<Vec<_>>, Vec<String>) =
            (self.rows.iter().map(printable_row).collect(), Vec::new());
        if rows[0].last().is_some_and(|heading| heading == REASON) {
            for cell in rows[1..]
                .iter_mut()
                .filter_map(|row| row.last_mut())
                .filter(|cell| !cell.is_empty())
            {
                let index =
                    reasons.iter().position(|reason| reason == cell).unwrap_or(reasons.len());
                let reason = std::mem::replace(cell, format!("({})", index + 1));
                reasons.extend((index == reasons.len()).then_some(reason));
            }
            if reasons.is_empty() {
                rows.iter_mut().for_each(|row| _ = row.pop());
            }
        }
        (rows, reasons)
    }

    fn boxed(&self, arguments: &Arguments, is_terminal: bool) -> String {
        let (rows, reasons) = self.with_footnotes();
        let limit = |width: usize| if width == 0 { usize::MAX } else { width };
        let widest =
            |index: usize| rows.iter().map(|row| row[index].chars().count()).max().unwrap_or(0);
        let mut widths: Vec<_> = (0..rows[0].len())
            .map(|index| widest(index).min(limit(arguments.column_width)))
            .collect();
        let of_terminal = || {
            terminal_size::terminal_size().filter(|_| is_terminal).map(|(width, _)| width.0.into())
        };
        let room = limit(arguments.max_total_width.or_else(of_terminal).unwrap_or(0));
        // Names are what a user copies, so they are cut last.
        for first in [1, 0] {
            while widths.iter().map(|width| width + 3).sum::<usize>() >= room
                && let Some(width) =
                    widths[first..].iter_mut().filter(|width| **width > MIN_WIDTH).max()
            {
                *width -= 1;
            }
        }

        let patterns =
            arguments.filter.iter().chain(&arguments.pattern).filter(|pattern| !pattern.is_negated);
        let is_coloured =
            arguments.highlight && !arguments.monochrome && arguments.output.is_none();
        let cell = |(text, &width): (&String, &usize)| {
            let text = cut(text, width);
            let mut regexes = patterns.clone().map(|pattern| pattern.regex(arguments.ignore_case));
            match regexes.find(|regex| is_coloured && regex.is_match(&text)) {
                Some(regex) => regex.replace_all(&text, "\x1b[1;33m$0\x1b[0m").into_owned(),
                None => text,
            }
        };
        let line = |row: &Vec<String>| {
            format!("| {} |\n", row.iter().zip(&widths).map(cell).collect::<Vec<_>>().join(" | "))
        };
        let rule =
            widths.iter().map(|width| format!("|{}", "-".repeat(width + 2))).collect::<String>()
                + "|\n";
        let notes = (1..).zip(reasons).map(|(number, reason)| format!("({number}) {reason}\n"));
        let head = [rule.clone(), line(&rows[0]), rule.clone()];
        head.into_iter().chain(rows[1..].iter().map(line)).chain([rule]).chain(notes).collect()
    }
}
