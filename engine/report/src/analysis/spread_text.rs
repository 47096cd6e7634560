//! The spread of functions in words.

use std::cmp::Reverse;
use std::fmt::{self, Formatter};

use rocsys_sort::DynSort;
use rocsys_text::{printable, shortened};

use super::spread::{Both, Spread, Spreads};
use crate::units::NAME_WIDTH;

const ROWS: usize = 5;

fn write_table(
    output: &mut Formatter<'_>,
    title: &str,
    mut rows: Vec<(&str, Spread)>,
    amount: &dyn Fn(u64) -> String,
) -> fmt::Result {
    rows.retain(|(_, spread)| spread.count > 1 && spread.max > 0);
    rows.dyn_sort_by_key(|(_, spread)| Reverse(spread.max));
    rows.truncate(ROWS);
    let Some(width) = rows.iter().map(|(_, it)| it.max_at.to_string().len().max(7)).max() else {
        return Ok(());
    };
    writeln!(
        output,
        "\n{:>10} {:>10} {:>10}  {:<width$}  {title}",
        "Min", "Mean", "Max", "Max in"
    )?;
    rows.into_iter().try_for_each(|(name, Spread { min, mean, max, max_at, .. })| {
        let [min, mean, max] = [min, mean as u64, max].map(amount);
        writeln!(
            output,
            "{min:>10} {mean:>10} {max:>10}  {max_at:<width$}  {}",
            shortened(&printable(name), NAME_WIDTH)
        )
    })
}

/// `measure` says what the functions' own amounts are.
pub fn write(
    output: &mut Formatter<'_>,
    measure: &str,
    functions: &[(&str, &Spreads)],
    amount: &dyn Fn(u64) -> String,
) -> fmt::Result {
    type Side = fn(&Spreads) -> Option<&Both>;
    let sides: [(&str, Side); 2] =
        [("ranks", |it| it.ranks.as_deref()), ("threads", |it| it.threads.as_deref())];
    sides.into_iter().try_for_each(|(among, side)| {
        // With one thread in each rank, the second table would repeat the first.
        let is_new = |it: &Spreads| {
            among == "ranks"
                || it
                    .ranks
                    .as_ref()
                    .zip(side(it))
                    .is_none_or(|(ranks, threads)| threads.own.count > ranks.own.count)
        };
        let rows = functions
            .iter()
            .filter(|(_, it)| is_new(it))
            .filter_map(|&(name, it)| Some((name, side(it)?.own)));
        write_table(output, &format!("Self {measure} across {among}"), rows.collect(), amount)
    })
}
