//! The components of a recording.

use rocsys_abi::meter::MAX_WORDS;
use rocsys_core::Component;
use rocsys_core::component::built_in::WallClock;
use rocsys_format::recording::{self, Process};
use rocsys_profile::Layout;
use rocsys_profile::description::{Column, Description, Quantity, Rules, Unit};

/// Where the values of a component come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// The times of the steps.
    Clock,
    /// The readings of the component with this index in the layout.
    Readings(usize),
}

#[derive(Clone)]
pub struct Components {
    /// Those that the profile shows.
    pub shown: Vec<Source>,
    pub layout: Layout,
}

fn column(column: &recording::Column) -> Option<Column> {
    let places: Vec<_> = column.places.iter().map(|&place| place as usize).collect();
    let made = Column::new(
        &column.name,
        Unit::from_name(&column.unit)?,
        Quantity::from_parts(&column.quantity, &places)?,
    );
    Some(column.caveat.iter().fold(made, |made, caveat| made.caveat(caveat)))
}

fn description(component: &recording::Component) -> Option<Description> {
    let names: Vec<_> = component.names.iter().map(String::as_str).collect();
    let (name, aliases) = names.split_first()?;
    // The stem becomes part of a path.
    let stem =
        Some(&component.stem).filter(|stem| !stem.is_empty() && !stem.contains(['/', '\0']))?;
    let mut made = Description::new(name, &component.summary, Unit::Count)
        .aliases(aliases)
        .stem(stem)
        .rules(Rules::from_names(&component.figures))
        .columns(component.columns.iter().map(column).collect::<Option<Vec<_>>>()?);
    made.is_shared = component.is_shared;
    Some(made)
}

impl Components {
    pub fn of(process: &Process) -> Result<Self, recording::Error> {
        Self::checked(process).ok_or(recording::Error::Damaged("its components make no sense"))
    }

    fn checked(process: &Process) -> Option<Self> {
        let (mut shown, mut read) = (Vec::new(), Vec::new());
        for component in &process.components {
            if component.columns.is_empty() {
                shown.push(Source::Clock);
            } else {
                shown.push(Source::Readings(read.len()));
                read.push(description(component)?);
            }
        }
        shown.extend(shown.is_empty().then_some(Source::Clock));
        let readings: usize = read.iter().map(Description::readings).sum();
        let layout = Layout::new(read)
            .filter(|layout| readings < MAX_WORDS && layout.column_count() <= 4 * MAX_WORDS)?;
        Some(Self { shown, layout })
    }

    pub fn description(&self, source: Source) -> Description {
        match source {
            Source::Clock => WallClock.describe(),
            Source::Readings(index) => self.layout.descriptions()[index].clone(),
        }
    }
}
