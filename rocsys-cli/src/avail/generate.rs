//! `rocsys avail -G`

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use rocsys_config::files::write;
use rocsys_session::expand_keys;

use super::arguments::ConfigFormat;
use super::tables::Tables;
use crate::{Error, terminal};

fn extension(format: ConfigFormat) -> &'static str {
    match format {
        ConfigFormat::Json => "json",
        ConfigFormat::Xml => "xml",
        ConfigFormat::Txt => "cfg",
    }
}

pub fn run(name: Option<&str>, tables: &Tables<'_>) -> Result<(), Error> {
    let Tables { arguments, settings, .. } = *tables;
    let name = name.map_or_else(
        || format!("{}-config", settings.defaults.command()),
        |it| expand_keys(it, &arguments.tag, settings),
    );
    let of_name =
        Path::new(&name).extension().and_then(|it| ConfigFormat::from_str(it.to_str()?, true).ok());
    let is_wanted = |format: &&ConfigFormat| match arguments.config_format.is_empty() {
        true => **format == of_name.unwrap_or(ConfigFormat::Txt),
        false => arguments.config_format.contains(format),
    };
    let path = |format| match of_name {
        Some(named) if named == format => PathBuf::from(&name),
        Some(_) => Path::new(&name).with_extension(extension(format)),
        None => format!("{name}.{}", extension(format)).into(),
    };
    let files = Vec::from_iter(
        ConfigFormat::value_variants()
            .iter()
            .filter(is_wanted)
            .map(|&format| (format, path(format))),
    );
    if let Some((_, path)) = files.iter().find(|it| it.1.exists() && !arguments.force) {
        return Err(Error::Exists(path.clone()));
    }
    if let Some(reason) =
        rocsys_hw::sensors::gpus().err().filter(|_| settings.diagnostics.verbosity >= 0)
    {
        terminal::warn(format_args!("the settings of GPUs do nothing here: {reason}"));
    }
    files.iter().try_for_each(|(format, path)| {
        let text = match format {
            ConfigFormat::Json => write::json(tables.chosen_settings(), settings),
            ConfigFormat::Xml => write::xml(tables.chosen_settings(), settings),
            ConfigFormat::Txt => write::text(
                tables.chosen_settings(),
                settings,
                arguments.description || arguments.all,
            ),
        };
        let kind = match settings.defaults.are_upstreams() {
            true => format!("{} configuration file ", ["JSON", "XML", "text"][*format as usize]),
            false => String::new(),
        };
        terminal::save(text.as_bytes(), path, &kind)
    })
}
