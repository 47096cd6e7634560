//! What functions, regions and points are called.

use std::sync::Arc;

use rocsys_abi::{Category, Runtime};

/// Upstream's category for functions.
pub const CATEGORY: &str = "host";

/// What a function, a region or a point is called.
pub struct Name {
    pub text: Arc<str>,
    /// Empty for a function.
    pub category: String,
}

impl Name {
    pub fn category(&self) -> &str {
        if self.category.is_empty() { CATEGORY } else { &self.category }
    }
}

/// The runtime whose calls the regions of this category are, if there is one.
pub fn runtime_of(category: &str) -> Option<Runtime> {
    Some(category).filter(|it| !it.is_empty()).and_then(Category::from_name)?.runtime()
}

/// Whether a rank that is in such a call is waiting for others, and not working.
pub fn waits_for_ranks(category: &str) -> bool {
    runtime_of(category).is_some_and(|it| it.communicates && it.is_support)
}

/// Whether the call starts or ends its runtime.
pub fn starts_or_ends(category: &str, label: &str) -> bool {
    runtime_of(category).is_some_and(|it| it.start_and_end.split(' ').any(|name| name == label))
}
