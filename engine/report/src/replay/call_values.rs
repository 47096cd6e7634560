//! The values of one call, as annotations of its slice.

use rocsys_config::TableOptions;
use rocsys_core::Component;
use rocsys_core::component::built_in::WallClock;
use rocsys_profile::Evaluator;
use rocsys_profile::description::Column;

use crate::components::Components;
use crate::marks::annotation;

pub struct CallValues {
    /// Those of the readings, those of the metrics, and last the time of the call.
    columns: Vec<Column>,
    evaluator: Evaluator,
    values: Vec<f64>,
}

impl CallValues {
    pub fn new(components: &Components) -> Self {
        let metrics = components.metrics.iter().flat_map(|it| &it.columns);
        let time = WallClock.describe().columns.into_iter().map(Column::operand);
        let columns =
            Vec::from_iter(components.layout.columns().chain(metrics).cloned().chain(time));
        Self { evaluator: Evaluator::new(&columns), values: vec![f64::NAN; columns.len()], columns }
    }

    #[inline]
    pub fn set(&mut self, column: usize, value: f64) {
        self.values.get_mut(column).into_iter().for_each(|it| *it = value);
    }

    /// Appends the values that were set and the metrics, and starts again.
    pub fn annotate(&mut self, duration_ns: u64, units: &TableOptions, fields: &mut Vec<u8>) {
        self.set(self.columns.len() - 1, duration_ns as f64);
        self.evaluator.fill(&mut self.values);
        for (column, value) in self.columns.iter().zip(&mut self.values) {
            if !value.is_nan() && !column.is_operand {
                annotation::value(column, *value, units, fields);
            }
            *value = f64::NAN;
        }
    }
}
