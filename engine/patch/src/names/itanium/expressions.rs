//! The productions for expressions, which occur in template arguments and in `decltype`.

use super::Piece::{List, Number, Operand, Text};
use super::operators::operator;
use super::parse::Parser;
use super::{Id, Node, Piece};

impl<'a> Parser<'a> {
    pub fn expression(&mut self) -> Option<Id> {
        self.deeper(|this| match (this.peek(0), this.peek(1), this.peek(2)) {
            (b'L', ..) => this.literal(),
            (b'T', ..) => this.template_parameter(),
            (b'f', b'p', _) | (b'f', b'L', b'0'..=b'9') => this.function_parameter(),
            (b'0'..=b'9', ..) | (b'o' | b'd', b'n', _) => this.unresolved_name(None),
            (b's', b'r', _) => this.dependent_name(),
            (b'u', b'0'..=b'9', _) => {
                let name = this.take(1).and_then(|_| this.identifier())?;
                let arguments = this.list_until("E", Self::template_argument)?;
                this.phrase([Text(name), Text("("), List(arguments), Text(")")])
            }
            _ => {
                let node = this.operation()?;
                Some(this.add(node))
            }
        })
    }

    fn literal(&mut self) -> Option<Id> {
        self.expect("L")?;
        if self.eat("_Z") || self.eat("Z") {
            let entity = self.encoding()?;
            return self.expect("E").and(Some(entity));
        }
        let type_ = self.type_()?;
        let sign = Text(if self.eat("n") { "-" } else { "" });
        let value = self.take_while(|&byte| byte != b'E');
        self.expect("E")?;
        let (before, after) = match (&self.nodes[type_], value) {
            (_, "") => return Some(type_),
            (Node::Builtin("bool"), "0") => return self.phrase([Text("false")]),
            (Node::Builtin("bool"), "1") => return self.phrase([Text("true")]),
            (Node::Builtin("int"), _) => (None, ""),
            (Node::Builtin("unsigned int"), _) => (None, "u"),
            (Node::Builtin("long"), _) => (None, "l"),
            (Node::Builtin("unsigned long"), _) => (None, "ul"),
            (Node::Builtin("long long"), _) => (None, "ll"),
            (Node::Builtin("unsigned long long"), _) => (None, "ull"),
            (Node::Builtin("float" | "double" | "long double" | "__float128"), _) => {
                (Some(")["), "]")
            }
            _ => (Some(")"), ""),
        };
        let cast = before.into_iter().flat_map(|end| [Text("("), Piece::Node(type_), Text(end)]);
        Some(self.add(Node::Phrase(cast.chain([sign, Text(value), Text(after)]).collect())))
    }

    fn function_parameter(&mut self) -> Option<Id> {
        if self.eat("fpT") {
            return Some(self.add(Node::Name("this")));
        }
        self.take_while(|&byte| byte != b'p');
        self.expect("p")?;
        self.qualifiers();
        let number = Number(self.index(10)? + 1);
        Some(self.add(Node::Primary(vec![Text("{parm#"), number, Text("}")])))
    }

    fn unresolved_name(&mut self, scope: Option<Id>) -> Option<Id> {
        if self.eat("dn") {
            let is_named = self.peek(0).is_ascii_digit();
            let class = if is_named { self.expression()? } else { self.type_()? };
            return self.phrase([Text("~"), Piece::Node(class)]);
        }
        let name = self.name_in(scope)?;
        self.with_arguments(name)
    }

    /// `A::x` is `sr1AE1x`, or in the older form `sr1A1x`, where `A` can be substituted later.
    fn dependent_name(&mut self) -> Option<Id> {
        self.expect("sr")?;
        let has_levels = !self.has_old_dependent_names && self.peek(0).is_ascii_digit();
        let scope = if has_levels { self.prefix(false)? } else { self.type_()? };
        self.unresolved_name(Some(scope))
    }

    /// A function that is called, or a method whose address is taken, is shown by its name alone.
    fn name_of_function(&self, operand: Id, is_called: bool) -> Id {
        let Node::Function(name, type_) = self.nodes[operand] else { return operand };
        let is_plain_member = matches!(self.nodes[name], Node::Nested(..))
            && matches!(&self.nodes[type_], Node::FunctionType { qualifiers, .. } if qualifiers.is_empty());
        if is_called || is_plain_member { name } else { operand }
    }

    fn operand(&mut self) -> Option<Piece<'a>> {
        self.expression().map(Operand)
    }

    fn arguments(&mut self, end: &str) -> Option<Piece<'a>> {
        self.list_until(end, Self::expression).map(List)
    }

    fn operation(&mut self) -> Option<Node<'a>> {
        let code = self.take(2)?;
        Some(Node::Phrase(match code {
            "sp" => return self.expression().map(Node::Expansion),
            "sZ" => return self.expression().map(Node::PackSize),
            "sP" => {
                let elements = self.list_until("E", Self::template_argument)?;
                vec![Text("sizeof...("), List(elements), Text(")")]
            }
            "il" | "tl" => {
                let type_ = if code == "tl" { vec![self.type_()?] } else { Vec::new() };
                let pieces = vec![List(type_), Text("{"), self.arguments("E")?, Text("}")];
                return Some(Node::Primary(pieces));
            }
            "di" => vec![Text("."), Text(self.identifier()?), Text("="), self.operand()?],
            "dx" => vec![Text("["), Piece::Node(self.expression()?), Text("]="), self.operand()?],
            "gs" => vec![Text("::"), Piece::Node(self.expression()?)],
            "tr" => vec![Text("throw")],
            "st" => vec![Text("sizeof ("), Piece::Node(self.type_()?), Text(")")],
            "at" => vec![Text("alignof ("), Piece::Node(self.type_()?), Text(")")],
            "ti" => vec![Text("typeid ("), Piece::Node(self.type_()?), Text(")")],
            "te" => vec![Text("typeid ("), Piece::Node(self.expression()?), Text(")")],
            "nx" => vec![Text("noexcept("), Piece::Node(self.expression()?), Text(")")],
            "cl" => {
                let callee = self.expression()?;
                let callee = Operand(self.name_of_function(callee, true));
                vec![callee, Text("("), self.arguments("E")?, Text(")")]
            }
            "ad" => {
                let operand = self.expression()?;
                vec![Text("&"), Operand(self.name_of_function(operand, false))]
            }
            "ix" => vec![self.operand()?, Text("["), Piece::Node(self.expression()?), Text("]")],
            "qu" => vec![self.operand()?, Text("?"), self.operand()?, Text(" : "), self.operand()?],
            // It would end a list of template arguments.
            "gt" => vec![Text("("), self.operand()?, Text(">"), self.operand()?, Text(")")],
            "cv" | "dc" | "sc" | "cc" | "rc" => self.cast(code)?,
            "nw" | "na" => self.new_expression()?,
            "fl" | "fr" | "fL" | "fR" => self.fold(code)?,
            "rq" | "rQ" => self.requirements(code == "rQ")?,
            _ => match operator(code)? {
                (sign @ ("++" | "--"), _) if !self.eat("_") => vec![self.operand()?, Text(sign)],
                (sign, 1) => vec![Text(sign), self.operand()?],
                (sign, _) => vec![self.operand()?, Text(sign), self.operand()?],
            },
        }))
    }

    fn cast(&mut self, code: &str) -> Option<Vec<Piece<'a>>> {
        let type_ = Piece::Node(self.type_()?);
        let keyword = match code {
            "dc" => "dynamic_cast<",
            "sc" => "static_cast<",
            "cc" => "const_cast<",
            "rc" => "reinterpret_cast<",
            _ if self.eat("_") => {
                return Some(vec![Text("("), type_, Text(")("), self.arguments("E")?, Text(")")]);
            }
            _ => return Some(vec![Text("("), type_, Text(")"), self.operand()?]),
        };
        Some(vec![Text(keyword), type_, Text(">("), Piece::Node(self.expression()?), Text(")")])
    }

    fn new_expression(&mut self) -> Option<Vec<Piece<'a>>> {
        let mut pieces = vec![Text("new ")];
        if !self.eat("_") {
            pieces.extend([Text("("), self.arguments("_")?, Text(") ")]);
        }
        pieces.push(Piece::Node(self.type_()?));
        if self.eat("pi") {
            pieces.extend([Text("("), self.arguments("E")?, Text(")")]);
        } else if !self.eat("E") {
            pieces.push(self.operand()?);
        }
        Some(pieces)
    }

    fn fold(&mut self, code: &str) -> Option<Vec<Piece<'a>>> {
        let (sign, _) = operator(self.take(2)?)?;
        let mut pieces = vec![Text("(")];
        if code != "fl" {
            pieces.extend([self.operand()?, Text(sign)]);
        }
        pieces.push(Text("..."));
        if code != "fr" {
            pieces.extend([Text(sign), self.operand()?]);
        }
        pieces.push(Text(")"));
        Some(pieces)
    }

    /// They are parsed for their substitutions, and not shown.
    fn requirements(&mut self, has_parameters: bool) -> Option<Vec<Piece<'a>>> {
        if has_parameters {
            self.list_until("_", Self::type_)?;
        }
        self.list_until("E", |this| match this.take(1)? {
            "T" => this.type_(),
            "Q" => this.expression(),
            "X" => {
                let expression = this.expression()?;
                this.eat("N");
                if this.eat("R") { Some(this.name()?.0) } else { Some(expression) }
            }
            _ => None,
        })?;
        Some(vec![Text("requires {...}")])
    }
}
