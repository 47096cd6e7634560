//! The operators of C++, by their codes.

/// The sign of an operator, and the number of its operands.
pub fn operator(code: &str) -> Option<(&'static str, u8)> {
    OPERATORS.iter().find(|it| it.0 == code).map(|&(_, sign, operands)| (sign, operands))
}

/// Each code with its sign and the number of its operands.
#[rustfmt::skip]
pub const OPERATORS: &[(&str, &str, u8)] = &[
    ("nw", "new", 3), ("na", "new[]", 3), ("dl", "delete ", 1), ("da", "delete[] ", 1),
    ("ps", "+", 1), ("ng", "-", 1), ("ad", "&", 1), ("de", "*", 1), ("co", "~", 1), ("nt", "!", 1),
    ("pp", "++", 1), ("mm", "--", 1), ("aw", "co_await ", 1), ("tw", "throw ", 1),
    ("sz", "sizeof ", 1), ("az", "alignof ", 1),
    ("pl", "+", 2), ("mi", "-", 2), ("ml", "*", 2), ("dv", "/", 2), ("rm", "%", 2),
    ("an", "&", 2), ("or", "|", 2), ("eo", "^", 2), ("ls", "<<", 2), ("rs", ">>", 2),
    ("aS", "=", 2), ("pL", "+=", 2), ("mI", "-=", 2), ("mL", "*=", 2), ("dV", "/=", 2),
    ("rM", "%=", 2), ("aN", "&=", 2), ("oR", "|=", 2), ("eO", "^=", 2), ("lS", "<<=", 2),
    ("rS", ">>=", 2), ("eq", "==", 2), ("ne", "!=", 2), ("lt", "<", 2), ("gt", ">", 2),
    ("le", "<=", 2), ("ge", ">=", 2), ("ss", "<=>", 2), ("aa", "&&", 2), ("oo", "||", 2),
    ("cm", ",", 2), ("pm", "->*", 2), ("pt", "->", 2), ("dt", ".", 2), ("ds", ".*", 2),
    ("cl", "()", 2), ("ix", "[]", 2), ("qu", "?", 3),
];
