//! `rocsys avail`

mod arguments;
mod filter;
mod gpus;
mod sheet;
mod tables;

use std::fs;
use std::io::{self, IsTerminal, Write};

use rocsys_core::Settings;

pub use self::arguments::{Arguments, is_switch};
use self::filter::Filter;
use self::sheet::Sheet;
use self::tables::Tables;
use crate::arguments::SettingFlags;
use crate::{Error, terminal};

pub fn run(arguments: &Arguments, flags: &SettingFlags) -> Result<(), Error> {
    let settings = &flags.apply(Settings::default())?;
    let categories = tables::categories(settings);
    let filter = &Filter::new(arguments, &categories)?;
    let mut text = Vec::new();
    if arguments.list_categories {
        text = categories
            .iter()
            .map(|(family, name)| format!("{}::{name}\n", family.prefix()))
            .collect::<String>()
            .into();
    } else {
        let tables = Tables { arguments, filter, settings };
        let sheets: Vec<Sheet> = match arguments {
            Arguments { list_keys: true, .. } => vec![tables.keys()],
            Arguments { devices: true, .. } => vec![gpus::devices(arguments)],
            _ => filter.families().map(|family| tables.of(family)).collect(),
        };
        let is_terminal = arguments.output.is_none() && io::stdout().is_terminal();
        for (index, sheet) in sheets.iter().enumerate() {
            text.extend((index > 0).then_some(b'\n'));
            text.extend(sheet.render(arguments, is_terminal));
        }
    }
    match &arguments.output {
        None => match io::stdout().write_all(&text) {
            // A reader that has gone away is not a fault.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                return Err(Error::Unwritable("/dev/stdout".into(), error));
            }
            _ => {}
        },
        Some(path) => {
            (path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, text)))
                .map_err(|error| Error::Unwritable(path.clone(), error))?;
            terminal::announce(path);
        }
    }
    Ok(())
}
