//! What a component is called and what it reports, as plain data that a recording can hold.

use crate::Statistics;
use crate::formula::Formula;

macro_rules! named {
    (#[doc = $doc:literal] $type:ident { $(#[doc = $about:literal] $variant:ident = $name:literal,)* }) => {
        #[doc = $doc]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum $type {
            $(#[doc = $about] $variant,)*
        }

        impl $type {
            /// Its name in lists and in recordings.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The one with this name.
            pub fn from_name(name: &str) -> Option<Self> {
                match name { $($name => Some(Self::$variant),)* _ => None }
            }
        }
    };
}

named! {
    /// A family that a component belongs to.
    Category {
        /// Clocks, and how busy a CPU is.
        Timing = "timing",
        /// Memory use.
        Memory = "memory",
        /// What the kernel did for the thread.
        ResourceUsage = "resource_usage",
        /// Files and the network.
        Io = "io",
        /// Counters of the CPU.
        HardwareCounter = "hardware_counter",
        /// Power, energy and heat.
        Power = "power",
        /// Values that come from samples.
        Sampling = "sampling",
        /// Values of a GPU.
        Gpu = "gpu",
    }
}

named! {
    /// The unit of a column's values.
    Unit {
        /// Shown in the unit of `TIMING_UNITS`.
        Nanoseconds = "nanoseconds",
        /// Shown in the unit of `MEMORY_UNITS`.
        Bytes = "bytes",
        /// A number of things.
        Count = "count",
        /// A ratio, times 100.
        Percent = "percent",
        /// A ratio, as it is.
        Ratio = "ratio",
        /// A ratio of bytes to nanoseconds, times 10⁹.
        BytesPerSecond = "bytes_per_second",
        /// A ratio of a count to nanoseconds, times 10⁹.
        PerSecond = "per_second",
        /// Nanoseconds since 1970.
        Date = "date",
        /// Power.
        Watts = "watts",
        /// Temperature.
        Celsius = "celsius",
        /// Energy. Its readings are in nanojoules.
        Joules = "joules",
        /// Floating-point operations in a second.
        FlopsPerSecond = "flops_per_second",
        /// The rate of a clock.
        Hertz = "hertz",
    }
}

impl Unit {
    /// What a ratio of readings is multiplied by.
    pub fn factor(self) -> f64 {
        match self {
            Self::Percent => 100.0,
            Self::BytesPerSecond | Self::PerSecond => 1e9,
            _ => 1.0,
        }
    }
}

/// How a region's value comes from the readings at its start and at its stop. The numbers are
/// places among the component's readings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Quantity {
    /// By how much a reading changed.
    Change(usize),
    /// The change of the first reading, divided by that of the second.
    Ratio(usize, usize),
    /// A reading at the start.
    AtStart(usize),
    /// A reading at the stop.
    AtStop(usize),
    /// Always 1, so that the sum is the number of calls.
    Calls,
    /// [`Column::formula`], of the totals of other columns.
    Formula,
}

impl Quantity {
    /// Its name in recordings, and the places that it refers to.
    pub fn to_parts(self) -> (&'static str, Vec<usize>) {
        match self {
            Self::Change(place) => ("change", vec![place]),
            Self::Ratio(above, below) => ("ratio", vec![above, below]),
            Self::AtStart(place) => ("at_start", vec![place]),
            Self::AtStop(place) => ("at_stop", vec![place]),
            Self::Calls => ("calls", Vec::new()),
            Self::Formula => ("formula", Vec::new()),
        }
    }

    /// The opposite of [`Quantity::to_parts`].
    pub fn from_parts(name: &str, places: &[usize]) -> Option<Self> {
        let [first, second] = [0, 1].map(|index| places.get(index).copied().unwrap_or(0));
        let all = [
            Self::Change(first),
            Self::Ratio(first, second),
            Self::AtStart(first),
            Self::AtStop(first),
            Self::Calls,
            Self::Formula,
        ];
        all.into_iter().find(|quantity| quantity.to_parts() == (name, places.to_vec()))
    }
}

/// One value that a component reports for each region.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Column {
    /// Its name in tables and on the timeline.
    pub name: String,
    /// The unit of its values.
    pub unit: Unit,
    /// Where they come from.
    pub quantity: Quantity,
    /// A warning about the component's other columns, which holds if this one is ever above zero.
    /// Such a column is shown only then.
    pub caveat: Option<String>,
    /// That of [`Quantity::Formula`].
    pub formula: Option<Formula>,
    /// Whether it is there only for formulas, so that summaries and timelines leave it out.
    pub is_operand: bool,
}

impl Column {
    /// A column without a caveat.
    pub fn new(name: impl Into<String>, unit: Unit, quantity: Quantity) -> Self {
        Self { name: name.into(), unit, quantity, caveat: None, formula: None, is_operand: false }
    }

    /// A column whose values follow from those of others.
    pub fn derived(name: impl Into<String>, unit: Unit, formula: Formula) -> Self {
        Self { formula: Some(formula), ..Self::new(name, unit, Quantity::Formula) }
    }

    /// Sets [`Column::is_operand`].
    pub fn operand(self) -> Self {
        Self { is_operand: true, ..self }
    }

    /// Sets [`Column::caveat`].
    pub fn caveat(self, caveat: impl Into<String>) -> Self {
        Self { caveat: Some(caveat.into()), ..self }
    }

    /// Whether the values of several regions add up to something.
    pub fn is_additive(&self) -> bool {
        matches!(self.quantity, Quantity::Change(_) | Quantity::Calls)
    }

    pub(crate) fn is_change(&self) -> bool {
        matches!(self.quantity, Quantity::Change(_))
    }

    /// The one figure for many regions: the sum of changes, the ratio of sums, or the highest level.
    /// It is NaN for a formula without a value.
    pub fn total(&self, values: &Statistics) -> f64 {
        match self.quantity {
            Quantity::Change(_) | Quantity::Calls => values.sum(),
            Quantity::Formula if !values.has_weight() => f64::NAN,
            Quantity::Ratio(..) | Quantity::Formula => values.mean(),
            Quantity::AtStart(_) | Quantity::AtStop(_) => values.max(),
        }
    }
}

/// Which figures make sense for a component. Reports leave out the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rules {
    /// The total over all calls.
    pub sum: bool,
    /// The mean.
    pub mean: bool,
    /// The smallest and the largest value.
    pub extremes: bool,
    /// The variance and the standard deviation.
    pub spread: bool,
    /// The share that is not in callees.
    pub self_share: bool,
}

impl Rules {
    /// Every figure.
    pub const ALL: Self =
        Self { sum: true, mean: true, extremes: true, spread: true, self_share: true };
    /// For a level, such as a temperature: neither a sum nor a share of it.
    pub const LEVEL: Self = Self { sum: false, self_share: false, ..Self::ALL };
    /// Only the sum.
    pub const SUM: Self =
        Self { sum: true, mean: false, extremes: false, spread: false, self_share: false };
    /// Only the smallest and the largest value.
    pub const EXTREMES: Self = Self { sum: false, extremes: true, ..Self::SUM };

    const NAMES: [&str; 5] = ["sum", "mean", "extremes", "spread", "self_share"];

    /// The names of the figures that it allows.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        let allowed = [self.sum, self.mean, self.extremes, self.spread, self.self_share];
        Self::NAMES
            .into_iter()
            .zip(allowed)
            .filter_map(|(name, is_allowed)| is_allowed.then_some(name))
    }

    /// The opposite of [`Rules::names`].
    pub fn from_names(names: &[String]) -> Self {
        let [sum, mean, extremes, spread, self_share] =
            Self::NAMES.map(|name| names.iter().any(|given| given == name));
        Self { sum, mean, extremes, spread, self_share }
    }
}

/// Where the values of a component come from in a recorded run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// The measured thread reads it at the start and the end of each call.
    Thread,
    /// It is the time of the events, so it needs no readings.
    Clock,
    /// The measured thread reads it from rocsys's wrappers of the allocator.
    Allocator,
    /// It is what the samples of call stacks stand for.
    Samples,
    /// Another thread or process polls this sensor.
    Polling(Sensor),
    /// The runtime of a GPU reports it.
    Device,
    /// The hook in Python's interpreter reports it.
    Python,
    /// Counters that rocsys adds to the machine code tell it.
    MachineCode,
    /// Wrappers of the allocator and of the calls on files tell it, each with its call path.
    CallPaths,
    /// Its columns are formulas over those of other components.
    Formulas,
}

/// Something that is polled. It covers whole devices, whichever programs use them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sensor {
    /// The energy of CPUs and GPUs.
    Energy,
    /// The share of the time in which a GPU has work.
    GpuBusy,
    /// The memory in use on a GPU.
    GpuMemory,
    /// The power that a GPU draws.
    GpuPower,
    /// The temperature of a GPU.
    GpuTemperature,
}

/// What a component is called, and what it reports.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Description {
    /// The name in settings.
    pub name: String,
    /// Other names by which it may be asked for.
    pub aliases: Vec<String>,
    /// The stem of its output files.
    pub stem: String,
    /// What it measures, in one line.
    pub summary: String,
    /// The families that it belongs to.
    pub categories: Vec<Category>,
    /// Whether it measures the whole process or machine, and so the work of other threads too.
    pub is_shared: bool,
    /// Its values. There is at least one.
    pub columns: Vec<Column>,
    /// Which figures reports show.
    pub rules: Rules,
    /// Where its values come from.
    pub source: Source,
}

impl Description {
    /// A component of the calling thread, which reports the change of its one reading.
    pub fn new(name: &str, summary: &str, unit: Unit) -> Self {
        Self {
            name: name.into(),
            aliases: Vec::new(),
            stem: name.into(),
            summary: summary.into(),
            categories: Vec::new(),
            is_shared: false,
            columns: vec![Column::new(name, unit, Quantity::Change(0))],
            rules: Rules::ALL,
            source: Source::Thread,
        }
    }

    /// A component whose columns are all [derived](Column::derived) from those of others.
    pub fn of_formulas(
        name: &str,
        summary: &str,
        columns: impl IntoIterator<Item = Column>,
    ) -> Self {
        Self::new(name, summary, Unit::Ratio)
            .columns(columns)
            .rules(Rules::SUM)
            .source(Source::Formulas)
    }

    /// The column with this name in any letter case, or else the first if the component has the name.
    pub fn column_called(&self, name: &str) -> Option<&Column> {
        let is_it = |own: &str| own.eq_ignore_ascii_case(name);
        let first = self
            .columns
            .first()
            .filter(|_| self.source != Source::Formulas && self.names().any(is_it));
        self.columns.iter().find(|column| is_it(&column.name)).or(first)
    }

    /// The formula of a column, or of a ratio between two of the others.
    pub fn formula_of(&self, column: &Column) -> Option<Formula> {
        let Quantity::Ratio(above, below) = column.quantity else { return column.formula.clone() };
        let name = |place| {
            let change = self.columns.iter().find(|it| it.quantity == Quantity::Change(place))?;
            Some(Formula::quoted(&change.name))
        };
        Formula::from_stored(&format!(
            "{} * {} / {}",
            column.unit.factor(),
            name(above)?,
            name(below)?
        ))
    }

    /// Sets [`Description::aliases`].
    pub fn aliases(self, aliases: &[&str]) -> Self {
        Self { aliases: aliases.iter().map(|&alias| alias.into()).collect(), ..self }
    }

    /// Sets [`Description::stem`], which also names the first column.
    pub fn stem(mut self, stem: &str) -> Self {
        if let Some(first) = self.columns.first_mut() {
            first.name = stem.into();
        }
        Self { stem: stem.into(), ..self }
    }

    /// Sets [`Description::categories`].
    pub fn categories(self, categories: &[Category]) -> Self {
        Self { categories: categories.to_vec(), ..self }
    }

    /// Sets [`Description::is_shared`].
    pub fn shared(self) -> Self {
        Self { is_shared: true, ..self }
    }

    /// Sets where the values of the first column come from.
    pub fn quantity(mut self, quantity: Quantity) -> Self {
        if let Some(first) = self.columns.first_mut() {
            first.quantity = quantity;
        }
        self
    }

    /// Replaces the columns.
    pub fn columns(self, columns: impl IntoIterator<Item = Column>) -> Self {
        Self { columns: columns.into_iter().collect(), ..self }
    }

    /// Sets [`Description::rules`].
    pub fn rules(self, rules: Rules) -> Self {
        Self { rules, ..self }
    }

    /// Sets [`Description::source`].
    pub fn source(self, source: Source) -> Self {
        Self { source, ..self }
    }

    /// Whether it has a column, and a stem that suits the name of a file.
    pub fn is_valid(&self) -> bool {
        let is_allowed = |it: char| it.is_alphanumeric() || "_-".contains(it);
        let is_name = |it: &str| (1..=64).contains(&it.len()) && it.chars().all(is_allowed);
        is_name(&self.name) && is_name(&self.stem) && !self.columns.is_empty()
    }

    /// The name, then the aliases.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.name).chain(&self.aliases).map(String::as_str)
    }

    /// How many readings the columns refer to.
    pub fn readings(&self) -> usize {
        let places = self.columns.iter().flat_map(|column| column.quantity.to_parts().1);
        places.max().map_or(0, |last| last + 1)
    }
}
