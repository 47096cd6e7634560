//! Call stacks as lines of names with `;` between them, each with a number after it.

use rocsys_profile::NodeId;
use rocsys_text::printable;

use super::whole_unit;
use crate::RunProfile;
use crate::run_profile::Measure;

/// The format has no quoting. Its readers take a last word of digits for a number, and `#` for a comment.
pub fn frame(name: &str) -> String {
    let name = printable(name.trim()).replace(';', ":");
    match name.rsplit_once(' ') {
        Some((start, last)) if last.bytes().all(|it| it.is_ascii_digit() || it == b'.') => {
            format!("{start}_{last}")
        }
        _ if name.is_empty() || name.starts_with('#') => format!("_{name}"),
        _ => name,
    }
}

/// A line for each path that has a `name` and an `ending`. What lies below one without a name is passed over.
pub fn lines(
    measure: &Measure,
    name: impl Fn(NodeId) -> Option<String>,
    ending: impl Fn(NodeId) -> Option<String>,
) -> String {
    let (mut text, mut path, mut lengths) = (String::new(), String::new(), vec![0]);
    for (node, depth) in measure.paths() {
        let Some(&length) = lengths.get(depth) else { continue };
        path.truncate(length);
        lengths.truncate(depth + 1);
        let Some(name) = name(node) else { continue };
        path.extend([if depth > 0 { ";" } else { "" }, &name]);
        lengths.push(path.len());
        ending(node).inspect(|ending| text.extend([&path, " ", ending, "\n"]));
    }
    text
}

pub fn text(run_profile: &RunProfile, measure: &Measure, is_wanted: &[bool]) -> String {
    let (tree, (_, factor)) = (&measure.tree, whole_unit(measure));
    let name = |node: NodeId| Some(frame(run_profile.labels.text(tree.label(node))));
    lines(measure, name, |node| {
        let amount = (factor * tree[node].own).round() as u64;
        (amount > 0 && is_wanted[node.index()]).then(|| amount.to_string())
    })
}
