//! Gives the formulas among some columns their values.

use crate::description::Column;
use crate::formula::{CLOCKS, Formula};

#[derive(Clone, Debug)]
struct Bound {
    column: usize,
    formula: Formula,
    /// For each operand that is there: its column, and what its value is divided by.
    sources: Vec<Option<(usize, f64)>>,
}

/// Formulas, with the places of their operands.
#[derive(Clone, Debug, Default)]
pub struct Evaluator(Vec<Bound>);

impl Evaluator {
    /// A formula may use any column without one, those that are only operands, and earlier formulas.
    pub fn new<'a>(columns: impl IntoIterator<Item = &'a Column>) -> Self {
        let columns = Vec::from_iter(columns);
        let find = |name: &str| columns.iter().position(|it| it.name == name);
        let bind = |(column, formula): (usize, &Formula)| {
            let sources = formula.operands().iter().map(|operand| match operand.is_time() {
                true => CLOCKS.into_iter().find_map(find).map(|place| (place, 1e9)),
                false => find(&operand.name).map(|place| (place, 1.0)),
            });
            Bound { column, formula: formula.clone(), sources: sources.collect() }
        };
        let formulas = (0..).zip(&columns).filter_map(|(at, it)| Some((at, it.formula.as_ref()?)));
        let mut all = Vec::from_iter(formulas.map(bind));
        all.sort_by_key(|it| !columns[it.column].is_operand);
        Self(all)
    }

    /// Whether no column has a formula.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `values` has one for each column, with NaN for what is not known.
    pub fn fill(&self, values: &mut [f64]) {
        self.0.iter().for_each(|bound| values[bound.column] = f64::NAN);
        for Bound { column, formula, sources } in &self.0 {
            values[*column] = formula.evaluate(|index| {
                sources[index].map_or(f64::NAN, |(place, size)| values[place] / size)
            });
        }
    }
}
