//! What an event has counted in a whole run.

use rocsys_core::component::Unit;

/// The total of one event.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Count {
    /// The name of its column.
    pub name: String,
    /// That of the value.
    pub unit: Unit,
    /// Scaled to the whole time. `None` if the event never had a counter.
    pub value: Option<f64>,
    /// For how much of the time it had one, from 0 to 1.
    pub share: f64,
}

impl Count {
    pub(crate) fn scaled(name: &str, unit: Unit, raw: f64, share: f64) -> Self {
        let share = share.min(1.0);
        Self { name: name.into(), unit, value: (share > 0.0).then(|| raw / share), share }
    }
}
