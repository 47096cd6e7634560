//! Merges the recordings of a job's ranks, at its end or later.

use std::path::Path;
use std::time::Duration;
use std::{env, fs};

use rocsys_config::{Ids, Settings};
use rocsys_record::job::{Meeting, Rank};
use rocsys_report::{Board, Member, Merge, Profiles, Recording, Summary, Window};

use crate::error::Error;
use crate::recordings;
use crate::session::Session;

/// The note that tells helpers what to merge.
const MEMBERS: &str = "members";
/// How long the leader of a short merge waits for helpers that have yet to start.
const PATIENCE: Duration = Duration::from_secs(10);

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
        board: &'a Board,
        settings: &'a Settings,
    ) -> Merge<'a> {
        let Self { output, profiles, window, .. } = *self;
        Merge { members, board, settings, directory: output.map(Path::to_owned), profiles, window }
    }

    fn lead(&self, members: Vec<Member>, board: &Board) -> Result<Summary, Error> {
        let settings = self.settings(&members)?;
        let summary = self
            .merge(members, board, &settings)
            .lead(true, &*self.session.frontend.progress(&settings))?;
        self.session.frontend.summary(&summary, &settings);
        Ok(summary)
    }

    /// Merges without help. There is at least one member.
    pub fn run_alone(&self, members: Vec<Member>) -> Result<Summary, Error> {
        let directory = self.output.or(members[0].path.parent()).unwrap_or(Path::new("."));
        let place = Path::new(".").join(directory);
        let board = fs::create_dir_all(&place)
            .and_then(|()| tempfile::TempDir::with_prefix_in(".rocsys-merge-", &place));
        let board = board
            .map_err(|source| rocsys_report::Error::Output { path: directory.into(), source })?;
        self.lead(members, &Board::new(board.path().into()))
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
    let seat = Meeting::attend(&Path::new(".").join(place), rank, &Ids::Default)
        .map_err(|source| rocsys_report::Error::Output { path: place.into(), source })?;
    let board = Board::shared(seat.meeting.path().into(), rank.number, rank.size);
    if !seat.is_first {
        let Some(members) = board.await_note::<Vec<Member>>(MEMBERS) else { return Ok(true) };
        let settings = request.settings(&members)?;
        let errors = request.merge(members, &board, &settings).help();
        errors.iter().for_each(|it| request.session.warn(it));
        return Ok(errors.is_empty());
    }
    let summary = members_in(path).and_then(|members| {
        board.post_note(MEMBERS, &members)?;
        request.lead(members, &board)
    });
    seat.meeting.await_attendance(usize::MAX, PATIENCE, |(came, _)| came >= rank.size as usize);
    seat.meeting.close();
    Ok(summary?.errors.is_empty())
}

impl Session {
    /// Merges what the ranks of a meeting have recorded, and tells of it.
    pub(crate) fn merge_at_exit(&self, meeting: &Meeting) {
        let here = env::current_dir().unwrap_or_default();
        let paths = Vec::from_iter(
            meeting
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
                meeting.path().display()
            );
            let bytes = members
                .iter()
                .filter_map(|it| it.path.metadata().ok())
                .map(|it| it.len())
                .sum::<u64>();
            let has_timeline = settings.job.merge_max_mb.0 == 0.0
                || bytes as f64 <= settings.job.merge_max_mb.0 * 1e6;
            let board = &Board::new(meeting.path().into());
            let merge = Merge {
                members,
                board,
                settings: &settings,
                directory: None,
                profiles: Profiles::Missing,
                window: None,
            };
            let summary = merge.lead(has_timeline, &*self.frontend.progress(&settings))?;
            self.frontend.summary(&summary, &settings);
            if !has_timeline && settings.trace {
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
            rank.share_processors();
        }
        rocsys_record::start_workers();
        let is_complete = match rank {
            Some(rank) => share(&rank, path, &request)?,
            None => request.run_alone(members_in(path)?)?.errors.is_empty(),
        };
        if is_complete { Ok(()) } else { Err(Error::Incomplete) }
    }
}
