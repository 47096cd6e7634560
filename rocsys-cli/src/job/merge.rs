//! `rocsys merge`, and the same at the end of a job.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use clap::Args;
use rocsys_core::Settings;
use rocsys_core::settings::Ids;
use rocsys_record::job::{Meeting, Rank};
use rocsys_report::{Board, Member, Merge, Profiles, Recording, Summary, Window};

use crate::Error;
use crate::recordings::{self, settings_for};
use crate::settings::SettingFlags;
use crate::terminal::{self, Progress};

/// The note that tells helpers what to merge.
const MEMBERS: &str = "members";
/// How long the leader of a short merge waits for helpers that have yet to start.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Args)]
pub struct Arguments {
    /// A job's directory, or a directory above it (for its latest job)
    #[arg(value_name = "DIR")]
    path: PathBuf,
    /// Where to write [default: beside the recordings]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
}

/// What is asked of a merge.
pub struct Order<'a> {
    pub output: Option<&'a Path>,
    pub profiles: Profiles,
    pub window: Option<Window>,
    pub flags: &'a SettingFlags,
}

impl Order<'_> {
    fn settings(&self, members: &[Member]) -> Result<Settings, Error> {
        settings_for(&Recording::open(&members[0].path)?, self.flags)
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
        let summary =
            self.merge(members, board, &settings).lead(true, &Progress::new(&settings))?;
        terminal::show_summary(&summary, &settings);
        Ok(summary)
    }

    /// Merges without help. There is at least one member.
    pub fn fulfil(&self, members: Vec<Member>) -> Result<Summary, Error> {
        let directory = self.output.or(members[0].path.parent()).unwrap_or(Path::new("."));
        let place = Path::new(".").join(directory);
        let board = fs::create_dir_all(&place)
            .and_then(|()| tempfile::TempDir::with_prefix_in(".rocsys-merge-", &place));
        let board = board
            .map_err(|source| rocsys_report::Error::Output { path: directory.into(), source })?;
        self.lead(members, &Board::new(board.path().into()))
    }
}

/// Merges what the ranks of a meeting have recorded, and tells of it.
pub fn at_exit(meeting: &Meeting) {
    let here = env::current_dir().unwrap_or_default();
    let paths = Vec::from_iter(
        meeting.recordings().iter().map(|path| path.strip_prefix(&here).unwrap_or(path).to_owned()),
    );
    let merge = || {
        let members = recordings::latest_job(&paths);
        let Some(first) = members.first() else { return Ok(()) };
        let (settings, directory) = (
            recordings::settings_of_run(&Recording::open(&first.path)?, &[]),
            first.path.parent().map(Path::to_owned),
        );
        let bytes =
            members.iter().filter_map(|it| it.path.metadata().ok()).map(|it| it.len()).sum::<u64>();
        let has_timeline =
            settings.merge_max_mb.0 == 0.0 || bytes as f64 <= settings.merge_max_mb.0 * 1e6;
        let board = &Board::new(meeting.path().into());
        let merge = Merge {
            members,
            board,
            settings: &settings,
            directory: None,
            profiles: Profiles::Missing,
            window: None,
        };
        let summary = merge.lead(has_timeline, &Progress::new(&settings))?;
        terminal::show_summary(&summary, &settings);
        if !has_timeline && settings.trace {
            terminal::warn(format_args!(
                "the recordings are larger than MERGE_MAX_MB, so there is no timeline yet; make it with \
                 `rocsys merge {}`, alone or under mpirun",
                directory.unwrap_or_default().display()
            ));
        }
        Ok(())
    };
    merge().unwrap_or_else(|error: Error| terminal::warn(error));
}

fn members_in(path: &Path) -> Result<Vec<Member>, Error> {
    let members = recordings::latest_job(&recordings::find(path)?);
    if members.is_empty() { Err(Error::NoJob(path.into())) } else { Ok(members) }
}

/// The first rank to come leads, and the others help it.
fn share(rank: &Rank, path: &Path, order: &Order<'_>) -> Result<bool, Error> {
    fs::metadata(path).map_err(|error| Error::Unreadable(path.into(), error))?;
    let place = order.output.unwrap_or(path);
    let seat = Meeting::attend(&Path::new(".").join(place), rank, &Ids::Default)
        .map_err(|source| rocsys_report::Error::Output { path: place.into(), source })?;
    let board = Board::shared(seat.meeting.path().into(), rank.number, rank.size);
    if !seat.is_first {
        let Some(members) = board.await_note::<Vec<Member>>(MEMBERS) else { return Ok(true) };
        let settings = order.settings(&members)?;
        let errors = order.merge(members, &board, &settings).help();
        errors.iter().for_each(terminal::warn);
        return Ok(errors.is_empty());
    }
    let summary = members_in(path).and_then(|members| {
        board.post_note(MEMBERS, &members)?;
        order.lead(members, &board)
    });
    seat.meeting.await_attendance(usize::MAX, PATIENCE, |(came, _)| came >= rank.size as usize);
    seat.meeting.close();
    Ok(summary?.errors.is_empty())
}

pub fn run(arguments: &Arguments, flags: &SettingFlags) -> Result<(), Error> {
    if arguments.path.is_file() {
        return Err(Error::NoDirectory(arguments.path.clone()));
    }
    let order = Order {
        output: arguments.output.as_deref(),
        profiles: Profiles::Missing,
        window: None,
        flags,
    };
    let rank = Rank::find(&flags.apply_quietly_over(Settings::default())?);
    rank.iter().for_each(Rank::share_processors);
    rocsys_record::start_workers();
    let is_complete = match rank {
        Some(rank) => share(&rank, &arguments.path, &order)?,
        None => order.fulfil(members_in(&arguments.path)?)?.errors.is_empty(),
    };
    if is_complete { Ok(()) } else { Err(Error::Incomplete) }
}
