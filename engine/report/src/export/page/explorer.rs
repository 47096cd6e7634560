//! The timeline of activities, with a flame graph and a table that follow what is chosen in it.
//! plotters and inferno draw the whole run, and `explorer.js` zooms the one and weighs the other anew.

use itertools::Itertools;
use plotters::prelude::*;
use rocsys_profile::description::Unit;
use rocsys_profile::{CallTree, NodeId};
use rustc_hash::FxHashMap;
use serde_json::json;

use super::flame;
use super::verdict::{COLOURS, background};
use crate::analysis::history::{Group, Sites};
use crate::diagnosis::Diagnosis;
use crate::diagnosis::chart::{self, Cell, Chart, MIN_POINTS, ON_PATH, Point};
use crate::run_profile::{Amount, Identity, Labels, Measure};
use crate::units::html_text as text;

/// What each of the drawing, the data and the flame graph may take.
const MAX_BYTES: usize = 550_000;
/// The heights of a row's activities and of its part of the critical path, and the room below.
const HEIGHT: i32 = 32;
const PATH_HEIGHT: i32 = 7;
const PITCH: i32 = 42;

/// The outline of bars that stand on `base`, each as wide as `width`.
fn outline(heights: impl Iterator<Item = i32>, width: i32, base: i32) -> Option<Vec<(i32, i32)>> {
    let (mut points, mut left) = (vec![(0, base)], 0);
    for (count, height) in heights.dedup_with_count() {
        let right = left + count as i32 * width;
        points.extend([(left, base - height), (right, base - height)]);
        left = right;
    }
    points.push((left, base));
    points.iter().any(|it| it.1 != base).then_some(points)
}

/// `width` bins make one bar.
fn drawing(chart: &Chart, width: usize) -> Option<String> {
    let (mut svg, full_us) = (String::new(), chart.bins.ns as f64 * width as f64 / 1e3);
    let size = (chart.bins.count as u32, chart.rows.len() as u32 * PITCH as u32);
    let area = SVGBackend::with_string(&mut svg, size).into_drawing_area();
    for (top, row) in (0..).step_by(PITCH as usize).zip(chart.rows.values()) {
        let sum = |cells: &[Cell]| {
            std::array::from_fn::<_, { ON_PATH + 1 }, _>(|part| {
                cells.iter().map(|it| it[part] as f64).sum::<f64>()
            })
        };
        let bars = Vec::from_iter(row.cells.chunks(width).map(sum));
        // Samples do not fall evenly into bins, so one that is half full counts as full.
        let whole_us = |bar: &[f64]| {
            Some(bar[..ON_PATH].iter().sum())
                .filter(|&us: &f64| us > full_us / 2.0)
                .unwrap_or(full_us)
        };
        for (group, [red, green, blue]) in COLOURS.into_iter().enumerate().rev() {
            let height = |bar: &[f64; ON_PATH + 1]| {
                (f64::from(HEIGHT) * bar[..=group].iter().sum::<f64>() / whole_us(bar)).round()
                    as i32
            };
            if let Some(points) = outline(
                bars.iter().map(|it| if it[group] > 0.0 { height(it) } else { 0 }),
                width as i32,
                top + HEIGHT,
            ) {
                area.draw(&Polygon::new(points, RGBColor(red, green, blue))).ok()?;
            }
        }
        let heights = bars.iter().map(|it| {
            -((f64::from(PATH_HEIGHT) * it[ON_PATH] / full_us).round() as i32).min(PATH_HEIGHT)
        });
        if let Some(points) = outline(heights, width as i32, top + HEIGHT + 1) {
            area.draw(&Polygon::new(points, BLACK)).ok()?;
        }
    }
    area.present().ok()?;
    drop(area);
    Some(svg.replacen("<svg ", "<svg preserveAspectRatio=\"none\" ", 1))
}

/// The points with their call paths, as the script and the flame graph need them.
struct Data {
    labels: Labels,
    tree: CallTree<Amount>,
    json: String,
}

fn data(chart: &Chart, points: &[(Point, f64)], sites: &Sites) -> Data {
    let (mut labels, mut tree, mut lines) =
        (Labels::default(), CallTree::<Amount>::new(), Labels::default());
    let rows = FxHashMap::from_iter(chart.rows.keys().zip(0_u64..));
    let (mut numbers, mut site_rows, mut cells) = (FxHashMap::default(), Vec::new(), Vec::new());
    for &(Point(site, group, is_on_path, row, bin), ns) in points {
        let (number, node) = *numbers.entry(site).or_insert_with(|| {
            let mut node_of = |path| {
                let mut paths = Vec::from_iter(sites.upwards(path));
                paths.extend(paths.is_empty().then_some(path));
                let names = paths
                    .iter()
                    .rev()
                    .take(flame::MAX_DEPTH)
                    .map(|&it| flame::short_name(sites.label(it)));
                names.fold(tree.root(), |node: NodeId, name| {
                    tree.child(node, labels.number(&name.into()))
                })
            };
            let node = node_of(sites[site].path);
            let line = sites.line(site).map(|(file, line)| {
                let file = flame::short_name(file.rsplit('/').next().unwrap_or_default());
                (node_of(sites[site].code).index(), lines.number(&format!("{file}:{line}").into()))
            });
            site_rows.push(json!([node.index(), line]));
            (site_rows.len() as u64 - 1, node)
        });
        tree[node].own += ns;
        cells.extend([
            number,
            2 * group as u64 + u64::from(is_on_path),
            rows[&row],
            bin.into(),
            (ns / 1e3).round() as u64,
        ]);
    }
    let mut paths = vec![[0; 2]; tree.paths() + 1];
    tree.walk(tree.root()).skip(1).for_each(|(node, _)| {
        paths[node.index()] = [tree.parent(node).index(), tree.label(node) as usize]
    });
    let name = |it: &str| {
        Some(flame::frame_name(it))
            .filter(|frame| frame != it)
            .map_or(json!([it]), |frame| json!([it, frame]))
    };
    let json = json!({
        "bins": chart.bins.count,
        "binSeconds": chart.bins.ns as f64 / 1e9,
        "names": Vec::from_iter(labels.all().iter().map(|it| name(it))),
        "lines": Vec::from_iter(lines.all().iter().map(|it| &**it)),
        "paths": paths,
        "sites": site_rows,
        "points": cells,
    });
    Data { labels, tree, json: json.to_string().replace('<', "\\u003c") }
}

/// `None` if no thread has been seen to do anything.
pub fn section(diagnosis: &Diagnosis) -> Option<String> {
    let (chart, sites) =
        (Some(&diagnosis.costs.chart).filter(|it| !it.rows.is_empty())?, &diagnosis.costs.sites);
    // A narrower bar than a sample would only show where the samples fell.
    let narrowest =
        diagnosis.costs.resolution_ns.div_ceil(chart.bins.ns).clamp(1, chart.bins.count as u64)
            as usize;
    let narrowest = narrowest.max(chart.rows.len() * chart.bins.count / 12_000);
    let svg = (0..11)
        .filter_map(|bits| drawing(chart, narrowest << bits))
        .find(|it| it.len() <= MAX_BYTES)?;
    let mut points = chart.points.clone();
    let Data { labels, tree, json } = loop {
        let (data, half) = (data(chart, &points, sites), points.len() / 2);
        if data.json.len() <= MAX_BYTES {
            break data;
        }
        chart::thin(&mut points, Some(half).filter(|&it| it >= MIN_POINTS / 16)?);
    };
    let measure = Measure::new(Identity::named("time"), Unit::Nanoseconds, true).with_tree(tree);
    let flame = flame::svg(&labels, &measure, &[Amount::kept_own], " ", MAX_BYTES)
        .map(|it| flame::frame(&it));
    let rows = String::from_iter(
        chart
            .rows
            .values()
            .map(|it| format!("<button aria-pressed=false>{}</button>", text(&it.title))),
    );
    let legend = String::from_iter(
        Group::ALL
            .map(|it| format!("<span style='{}'>{}<b></b></span>", background(it), it.title())),
    );
    let (has_path, seconds) = (diagnosis.critical_path.is_some(), "type=number min=0 step=any");
    let (path, class) = match has_path {
        true => ("The line below a row is the critical path. ", ""),
        false => ("", "no-path"),
    };
    Some(format!(
        "<div class='explorer {class}'><p class=aside>{path}Drag to choose a span of time, and click names to choose rows.</p>\
        <p class=controls><label>From <input name=from {seconds}></label> <label>to <input name=to {seconds}> s</label> \
        <label class=of-path><input name=path type=checkbox> Only the critical path</label> <button name=reset>Show all</button></p>\
        <div class=lanes><div class=names>{rows}</div><div class=drawing>{svg}<div class=brush hidden></div></div><div></div><div class=axis></div></div>\
        <p class=legend>{legend}</p>\
        <details open><summary>Time of the chosen threads <span class=aside></span></summary>{search}{flame}\
        <div class=beside><div class=sheet><table><thead><tr><th class=text><button>Function</button><th><button>Self</button>\
        <th><button>Total</button><th><button>Share</button><tbody></table></div>\
        <div class=function><p class=aside>Click a function for its callers, its callees and its lines.</p></div></div></details>\
        <script type=application/json>{json}</script></div>",
        search = flame::SEARCH,
        flame = flame.unwrap_or_default(),
    ))
}
