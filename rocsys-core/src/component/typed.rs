//! The types of the values that a set of components gives.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::Component;
use crate::component::Column;

/// A component whose values have a type.
pub trait Typed: Component + 'static {
    /// What it gives for one region.
    type Value: FromColumns;
}

/// Can be made from the values of a component's columns.
pub trait FromColumns {
    /// There is a value for each column, and at least one.
    fn from_columns(columns: &[Column], values: &[f64]) -> Self;
}

macro_rules! from_first_column {
    ($($type:ty: |$value:ident| $made:expr;)*) => {$(
        impl FromColumns for $type {
            fn from_columns(_: &[Column], values: &[f64]) -> Self {
                let $value = values.first().copied().unwrap_or_default();
                $made
            }
        }
    )*};
}

from_first_column! {
    f64: |value| value;
    u64: |value| value as u64;
    i64: |value| value as i64;
    Duration: |value| Duration::from_nanos(value as u64);
    SystemTime: |value| SystemTime::UNIX_EPOCH + Duration::from_nanos(value as u64);
}

impl<const N: usize> FromColumns for [f64; N] {
    fn from_columns(_: &[Column], values: &[f64]) -> Self {
        std::array::from_fn(|index| values.get(index).copied().unwrap_or_default())
    }
}

/// A tuple of up to twelve [`Typed`] components.
pub trait Set {
    /// The tuple of their values.
    type Values;

    /// The components, in order.
    fn into_components(self) -> Vec<Arc<dyn Component>>;

    /// `of` gives the columns and the values of the component with some index.
    fn values<'a>(of: impl Fn(usize) -> (&'a [Column], &'a [f64])) -> Self::Values;
}

macro_rules! sets {
    ([$($done:tt)*]) => {};
    ([$($type:ident $index:tt)*] $next:ident $next_index:tt $($rest:tt)*) => {
        impl<$($type: Typed,)* $next: Typed> Set for ($($type,)* $next,) {
            type Values = ($($type::Value,)* $next::Value,);

            fn into_components(self) -> Vec<Arc<dyn Component>> {
                vec![$(Arc::new(self.$index),)* Arc::new(self.$next_index)]
            }

            fn values<'a>(of: impl Fn(usize) -> (&'a [Column], &'a [f64])) -> Self::Values {
                ($(made(of($index)),)* made(of($next_index)),)
            }
        }
        sets!([$($type $index)* $next $next_index] $($rest)*);
    };
}

fn made<T: FromColumns>((columns, values): (&[Column], &[f64])) -> T {
    T::from_columns(columns, values)
}

sets!([] A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11);
