//! Commands such as `mpirun`, which rocsys runs with itself in front of each rank's program.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// A version or an implementation may follow, as in `mpirun.mpich`.
const NAMES: [&str; 8] =
    ["mpirun", "mpiexec", "orterun", "prterun", "oshrun", "srun", "aprun", "jsrun"];

/// The flags of `mpirun` and `mpiexec` that take two values, and one. Any may have one dash or two.
const WITH_TWO: &str = "mca gmca omca pmixmca gpmixmca prtemca env genv";
const WITH_ONE: &str = "n np c N H host hosts hostfile machinefile f x wd wdir path map-by rank-by bind-to \
    ppn npernode npersocket rankfile rf cpu-set cpu-list am tune prefix launcher launcher-exec bootstrap \
    rmk iface demux envlist genvlist membind output-filename stdin timeout xterm launch-agent preload-files";
/// The flags of `srun` that take a value.
const OF_SRUN: &str = "A B C D G J L M N S T W c d e i m n o p q r t w x account partition job-name qos \
    constraint reservation nodelist exclude output error input chdir export mpi cpu-bind gpu-bind mem-bind \
    distribution prolog epilog task-prolog task-epilog comment dependency hint gres";
/// These name files with the commands.
const INDIRECT: &str = "app configfile multi-prog";
const OF_DIRECTORY: &str = "wd wdir path D chdir";

fn is_among(name: &str, list: &str) -> bool {
    list.split_ascii_whitespace().any(|it| it == name)
}

/// A command that starts the ranks of a job.
#[derive(Debug)]
pub struct Launcher<'a> {
    command: &'a [OsString],
    is_srun: bool,
}

fn base_name(word: &OsStr) -> &[u8] {
    Path::new(word).file_name().unwrap_or_default().as_bytes()
}

/// Whether rocsys is called there, and not only the name of some file.
fn has_rocsys(words: &[OsString]) -> bool {
    let is_call = |pair: &[OsString]| match base_name(&pair[0]) {
        b"rocsys" => {
            is_among(&pair[1].to_string_lossy(), "run sample instrument merge --")
                || which::which(&pair[0]).is_ok()
        }
        name => name.starts_with(b"rocsys-") && which::which(&pair[0]).is_ok(),
    };
    words.windows(2).any(is_call)
}

impl<'a> Launcher<'a> {
    /// `None` for any other command.
    pub fn of(command: &'a [OsString]) -> Option<Self> {
        let name = base_name(command.first()?).split(|byte| b"._-".contains(byte)).next()?;
        let is_script = command[0].as_bytes().ends_with(b".sh");
        (NAMES.iter().any(|it| it.as_bytes() == name) && !is_script)
            .then_some(Self { command, is_srun: name == b"srun" })
    }

    /// Whether the user has put rocsys into the command.
    pub fn has_rocsys(&self) -> bool {
        has_rocsys(self.command)
    }

    /// The index of the program among the words for one group of ranks.
    fn program_in(
        &self,
        words: &[OsString],
        is_program: &dyn Fn(&OsStr, &Path) -> bool,
    ) -> Option<usize> {
        let (mut index, mut may_be_value, mut directory) = (0, false, PathBuf::new());
        while let Some(word) = words.get(index) {
            let text = word.to_string_lossy();
            let Some(flag) = text.strip_prefix('-').map(|it| it.trim_start_matches('-')) else {
                // Launchers have many flags, and each release has more.
                if !std::mem::take(&mut may_be_value) || is_program(word, &directory) {
                    return Some(index);
                }
                index += 1;
                continue;
            };
            let (name, joined) =
                flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value)));
            let next = words.get(index + 1);
            let values = match name {
                _ if is_among(name, INDIRECT) => return None,
                _ if joined.is_some() => 0,
                _ if self.is_srun => usize::from(is_among(name, OF_SRUN)),
                "env" | "genv" if next.is_some_and(|it| it.as_bytes().contains(&b'=')) => 1,
                _ if is_among(name, WITH_TWO) => 2,
                _ => usize::from(is_among(name, WITH_ONE)),
            };
            if is_among(name, OF_DIRECTORY) {
                directory =
                    joined.map(PathBuf::from).or(next.map(PathBuf::from)).unwrap_or_default();
            }
            may_be_value = values == 0 && joined.is_none() && !name.is_empty();
            index += 1 + values;
        }
        None
    }

    fn with_prefix_by(
        &self,
        prefix: &[OsString],
        is_program: &dyn Fn(&OsStr, &Path) -> bool,
    ) -> Option<Vec<OsString>> {
        let (mut command, mut has_any) = (self.command[..1].to_vec(), false);
        for words in self.command[1..].split_inclusive(|word| word == ":") {
            let end = words.len() - usize::from(words.last().is_some_and(|it| it == ":"));
            let is_other = |&index: &usize| !has_rocsys(&words[index..end]);
            let index = self.program_in(&words[..end], is_program).filter(is_other);
            let (before, after) = words.split_at(index.unwrap_or(0));
            command.extend(
                before
                    .iter()
                    .chain(prefix.iter().filter(|_| index.is_some()))
                    .chain(after)
                    .cloned(),
            );
            has_any |= index.is_some();
        }
        has_any.then_some(command)
    }

    /// The command with these words in front of each program that is not rocsys already. `None` if
    /// it has no such program.
    pub fn with_prefix(&self, prefix: &[OsString]) -> Option<Vec<OsString>> {
        // Open MPI looks in the working directory too.
        let is_program = |word: &OsStr, directory: &Path| {
            which::which(word).is_ok()
                || which::which(Path::new(".").join(directory).join(word)).is_ok()
        };
        self.with_prefix_by(prefix, &is_program)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rocsys_goes_in_front_of_each_program_and_of_no_value() {
        let commands = [
            "mpirun -n 4 @ ./app -n 3 node",
            "/opt/mpirun.openmpi --map-by node --mca btl self --oversubscribe @ ./app",
            "mpiexec -genv A node -env B=1 -new-flag 7 -l @ ./app : -n 2 @ ./other :",
            "mpiexec -n 1 rocsys run -- ./app : -np 1 @ ./misspelt",
            "srun -N2 -J node --time=5 -l -- @ ./app",
            "mpirun -n 2 @ ./app -o results/rocsys -v",
            "srun --ntasks 8 -u @ ./app",
        ];
        let prefixed = |text: &str| {
            let words = Vec::from_iter(text.split(' ').filter(|&it| it != "@").map(OsString::from));
            let is_program = |word: &OsStr, _: &Path| word == "./app" || word == "node";
            Some(
                Launcher::of(&words)?
                    .with_prefix_by(&["@".into()], &is_program)?
                    .join(OsStr::new(" ")),
            )
        };
        commands
            .into_iter()
            .for_each(|command| assert_eq!(prefixed(command), Some(command.into())));
        for command in [
            "mpirun --version",
            "srun --multi-prog ./app",
            "./mpirunner ./app",
            "./srun_all.sh ./app",
        ] {
            assert_eq!(prefixed(command), None);
        }
    }
}
