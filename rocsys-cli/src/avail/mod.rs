//! `rocsys avail`

mod arguments;
mod filter;
mod generate;
mod gpus;
mod machine;
mod metrics;
mod sheet;
mod tables;

use std::io::{self, IsTerminal};

use rocsys_session::{Session, settings_for_command};

pub use self::arguments::{Arguments, is_switch};
use self::filter::Filter;
use self::sheet::Sheet;
use self::tables::Tables;
use crate::{Error, terminal};

fn lines(items: impl IntoIterator<Item = impl std::fmt::Display>) -> Vec<u8> {
    items.into_iter().map(|item| format!("{item}\n")).collect::<String>().into()
}

fn sheets(tables: &Tables<'_>) -> Vec<u8> {
    let arguments = tables.arguments;
    let sheets: Vec<Sheet> = match arguments {
        Arguments { list_keys: true, .. } => vec![tables.keys()],
        Arguments { devices: true, .. } => vec![gpus::devices(arguments)],
        _ => tables.filter.families().map(|family| tables.of(family)).collect(),
    };
    let is_terminal = arguments.output.is_none() && io::stdout().is_terminal();
    Vec::from_iter(sheets.iter().map(|sheet| sheet.render(arguments, is_terminal))).join(&b'\n')
}

/// `is_bare` says that the command has no flags.
pub fn run(arguments: &Arguments, session: &Session, is_bare: bool) -> Result<(), Error> {
    let settings = &session.settings(&settings_for_command(&[arguments.tag.clone().into()]))?;
    let categories = tables::categories(settings);
    let tables = Tables { arguments, filter: &Filter::new(arguments, &categories)?, settings };
    let text = match arguments {
        Arguments { generate_config: Some(name), .. } => {
            return generate::run(name.as_deref(), &tables);
        }
        Arguments { list_categories: true, .. } => {
            let indent = if settings.defaults.are_upstreams() { "    " } else { "" };
            lines(
                categories
                    .iter()
                    .map(|(family, name)| format!("{indent}{}::{name}", family.prefix())),
            )
        }
        Arguments { verify: true, .. } => return metrics::verify(arguments, settings),
        Arguments { metrics: true, .. } => metrics::list(arguments, tables.filter, settings)?,
        Arguments { encode, .. } if !encode.is_empty() => metrics::encode(encode, settings)?,
        Arguments { list_domains: true, .. } => lines(gpus::DOMAINS.map(|it| it.0)),
        Arguments { list_operations: Some(domain), .. } => lines(gpus::operations(domain)?),
        Arguments { machine: true, .. } => machine::describe(settings).into(),
        // Upstream's scripts read nothing but the table there.
        _ if is_bare && settings.defaults.are_upstreams() => {
            terminal::say(machine::describe(settings) + "\n");
            sheets(&tables)
        }
        _ if is_bare => [machine::describe(settings).into(), sheets(&tables)].join(&b'\n'),
        Arguments { list_keys: true, csv: false, markdown: false, .. }
            if settings.defaults.are_upstreams() =>
        {
            [b"Output Keys:".into(), sheets(&tables)].join(&b'\n')
        }
        _ => sheets(&tables),
    };
    terminal::deliver(&text, arguments.output.as_deref())
}
