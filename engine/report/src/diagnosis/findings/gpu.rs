//! Devices that idle while the host works, and copies that hold both up.

use super::evidence::{Evidence, Spot, time};
use super::finding::Finding;
use super::waiting::is_own_doing;
use crate::analysis::history::{Activity, ROOT};
use crate::diagnosis::costs::Row;

fn idle(evidence: &Evidence<'_>) -> Vec<Finding> {
    let devices = &evidence.costs.devices_ns;
    let [idle_ns, span_ns] = [0, 1].map(|part| {
        devices.iter().map(|it| it[part] as f64).sum::<f64>() / devices.len().max(1) as f64
    });
    let amount = |row: &Row| {
        if is_own_doing(row) && row.activity != Activity::GpuCopy {
            row.cost.beside_device
        } else {
            0.0
        }
    };
    let finding = |spot: &Spot<'_>| {
        let advice = match spot.rows[0].activity {
            Activity::Gpu => {
                "Launch fewer and larger kernels, or a graph of them, and synchronise less often."
            }
            _ => {
                "Move this code to the GPU, or launch the next kernels before it so that both run at once."
            }
        };
        let text = format!(
            "the GPU idled for {} of the {} from its first work to its last, while the host ran this",
            time(idle_ns),
            time(span_ns)
        );
        evidence.finding("gpu-idle", spot, text, advice)
    };
    evidence
        .share_out(evidence.costs.sum(amount).min(idle_ns), amount)
        .iter()
        .map(finding)
        .collect()
}

fn transfers(evidence: &Evidence<'_>) -> Vec<Finding> {
    const ADVICE: &str =
        "Keep the data on the GPU, merge small copies, or copy asynchronously from pinned memory.";
    let (sites, is_copy) = (&evidence.costs.sites, |row: &Row| row.activity == Activity::GpuCopy);
    let ns = evidence.costs.sum(|it| if is_copy(it) { it.cost.path } else { 0.0 });
    // The path has the device's copy, and the host's call tells whose that is.
    let is_call = |row: &Row| {
        is_copy(row)
            && (sites[row.site].code != sites[row.site].path || sites[row.site].code == ROOT)
    };
    let has_calls = evidence.costs.rows.iter().any(is_call);
    let amount =
        |row: &Row| if is_copy(row) && is_call(row) == has_calls { row.cost.all } else { 0.0 };
    let finding = |spot: &Spot<'_>| {
        let call = evidence.call(spot).map(|it| format!(", most of all by {it}"));
        let text = format!(
            "{} of the critical path is in copies to and from the GPU{}",
            time(ns),
            call.unwrap_or_default()
        );
        evidence.finding("gpu-transfer", spot, text, ADVICE)
    };
    evidence.share_out(ns, amount).iter().map(finding).collect()
}

pub fn find(evidence: &Evidence<'_>) -> Vec<Finding> {
    [idle(evidence), transfers(evidence)].concat()
}
