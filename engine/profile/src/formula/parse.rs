//! Reads formulas.

use rocsys_text::shortened;

use super::{Formula, MAX_DEPTH, Operand, Operator, Step, TIME};

/// Each level holds up to three values: those of a function, a sum and a product.
const MAX_NESTING: usize = MAX_DEPTH / 3 - 1;
/// A name that is tried with and without its endings has no more hyphens than this.
const MAX_HYPHENS: usize = 8;

/// A formula is wrong.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("in '{}', at character {position}: {cause}", shortened(.formula, 200))]
#[non_exhaustive]
pub struct Error {
    /// As it was given.
    pub formula: String,
    /// Of the mistake, counted from 1.
    pub position: usize,
    /// What is wrong there, and what to do.
    pub cause: String,
}

impl Error {
    /// For a mistake at this byte of the text.
    pub fn new(text: &str, offset: usize, cause: String) -> Self {
        Self { formula: text.into(), position: text[..offset].chars().count() + 1, cause }
    }
}

fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_.:".contains(character)
}

fn starts_name(character: char) -> bool {
    character.is_ascii_alphabetic() || character == '_'
}

pub fn is_plain(name: &str) -> bool {
    name.starts_with(starts_name) && name.chars().all(is_in_name)
}

fn run_of(text: &str, is_in: impl Fn(char) -> bool) -> usize {
    text.find(|it| !is_in(it)).unwrap_or(text.len())
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    is_known: &'a dyn Fn(&str) -> bool,
    steps: Vec<Step>,
    operands: Vec<Operand>,
}

impl<'a> Parser<'a> {
    fn rest(&mut self) -> &'a str {
        self.at = self.text.len() - self.text[self.at..].trim_start().len();
        &self.text[self.at..]
    }

    fn fail<T>(&self, cause: &str) -> Result<T, Error> {
        Err(Error::new(self.text, self.at, cause.into()))
    }

    fn takes(&mut self, symbol: char) -> bool {
        let is_there = self.rest().starts_with(symbol);
        self.at += usize::from(is_there);
        is_there
    }

    fn expect(&mut self, symbol: char, cause: &str) -> Result<(), Error> {
        if self.takes(symbol) { Ok(()) } else { self.fail(cause) }
    }

    fn chain(
        &mut self,
        operators: [(char, Operator); 2],
        part: impl Fn(&mut Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        part(self)?;
        while let Some((_, operator)) = operators.into_iter().find(|it| self.takes(it.0)) {
            part(self)?;
            self.steps.push(Step::Apply(operator));
        }
        Ok(())
    }

    fn sum(&mut self, depth: usize) -> Result<(), Error> {
        self.chain([('+', Operator::Add), ('-', Operator::Subtract)], |parser| {
            parser.chain([('*', Operator::Multiply), ('/', Operator::Divide)], |it| it.value(depth))
        })
    }

    fn value(&mut self, depth: usize) -> Result<(), Error> {
        if depth > MAX_NESTING {
            return self.fail("it is nested too deeply; simplify it");
        }
        if self.takes('-') {
            self.steps.push(Step::Number(0));
            self.value(depth + 1)?;
            self.steps.push(Step::Apply(Operator::Subtract));
            return Ok(());
        }
        if self.takes('(') {
            self.sum(depth + 1)?;
            return self.expect(')', "a ) is missing");
        }
        match self.rest().chars().next() {
            Some('"') => self.quoted_name(),
            Some('0'..='9' | '.') => self.number(),
            Some(first) if starts_name(first) => self.name_or_function(depth),
            _ => {
                self.fail("a number, a name or ( must follow; put a name with signs in \"quotes\"")
            }
        }
    }

    fn number(&mut self) -> Result<(), Error> {
        let rest = self.rest();
        let mut length = run_of(rest, is_in_name);
        if rest[..length].ends_with(['e', 'E']) && rest[length..].starts_with(['+', '-']) {
            length += 1 + run_of(&rest[length + 1..], is_in_name);
        }
        match rest[..length].parse().ok().filter(|it: &f64| it.is_finite()) {
            Some(number) => self.steps.push(Step::Number(number.to_bits())),
            None => return self.fail("that is no number; write one such as 64, 0.5 or 1e-6"),
        }
        self.at += length;
        Ok(())
    }

    fn add_operand(&mut self, name: String, length: usize) -> Result<(), Error> {
        self.steps.push(Step::Operand(self.operands.len()));
        self.operands.push(Operand { name, span: self.at..self.at + length });
        self.at += length;
        Ok(())
    }

    /// Within it, two quotes stand for one.
    fn quoted_name(&mut self) -> Result<(), Error> {
        let (rest, mut length) = (self.rest(), 0);
        while let Some(inside) = rest[length..].strip_prefix('"') {
            match inside.find('"') {
                Some(end) => length += end + 2,
                None => return self.fail("the quote is not closed"),
            }
        }
        self.add_operand(rest[1..length - 1].replace("\"\"", "\""), length)
    }

    fn name_or_function(&mut self, depth: usize) -> Result<(), Error> {
        let rest = self.rest();
        let (word, after) = rest.split_at(run_of(rest, is_in_name));
        if !after.trim_start().starts_with('(') {
            let name = &rest[..self.length_of_name(rest, word.len())];
            return self.add_operand(name.into(), name.len());
        }
        let operator = match word.to_ascii_lowercase().as_str() {
            "min" => Operator::Min,
            "max" => Operator::Max,
            _ => return self.fail("the functions are min and max; to multiply, write a *"),
        };
        self.at += word.len();
        self.takes('(');
        self.sum(depth + 1)?;
        self.expect(',', "it takes two values, with a comma between them")?;
        self.sum(depth + 1)?;
        self.steps.push(Step::Apply(operator));
        self.expect(')', "a ) is missing")
    }

    /// `rest` starts with a word of `first` bytes, which may go on as `page-faults` or `cpu/cycles/`.
    fn length_of_name(&self, rest: &str, first: usize) -> usize {
        let terms = rest[first..].strip_prefix('/').and_then(|it| it.split_once('/'));
        if let Some((terms, after)) = terms.filter(|it| !it.0.contains(char::is_whitespace)) {
            let length = first + terms.len() + 2;
            let modifiers = &after[..run_of(after, is_in_name)];
            if terms.contains('=') || (self.is_known)(&rest[..length]) {
                return length
                    + if ["u", "k", "uk"].contains(&modifiers) { modifiers.len() } else { 0 };
            }
        }
        let longer = |&end: &usize| {
            let more = rest[end..].strip_prefix('-').filter(|it| it.starts_with(starts_name))?;
            Some(end + 1 + run_of(more, is_in_name))
        };
        let ends = Vec::from_iter(std::iter::successors(Some(first), longer).take(MAX_HYPHENS));
        let is_known = |name: &str| name.eq_ignore_ascii_case(TIME) || (self.is_known)(name);
        match ends[..] {
            [.., last] if last > first => {
                ends.into_iter().rfind(|&end| is_known(&rest[..end])).unwrap_or(last)
            }
            _ => first,
        }
    }
}

pub fn formula(text: &str, is_known: &dyn Fn(&str) -> bool) -> Result<Formula, Error> {
    let mut parser = Parser { text, at: 0, is_known, steps: Vec::new(), operands: Vec::new() };
    if text.len() > Formula::MAX_BYTES {
        return parser.fail("it is longer than 16 KiB; shorten it");
    }
    parser.sum(0)?;
    match parser.rest().chars().next() {
        None => Ok(Formula { text: text.into(), steps: parser.steps, operands: parser.operands }),
        Some(')') => parser.fail("this ) closes nothing"),
        Some(next) if is_in_name(next) || "(\"".contains(next) => {
            parser.fail("an operator must come between two values")
        }
        Some(_) => {
            parser.fail("the operators are + - * /; put a name with other signs in \"quotes\"")
        }
    }
}
