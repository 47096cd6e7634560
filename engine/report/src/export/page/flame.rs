//! Flame graphs, which inferno draws.

use inferno::flamegraph::{self, Direction, Options, TextTruncateDirection};
use quick_xml::escape::escape;
use rocsys_profile::NodeId;
use rocsys_text::{printable, shortened};

use crate::export::{folded, whole_unit};
use crate::run_profile::{Amount, Labels, Measure};

pub const MAX_DEPTH: usize = 100;
const NAME_WIDTH: usize = 120;
/// A frame with a smaller part of the whole is less than a pixel wide.
const MIN_WIDTH: f64 = 3e-4;
/// About what a frame takes beside its name.
const FRAME_BYTES: usize = 240;
/// Its darkest colours are too dark for its black text. Its script keeps its state in the address, which a page within a page does not have.
const PREAMBLE: &str = "<!doctype html><script>history.replaceState = () => {};</script><style>\
:root { color-scheme: light dark } body { margin: 0; overflow: hidden } svg { width: 100% } svg > rect { fill: none } \
svg > text { fill: CanvasText !important } #search { display: none } \
#frames rect { filter: saturate(0.75) brightness(1.25) }</style>";

pub const SEARCH: &str = "<input type=search placeholder='Search for a name or a regular expression' aria-label=Search><output class=aside></output>";

/// inferno reads a meaning into a last word of digits, and into endings such as `_[k]`. A character
/// without width, which the page's search drops, keeps them as they are.
fn shielded(name: &str) -> String {
    let has_meaning = name.ends_with(|it: char| it.is_ascii_digit() || it == '.')
        && name.contains(' ')
        || name.ends_with(']') && name.contains("_[");
    folded::frame(&format!("{name}{}", if has_meaning { "\u{2060}" } else { "" }))
}

pub fn short_name(label: &str) -> String {
    shortened(&printable(label), NAME_WIDTH).into_owned()
}

/// What a graph calls the frame of a function with this [`short_name`].
pub fn frame_name(name: &str) -> String {
    shielded(name).replace('\u{2060}', "")
}

/// A side of an amount.
pub type Size = fn(&Amount) -> f64;

/// An SVG file of about `max_bytes` at most, in which the narrowest frames count as their callers.
/// With two `sizes`, the second gives the widths and its excess over the first the colours.
pub fn svg(
    labels: &Labels,
    measure: &Measure,
    sizes: &[Size],
    title: &str,
    mut max_bytes: usize,
) -> Option<String> {
    let (tree, (unit, factor)) = (&measure.tree, whole_unit(measure));
    let name = |node: NodeId| shielded(&short_name(labels.text(tree.label(node))));
    let mut widths = Vec::from_iter(
        sizes.iter().map(|size| measure.widths(|it| (factor * size(it)).round().max(0.0))),
    );
    let own_widths = widths.last()?;
    let least = MIN_WIDTH * own_widths[tree.root().index()];
    let is_drawn = measure.widest(own_widths, |node, depth| {
        let rest = max_bytes
            .checked_sub(FRAME_BYTES)
            .filter(|_| depth < MAX_DEPTH && own_widths[node.index()] >= least)
            .and_then(|it| it.checked_sub(2 * escape(escape(name(node))).len()));
        rest.inspect(|&rest| max_bytes = rest).is_some()
    });
    for (widths, whole) in
        widths.iter_mut().map(|it| (it.clone(), it)).map(|(whole, own)| (own, whole))
    {
        measure
            .paths()
            .filter(|it| is_drawn[it.0.index()])
            .for_each(|(node, _)| widths[tree.parent(node).index()] -= whole[node.index()]);
    }
    let ending = |node: NodeId| {
        Some(
            Vec::from_iter(widths.iter().map(|it| (it[node.index()] as u64).to_string())).join(" "),
        )
    };
    let mut lines =
        folded::lines(measure, |node| is_drawn[node.index()].then(|| name(node)), ending);
    if widths.last()?[tree.root().index()] > 0.0 {
        lines += &format!("[others] {}\n", ending(tree.root())?);
    }
    // With it, the graph's percentages are the shares.
    let outside = (factor * (measure.whole() - measure.kept_sum())).round();
    if sizes.len() == 1 && outside > 0.0 {
        lines += &format!("[outside calls] {outside}\n");
    }
    let (mut options, mut svg) = (Options::default(), Vec::new());
    (options.title, options.count_name, options.name_type) =
        (title.into(), unit.into(), String::new());
    (options.direction, options.text_truncate_direction) =
        (Direction::Inverted, TextTruncateDirection::Right);
    (options.deterministic, options.min_width, options.frame_height) = (true, 0.0, 18);
    flamegraph::from_lines(&mut options, lines.lines(), &mut svg).ok()?;
    String::from_utf8(svg).ok()
}

/// Each has a page of its own, since its script and its ids would clash with the next one's.
pub fn frame(svg: &str) -> String {
    let page = format!("{PREAMBLE}{}", &svg[svg.find("<svg").unwrap_or(0)..]);
    format!(
        "<iframe title='Flame graph' data-page='{}'></iframe>",
        page.replace('&', "&amp;").replace('\'', "&#39;")
    )
}
