//! Merges the recordings of a job's ranks, at its end or later.

use std::path::Path;
use std::time::Duration;
use std::{env, fs};

use rocsys_config::{Ids, Settings};
use rocsys_record::job::{Rank, Rendezvous};
use rocsys_report::{Member, Merge, MergeDirectory, Profiles, Recording, Summary, Window};

use crate::error::Error;
use crate::recordings;
use crate::session::Session;

/// The note that tells helpers what to merge.
const MEMBERS: &str = "members";
/// How long the leader of a short merge waits for helpers that have yet to start.
const TIMEOUT: Duration = Duration::from_secs(10);

/// What is asked of a merge.
pub struct MergeRequest<'a> {
    pub output: Option<&'a Path>,
    pub profiles: Profiles,
    pub window: Option<Window>,
    pub session: &'a Session,
}

impl MergeRequest<'_> {
    fn settings(&self, members: &[Member]) -> Result<Settings, Error> {
        self.session.settings_for(&Recording::open(&members[0].path)?)
    }

    fn merge<'a>(
        &self,
        members: Vec<Member>,
        merge_dir: &'a MergeDirectory,
        settings: &'a Settings,
    ) -> Merge<'a> {
        let Self { output, profiles, window, .. } = *self;
        Merge {
            members,
            merge_dir,
            settings,
            directory: output.map(Path::to_owned),
            profiles,
            window,
        }
    }

    fn lead(&self, members: Vec<Member>, merge_dir: &MergeDirectory) -> Result<Summary, Error> {
        let settings = self.settings(&members)?;
        let summary = self
            .merge(members, merge_dir, &settings)
            .lead(true, &*self.session.frontend.progress(&settings))?;
        self.session.frontend.summary(&summary, &settings);
        Ok(summary)
    }

    /// Merges without help. There is at least one member.
    pub fn run_alone(&self, members: Vec<Member>) -> Result<Summary, Error> {
        let directory = self.output.or(members[0].path.parent()).unwrap_or(Path::new("."));
        let place = Path::new(".").join(directory);
        let merge_dir = fs::create_dir_all(&place)
            .and_then(|()| tempfile::TempDir::with_prefix_in(".rocsys-merge-", &place));
        let merge_dir = merge_dir
            .map_err(|source| rocsys_report::Error::Output { path: directory.into(), source })?;
        self.lead(members, &MergeDirectory::new(merge_dir.path().into()))
    }
}

fn members_in(path: &Path) -> Result<Vec<Member>, Error> {
    let members = recordings::latest_job(&recordings::find(path)?);
    if members.is_empty() { Err(Error::NoJob(path.into())) } else { Ok(members) }
}

/// The first rank to come leads, and the others help it.
fn share(rank: &Rank, path: &Path, request: &MergeRequest<'_>) -> Result<bool, Error> {
    fs::metadata(path).map_err(|error| Error::Unreadable(path.into(), error))?;
    let place = request.output.unwrap_or(path);
    let rank_handle = Rendezvous::join_at(&Path::new(".").join(place), rank, &Ids::Default)
        .map_err(|source| rocsys_report::Error::Output { path: place.into(), source })?;
    let merge_dir =
        MergeDirectory::shared(rank_handle.rendezvous.path().into(), rank.number, rank.size);
    if !rank_handle.is_first {
        let Some(members) = merge_dir.await_note::<Vec<Member>>(MEMBERS) else { return Ok(true) };
        let settings = request.settings(&members)?;
        let errors = request.merge(members, &merge_dir, &settings).help();
        errors.iter().for_each(|it| request.session.warn(it));
        return Ok(errors.is_empty());
    }
    let summary = members_in(path).and_then(|members| {
        merge_dir.post_note(MEMBERS, &members)?;
        request.lead(members, &merge_dir)
    });
    rank_handle
        .rendezvous
        .await_arrivals(usize::MAX, TIMEOUT, |(came, _)| came >= rank.size as usize);
    rank_handle.rendezvous.close();
    Ok(summary?.errors.is_empty())
}

impl Session {
    /// Merges what the ranks of a rendezvous have recorded, and tells of it.
    pub(crate) fn merge_at_exit(&self, rendezvous: &Rendezvous) {
        let here = env::current_dir().unwrap_or_default();
        let paths = Vec::from_iter(
            rendezvous
                .recordings()
                .iter()
                .map(|path| path.strip_prefix(&here).unwrap_or(path).to_owned()),
        );
        let merge = || {
            let members = recordings::latest_job(&paths);
            let Some(first) = members.first() else { return Ok(()) };
            let recording = Recording::open(&first.path)?;
            let settings =
                Settings::of_run(&recording.process().settings, &recording.process().command, &[]);
            let directory = first.path.parent().map(Path::to_owned);
            drop(recording);
            log::info!(
                "merging {} ranks, which have met in {}",
                members.len(),
                rendezvous.path().display()
            );
            let bytes = members
                .iter()
                .filter_map(|it| it.path.metadata().ok())
                .map(|it| it.len())
                .sum::<u64>();
            let has_timeline = settings.job.merge_max_mb.0 == 0.0
                || bytes as f64 <= settings.job.merge_max_mb.0 * 1e6;
            let merge_dir = &MergeDirectory::new(rendezvous.path().into());
            let merge = Merge {
                members,
                merge_dir,
                settings: &settings,
                directory: None,
                profiles: Profiles::Missing,
                window: None,
            };
            let summary = merge.lead(has_timeline, &*self.frontend.progress(&settings))?;
            self.frontend.summary(&summary, &settings);
            if !has_timeline && (settings.trace || settings.output.formats.has("otf2")) {
                self.warn(format_args!(
                "the recordings are larger than MERGE_MAX_MB, so there is no timeline yet; make it with \
                 `rocsys merge {}`, alone or under mpirun",
                directory.unwrap_or_default().display()
            ));
            }
            Ok(())
        };
        merge().unwrap_or_else(|error: Error| self.warn(error));
    }

    /// Merges the latest job in or below a directory. Under a launcher, its ranks share the work.
    pub fn merge(&self, path: &Path, output: Option<&Path>) -> Result<(), Error> {
        if path.is_file() {
            return Err(Error::NoDirectory(path.into()));
        }
        let request =
            MergeRequest { output, profiles: Profiles::Missing, window: None, session: self };
        let rank = Rank::find(&self.peek_settings(&Settings::default())?);
        if let Some(rank) = &rank {
            rank.share_cpus();
        }
        rocsys_record::start_workers();
        let is_complete = match rank {
            Some(rank) => share(&rank, path, &request)?,
            None => request.run_alone(members_in(path)?)?.errors.is_empty(),
        };
        if is_complete { Ok(()) } else { Err(Error::Incomplete) }
    }
}
