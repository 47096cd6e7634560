//! A comparison by call paths: as flame graphs, and in upstream's files.

use std::io::Write;
use std::path::PathBuf;

use rocsys_config::{OutputNames, Settings};
use rocsys_profile::CallTree;
use rocsys_profile::description::{Description, Rules};
use rocsys_profile::table::Table;

use super::{Comparison, Rows};
use crate::error::Error;
use crate::export::page::flame;
use crate::export::{page, profile};
use crate::run_profile::{Amount, Labels, Measure};
use crate::units::html_text;
use crate::{Sheet, output};

const FLAME_BYTES: usize = 3_000_000;
const TABLE_BYTES: usize = 1_200_000;
const KEY: &str = "Widths are of the runs after. Red frames have grown, and blue ones have shrunk.";

impl Comparison {
    /// The paths of both sides. `combine` gets the side and the mean of its runs.
    fn overlay(
        &self,
        name: &str,
        combine: impl Fn(usize, Amount) -> Amount,
    ) -> Option<(Labels, Measure)> {
        let (mut labels, mut both) = (
            Labels::default(),
            self.sides[1].sum.measure(Some(name)).ok()?.with_tree(CallTree::new()),
        );
        both.adds_up.then_some(())?;
        for (place, side) in self.sides.iter().enumerate().rev() {
            let (measure, runs) = (side.sum.measure(Some(name)).ok()?, side.runs.len());
            both.add_rows(measure.paths().map(|(node, depth)| {
                let text = &side.sum.labels.all()[measure.tree.label(node) as usize];
                let (it, label) =
                    (measure.tree[node], labels.number(side.renames.get(text).unwrap_or(text)));
                let mean = Amount {
                    calls: it.all_calls() / runs as u64,
                    own: it.own / runs as f64,
                    total: it.total / runs as f64,
                    left_out: it.left_out.map(|it| it / runs as f64),
                    ..Amount::default()
                };
                (depth, label, combine(place, mean))
            }));
        }
        Some((labels, both))
    }

    fn flame(&self, name: &str, title: &str, max_bytes: usize) -> Option<String> {
        // The total holds the own amount of the runs before.
        let (labels, both) = self.overlay(name, |side, it| {
            if side == 0 {
                Amount { total: it.kept_own(), ..Amount::default() }
            } else {
                Amount { own: it.kept_own(), ..Amount::default() }
            }
        })?;
        flame::svg(&labels, &both, &[|it| it.total, |it| it.own], title, max_bytes)
    }

    /// Writes a page with all components, or to a path that ends with `.svg` the flame graph of the first.
    pub fn write_picture(&self, path: PathBuf) -> Result<PathBuf, Error> {
        if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("svg")) {
            let name = &self.components.first().ok_or(Error::Empty)?.name;
            let svg =
                self.flame(name, &format!("{name}. {KEY}"), FLAME_BYTES).ok_or(Error::Empty)?;
            return output::write(path, |file| file.write_all(svg.as_bytes()));
        }
        let share = |bytes, place| page::share(bytes, place, self.components.len());
        let components = self.components.chunks(1).enumerate().map(|(place, changes)| {
            let rows = Rows { limit: 2000, filter: None, has_noise: false };
            let (name, sheet) = (&changes[0].name, self.sheet_of(changes, rows));
            page::component(
                name,
                "",
                place == 0,
                &sheet.html_preface(),
                self.flame(name, " ", share(FLAME_BYTES, place)).as_deref(),
                &sheet.html(share(TABLE_BYTES, place)),
            )
        });
        let notes = String::from_iter(self.notes().map(|note| format!("<li>{}", html_text(&note))));
        let preface = Sheet { preface: self.preface(), ..Sheet::default() }.html_preface();
        let head = format!("{preface}<p>{KEY}</p><ul class=aside>{notes}</ul>");
        page::write(path, "Before and after", &head, &[("Changes", components.collect())])
    }

    /// Writes `<component>.diff.txt` and `.diff.json`, which have the calls after and the change of each path.
    pub fn write_profiles(
        &self,
        settings: &Settings,
        names: &OutputNames,
    ) -> Vec<Result<PathBuf, Error>> {
        let signed = |side, it: Amount| {
            if side == 0 {
                Amount { own: -it.own, total: -it.total, ..Amount::default() }
            } else {
                it
            }
        };
        let tables = self.components.iter().filter_map(|changes| {
            let (labels, both) = self.overlay(&changes.name, signed)?;
            let summary = format!("Change of {} since the earlier run", changes.name);
            let description = Description::new(&changes.name, &summary, changes.unit)
                .stem(&changes.name.replace('/', "_"))
                .rules(Rules::SUM);
            Some(Table::new(description, both.rows(&labels, 0).collect()))
        });
        tables.flat_map(|table| profile::write_alone(&table, "diff.", settings, names)).collect()
    }
}
