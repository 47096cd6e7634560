//! Prints the nodes of a symbol.
//!
//! A declarator lies inside its type, as in `int (*)[3]`, so a type is printed in two halves.

use super::{Detail, Id, MAX_NESTING, Node, Piece};

/// Substitutions let a short symbol stand for an enormous name, which is cut here.
const MAX_NAME_BYTES: usize = 1 << 14;
/// Empty packs print nothing, so the work needs a limit of its own.
const MAX_STEPS: u32 = 1 << 18;

/// The arguments of the function templates that are being printed, innermost first.
#[derive(Clone, Copy, Default)]
struct Scope<'s> {
    arguments: &'s [Id],
    outer: Option<&'s Scope<'s>>,
    /// Within the parameters of a lambda: the kinds of its explicit template parameters.
    lambda_head: Option<&'s [Id]>,
    /// The element of a pack that an expansion has come to.
    element: Option<usize>,
}

struct Printer<'s> {
    nodes: &'s [Node<'s>],
    text: String,
    depth: u32,
    steps: u32,
}

pub fn symbol(nodes: &[Node<'_>], root: Id, detail: Detail) -> Option<String> {
    let (words, root) = match nodes[root] {
        Node::Special(words, function) => (words, function),
        _ => ("", root),
    };
    let mut printer = Printer { nodes, text: words.into(), depth: 0, steps: 0 };
    let printed = match (&nodes[root], detail) {
        (&Node::Function(name, _), Detail::Name) => printer.whole(name, Scope::default()),
        (&Node::Function(name, type_), _) => printer.function(name, type_, false, Scope::default()),
        _ => printer.whole(root, Scope::default()),
    };
    match printed {
        Some(()) => Some(printer.text),
        None => (printer.text.len() > MAX_NAME_BYTES).then(|| printer.text + "..."),
    }
}

impl<'s> Printer<'s> {
    fn put(&mut self, text: &str) -> Option<()> {
        self.text += text;
        (self.text.len() <= MAX_NAME_BYTES).then_some(())
    }

    fn deeper<T>(&mut self, print: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        (self.depth, self.steps) = (self.depth + 1, self.steps + 1);
        let is_allowed = self.depth <= MAX_NESTING && self.steps <= MAX_STEPS;
        let result = if is_allowed { print(self) } else { None };
        self.depth -= 1;
        result
    }

    /// What a node stands for, if it is a template parameter, and the scope of that.
    fn resolve<'t>(
        &self,
        mut id: Id,
        mut scope: Scope<'t>,
    ) -> Option<(&'s Node<'s>, Id, Scope<'t>)> {
        while let (&Node::TemplateParameter(index), None) = (&self.nodes[id], scope.lambda_head) {
            id = *scope.arguments.get(index)?;
            if let (Node::Pack(elements), Some(element)) = (&self.nodes[id], scope.element) {
                id = *elements.get(element)?;
            }
            scope = *scope.outer?;
        }
        Some((&self.nodes[id], id, scope))
    }

    /// The target of a pointer or a reference, and its sign. References to references collapse.
    fn indirection<'t>(
        &self,
        node: &Node<'_>,
        mut scope: Scope<'t>,
    ) -> Option<(Id, Scope<'t>, &'static str)> {
        let (mut target, mut is_rvalue) = match *node {
            Node::Pointer(target) => return Some((target, scope, "*")),
            Node::MemberPointer { member, .. } => return Some((member, scope, "::*")),
            Node::Reference { target, is_rvalue } => (target, is_rvalue),
            _ => return None,
        };
        while let (&Node::Reference { target: inner, is_rvalue: is_inner_rvalue }, _, outer) =
            self.resolve(target, scope)?
        {
            (target, is_rvalue, scope) = (inner, is_rvalue && is_inner_rvalue, outer);
        }
        Some((target, scope, if is_rvalue { "&&" } else { "&" }))
    }

    /// The type below any qualifiers.
    fn unqualified(&self, id: Id, scope: Scope<'_>) -> Option<&'s Node<'s>> {
        let (mut node, _, mut scope) = self.resolve(id, scope)?;
        while let &Node::Qualified(inner, _) = node {
            (node, _, scope) = self.resolve(inner, scope)?;
        }
        Some(node)
    }

    fn whole(&mut self, id: Id, scope: Scope<'_>) -> Option<()> {
        if self.left(id, scope)? {
            self.right(id, scope)?;
        }
        Some(())
    }

    /// Returns whether there is a right half.
    fn left(&mut self, id: Id, scope: Scope<'_>) -> Option<bool> {
        let (node, id, scope) = self.resolve(id, scope)?;
        self.deeper(|this| match *node {
            Node::Qualified(inner, qualifier) => {
                let has_right = this.left(inner, scope)?;
                let is_new = !this.text.ends_with(qualifier);
                this.put(if is_new { qualifier } else { "" }).and(Some(has_right))
            }
            Node::Pointer(_) | Node::Reference { .. } | Node::MemberPointer { .. } => {
                let (target, inner, sign) = this.indirection(node, scope)?;
                let has_right = this.left(target, inner)?;
                match this.unqualified(target, inner)? {
                    Node::Array { .. } => this.put(" (")?,
                    Node::FunctionType { .. } => this.put("(")?,
                    _ if sign == "::*" => this.put(" ")?,
                    _ => {}
                }
                if let Node::MemberPointer { class, .. } = *node {
                    this.whole(class, scope)?;
                }
                this.put(sign).and(Some(has_right))
            }
            Node::FunctionType { result, .. } => {
                if let Some(result) = result
                    && !this.left(result, scope)?
                {
                    this.put(" ")?;
                }
                Some(true)
            }
            Node::Array { element, .. } => this.left(element, scope).and(Some(true)),
            _ => this.undivided(id, scope).and(Some(false)),
        })
    }

    fn right(&mut self, id: Id, scope: Scope<'_>) -> Option<()> {
        let (node, _, scope) = self.resolve(id, scope)?;
        self.deeper(|this| match node {
            Node::Qualified(inner, _) => this.right(*inner, scope),
            Node::Pointer(_) | Node::Reference { .. } | Node::MemberPointer { .. } => {
                let (target, scope, _) = this.indirection(node, scope)?;
                if let Node::Array { .. } | Node::FunctionType { .. } =
                    this.unqualified(target, scope)?
                {
                    this.put(")")?;
                }
                this.right(target, scope)
            }
            Node::FunctionType { result, .. } => {
                this.parameters(node, scope)?;
                result.map_or(Some(()), |result| this.right(result, scope))
            }
            Node::Array { length, element } => {
                this.put(if this.text.ends_with(']') { "[" } else { " [" })?;
                this.list(length.as_slice(), scope)?;
                this.put("]")?;
                this.right(*element, scope)
            }
            _ => Some(()),
        })
    }

    fn parameters(&mut self, type_: &Node<'_>, scope: Scope<'_>) -> Option<()> {
        let Node::FunctionType { parameters, qualifiers, .. } = type_ else { return None };
        self.put("(")?;
        self.list(parameters, scope)?;
        self.put(")")?;
        self.pieces(qualifiers, scope)
    }

    fn function(&mut self, name: Id, type_: Id, has_result: bool, outer: Scope<'_>) -> Option<()> {
        let mut last = name;
        while let Node::Local(_, inner) = self.nodes[last] {
            last = inner;
        }
        let scope = match &self.nodes[last] {
            Node::Template(_, arguments) => {
                Scope { arguments, outer: Some(&outer), ..Scope::default() }
            }
            _ => outer,
        };
        if has_result {
            self.left(type_, scope)?;
        }
        self.whole(name, outer)?;
        if has_result {
            self.right(type_, scope)
        } else {
            self.parameters(&self.nodes[type_], scope)
        }
    }

    /// A node that has no right half.
    fn undivided(&mut self, id: Id, scope: Scope<'_>) -> Option<()> {
        match &self.nodes[id] {
            Node::Name(text) | Node::Builtin(text) => self.put(text),
            &Node::Nested(outer, inner) | &Node::Local(outer, inner) => {
                match self.nodes[outer] {
                    Node::Function(name, type_) => self.function(name, type_, false, scope)?,
                    _ => self.whole(outer, scope)?,
                }
                self.put("::")?;
                self.whole(inner, scope)
            }
            &Node::Tagged(name, tag) => {
                self.pieces(&[Piece::Node(name), Piece::Text("[abi:"), Piece::Text(tag)], scope)?;
                self.put("]")
            }
            Node::Template(name, arguments) => self.template(*name, arguments, scope),
            Node::Structor { class, is_destructor } => {
                self.put(if *is_destructor { "~" } else { "" })?;
                self.put(class)
            }
            Node::Conversion(target) => {
                self.put("operator ")?;
                self.whole(*target, scope)
            }
            Node::Lambda { head, parameters, number } => {
                self.lambda(head, parameters, Scope { lambda_head: Some(head), ..scope })?;
                self.put(&format!("#{number}}}"))
            }
            &Node::TemplateParameter(index) => self.lambda_parameter(index, scope.lambda_head?),
            &Node::Function(name, type_) => self.function(name, type_, true, scope),
            &Node::Special(words, function) => {
                self.pieces(&[Piece::Text(words), Piece::Node(function)], scope)
            }
            Node::Pack(elements) => self.list(elements, scope).map(drop),
            &Node::Expansion(pattern) => self.expansion(pattern, scope),
            &Node::PackSize(pattern) => {
                let size = self.pack_size(pattern, scope).unwrap_or(0);
                self.put(&size.to_string())
            }
            Node::Phrase(pieces) | Node::Primary(pieces) => self.pieces(pieces, scope),
            _ => None,
        }
    }

    fn template(&mut self, name: Id, arguments: &[Id], scope: Scope<'_>) -> Option<()> {
        // The type of a conversion refers to the arguments that follow it.
        match self.nodes[name] {
            Node::Nested(class, last) if matches!(self.nodes[last], Node::Conversion(_)) => {
                self.whole(class, scope)?;
                self.put("::")?;
                self.whole(last, Scope { arguments, outer: Some(&scope), ..Scope::default() })?;
            }
            _ => self.whole(name, scope)?,
        }
        self.put(if self.text.ends_with('<') { " <" } else { "<" })?;
        let ends_with_nothing = self.list(arguments, scope)?;
        self.put(if self.text.ends_with('>') && !ends_with_nothing { " >" } else { ">" })
    }

    fn lambda(&mut self, head: &[Id], parameters: &[Id], scope: Scope<'_>) -> Option<()> {
        self.put("{lambda")?;
        for (index, &kind) in head.iter().enumerate() {
            self.put(if index == 0 { "<" } else { ", " })?;
            self.whole(kind, scope)?;
            self.put(" ")?;
            self.lambda_parameter(index, head)?;
        }
        self.put(if head.is_empty() { "(" } else { ">(" })?;
        self.list(parameters, scope)?;
        self.put(")")
    }

    fn lambda_parameter(&mut self, index: usize, head: &[Id]) -> Option<()> {
        match index.checked_sub(head.len()) {
            None => self.put(&format!("$T{index}")),
            Some(_) => self.put(&format!("auto:{}", index + 1)),
        }
    }

    /// Returns whether the last item was an empty pack.
    fn list(&mut self, items: &[Id], scope: Scope<'_>) -> Option<bool> {
        let (start, mut is_empty) = (self.text.len(), false);
        for &item in items {
            is_empty = self.item(start, item, scope)?;
        }
        Some(is_empty)
    }

    /// Adds to the list that began at `start`. Returns whether the item was an empty pack.
    fn item(&mut self, start: usize, item: Id, scope: Scope<'_>) -> Option<bool> {
        let before = self.text.len();
        self.put(if before > start { ", " } else { "" })?;
        let after = self.text.len();
        self.whole(item, scope)?;
        let is_empty = self.text.len() == after;
        if is_empty {
            self.text.truncate(before);
        }
        Some(is_empty)
    }

    fn expansion(&mut self, pattern: Id, scope: Scope<'_>) -> Option<()> {
        let Some(size) = self.pack_size(pattern, scope) else {
            return self.pieces(&[Piece::Operand(pattern), Piece::Text("...")], scope);
        };
        let start = self.text.len();
        (0..size).try_for_each(|element| {
            self.item(start, pattern, Scope { element: Some(element), ..scope }).map(drop)
        })
    }

    /// The size of the first pack that a pattern names.
    fn pack_size(&mut self, pattern: Id, scope: Scope<'_>) -> Option<usize> {
        let children = match &self.nodes[pattern] {
            &Node::TemplateParameter(index) if scope.lambda_head.is_none() => {
                let argument = &self.nodes[*scope.arguments.get(index)?];
                return if let Node::Pack(elements) = argument {
                    Some(elements.len())
                } else {
                    None
                };
            }
            &Node::Nested(a, b) | &Node::MemberPointer { class: a, member: b } => vec![a, b],
            &Node::Qualified(inner, _)
            | &Node::Pointer(inner)
            | &Node::Reference { target: inner, .. } => vec![inner],
            Node::Template(name, arguments) => [&[*name], &arguments[..]].concat(),
            Node::Pack(elements) => elements.clone(),
            Node::Array { length, element } => [length.as_slice(), &[*element]].concat(),
            Node::FunctionType { result, parameters, .. } => {
                [result.as_slice(), parameters].concat()
            }
            Node::Phrase(pieces) | Node::Primary(pieces) => {
                let nodes = pieces.iter().flat_map(|piece| match piece {
                    Piece::Node(id) | Piece::Operand(id) => std::slice::from_ref(id),
                    Piece::List(items) => items,
                    Piece::Text(_) | Piece::Number(_) => &[],
                });
                nodes.copied().collect()
            }
            _ => return None,
        };
        self.deeper(|this| children.into_iter().find_map(|child| this.pack_size(child, scope)))
    }

    fn pieces(&mut self, pieces: &[Piece<'_>], scope: Scope<'_>) -> Option<()> {
        pieces.iter().try_for_each(|piece| match *piece {
            Piece::Text(text) => self.put(text),
            Piece::Number(number) => self.put(&number.to_string()),
            Piece::List(ref items) => self.list(items, scope).map(drop),
            Piece::Operand(id)
                if !matches!(
                    self.nodes[id],
                    Node::Name(_) | Node::Nested(..) | Node::Primary(_)
                ) =>
            {
                self.put("(")?;
                self.whole(id, scope)?;
                self.put(")")
            }
            Piece::Node(id) | Piece::Operand(id) => self.whole(id, scope),
        })
    }
}
