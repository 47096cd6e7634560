//! The one further reading of a recording, which serves all that need more than the first.

use std::path::PathBuf;

use rocsys_format::recording::Record;
use rocsys_profile::Progress;

use crate::attribution::Attribution;
use crate::error::Error;
use crate::export::rocpd::Rocpd;
use crate::export::timeline::{Perfetto, Placement};
use crate::marks::Filter;
use crate::output::written;
use crate::pass::Pass;
use crate::playback::{Consumer, Playback};
use crate::run::Run;

/// What is to be written in it.
pub struct Exports {
    /// For a timeline that had to wait until it was known which calls get a slice.
    pub timeline: Option<(PathBuf, Filter)>,
    pub rocpd: Option<PathBuf>,
}

#[derive(Default)]
pub struct SecondPass {
    /// `None` once it has been read, or if nothing needs it.
    playback: Option<Playback>,
    pub attribution: Option<Attribution>,
    pub timeline: Option<Pass<Perfetto>>,
    rocpd: Option<Pass<Rocpd>>,
}

impl SecondPass {
    pub fn new(
        run: &Run,
        attribution: Option<Attribution>,
        Exports { timeline, rocpd }: &Exports,
    ) -> Result<Self, Error> {
        if attribution.is_none() && timeline.is_none() && rocpd.is_none() {
            return Ok(Self::default());
        }
        let (recording, settings) = (run.reopen()?, &run.settings);
        Ok(Self {
            attribution,
            timeline: timeline.as_ref().map(|(path, filter)| {
                Pass::for_timeline(&recording, (path, Placement::default()), *filter, settings)
            }),
            rocpd: rocpd.as_ref().map(|path| Pass::for_rocpd(&recording, path, settings)),
            playback: Some(Playback::new(recording)),
        })
    }

    /// It does nothing the second time.
    pub fn read(&mut self, last_records: &[Record], progress: &dyn Progress) {
        let Some(mut playback) = self.playback.take() else { return };
        let task = if self.timeline.is_some() {
            "Writing the timeline"
        } else {
            "Reading the recording again"
        };
        let wanted: [Option<(_, &mut dyn Consumer)>; 3] = [
            self.attribution.as_mut().map(|it| ("energy or idle GPUs", it as _)),
            self.timeline.as_mut().map(|it| ("the timeline", it as _)),
            self.rocpd.as_mut().map(|it| ("rocpd", it as _)),
        ];
        let (purposes, mut consumers): (Vec<_>, Vec<_>) = wanted.into_iter().flatten().unzip();
        log::info!("reading the recording again, for {}", purposes.join(" and "));
        playback.finish(&mut consumers, last_records, (task, progress));
    }

    pub fn finish_rocpd(self, exports: Exports) -> Option<Result<PathBuf, Error>> {
        Some(written(exports.rocpd?, self.rocpd?.finish_rocpd()))
    }
}
