//! Runs a command twice, once for its counts and once for its times, and joins the two.
//!
//! Each run is a `rocsys roofline` of its own, so that a launcher can start its ranks. The first
//! leaves its recordings in a hidden directory, from which each rank of the second takes its counts.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufReader, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::path::{self, Path};

use rocsys_config::Settings;
use rocsys_format::recording::{self, Code, Reader, Record, Roofs, Work};
use rocsys_record::job::{Launcher, Rank, Rendezvous};
use rocsys_record::{Choice, Collector, Instrumentation, Program, Series, StoppedProcess};
use rocsys_report::Recording;

use crate::error::Error;
use crate::outcome::{Ending, Outcome};
use crate::rank::silence_rank;
use crate::record::Destination;
use crate::relaunch::{RELAUNCHED, flag};
use crate::selection::Selection;
use crate::session::Session;

/// The first run needs to leave nothing but its counts.
const FOR_COUNTS: [(&str, &str); 7] = [
    ("count_work", "on"),
    ("use_sampling", "off"),
    ("use_process_sampling", "off"),
    ("trace", "off"),
    ("profile", "off"),
    ("html_output", "off"),
    ("verbose", "-1"),
];
/// The file that tells the cores in use on a host, and the ranks that share them.
const LAYOUT: &str = "layout";
/// A thread uses a core if it has this part of the instructions of the busiest.
const MIN_BUSY_SHARE: f64 = 0.1;

/// The counts of one rank, and the causes of what they lack.
fn read_counts(path: &Path) -> Result<(Vec<Code>, BTreeMap<String, u64>), Error> {
    let (mut counts, mut losses, mut has_ended) = (Vec::new(), BTreeMap::new(), false);
    let mut read = || {
        let mut reader = Reader::new(BufReader::new(File::open(path)?))?;
        while let Some(record) = reader.next_record()? {
            match record {
                Record::Code(code) if code.is_counted => counts.push(code),
                Record::Tally(tally) => losses = tally.losses,
                Record::End(_) => has_ended = true,
                _ => {}
            }
        }
        has_ended
            .then_some(())
            .ok_or(recording::Error::Damaged("the run for the counts was cut short"))
    };
    read().map_err(|source| rocsys_report::Error::Recording { path: path.into(), source })?;
    losses.retain(|cause, _| {
        ["threads-not-counted", "processes-abandoned"].contains(&cause.as_str())
    });
    Ok((counts, losses))
}

fn busy_threads(counts: &[Code]) -> u32 {
    let (mut instructions, scopes) = (
        BTreeMap::<_, f64>::new(),
        counts.iter().flat_map(|it| &it.procedures).flat_map(|it| &it.scopes),
    );
    for it in scopes.flat_map(|it| &it.threads) {
        *instructions.entry((it.pid, it.thread)).or_default() +=
            Work::from_words(&it.work).instructions as f64;
    }
    let most = instructions.values().copied().fold(0.0, f64::max);
    instructions.values().filter(|&&it| it >= MIN_BUSY_SHARE * most).count() as u32
}

/// Gives the recordings the names of their ranks, and writes the layout of the fullest host.
fn arrange(paths: &[path::PathBuf], directory: &Path) -> Result<(), Error> {
    let mut hosts = BTreeMap::<_, (u32, BTreeSet<u32>)>::new();
    for path in paths {
        let recording = Recording::open(path)?;
        let (rank, host) = (recording.process().rank, recording.process().info.get("HOSTNAME"));
        let (cores, ranks) = hosts.entry(host.cloned()).or_default();
        *cores += busy_threads(&read_counts(path)?.0);
        ranks.insert(rank);
        let target = directory.join(format!("{rank}.rocsys"));
        fs::rename(path, &target).map_err(|error| Error::Unwritable(target, error))?;
    }
    let (cores, ranks) = hosts.into_values().max().unwrap_or_default();
    let path = directory.join(LAYOUT);
    fs::write(&path, format!("{cores} {}", ranks.len()))
        .map_err(|error| Error::Unwritable(path, error))
}

/// Gives a function that lets the second run read the standard input as the first did.
fn remember_input() -> Result<impl FnOnce() -> Result<(), Error>, Error> {
    let input = io::stdin().as_fd().try_clone_to_owned().map(File::from).ok();
    let start = input.as_ref().and_then(|mut it| it.stream_position().ok());
    if start.is_none() && rocsys_record::has_piped_input() {
        return Err(Error::PipedInput);
    }
    // Many launchers give a pipe that stays silent, so a slow writer shows only after the first run.
    let pipe = rocsys_record::state_of_piped_input();
    Ok(move || {
        input.zip(start).map(|(mut file, start)| file.seek(SeekFrom::Start(start)));
        (pipe == rocsys_record::state_of_piped_input()).then_some(()).ok_or(Error::PipedInput)
    })
}

impl Session {
    /// Puts the hot loops of a program, or of each rank if it is a launcher, on a roofline.
    pub fn roofline(&self, mut program: Program, mut settings: Settings) -> Result<Outcome, Error> {
        if !settings.selection.roofline_counts.is_empty() {
            if let Some(ending) = self.delegate(&mut program, &settings)? {
                return Ok(ending.into());
            }
            silence_rank(&mut settings);
            return self.time_with_counts(&program, &settings);
        }
        if settings.selection.counts_work && self.is_relaunched || !settings.enabled {
            return self.instrument(program, &Selection::of(Choice::default()), settings);
        }
        if Rank::find(&settings).is_some_and(|it| it.size != 1)
            && Launcher::of(&program.command).is_none()
        {
            return Err(Error::RooflineInRank);
        }
        self.flush_warnings();
        self.run_twice(&program, &settings)
    }

    fn run_twice(&self, program: &Program, settings: &Settings) -> Result<Outcome, Error> {
        let (rewind_input, place) = (remember_input()?, Rendezvous::place(settings));
        let create = || {
            fs::create_dir_all(&place)?;
            tempfile::TempDir::with_prefix_in(".rocsys-counts-", path::absolute(&place)?)
        };
        let directory = create()
            .map_err(|source| rocsys_record::Error::Output { path: place.clone(), source })?;
        let series = Series::begin()?;
        let run = |announcement: &str, flags: Vec<OsString>| {
            if settings.diagnostics.verbosity >= 0 {
                self.warn(announcement);
            }
            let own = [std::env::current_exe().unwrap_or("rocsys".into()).into()].into_iter();
            let last = [format!("--{RELAUNCHED}").into(), "--".into()];
            let words = own
                .chain(self.own_words.clone())
                .chain(flags)
                .chain(last)
                .chain(program.command.clone());
            series.run(&Program::find(words.collect())?)
        };

        let flags = FOR_COUNTS.map(|(name, value)| flag(name, value)).into_iter();
        let flags = flags.chain([flag("output_path", directory.path().join("run"))]);
        let status = run("the program runs twice; run 1 counts its work", flags.collect())?;
        if !status.success() {
            self.warn(format_args!(
                "run 1 has failed ({status}), so there is no run 2 and no roofline; `rocsys instrument --count-work` keeps the counts of a run that fails"
            ));
            return Ok(Ending::Like(status).into());
        }
        arrange(self.runs(directory.path())?.first().map_or(&[], Vec::as_slice), directory.path())?;
        rewind_input()?;
        let flags = vec![
            flag("roofline_counts", directory.path()),
            flag("count_work", "off"),
            flag("use_sampling", "on"),
        ];
        Ok(Ending::Like(run("run 2 takes its times", flags)?).into())
    }

    fn time_with_counts(&self, program: &Program, settings: &Settings) -> Result<Outcome, Error> {
        let directory = Path::new(&settings.selection.roofline_counts);
        let rank = Rank::find(settings).map_or(0, |it| it.number);
        let (mut counts, losses) = read_counts(&directory.join(format!("{rank}.rocsys")))?;
        let layout = fs::read_to_string(directory.join(LAYOUT));
        let layout = layout.map_err(|error| Error::Unreadable(directory.into(), error))?;
        let mut numbers = layout.split(' ').map(|it| it.parse().unwrap_or(1));
        let [cores, ranks] = [(); 2].map(|()| numbers.next().unwrap_or(1));
        let announce = |cores: usize| {
            if settings.diagnostics.verbosity >= 0 {
                let cores = if cores == 1 { "one core".into() } else { format!("{cores} cores") };
                self.warn(format_args!(
                    "measuring the roofs of {cores}, once for this kind of host"
                ));
            }
        };
        let peaks =
            rocsys_record::measure_roofs(cores, directory, &announce).map_err(Error::NoRoofs)?;

        let mut stopped = StoppedProcess::launch(program, settings)?;
        let scopes =
            counts.iter_mut().flat_map(|it| &mut it.procedures).flat_map(|it| &mut it.scopes);
        scopes.flat_map(|it| &mut it.threads).for_each(|it| it.pid = stopped.pid());
        counts.push(Code {
            roofs: Some(Roofs { peaks, ranks }),
            is_counted: true,
            ..Code::default()
        });
        let destination = Destination::create(&mut stopped, settings)?;
        let instrumentation = Instrumentation::plan(stopped.modules(), None, settings, &())?;
        stopped.install(instrumentation, &())?;
        let import = |collector: &Collector| collector.add_counts(counts, losses);
        self.record_and_report(stopped, instrumentation, None, &destination, settings, import)
    }
}
