//! A [`Description`] as one text, by which a program tells the collector of a component of its own.

use crate::description::{Column, Description, Quantity, Rules, Unit};
use crate::formula::Formula;

const FIELD: &str = "\u{1f}";
const LINE: &str = "\u{1e}";
const OPERAND: &str = "operand";

impl Description {
    /// The text that [`Description::from_declaration`] reads. Recordings hold it, so its layout is fixed.
    #[doc(hidden)]
    pub fn to_declaration(&self) -> String {
        let clean = |text: &str| text.replace(FIELD, " ").replace(LINE, " ");
        let line = |fields: &[&str]| Vec::from_iter(fields.iter().map(|it| clean(it))).join(FIELD);
        let column = |column: &Column| {
            let (quantity, places) = column.quantity.to_parts();
            let places = Vec::from_iter(places.iter().map(usize::to_string)).join(" ");
            let caveat = column.caveat.as_deref().unwrap_or_default();
            let formula = column.formula.as_ref().map(Formula::to_string).unwrap_or_default();
            let role = if column.is_operand { OPERAND } else { "" };
            line(&[&column.name, column.unit.name(), quantity, &places, caveat, &formula, role])
        };
        let rules = Vec::from_iter(self.rules.names()).join(" ");
        let scope = if self.is_shared { "shared" } else { "thread" };
        let first = line(&[&self.name, &self.stem, &self.summary, &rules, scope]);
        Vec::from_iter([first].into_iter().chain(self.columns.iter().map(column))).join(LINE)
    }

    /// `None` if the text is no declaration.
    #[doc(hidden)]
    pub fn from_declaration(text: &str) -> Option<Self> {
        fn fields<const N: usize>(line: &str) -> Option<[&str; N]> {
            Vec::from_iter(line.split(FIELD)).try_into().ok()
        }
        let column = |line| {
            let [name, unit, quantity, places, caveat, formula, role] = fields(line)?;
            let places = places.split_whitespace().map(|it| it.parse::<u8>().ok().map(usize::from));
            let quantity = Quantity::from_parts(quantity, &places.collect::<Option<Vec<_>>>()?)?;
            let caveat = (!caveat.is_empty()).then(|| caveat.into());
            let (formula, is_operand) = (Formula::from_stored(formula), role == OPERAND);
            let plain = Column::new(name, Unit::from_name(unit)?, quantity);
            Some(Column { caveat, formula, is_operand, ..plain })
        };
        let mut lines = text.split(LINE);
        let [name, stem, summary, rules, scope] = fields(lines.next()?)?;
        let columns = lines.map(column).collect::<Option<Vec<_>>>()?;
        Some(Self {
            stem: stem.into(),
            is_shared: scope == "shared",
            rules: Rules::from_names(&Vec::from_iter(rules.split(' ').map(str::to_owned))),
            columns,
            ..Self::new(name, summary, Unit::Count)
        })
        .filter(Self::is_valid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_declaration_gives_back_its_description() {
        let columns = [
            Column::new("cells", Unit::Count, Quantity::Change(0)),
            Column::new("rate", Unit::PerSecond, Quantity::Ratio(0, 1)).caveat("rough"),
            Column::derived("twice", Unit::Count, Formula::from_stored("2 * cells").unwrap())
                .operand(),
        ];
        let description = Description::new("grid", "a\nb", Unit::Count)
            .shared()
            .rules(Rules::SUM)
            .columns(columns);
        assert_eq!(Description::from_declaration(&description.to_declaration()), Some(description));
        assert_eq!(Description::from_declaration("grid"), None);
    }
}
