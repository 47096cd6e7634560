//! The page of a scaling study, and its file for Extra-P.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;

use serde_json::json;

use super::Scaling;
use crate::error::Error;
use crate::export::page::{self, TABLE_BYTES, plots};
use crate::output;

const PAGE_ROWS: usize = 200;
const WHOLE_RUN: &str = "[elapsed]";

impl Scaling {
    /// Writes a page with both tables and a plot of the speedup.
    pub fn write_page(&self, path: PathBuf) -> Result<PathBuf, Error> {
        let [sizes, losses] = [self.sizes()?, self.losses(PAGE_ROWS)?]
            .map(|it| it.html_preface() + &it.html(TABLE_BYTES));
        let plot = plots::speedup(&self.speedups()?).unwrap_or_default();
        let sections =
            [("Speedup", format!("<div class=plots>{plot}</div>{sizes}")), ("Functions", losses)];
        page::write(path, "Scaling", "", &sections)
    }

    /// Writes JSON Lines with the seconds of each run: those that elapsed, and each function's own on one core.
    pub fn write_extra_p(&self, path: PathBuf) -> Result<PathBuf, Error> {
        self.extremes()?;
        let all = self.sizes.values().flatten().flat_map(|it| &it.functions);
        let names = BTreeSet::from_iter(
            all.filter(|it| *it.1 > 0.0 && self.components.len() == 1).map(|it| it.0),
        );
        output::write(path, |file| {
            for (&cores, runs) in &self.sizes {
                let mut line = |name: &str, values: Vec<f64>| {
                    // Extra-P takes an arrow for a call.
                    let path = name.replace("->", "\u{2192}");
                    let line = json!({"params": {"p": cores}, "callpath": path, "metric": "time", "value": values});
                    writeln!(file, "{line}")
                };
                line(WHOLE_RUN, runs.iter().map(|it| it.elapsed_ns / 1e9).collect())?;
                for &name in &names {
                    let own_ns =
                        runs.iter().map(|it| it.functions.get(name).copied().unwrap_or(0.0));
                    line(name, own_ns.map(|ns| ns / 1e9 / cores as f64).collect())?;
                }
            }
            Ok(())
        })
    }
}
