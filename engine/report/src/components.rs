//! The components of a recording.

use rocsys_abi::meter::MAX_WORDS;
use rocsys_core::Component;
use rocsys_core::component::built_in::WallClock;
use rocsys_format::recording::{self, Process};
use rocsys_profile::Layout;
use rocsys_profile::description::{Column, Description, Quantity, Rules, Unit};
use rocsys_profile::formula::Formula;

/// Where the values of a component come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// The times of the steps.
    Clock,
    /// The readings of the component with this index in the layout.
    Readings(usize),
    /// The readings that the program has sent of the declared component with this index.
    Declared(usize),
}

#[derive(Clone)]
pub struct Components {
    /// Those that the profile shows.
    pub shown: Vec<Source>,
    pub layout: Layout,
    /// Those that the program reads itself, each alone in its layout.
    pub declared: Vec<Layout>,
    /// Their declarations.
    pub declarations: Vec<String>,
    /// Those whose columns are formulas over the others.
    pub metrics: Vec<Description>,
}

/// More declared components than this mean damage.
const MAX_DECLARED: usize = 256;
/// The stems of the outputs that are no profiles.
pub const TAKEN_STEMS: [&str; 3] = ["summary", "metadata", "coverage"];

fn column(column: &recording::Column) -> Option<Column> {
    let places: Vec<_> = column.places.iter().map(|&place| place as usize).collect();
    let mut made = Column::new(
        &column.name,
        Unit::from_name(&column.unit)?,
        Quantity::from_parts(&column.quantity, &places)?,
    );
    made.is_operand = column.is_operand;
    if made.quantity == Quantity::Formula {
        made.formula = Some(Formula::from_stored(column.formula.as_ref()?)?);
    }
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
        let metric = |it| {
            let made = description(it)?.source(rocsys_profile::description::Source::Formulas);
            made.columns.iter().all(|it| it.formula.is_some()).then_some(made)
        };
        let metrics =
            process.metrics.iter().take(MAX_DECLARED).map(metric).collect::<Option<_>>()?;
        Some(Self { metrics, ..Self::new(shown, layout) })
    }

    pub fn new(shown: Vec<Source>, layout: Layout) -> Self {
        Self { shown, layout, declared: Vec::new(), declarations: Vec::new(), metrics: Vec::new() }
    }

    /// Shows a component that the program reads itself, and returns its index, unless the run
    /// measures one of that name. The outer `None` means that the text is no declaration.
    pub fn declare(&mut self, text: &str) -> Option<Option<usize>> {
        if let Some(known) = self.declarations.iter().position(|it| it == text) {
            return Some(Some(known));
        }
        let (mut new, index) = (Description::from_declaration(text)?, self.declared.len());
        if self.layout.descriptions().iter().any(|it| it.name == new.name) {
            return Some(None);
        }
        // Two programs of a run may mean different things by one name.
        let mut stems = Vec::from_iter(self.shown.iter().map(|&it| self.description(it).stem));
        stems.extend(self.metrics.iter().flat_map(|it| &it.columns).map(|it| it.name.clone()));
        while TAKEN_STEMS.contains(&&*new.stem) || stems.contains(&new.stem) {
            let columns = new.columns.iter_mut().map(|it| &mut it.name);
            columns.chain([&mut new.name, &mut new.stem]).for_each(|it| it.insert_str(0, "own_"));
        }
        self.declared.push(Layout::new(vec![new]).filter(|_| index < MAX_DECLARED)?);
        self.declarations.push(text.into());
        self.shown.push(Source::Declared(index));
        Some(Some(index))
    }

    /// The words of the readings that come with the steps.
    pub fn words(&self) -> usize {
        1 + self.layout.blank_readings().values.len()
    }

    /// Those that have readings.
    pub fn descriptions(&self) -> impl Iterator<Item = &Description> {
        self.declared.iter().chain([&self.layout]).flat_map(Layout::descriptions)
    }

    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        self.descriptions().flat_map(|it| &it.columns)
    }

    pub fn description(&self, source: Source) -> Description {
        match source {
            Source::Clock => WallClock.describe(),
            Source::Declared(index) => self.declared[index].descriptions()[0].clone(),
            Source::Readings(index) => self.layout.descriptions()[index].clone(),
        }
    }
}
