//! The command under all its names, with its man pages and completions.

use std::fs;

use clap::Command;
use clap_complete::Shell;

use super::{Tree, UPSTREAM};
use crate::Error;

const UPSTREAM_VERBS: [&str; 7] =
    ["run", "sample", "instrument", "avail", "causal", "python", "attach"];

const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "share/bash-completion/completions/rocsys"),
    (Shell::Zsh, "share/zsh/site-functions/_rocsys"),
    (Shell::Fish, "share/fish/vendor_completions.d/rocsys.fish"),
];

fn add_page(tree: &mut Tree, name: &str, command: &Command) -> Result<(), Error> {
    let (path, mut page) = (format!("share/man/man1/{name}.1"), Vec::new());
    clap_mangen::Man::new(command.clone())
        .source(concat!("rocsys ", env!("CARGO_PKG_VERSION")))
        .render(&mut page)
        .map_err(|error| Error::UnwritablePrefix((&path).into(), error))?;
    tree.file(path, page);
    Ok(())
}

fn add_upstream_name(tree: &mut Tree, name: &str, verb: &str) {
    tree.link(format!("bin/{name}"), "rocsys");
    tree.link(format!("share/man/man1/{name}.1"), format!("rocsys-{verb}.1"));
}

pub fn add(tree: &mut Tree, command: Command) -> Result<(), Error> {
    // Unlike its path, this is still there if the file has been replaced.
    tree.executable("bin/rocsys", fs::read("/proc/self/exe").map_err(Error::NoExecutable)?);

    let mut command = command.disable_help_subcommand(true);
    command.build();
    add_page(tree, "rocsys", &command)?;
    for verb in command.get_subcommands().filter(|verb| !verb.is_hide_set()) {
        let name = format!("rocsys-{}", verb.get_name());
        tree.link(format!("bin/{name}"), "rocsys");
        add_page(tree, &name, verb)?;
    }
    for product in &UPSTREAM {
        add_upstream_name(tree, product.stem, "instrument");
        for verb in UPSTREAM_VERBS {
            add_upstream_name(tree, &format!("{}-{verb}", product.stem), verb);
        }
    }
    for (shell, path) in COMPLETIONS {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut command, "rocsys", &mut script);
        tree.file(path, script);
    }
    Ok(())
}
