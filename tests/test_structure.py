"""No two modules that stand side by side may import each other, even through others."""

import re
from collections import defaultdict
from graphlib import TopologicalSorter

import pytest
from harness import ROOT

SOURCES = sorted([*ROOT.glob("engine/*/src"), *ROOT.glob("rocsys-*/src"), ROOT / "python/src"])
USE = re.compile(r"\buse\s+([^;]+);")


def code_of(path):
    code = re.sub(r'//[^\n]*|"(?:\\.|[^"\\])*"', "", path.read_text(), flags=re.DOTALL)
    return code.partition("#[cfg(test)]\nmod tests {")[0]


def paths_in(declaration):
    """`a::{b, c::d}` gives `a::b` and `a::c::d`, as tuples."""
    prefixes, path = [()], ()
    for token in re.findall(r"\bas\s+\w+|\w+|[{},]", declaration + ","):
        if token == "{":
            prefixes.append(prefixes[-1] + path)
        elif token in ",}":
            yield from [prefixes[-1] + path] if path else []
            del prefixes[len(prefixes) - (token == "}") :]
        elif not re.match(r"as\s", token):
            path += (token,)
            continue
        else:
            continue
        path = ()


class Crate:
    def __init__(self, source):
        self.code = {}
        for path in source.rglob("*.rs"):
            *parents, name = path.relative_to(source).with_suffix("").parts
            if name != "tests":
                is_parent = name in ("mod", "lib", "main")
                self.code[tuple(parents) if is_parent else (*parents, name)] = code_of(path)

    def imports(self, module):
        return [path for it in USE.findall(self.code[module]) for path in paths_in(it)]

    def absolute(self, module, path):
        """None for a path into another crate."""
        if path[0] in ("crate", "self"):
            return (module if path[0] == "self" else ()) + path[1:]
        if path[0] == "super":
            rest = path[1:]
            return self.absolute(module[:-1], rest if "super" in rest else ("self", *rest))
        return module + path if (*module, path[0]) in self.code else None

    def owner(self, path):
        """The module that defines an item, past any that only pass it on."""
        length = max(it for it in range(len(path) + 1) if path[:it] in self.code)
        for imported in self.imports(path[:length]) if length < len(path) else []:
            origin = imported[-1] == path[length] and self.absolute(path[:length], imported)
            if origin and origin != path[: length + 1]:
                return self.owner(origin + path[length + 1 :])
        return path[:length]

    def dependencies(self):
        """What each module needs of those beside it, with all that lies below either."""
        graph = defaultdict(set)
        for module, code in self.code.items():
            inline = re.findall(r"\b(?:crate|super)(?:::\w+)+", USE.sub("", code))
            for path in self.imports(module) + [tuple(it.split("::")) for it in inline]:
                other = self.owner(self.absolute(module, path) or module)
                pairs = enumerate(zip(module, other, strict=False), 1)
                if depth := next((place for place, (a, b) in pairs if a != b), None):
                    graph[module[:depth]].add(other[:depth])
        return graph


@pytest.mark.parametrize("source", SOURCES, ids=lambda it: it.parent.name)
def test_modules_import_each_other_in_no_loop(source):
    TopologicalSorter(Crate(source).dependencies()).prepare()


def test_a_loop_through_a_parent_is_found(tmp_path):
    files = {
        "lib.rs": "pub use b::{self, Thing as Other, Item};",
        "a.rs": "use crate::Item;",
        "b/mod.rs": "pub struct Item;",
        "b/inner.rs": "fn f() { super::super::a::g() }",
    }
    (tmp_path / "b").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert Crate(tmp_path).dependencies() == {("a",): {("b",)}, ("b",): {("a",)}}
