//! What the tables hold.

use std::collections::BTreeSet;

use rocsys_config::{ALL_KEYS, Setting, Settings, TABLE};
use rocsys_core::component::Unavailable;
use rocsys_core::{Component, Registry};
use rocsys_hw::{Counters, Listed};
use rocsys_session::expand_keys;
use rocsys_sort::DynSort;

use super::Arguments;
use super::filter::{Family, Filter};
use super::sheet::Sheet;

const CPU: &str = "CPU";
const GPU: &str = "GPU";

/// The counters are those of the settings, or else ones that many machines have.
pub fn registry(settings: &Settings) -> Registry {
    let mut settings = settings.clone();
    if settings.counters.events.0.is_empty() {
        settings.counters.events.0 = vec!["perf::TASK-CLOCK".into()];
    }
    let counters = Counters::available(&settings)
        .map_err(|error| crate::terminal::warn(rocsys_record::Error::from(error)))
        .unwrap_or_default()
        .0;
    rocsys_hw::registry(&counters, &settings)
}

pub fn categories(settings: &Settings) -> Vec<(Family, &'static str)> {
    let registry = rocsys_hw::registry(&Counters::default(), settings);
    let of_components = registry.iter().flat_map(|component| component.describe().categories);
    let of_settings = TABLE.iter().flat_map(|setting| setting.categories);
    let all: BTreeSet<_> = (of_components.map(|category| (Family::Components, category.name())))
        .chain(of_settings.map(|&category| (Family::Settings, category)))
        .chain([(Family::Counters, CPU), (Family::Counters, GPU)])
        .collect();
    let mut all = Vec::from_iter(all);
    all.dyn_sort_by_key(|(family, _)| family.prefix());
    all
}

pub struct Tables<'a> {
    pub arguments: &'a Arguments,
    pub filter: &'a Filter<'a>,
    pub settings: &'a Settings,
}

/// Whether it is available, and the reason if it is not.
fn verdict(availability: Result<(), Unavailable>) -> [String; 2] {
    [
        availability.is_ok().to_string(),
        availability.err().map(|reason| reason.to_string()).unwrap_or_default(),
    ]
}

impl Tables<'_> {
    pub fn of(&self, family: Family) -> Sheet {
        match family {
            Family::Components => self.components(),
            Family::Settings => self.settings(),
            Family::Counters => self.counters(),
        }
    }

    fn shows(&self, is_asked_for: bool) -> bool {
        is_asked_for || self.arguments.all
    }

    fn shows_availability(&self) -> bool {
        !self.arguments.brief && !self.arguments.available
    }

    fn keeps(
        &self,
        family: Family,
        name: &str,
        aliases: &[String],
        description: &str,
        categories: &[&str],
    ) -> bool {
        let aliases =
            aliases.iter().map(String::as_str).filter(|_| self.shows(self.arguments.string));
        let description = Some(description).filter(|_| self.shows(self.arguments.description));
        self.filter.keeps(
            family,
            &Vec::from_iter([name].into_iter().chain(aliases).chain(description)),
            categories,
        )
    }

    fn components(&self) -> Sheet {
        let Arguments { value, string, filename, description, available, .. } = *self.arguments;
        let row = |component: &dyn Component| {
            let it = component.describe();
            let categories: Vec<_> = it.categories.iter().map(|category| category.name()).collect();
            let is_kept =
                self.keeps(Family::Components, &it.name, &it.aliases, &it.summary, &categories);
            let availability = is_kept.then(|| rocsys_record::availability(component));
            let [is_available, reason] =
                verdict(availability.filter(|it| it.is_ok() || !available)?);
            let units: BTreeSet<_> = it
                .columns
                .iter()
                .filter(|it| it.caveat.is_none())
                .map(|it| it.unit.name())
                .collect();
            let (units, names) =
                (Vec::from_iter(units).join(", "), Vec::from_iter(it.names()).join(", "));
            let summary = it.summary + if it.is_shared { " (not by thread)" } else { "" };
            Some([
                it.name,
                is_available,
                units,
                names,
                it.stem,
                summary,
                categories.join(", "),
                reason,
            ])
        };
        let columns = [
            ("COMPONENT", true),
            ("AVAILABLE", self.shows_availability()),
            ("VALUE_TYPE", self.shows(value)),
            ("STRING_IDS", self.shows(string)),
            ("FILENAME", self.shows(filename)),
            ("DESCRIPTION", self.shows(description)),
            ("CATEGORY", self.shows(self.arguments.categories.is_some())),
            ("REASON", self.shows_availability()),
        ];
        Sheet::new(
            columns,
            registry(self.settings).iter().filter_map(row),
            self.arguments.alphabetical,
        )
    }

    fn expanded(&self, text: &str) -> String {
        expand_keys(text, &self.arguments.tag, self.settings)
    }

    pub fn chosen_settings(&self) -> impl Iterator<Item = &'static Setting> {
        TABLE.iter().filter(|it| {
            (self.filter.shows_advanced() || !it.categories.contains(&"advanced"))
                && self.keeps(
                    Family::Settings,
                    &it.variable_in(self.settings),
                    &[],
                    it.description,
                    it.categories,
                )
        })
    }

    fn settings(&self) -> Sheet {
        let Arguments { brief, value, description, expand_keys, .. } = *self.arguments;
        let rows = self.chosen_settings().map(|setting| {
            let given = setting.value_in(self.settings);
            let given = if expand_keys { self.expanded(&given) } else { given };
            [
                setting.variable_in(self.settings),
                given,
                setting.expected.into(),
                setting.description.into(),
                setting.categories.join(", "),
            ]
        });
        let columns = [
            ("ENVIRONMENT VARIABLE", true),
            ("VALUE", !brief),
            ("DATA TYPE", self.shows(value)),
            ("DESCRIPTION", self.shows(description)),
            ("CATEGORIES", self.shows(self.arguments.categories.is_some())),
        ];
        Sheet::new(columns, rows, true)
    }

    fn counters(&self) -> Sheet {
        let Arguments { brief, description, available, .. } = *self.arguments;
        let is_wanted = |event: &Listed, device| {
            self.keeps(Family::Counters, &event.name, &event.aliases, &event.summary, &[device])
        };
        let of_cpu = rocsys_hw::catalogue(self.settings, |event| is_wanted(event, CPU));
        let of_cpu = of_cpu.map_err(crate::terminal::warn).unwrap_or_default();
        let of_gpus = match self.filter.allows(Family::Counters, GPU).then(rocsys_hw::amd::counters)
        {
            Some(Err(reason)) => {
                crate::terminal::warn(format_args!("no counters of GPUs are listed: {reason}"));
                Vec::new()
            }
            found => found.and_then(Result::ok).unwrap_or_default(),
        };
        let of_gpus = of_gpus.into_iter().filter(|event| is_wanted(event, GPU));
        let events =
            of_cpu.into_iter().map(|event| (event, CPU)).chain(of_gpus.map(|event| (event, GPU)));
        let rows = events.filter(|(event, _)| event.availability.is_ok() || !available).map(
            |(event, device)| {
                let [is_available, reason] = verdict(event.availability);
                let summary = event.summary.split(". ").next().unwrap_or_default().to_owned();
                let aliases = event.aliases.iter().map(|alias| format!("; also {alias}"));
                let description = aliases.fold(event.summary, |text, alias| text + &alias);
                [event.name, device.into(), is_available, summary, description, reason]
            },
        );
        let columns = [
            ("HARDWARE COUNTER", true),
            ("DEVICE", !brief),
            ("AVAILABLE", self.shows_availability()),
            // Upstream's table of everything has only the longer text.
            ("SUMMARY", !(brief || self.arguments.all && self.settings.defaults.are_upstreams())),
            ("DESCRIPTION", self.shows(description || self.arguments.string)),
            ("REASON", self.shows_availability()),
        ];
        Sheet::new(columns, rows, self.arguments.alphabetical)
    }

    pub fn keys(&self) -> Sheet {
        let shown =
            |key: &str| if self.arguments.markdown { format!("`{key}`") } else { key.into() };
        let rows =
            ALL_KEYS.iter().map(|&(key, meaning)| [shown(key), self.expanded(key), meaning.into()]);
        let columns = [("KEY", true), ("VALUE", self.arguments.expand_keys), ("DESCRIPTION", true)];
        Sheet::new(columns, rows, self.arguments.alphabetical)
    }
}
