//! The parser, with the productions for names. They follow the ABI's grammar.

use super::Piece::{List, Number, Text};
use super::{Id, MAX_NESTING, Node, Piece, operators};

/// Each abbreviation with its name, that of its constructors, and what it stands for.
const ABBREVIATIONS: [(&str, &str, &str, &str); 6] = [
    ("Sa", "std::allocator", "allocator", "std::allocator"),
    ("Sb", "std::basic_string", "basic_string", "std::basic_string"),
    (
        "Ss",
        "std::string",
        "basic_string",
        "std::basic_string<char, std::char_traits<char>, std::allocator<char> >",
    ),
    ("Si", "std::istream", "basic_istream", "std::basic_istream<char, std::char_traits<char> >"),
    ("So", "std::ostream", "basic_ostream", "std::basic_ostream<char, std::char_traits<char> >"),
    ("Sd", "std::iostream", "basic_iostream", "std::basic_iostream<char, std::char_traits<char> >"),
];

type Production<'a> = fn(&mut Parser<'a>) -> Option<Id>;

#[derive(Default)]
pub struct Parser<'a> {
    pub rest: &'a str,
    pub nodes: Vec<Node<'a>>,
    pub substitutions: Vec<Id>,
    /// A constructor is named after the last identifier outside template arguments.
    last_identifier: &'a str,
    depth: u32,
    /// Template arguments that follow the type of a conversion belong to the operator.
    pub is_in_conversion: bool,
    pub has_old_dependent_names: bool,
}

/// The nodes of what follows `_Z`, and their root.
pub fn symbol(rest: &str, has_old_dependent_names: bool) -> Option<(Vec<Node<'_>>, Id)> {
    let nodes = Vec::with_capacity(rest.len().min(1024) / 4);
    let mut parser = Parser { rest, nodes, has_old_dependent_names, ..Parser::default() };
    let root = parser.encoding()?;
    parser.rest.is_empty().then_some((parser.nodes, root))
}

impl<'a> Parser<'a> {
    /// The byte so far ahead, or 0 past the end.
    pub fn peek(&self, ahead: usize) -> u8 {
        self.rest.as_bytes().get(ahead).copied().unwrap_or(0)
    }

    pub fn eat(&mut self, start: &str) -> bool {
        self.rest.strip_prefix(start).map(|rest| self.rest = rest).is_some()
    }

    pub fn expect(&mut self, start: &str) -> Option<()> {
        self.eat(start).then_some(())
    }

    pub fn take(&mut self, bytes: usize) -> Option<&'a str> {
        let taken;
        (taken, self.rest) = self.rest.split_at_checked(bytes)?;
        Some(taken)
    }

    pub fn take_while(&mut self, is_wanted: fn(&u8) -> bool) -> &'a str {
        self.take(self.rest.bytes().take_while(is_wanted).count()).unwrap_or_default()
    }

    pub fn add(&mut self, node: Node<'a>) -> Id {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    pub fn phrase<const N: usize>(&mut self, pieces: [Piece<'a>; N]) -> Option<Id> {
        Some(self.add(Node::Phrase(pieces.into())))
    }

    /// Every cycle of the grammar passes through this.
    pub fn deeper<T>(&mut self, production: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.depth = Some(self.depth + 1).filter(|&depth| depth <= MAX_NESTING)?;
        let parsed = production(self)?;
        self.depth -= 1;
        Some(parsed)
    }

    pub fn list_until(&mut self, end: &str, item: Production<'a>) -> Option<Vec<Id>> {
        let mut items = Vec::new();
        while !self.eat(end) {
            items.push(item(self)?);
        }
        Some(items)
    }

    /// `_` is 0, and `N_` is N + 1.
    pub fn index(&mut self, radix: u32) -> Option<usize> {
        let digits = self.take_while(u8::is_ascii_alphanumeric);
        self.expect("_")?;
        match digits {
            "" => Some(0),
            _ => Some(u32::from_str_radix(digits, radix).ok()? as usize + 1),
        }
    }

    pub fn identifier(&mut self) -> Option<&'a str> {
        let length = self.take_while(u8::is_ascii_digit).parse().ok()?;
        self.take(length).filter(|name| !name.is_empty())
    }

    pub fn encoding(&mut self) -> Option<Id> {
        self.deeper(|this| {
            if matches!(this.peek(0), b'T' | b'G') {
                return this.special_name();
            }
            let (name, qualifiers) = this.name()?;
            if matches!(this.peek(0), 0 | b'E') {
                return Some(name);
            }
            if this.eat("Ua9enable_if") {
                this.template_arguments()?;
            }
            let result = if this.has_result(name) { Some(this.type_()?) } else { None };
            let parameters = this.parameters()?;
            if this.eat("Q") {
                this.expression()?;
            }
            let type_ = this.add(Node::FunctionType { result, parameters, qualifiers });
            Some(this.add(Node::Function(name, type_)))
        })
    }

    /// Only function templates have their result in the symbol, unless their name tells it.
    fn has_result(&self, mut name: Id) -> bool {
        let mut is_template = false;
        loop {
            name = match self.nodes[name] {
                Node::Template(inner, _) if !std::mem::replace(&mut is_template, true) => inner,
                Node::Local(_, inner) | Node::Nested(_, inner) | Node::Tagged(inner, _) => inner,
                Node::Structor { .. } | Node::Conversion(_) => return false,
                _ => return is_template,
            };
        }
    }

    fn call_offset(&mut self) -> Option<()> {
        let numbers = if self.take(1)? == "v" { 2 } else { 1 };
        (0..numbers).try_for_each(|_| {
            self.take_while(|&byte| byte == b'n' || byte.is_ascii_digit());
            self.expect("_")
        })
    }

    /// Those that are code. Tables and guard variables are never named in a profile.
    fn special_name(&mut self) -> Option<Id> {
        let (code, text, offsets) = [
            ("Tc", "covariant return thunk to ", 2),
            ("TH", "TLS init function for ", 0),
            ("TW", "TLS wrapper function for ", 0),
            ("GTt", "transaction clone for ", 0),
            ("GTn", "non-transaction clone for ", 0),
            ("GA", "hidden alias for ", 0),
            ("Th", "non-virtual thunk to ", 1),
            ("Tv", "virtual thunk to ", 1),
        ]
        .into_iter()
        .find(|(code, ..)| self.rest.starts_with(code))?;
        // The letter of a single offset is the last of the code.
        self.take(code.len() - usize::from(offsets == 1))?;
        (0..offsets).try_for_each(|_| self.call_offset())?;
        let function = self.encoding()?;
        Some(self.add(Node::Special(text, function)))
    }

    /// With the qualifiers of a method.
    pub fn name(&mut self) -> Option<(Id, Vec<Piece<'a>>)> {
        if self.eat("N") {
            self.eat("H");
            let mut qualifiers = Vec::from_iter(self.qualifiers().into_iter().map(Text));
            qualifiers.extend(self.reference_qualifier(""));
            return Some((self.prefix(true)?, qualifiers));
        }
        if self.eat("Z") {
            return self.local_name();
        }
        let is_substitution = self.peek(0) == b'S' && self.peek(1) != b't';
        let name = if is_substitution {
            self.substitution()?
        } else {
            let scope = self.eat("St").then(|| self.add(Node::Name("std")));
            self.name_in(scope)?
        };
        if self.peek(0) == b'I' && !is_substitution {
            self.substitutions.push(name);
        }
        Some((self.with_arguments(name)?, Vec::new()))
    }

    /// The components of a nested name, with its end.
    pub fn prefix(&mut self, is_substitutable: bool) -> Option<Id> {
        let mut prefix = None;
        while !self.eat("E") {
            let start = (self.peek(0), self.peek(1));
            prefix = Some(match start {
                (b'M', _) => self.take(1).and(prefix)?,
                (b'S', b't') => self.take(2).map(|_| self.add(Node::Name("std")))?,
                (b'S', _) => self.substitution()?,
                (b'D', b'T' | b't') => self.type_()?,
                (b'T', _) => self.template_parameter()?,
                (b'I', _) => self.with_arguments(prefix?)?,
                _ => self.name_in(prefix)?,
            });
            let is_known = matches!(start, (b'M' | b'S', _) | (b'D', b'T' | b't'));
            if is_substitutable && !is_known && self.peek(0) != b'E' {
                self.substitutions.extend(prefix);
            }
        }
        prefix
    }

    fn local_name(&mut self) -> Option<(Id, Vec<Piece<'a>>)> {
        let mut scope = self.encoding()?;
        self.expect("E")?;
        if self.eat("d") {
            let number = self.index(10)? + 1;
            let argument = self.phrase([Text("{default arg#"), Number(number), Text("}")])?;
            scope = self.add(Node::Local(scope, argument));
        }
        let (name, qualifiers) = self.deeper(Self::name)?;
        self.discriminator();
        Some((self.add(Node::Local(scope, name)), qualifiers))
    }

    fn discriminator(&mut self) {
        if self.eat("__") {
            self.take_while(u8::is_ascii_digit);
            self.eat("_");
        } else if self.peek(0) == b'_' && self.peek(1).is_ascii_digit() {
            self.take(2);
        }
    }

    /// An unqualified name, as a member of `scope`.
    pub fn name_in(&mut self, scope: Option<Id>) -> Option<Id> {
        // The module of a name, and the mark of a friend, are not shown.
        while self.eat("W") {
            self.eat("P");
            let module = Node::Name(self.identifier()?);
            let module = self.add(module);
            self.substitutions.push(module);
        }
        self.eat("F");
        let mut name = self.unqualified_name()?;
        while self.eat("B") {
            let tagged = Node::Tagged(name, self.identifier()?);
            name = self.add(tagged);
        }
        Some(scope.map_or(name, |scope| self.add(Node::Nested(scope, name))))
    }

    fn unqualified_name(&mut self) -> Option<Id> {
        let is_internal = self.eat("L");
        let node = if self.peek(0).is_ascii_digit() {
            let name = self.identifier()?;
            let is_anonymous = name.starts_with("_GLOBAL__N");
            self.last_identifier = if is_anonymous { "(anonymous namespace)" } else { name };
            if is_internal {
                self.discriminator();
            }
            Node::Name(self.last_identifier)
        } else if self.eat("CI") {
            self.take(1).and_then(|_| self.type_())?;
            Node::Structor { class: self.last_identifier, is_destructor: false }
        } else if matches!((self.peek(0), self.peek(1)), (b'C' | b'D', b'0'..=b'5')) {
            let is_destructor = self.take(2)?.starts_with('D');
            Node::Structor { class: self.last_identifier, is_destructor }
        } else if self.eat("Ut") {
            Node::Phrase(vec![Text("{unnamed type#"), Number(self.index(10)? + 1), Text("}")])
        } else if self.eat("Ul") {
            let mut head = Vec::new();
            while self.is_at_declaration() {
                head.push(self.parameter_declaration()?);
            }
            let parameters = self.parameters()?;
            self.expect("E")?;
            Node::Lambda { head, parameters, number: self.index(10)? + 1 }
        } else if self.eat("cv") {
            let outer = std::mem::replace(&mut self.is_in_conversion, true);
            let target = self.type_()?;
            self.is_in_conversion = outer;
            Node::Conversion(target)
        } else if self.eat("li") {
            Node::Phrase(vec![Text("operator\"\""), Text(self.identifier()?)])
        } else {
            self.eat("on");
            let (sign, _) = operators::operator(self.take(2)?)?;
            let blank = if sign.starts_with(char::is_alphabetic) { " " } else { "" };
            Node::Phrase(vec![Text("operator"), Text(blank), Text(sign.trim_end())])
        };
        Some(self.add(node))
    }

    pub fn substitution(&mut self) -> Option<Id> {
        let Some((_, short, class, long)) = ABBREVIATIONS.into_iter().find(|it| self.eat(it.0))
        else {
            let index = self.expect("S").and_then(|()| self.index(36))?;
            return self.substitutions.get(index).copied();
        };
        self.last_identifier = class;
        let is_before_structor = matches!((self.peek(0), self.peek(1)), (b'C' | b'D', b'0'..=b'5'));
        Some(self.add(Node::Builtin(if is_before_structor { long } else { short })))
    }

    /// The name, with the template arguments that follow it if there are any.
    pub fn with_arguments(&mut self, name: Id) -> Option<Id> {
        if self.peek(0) != b'I' {
            return Some(name);
        }
        let template = Node::Template(name, self.template_arguments()?);
        Some(self.add(template))
    }

    fn template_arguments(&mut self) -> Option<Vec<Id>> {
        let outer = (self.last_identifier, std::mem::take(&mut self.is_in_conversion));
        let mut arguments = self.take(1).map(|_| Vec::new())?;
        while !self.eat("E") {
            if self.eat("Q") {
                self.expression()?;
            } else {
                arguments.push(self.template_argument()?);
            }
        }
        (self.last_identifier, self.is_in_conversion) = outer;
        Some(arguments)
    }

    pub fn template_argument(&mut self) -> Option<Id> {
        if self.is_at_declaration() {
            self.parameter_declaration()?;
        }
        match self.peek(0) {
            b'X' => {
                let expression = self.take(1).and_then(|_| self.expression())?;
                self.expect("E").and(Some(expression))
            }
            b'L' => self.expression(),
            b'I' | b'J' => self.deeper(|this| {
                let pack = Node::Pack(this.template_arguments()?);
                Some(this.add(pack))
            }),
            _ => self.type_(),
        }
    }

    fn is_at_declaration(&self) -> bool {
        self.peek(0) == b'T' && b"ykntp".contains(&self.peek(1))
    }

    /// The kind of a template parameter.
    fn parameter_declaration(&mut self) -> Option<Id> {
        self.deeper(|this| match this.take(2)? {
            "Ty" => this.phrase([Text("typename")]),
            "Tk" => Some(this.name()?.0),
            "Tn" => this.type_(),
            "Tt" => {
                let head = this.list_until("E", Self::parameter_declaration)?;
                this.phrase([Text("template<"), List(head), Text("> class")])
            }
            "Tp" => {
                let element = this.parameter_declaration()?;
                this.phrase([Piece::Node(element), Text("...")])
            }
            _ => None,
        })
    }
}
