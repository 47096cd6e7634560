//! What a reader must know so as not to misread the outputs.

use rocsys_format::recording::past_limit;
use rocsys_sort::DynSort;

use super::{Slices, Summary};
use crate::units::{counted, duration, grouped};

impl Summary {
    fn thinning_notice(&self, slices: Option<Slices>) -> Option<String> {
        let kept = slices
            .map(|slices| slices.of_calls)
            .filter(|&kept| kept < self.sums.calls_for_timeline)?;
        Some(format!(
            "the timeline has the longest {} of {} calls (TRACE_MAX_SLICES); \
             `rocsys report --from S --to S` gives any window in full",
            grouped(kept),
            grouped(self.sums.calls_for_timeline),
        ))
    }

    fn tail_notice(&self) -> Option<String> {
        let from = duration(self.tail?.from_ns.saturating_sub(self.process.start_ns));
        Some(format!(
            "this is a flight recording: the timeline is complete only from {from} after the start, \
             and the profile covers the whole run"
        ))
    }

    fn is_snapshot(&self) -> bool {
        self.end.is_none()
            && self.damage.is_none()
            && !self.sums.losses.contains_key("recording-cut-short")
    }

    fn is_capped(&self) -> bool {
        let causes =
            [past_limit::CALLS, past_limit::PROGRAMS, past_limit::SAMPLES, past_limit::READINGS];
        causes.iter().any(|&cause| self.sums.losses.contains_key(cause))
    }

    fn cap_notice(&self) -> Option<String> {
        self.is_capped().then(|| {
            "the recording reached RECORDING_MAX_MB, and the outputs cover only the time before; calls \
             that were open are cut short there; FLIGHT_RECORDER_MB keeps an exact profile instead".into()
        })
    }

    /// Names the functions with the most calls, since their slices bear no mark.
    fn counting_notice(&self) -> Option<String> {
        const MAX_NAMES: usize = 10;
        let counted = self.analyses.overhead.counted()?;
        let mut functions =
            Vec::from_iter(self.functions.iter().filter(|it| it.counted_calls.is_some()));
        functions.dyn_sort_by_key(|it| std::cmp::Reverse(it.counted_calls));
        let names = functions.iter().take(MAX_NAMES).map(|it| it.name.as_str());
        let names = Vec::from_iter(names.chain((functions.len() > MAX_NAMES).then_some("...")));
        Some(format!(
            "{counted}, without a slice ({}); `--max-overhead 0` or `-I` times them all",
            names.join(", ")
        ))
    }

    /// For a timeline with these slices, or else of a window.
    pub(crate) fn timeline_notices(&self, slices: Option<Slices>) -> Vec<String> {
        [
            self.tail_notice(),
            self.cap_notice(),
            self.thinning_notice(slices),
            self.counting_notice(),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    /// Whether settings may have left calls out.
    pub(super) fn is_filtered(&self) -> bool {
        crate::run::is_filtered(&self.process)
    }

    pub(super) fn has_resources(&self) -> bool {
        !self.analyses.heap.is_empty() || self.analyses.files.are_recorded()
    }

    /// Why no call was recorded.
    fn emptiness(&self) -> Option<&'static str> {
        match &self.analyses.samples {
            Some(spots) if spots.threads == 0 && !self.has_only_lines() => Some(
                "no sample was taken; the run was too short, or a delay or a list of threads left all out",
            ),
            _ if self.functions.iter().any(|it| !it.is_overhead())
                || self.is_capped()
                || self.has_resources()
                || self.is_only_sampled() =>
            {
                None
            }
            _ if self.is_filtered() => {
                Some("nothing was recorded; check the window of time and the categories")
            }
            _ if self.is_instrumented() => None,
            _ if self.process.settings.contains_key("use_python") => {
                Some("no call of Python was recorded; -b or a filter left all out")
            }
            _ => Some(
                "no region was recorded; mark some with rocsys.h, or use `rocsys sample` or `rocsys instrument`",
            ),
        }
    }

    pub(super) fn notes(&self) -> Vec<String> {
        [self.gpu_alerts.clone(), self.lesser_notes()].concat()
    }

    pub(super) fn lesser_notes(&self) -> Vec<String> {
        if self.job.is_some() {
            return self
                .thinning_notice(self.slices)
                .into_iter()
                .chain(self.further_notes.clone())
                .collect();
        }
        let end = self.end.clone().unwrap_or_default();
        let modules = (self.process.modules.iter()).filter_map(|module| {
            Some(format!("{} was not traced: {}", module.path, module.left_out.as_ref()?))
        });
        let late = counted(end.late_libraries, "library was", "libraries were");
        let traces = !self.is_only_sampled();
        let notes = [
            self.damage.as_ref().map(|cause| format!("the recording was read only up to where {cause}")),
            (self.end.is_none() && self.damage.is_none())
                .then(|| "the recording stops before the program's end; calls that were open end there".into()),
            self.tail_notice(),
            self.cap_notice(),
            (end.replaced && traces).then(|| "the program called exec, and what it became was not traced; trace that directly".into()),
            (end.had_children && traces).then(|| "the program started other processes, which were not traced".into()),
            (end.late_libraries > 0 && traces).then(|| format!("{late} loaded after the start and not traced")),
            (self.sums.stalled_ns > self.sums.thread_ns / 100).then(|| {
                let place = if self.process.call_costs.is_empty() { "the times include" } else { "the timeline includes" };
                format!("{place} {} of waiting for the collector", duration(self.sums.stalled_ns))
            }),
            (self.sums.tallies.unfinished_regions > 0 && !self.is_capped() && !self.is_snapshot()).then(|| {
                format!("{} never popped, and ended with the thread", counted(self.sums.tallies.unfinished_regions, "region was", "regions were"))
            }),
            self.emptiness().map(str::to_owned),
            self.thinning_notice(self.slices),
        ];
        modules
            .chain(notes.into_iter().flatten())
            .chain(self.further_notes.iter().cloned())
            .collect()
    }
}
