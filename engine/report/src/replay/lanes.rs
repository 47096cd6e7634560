//! Places the slices of regions. Slices on one track must nest, but a region may outlive the
//! function that began it, or cross another region. Such a one goes on a track beside the thread's.

use crate::marks::Marks;

#[derive(Default)]
struct Lane {
    marks: Marks,
    /// The last outermost slice, and the end of the one before it.
    last: (u64, u64),
    earlier_end_ns: u64,
}

/// The first is the track of the functions.
#[derive(Default)]
pub struct Lanes(Vec<Lane>);

impl Lanes {
    /// The marks to which this slice belongs. Slices come in the order of their ends.
    pub fn place(&mut self, begin_ns: u64, end_ns: u64, has_crossed: bool) -> &mut Marks {
        let fits = |lane: &Lane| {
            begin_ns > lane.last.1 || (lane.earlier_end_ns + 1..lane.last.0).contains(&begin_ns)
        };
        let beside =
            || self.0.iter().skip(1).position(fits).map_or(self.0.len().max(1), |index| index + 1);
        let index = if has_crossed { beside() } else { 0 };
        self.0.resize_with(self.0.len().max(index + 1), Lane::default);
        let lane = &mut self.0[index];
        if begin_ns > lane.last.1 {
            lane.earlier_end_ns = lane.last.1;
        }
        lane.last = (begin_ns, end_ns);
        &mut lane.marks
    }

    pub fn marks(&mut self) -> impl Iterator<Item = &mut Marks> {
        self.0.iter_mut().map(|lane| &mut lane.marks)
    }
}
