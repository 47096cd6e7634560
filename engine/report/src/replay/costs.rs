//! Takes what recording cost out of the time between steps.

use rocsys_format::recording::CallCost;

/// Costs have this many bits below the nanosecond.
const FRACTION_BITS: u32 = 8;
/// One call may seem to take less than its cost, since clocks tick coarsely and probes overlap with
/// the code around them. So much of the rest is taken from what follows, which keeps sums true.
const MAX_DEBT: u64 = 100 << FRACTION_BITS;

/// What lies on either side of each of a call's two timestamps.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub inside: u64,
    pub outside: u64,
}

impl Cost {
    /// All that it adds to a call.
    pub fn call_ns(self) -> f64 {
        (2 * (self.inside + self.outside)) as f64 / f64::from(1 << FRACTION_BITS)
    }
}

/// The costs of the categories. Functions have the first place.
pub struct Costs {
    categories: Vec<String>,
    costs: Vec<Cost>,
    pub of_functions: Cost,
}

impl Costs {
    pub fn new(given: &[CallCost]) -> Self {
        let cost = Cost::default();
        let mut costs =
            Self { categories: vec![String::new()], costs: vec![cost], of_functions: cost };
        costs.update(given);
        costs
    }

    /// Any categories past those that a byte can number share the last place.
    pub fn place_of(&mut self, category: &str) -> u8 {
        let known = self.categories.iter().position(|it| it == category);
        if known.is_none() && self.categories.len() <= u8::MAX.into() {
            self.categories.push(category.into());
            self.costs.push(Cost::default());
        }
        known.unwrap_or(self.categories.len() - 1) as u8
    }

    pub fn update(&mut self, given: &[CallCost]) {
        let half = |ps: u32| (u64::from(ps) << FRACTION_BITS) / 2000;
        for CallCost { category, inside_ps, outside_ps } in given {
            let place = usize::from(self.place_of(category));
            self.costs[place] = Cost { inside: half(*inside_ps), outside: half(*outside_ps) };
        }
        self.of_functions = self.costs[0];
    }

    #[inline(always)]
    pub fn at(&self, place: u8) -> Cost {
        self.costs[usize::from(place)]
    }
}

/// The costs that a step adds before its timestamp, and after it.
#[derive(Clone, Copy, Default)]
pub struct Charge {
    before: u64,
    after: u64,
}

impl Charge {
    #[inline(always)]
    pub fn of_entry(cost: Cost) -> Self {
        Self { before: cost.outside, after: cost.inside }
    }

    #[inline(always)]
    pub fn of_exit(cost: Cost) -> Self {
        Self { before: cost.inside, after: cost.outside }
    }

    pub fn of_time(ns: u64) -> Self {
        Self { before: ns << FRACTION_BITS, after: 0 }
    }
}

/// The cost that has yet to be taken from a thread's time.
#[derive(Clone, Copy, Default)]
pub struct PendingCost(u64);

impl PendingCost {
    /// How much of the interval that ends with a step is overhead.
    #[inline(always)]
    pub fn take(&mut self, interval_ns: u64, charge: Charge) -> u64 {
        let due = self.0 + charge.before;
        let taken_ns = interval_ns.min(due >> FRACTION_BITS);
        self.0 = (due - (taken_ns << FRACTION_BITS)).min(MAX_DEBT) + charge.after;
        taken_ns
    }

    pub fn to_bits(self) -> u64 {
        self.0
    }

    pub fn from_bits(bits: u64) -> Self {
        Self(bits.min(u32::MAX.into()))
    }
}
