//! The table of settings.

mod entries;

use std::sync::LazyLock;

use rocsys_abi::Category;

pub use self::entries::*;
use crate::defaults::PREFIXES;
use crate::values::Value;

/// One row of [`TABLE`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Setting {
    /// The name without a prefix, in lower case.
    pub name: &'static str,
    /// What it does.
    pub description: &'static str,
    /// Its default, as a user would write it.
    pub default: &'static str,
    /// The values that it takes, in words.
    pub expected: &'static str,
    /// Whether it is on or off, so that its flag may stand alone.
    pub is_switch: bool,
    /// Whether it is a list, so that its flag may take several words.
    pub is_list: bool,
    /// Upstream's categories for it. One of them is `advanced` if few users need it.
    pub categories: &'static [&'static str],
    /// Why it has no effect, if it is accepted only for upstream's sake.
    pub why_ignored: Option<&'static str>,
    pub(crate) choices: fn() -> Vec<&'static str>,
    /// Each of these two gets the name too.
    pub(crate) assign: fn(&mut Settings, &str, &str) -> Option<()>,
    show: fn(&Settings, &str) -> String,
}

impl Setting {
    /// One that only checks its values, and shows what was given.
    fn new<T: Value>(name: &'static str, description: &'static str, default: &'static str) -> Self {
        Self {
            name,
            description,
            default,
            expected: T::EXPECTED,
            is_switch: T::IS_SWITCH,
            is_list: T::IS_LIST,
            categories: &[],
            why_ignored: None,
            choices: T::choices,
            assign: |_, _, text| T::parse(text).map(drop),
            show: |settings, name| {
                let default = || Self::find(name).map_or("", |it| it.default);
                let text = settings.given.get(name).map_or_else(default, String::as_str);
                T::parse(text).map(|value| value.to_string()).unwrap_or_default()
            },
        }
    }

    /// The setting with this name.
    pub fn find(name: &str) -> Option<&'static Self> {
        TABLE.iter().find(|it| it.name == name)
    }

    /// Its value, as a user would write it.
    pub fn value_in(&self, settings: &Settings) -> String {
        (self.show)(settings, self.name)
    }

    /// The name of its environment variable, with the first prefix.
    pub fn variable(&self) -> String {
        format!("{}{}", PREFIXES[0], self.name.to_uppercase())
    }

    /// The name of its environment variable, with the prefix of the command's name.
    pub fn variable_in(&self, settings: &Settings) -> String {
        format!("{}{}", settings.defaults.prefix(), self.name.to_uppercase())
    }

    /// The name of its flag, without the dashes in front.
    pub fn flag(&self) -> String {
        self.name.replace('_', "-")
    }
}

/// Every setting.
pub static TABLE: LazyLock<Vec<Setting>> = LazyLock::new(|| {
    let switches = Category::all().filter_map(Category::runtime).filter_map(|runtime| {
        let description = format!("Trace the calls of {}.", runtime.title).leak();
        let switch = Setting::new::<bool>(runtime.switch?, description, "true");
        Some(Setting { categories: &["rocprofsys", "backend", "parallelism"], ..switch })
    });
    entries::rows().into_iter().chain(switches).chain(entries::ignored_rows()).collect()
});

macro_rules! row {
    ($description:literal, $($field:ident).+, $type:ty, $default:literal, $name:ident, $($category:ident)*) => {
        super::Setting {
            categories: &[$(stringify!($category)),*],
            assign: |settings, _, text| Value::parse(text).map(|it| settings.$($field).+ = it),
            show: |settings, _| settings.$($field).+.to_string(),
            ..super::Setting::new::<$type>(stringify!($name), $description.trim_ascii(), $default)
        }
    };
}

macro_rules! define {
    (
        $(#[doc = $about:literal] $top:ident: $top_type:ty = $top_default:literal as $top_name:ident [$($top_category:ident)*],)*
        ;
        $(#[doc = $group_doc:literal] $group:ident: $options:ident {
            $(#[doc = $description:literal] $field:ident: $type:ty = $default:literal as $name:ident [$($category:ident)*],)*
        })*
    ) => {
        use std::collections::{BTreeMap, BTreeSet};

        use crate::values::Value;

        /// The value of every setting, in a group for each part of rocsys.
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub struct Settings {
            $(#[doc = $about] pub $top: $top_type,)*
            $(#[doc = $group_doc] pub $group: $options,)*
            pub(crate) given: BTreeMap<String, String>,
            /// The names that have no effect, by the reason.
            pub(crate) notices: BTreeMap<String, BTreeSet<String>>,
            pub(crate) former_names: BTreeSet<String>,
            /// The words of the program.
            pub(crate) command: Vec<String>,
        }

        impl Default for Settings {
            fn default() -> Self {
                Self {
                    $($top: Value::default_of($top_default),)*
                    $($group: $options::default(),)*
                    given: BTreeMap::new(),
                    notices: BTreeMap::new(),
                    former_names: BTreeSet::new(),
                    command: Vec::new(),
                }
            }
        }

        $(
            #[doc = $group_doc]
            #[derive(Clone, Debug, PartialEq)]
            #[non_exhaustive]
            pub struct $options {
                $(#[doc = $description] pub $field: $type,)*
            }

            impl Default for $options {
                fn default() -> Self {
                    Self { $($field: Value::default_of($default),)* }
                }
            }
        )*

        pub(super) fn rows() -> Vec<super::Setting> {
            vec![
                $(super::row!($about, $top, $top_type, $top_default, $top_name, $($top_category)*),)*
                $($(super::row!($description, $group.$field, $type, $default, $name, $($category)*),)*)*
            ]
        }
    };
}

/// Defines the settings that are accepted only for upstream's sake, by the reason.
macro_rules! without_effect {
    ($($reason:literal { $($name:ident: $type:ty = $default:literal [$($category:ident)*],)* })*) => {
        pub(super) fn ignored_rows() -> Vec<super::Setting> {
            vec![$($(super::Setting {
                categories: &[$(stringify!($category)),*],
                why_ignored: Some($reason),
                ..super::Setting::new::<$type>(
                    stringify!($name),
                    concat!("No effect: ", $reason, "."),
                    $default,
                )
            },)*)*]
        }
    };
}

use define;
use row;
use without_effect;
