//! Arithmetic over events, components and time.

mod parse;

use std::fmt::{self, Display, Formatter};
use std::ops::Range;

pub use self::parse::Error;

/// The operand that stands for the seconds in which the others were measured.
pub const TIME: &str = "time";
/// The column in which counters give the nanoseconds that their counts cover.
pub const ELAPSED: &str = "elapsed";
/// The columns that can stand for [`TIME`], with the best first.
pub const CLOCKS: [&str; 3] = [ELAPSED, "wall_clock", "sampling_cpu_clock"];

/// The most values that an evaluation holds at once.
const MAX_DEPTH: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Min,
    Max,
}

/// In postfix order, so that evaluating needs neither recursion nor the heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    /// The bits of a number.
    Number(u64),
    Operand(usize),
    Apply(Operator),
}

/// A name in a formula.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operand {
    /// Without any quotes.
    pub name: String,
    /// Its bytes in the text.
    span: Range<usize>,
}

impl Operand {
    /// Whether it is [`TIME`].
    pub fn is_time(&self) -> bool {
        self.name.eq_ignore_ascii_case(TIME)
    }
}

/// What takes the place of an operand.
pub enum Replacement {
    /// Another name.
    Name(String),
    /// The text of a formula.
    Formula(String),
}

/// An expression of numbers, names, `+ - * /`, parentheses, `min` and `max`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Formula {
    text: String,
    steps: Vec<Step>,
    operands: Vec<Operand>,
}

impl Formula {
    /// The longest text, also after other formulas have been put in.
    pub const MAX_BYTES: usize = 16 << 10;

    /// Reads a formula. Since names may hold `-` and `/`, the longest one that `is_known` is taken.
    pub fn parse(text: &str, is_known: &dyn Fn(&str) -> bool) -> Result<Self, Error> {
        parse::formula(text, is_known)
    }

    /// Reads the text of a formula that came from [`Formula::replaced`].
    pub fn from_stored(text: &str) -> Option<Self> {
        Self::parse(text, &|_| false).ok()
    }

    /// A name as a formula holds it.
    pub fn quoted(name: &str) -> String {
        format!("\"{}\"", name.replace('"', "\"\""))
    }

    /// Each use of a name, in order.
    pub fn operands(&self) -> &[Operand] {
        &self.operands
    }

    /// An error that points at an operand.
    pub fn error_at(&self, operand: &Operand, cause: String) -> Error {
        Error::new(&self.text, operand.span.start, cause)
    }

    /// With something else for each operand. The result means the same whatever names are known.
    pub fn replaced<E: From<Error>>(
        &self,
        mut replace: impl FnMut(&Operand) -> Result<Replacement, E>,
    ) -> Result<Self, E> {
        let (mut text, mut copied) = (String::new(), 0);
        for operand in &self.operands {
            text += &self.text[copied..operand.span.start];
            copied = operand.span.end;
            let is_apart = !self.text[copied..].starts_with(['-', '/']);
            text += &match replace(operand)? {
                Replacement::Name(name) if is_apart && parse::is_plain(&name) => name,
                Replacement::Name(name) => Self::quoted(&name),
                Replacement::Formula(inner) => format!("({inner})"),
            };
            if text.len() > Self::MAX_BYTES {
                let cause = "with the metrics that it uses, it is longer than 16 KiB; simplify it";
                return Err(self.error_at(operand, cause.into()).into());
            }
        }
        Ok(Self::parse(&(text + &self.text[copied..]), &|_| false)?)
    }

    /// `value_of` gets the index of an operand, and gives NaN for one that was not measured. The
    /// result is NaN then too, and where it divides by zero.
    pub fn evaluate(&self, value_of: impl Fn(usize) -> f64) -> f64 {
        let (mut stack, mut depth) = ([0.0; MAX_DEPTH], 0);
        for &step in &self.steps {
            let value = match step {
                Step::Number(bits) => f64::from_bits(bits),
                Step::Operand(index) => value_of(index),
                Step::Apply(operator) => {
                    depth -= 2;
                    let (left, right): (f64, f64) = (stack[depth], stack[depth + 1]);
                    match operator {
                        Operator::Add => left + right,
                        Operator::Subtract => left - right,
                        Operator::Multiply => left * right,
                        Operator::Divide => left / right,
                        Operator::Min => left.min(right),
                        Operator::Max => left.max(right),
                    }
                }
            };
            if !value.is_finite() {
                return f64::NAN;
            }
            stack[depth] = value;
            depth += 1;
        }
        stack[0]
    }

    /// Evaluates it for named values, with the nanoseconds of the best of [`CLOCKS`] for the time.
    pub fn evaluate_named(&self, value_of: impl Fn(&str) -> Option<f64>) -> Option<f64> {
        let value = self.evaluate(|index| {
            let value = match &self.operands[index] {
                time if time.is_time() => CLOCKS.into_iter().find_map(&value_of).map(|ns| ns / 1e9),
                operand => value_of(&operand.name),
            };
            value.unwrap_or(f64::NAN)
        });
        value.is_finite().then_some(value)
    }
}

impl Display for Formula {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.pad(self.text.trim())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VALUES: [(&str, f64); 7] = [
        ("a", 6.0),
        ("b", 2.0),
        ("page-faults", 10.0),
        ("cpu/event=0x3,umask=1/", 7.0),
        ("cpu/cycles/", 9.0),
        ("X.1:u", 0.0),
        ("wall_clock", 5e8),
    ];

    fn lookup(name: &str) -> Option<f64> {
        VALUES.iter().find(|it| it.0 == name).map(|it| it.1)
    }

    fn parsed(text: &str) -> Result<Formula, Error> {
        Formula::parse(text, &|name| lookup(name).is_some())
    }

    #[test]
    fn arithmetic_has_the_usual_order_and_names_may_hold_operators() {
        for (text, expected) in [
            ("a - b - 1", 3.0),
            ("a/b/3", 1.0),
            ("1 + a * -b", -11.0),
            ("(1 + a) * .5e1", 35.0),
            ("a-b", 4.0),
            ("page-faults-a", 4.0),
            ("page-faults/b", 5.0),
            ("cpu/event=0x3,umask=1/ + cpu/cycles//3", 10.0),
            ("MAX(\"a\", b) + min(X.1:u, 1e-3)", 6.0),
            ("a / Time", 12.0),
        ] {
            let formula = parsed(text).unwrap();
            assert_eq!(formula.evaluate_named(lookup), Some(expected), "{text}");
            let same = formula.replaced::<Error>(|it| Ok(Replacement::Name(it.name.clone())));
            let stored = Formula::from_stored(&same.unwrap().to_string()).unwrap();
            assert_eq!(stored.evaluate_named(lookup), Some(expected), "{stored}");
        }
    }

    #[test]
    fn what_is_unknown_or_divided_by_zero_has_no_value() {
        for text in ["max(0, unknown)", "0 * unknown", "a / X.1:u", "min(1, a / X.1:u)"] {
            assert_eq!(parsed(text).unwrap().evaluate_named(lookup), None, "{text}");
        }
    }

    #[test]
    fn a_mistake_has_its_position() {
        for (text, position, cause) in [
            ("a +", 4, "a number, a name or ( must follow"),
            ("é + (a", 1, "a number, a name or ( must follow"),
            ("\"é\" + (a", 9, "a ) is missing"),
            ("a b", 3, "an operator must come between two values"),
            ("a ^ 2", 3, "the operators are + - * /"),
            ("sqrt(a)", 1, "the functions are min and max"),
            ("min(a)", 6, "it takes two values"),
            ("\"a", 1, "the quote is not closed"),
            ("1e999", 1, "that is no number"),
        ] {
            let error = parsed(text).unwrap_err();
            assert!(error.position == position && error.cause.contains(cause), "{text}: {error}");
        }
    }

    #[test]
    fn depth_and_length_are_limited() {
        for text in ["(".repeat(9000), "-".repeat(9000) + "1", "1+2*(".repeat(40) + "1"] {
            assert!(parsed(&text).unwrap_err().cause.contains("nested"));
        }
        assert_eq!(parsed(&["a"; 8000].join("+")).unwrap().evaluate_named(lookup), Some(48000.0));
        assert!(parsed(&["a"; 9000].join("+")).unwrap_err().cause.contains("16 KiB"));
    }
}
