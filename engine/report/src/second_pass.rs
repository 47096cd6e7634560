//! The one further reading of a recording, which serves all that need more than the first.

use std::path::PathBuf;

use rocsys_format::recording::Record;
use rocsys_profile::Progress;

use crate::attribution::Attribution;
use crate::error::Error;
use crate::export::otf2::{self, Archive, Otf2};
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
    /// The anchor file.
    pub otf2: Option<PathBuf>,
}

#[derive(Default)]
pub struct SecondPass {
    /// `None` once it has been read, or if nothing needs it.
    playback: Option<Playback>,
    pub attribution: Option<Attribution>,
    pub timeline: Option<Pass<Perfetto>>,
    rocpd: Option<Pass<Rocpd>>,
    otf2: Option<Pass<Otf2>>,
}

impl SecondPass {
    pub fn new(
        run: &Run,
        attribution: Option<Attribution>,
        Exports { timeline, rocpd, otf2 }: &Exports,
    ) -> Result<Self, Error> {
        if attribution.is_none() && timeline.is_none() && rocpd.is_none() && otf2.is_none() {
            return Ok(Self::default());
        }
        let (recording, settings) = (run.reopen()?, &run.settings);
        Ok(Self {
            attribution,
            timeline: timeline.as_ref().map(|(path, filter)| {
                Pass::for_timeline(&recording, (path, Placement::default()), *filter, settings)
            }),
            rocpd: rocpd.as_ref().map(|path| Pass::for_rocpd(&recording, path, settings)),
            otf2: otf2.clone().map(|anchor| {
                // Without a launcher, MPI has one rank.
                let members = FromIterator::from_iter([(0, 0)]);
                Pass::for_otf2(
                    &recording,
                    otf2::Placement { anchor, member: 0, members, shift: Default::default() },
                    settings,
                )
            }),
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
        let wanted: [Option<(_, &mut dyn Consumer)>; 4] = [
            self.attribution.as_mut().map(|it| ("energy or idle GPUs", it as _)),
            self.timeline.as_mut().map(|it| ("the timeline", it as _)),
            self.rocpd.as_mut().map(|it| ("rocpd", it as _)),
            self.otf2.as_mut().map(|it| ("OTF2", it as _)),
        ];
        let (purposes, mut consumers): (Vec<_>, Vec<_>) = wanted.into_iter().flatten().unzip();
        log::info!("reading the recording again, for {}", purposes.join(" and "));
        playback.finish(&mut consumers, last_records, (task, progress));
    }

    /// Ends the exports other than the timeline.
    pub fn finish(self, exports: Exports) -> impl Iterator<Item = Result<PathBuf, Error>> {
        let rocpd =
            exports.rocpd.zip(self.rocpd).map(|(path, pass)| written(path, pass.finish_rocpd()));
        let otf2 = exports.otf2.zip(self.otf2).map(|(anchor, pass)| {
            let (mut archive, origin) = (
                Archive::new(&anchor),
                (pass.run.process.start_ns, pass.run.process.start_unix_ns),
            );
            let result = pass
                .finish_otf2()
                .and_then(|part| archive.add(part))
                .and_then(|()| archive.finish(origin));
            written(anchor, result)
        });
        rocpd.into_iter().chain(otf2)
    }
}
