//! The productions for types.

use super::Piece::{List, Text};
use super::parse::Parser;
use super::{Id, Node, Piece};

fn builtin(first: u8, second: u8) -> Option<&'static str> {
    Some(match (first, second) {
        (b'v', _) => "void",
        (b'w', _) => "wchar_t",
        (b'b', _) => "bool",
        (b'c', _) => "char",
        (b'a', _) => "signed char",
        (b'h', _) => "unsigned char",
        (b's', _) => "short",
        (b't', _) => "unsigned short",
        (b'i', _) => "int",
        (b'j', _) => "unsigned int",
        (b'l', _) => "long",
        (b'm', _) => "unsigned long",
        (b'x', _) => "long long",
        (b'y', _) => "unsigned long long",
        (b'n', _) => "__int128",
        (b'o', _) => "unsigned __int128",
        (b'f', _) => "float",
        (b'd', _) => "double",
        (b'e', _) => "long double",
        (b'g', _) => "__float128",
        (b'z', _) => "...",
        (b'D', b'd') => "decimal64",
        (b'D', b'e') => "decimal128",
        (b'D', b'f') => "decimal32",
        (b'D', b'h') => "half",
        (b'D', b'i') => "char32_t",
        (b'D', b's') => "char16_t",
        (b'D', b'u') => "char8_t",
        (b'D', b'a') => "auto",
        (b'D', b'c') => "decltype(auto)",
        (b'D', b'n') => "decltype(nullptr)",
        _ => return None,
    })
}

impl<'a> Parser<'a> {
    pub fn type_(&mut self) -> Option<Id> {
        if let Some(name) = builtin(self.peek(0), self.peek(1)) {
            self.take(1 + usize::from(self.peek(0) == b'D'));
            return Some(self.add(Node::Builtin(name)));
        }
        if self.eat("DF") {
            let bits = self.take_while(u8::is_ascii_digit);
            return match self.take(1)? {
                "b" => self.phrase([Text("std::bfloat16_t")]),
                end => self.phrase([Text("_Float"), Text(bits), Text(end.trim_matches('_'))]),
            };
        }
        let id = if self.peek(0) == b'S' && self.peek(1) != b't' {
            let known = self.substitution()?;
            if self.peek(0) != b'I' {
                return Some(known);
            }
            self.deeper(|this| this.with_arguments(known))?
        } else {
            self.deeper(Self::new_type)?
        };
        self.substitutions.push(id);
        Some(id)
    }

    /// A type that later ones may refer to.
    fn new_type(&mut self) -> Option<Id> {
        let qualifiers = self.qualifiers();
        let node = match (self.peek(0), self.peek(1)) {
            (b'F', _) | (b'D', b'o' | b'O' | b'w' | b'x') => self.function_type(qualifiers)?,
            _ if !qualifiers.is_empty() => {
                let inner = self.type_()?;
                let qualify = |inner, qualifier| self.add(Node::Qualified(inner, qualifier));
                return Some(qualifiers.into_iter().fold(inner, qualify));
            }
            (b'N' | b'Z' | b'S' | b'L' | b'W' | b'0'..=b'9', _) | (b'U', b't' | b'l') => {
                return Some(self.name()?.0);
            }
            (b'T', b's' | b'u' | b'e') => return self.take(2).and_then(|_| Some(self.name()?.0)),
            (b'T', _) => {
                let parameter = self.template_parameter()?;
                if self.peek(0) != b'I' || self.is_in_conversion {
                    return Some(parameter);
                }
                self.substitutions.push(parameter);
                return self.with_arguments(parameter);
            }
            (b'D', _) => self.extended_type()?,
            _ => match self.take(1)? {
                "P" => Node::Pointer(self.type_()?),
                "R" => Node::Reference { target: self.type_()?, is_rvalue: false },
                "O" => Node::Reference { target: self.type_()?, is_rvalue: true },
                "C" => Node::Qualified(self.type_()?, " _Complex"),
                "G" => Node::Qualified(self.type_()?, " _Imaginary"),
                "M" => Node::MemberPointer { class: self.type_()?, member: self.type_()? },
                "A" => {
                    let length = if self.eat("_") { None } else { Some(self.length()?) };
                    Node::Array { length, element: self.type_()? }
                }
                "u" => return self.vendor_name(),
                "U" => {
                    let (qualifier, inner) = (self.vendor_name()?, self.type_()?);
                    Node::Phrase(vec![Piece::Node(inner), Text(" "), Piece::Node(qualifier)])
                }
                _ => return None,
            },
        };
        Some(self.add(node))
    }

    fn vendor_name(&mut self) -> Option<Id> {
        let name = Node::Name(self.identifier()?);
        let name = self.add(name);
        self.with_arguments(name)
    }

    /// Those that start with `D`.
    fn extended_type(&mut self) -> Option<Node<'a>> {
        let around = |before, inner, after| vec![Text(before), Piece::Node(inner), Text(after)];
        Some(Node::Phrase(match self.take(2)? {
            "Dp" => return self.type_().map(Node::Expansion),
            "DT" | "Dt" => {
                let expression = self.expression()?;
                self.expect("E").and(Some(around("decltype (", expression, ")")))?
            }
            "Dv" => {
                self.eat("_");
                let mut pieces = around(" __vector(", self.length()?, ")");
                pieces.insert(0, Piece::Node(self.type_()?));
                pieces
            }
            "DB" => around("_BitInt(", self.length()?, ")"),
            "DU" => around("unsigned _BitInt(", self.length()?, ")"),
            "Dk" => around("", self.name()?.0, " auto"),
            _ => return None,
        }))
    }

    /// A number or an expression, with the `_` after it.
    fn length(&mut self) -> Option<Id> {
        let length = match self.take_while(u8::is_ascii_digit) {
            "" => self.expression()?,
            digits => self.add(Node::Name(digits)),
        };
        self.expect("_").and(Some(length))
    }

    /// In the order in which they are printed.
    pub fn qualifiers(&mut self) -> Vec<&'static str> {
        let all = [("r", " restrict"), ("V", " volatile"), ("K", " const")];
        let mut found = Vec::from_iter(all.into_iter().filter(|it| self.eat(it.0)).map(|it| it.1));
        found.reverse();
        found
    }

    /// `end` must follow it.
    pub fn reference_qualifier(&mut self, end: &str) -> Option<Piece<'a>> {
        let text = match self.peek(0) {
            b'R' => " &",
            b'O' => " &&",
            _ => return None,
        };
        self.rest = self.rest.get(1..).filter(|rest| rest.starts_with(end))?;
        Some(Text(text))
    }

    fn function_type(&mut self, outer: Vec<&'static str>) -> Option<Node<'a>> {
        let mut qualifiers = Vec::new();
        while !self.eat("F") {
            match self.take(2)? {
                "Do" => qualifiers.push(Text(" noexcept")),
                "Dx" => qualifiers.push(Text(" transaction_safe")),
                "DO" => {
                    let condition = List(self.list_until("E", Self::expression)?);
                    qualifiers.extend([Text(" noexcept("), condition, Text(")")]);
                }
                "Dw" => {
                    let types = List(self.list_until("E", Self::type_)?);
                    qualifiers.extend([Text(" throw("), types, Text(")")]);
                }
                _ => return None,
            }
        }
        self.eat("Y");
        let (result, parameters) = (Some(self.type_()?), self.parameters()?);
        qualifiers.extend(outer.into_iter().map(Text).chain(self.reference_qualifier("E")));
        self.expect("E").and(Some(Node::FunctionType { result, parameters, qualifiers }))
    }

    pub fn parameters(&mut self) -> Option<Vec<Id>> {
        let mut types = Vec::new();
        while !matches!((self.peek(0), self.peek(1)), (0 | b'E' | b'Q', _) | (b'R' | b'O', b'E')) {
            types.push(self.type_()?);
        }
        match types[..] {
            [] => None,
            [only] if matches!(self.nodes[only], Node::Builtin("void")) => Some(Vec::new()),
            _ => Some(types),
        }
    }

    pub fn template_parameter(&mut self) -> Option<Id> {
        self.expect("T")?;
        // That of an enclosing template occurs only in constraints, which are not printed.
        if self.eat("L") {
            self.index(10)?;
        }
        let parameter = Node::TemplateParameter(self.index(10)?);
        Some(self.add(parameter))
    }
}
