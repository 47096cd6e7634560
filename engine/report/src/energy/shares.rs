//! How much energy a user of a device would have been given by each moment, had it used it all along.

use rocsys_format::recording::{Calls, Error, Record, Step};
use rustc_hash::FxHashMap;

use crate::Recording;
use crate::polled::Polled;

/// No sensor resolves less.
const MIN_BIN_NS: u64 = 1_000_000;
const MAX_BINS: u64 = 200_000;

/// Equal stretches of the run.
#[derive(Clone, Copy)]
struct Grid {
    start_ns: u64,
    bin_ns: u64,
    bins: usize,
}

impl Grid {
    /// The bin of a time, and how much of it lies before that.
    fn place(self, time_ns: u64) -> (usize, f64) {
        let offset_ns = time_ns.saturating_sub(self.start_ns);
        match (offset_ns / self.bin_ns) as usize {
            bin if bin < self.bins => (bin, (offset_ns % self.bin_ns) as f64 / self.bin_ns as f64),
            _ => (self.bins, 0.0),
        }
    }
}

/// The mean of some level in each bin, kept as the change from the bin before.
#[derive(Clone)]
struct Levels(Vec<f64>);

impl Levels {
    fn change(&mut self, grid: Grid, time_ns: u64, by: f64) {
        let (bin, before) = grid.place(time_ns);
        self.0[bin] += by * (1.0 - before);
        self.0[bin + 1] += by * before;
    }

    fn means(&self) -> impl Iterator<Item = f64> {
        self.0.iter().scan(0.0, |level, change| {
            *level += change;
            Some(*level)
        })
    }
}

pub struct Shares {
    grid: Grid,
    /// For each device: whether it adds to the sum, and the joules by the start of each bin.
    devices: Vec<(bool, Vec<f64>)>,
}

impl Shares {
    /// The users are the threads that are in regions, and each uses every device.
    pub fn of_threads(recording: Recording, totals: &Polled, end_ns: u64) -> Self {
        let mut depths = FxHashMap::<u32, u64>::default();
        Self::of(
            recording,
            totals,
            end_ns,
            |_| 0,
            |calls, change| {
                let depth = depths.entry(calls.thread).or_default();
                let mut go_to = |time_ns, new: fn(u64) -> u64| {
                    let old = std::mem::replace(depth, new(*depth));
                    change(0, time_ns, f64::from(*depth > 0) - f64::from(old > 0));
                };
                calls.for_each_step(|time_ns, step, _| {
                    match step {
                        Step::Enter(_) => go_to(time_ns, |depth| depth + 1),
                        Step::Return | Step::Unwind | Step::Pop(_) => {
                            go_to(time_ns, |depth| depth.saturating_sub(1))
                        }
                        _ => {}
                    }
                    Ok(())
                })?;
                calls.end_ns.inspect(|&end_ns| go_to(end_ns, |_| 0));
                Ok(())
            },
        )
    }

    /// `totals` are those of the whole recording. `group_of` says which group of users a device has, by
    /// its place among the meters, and `follow` tells when a group grows or shrinks by how many.
    pub fn of(
        recording: Recording,
        totals: &Polled,
        end_ns: u64,
        group_of: fn(usize) -> usize,
        mut follow: impl FnMut(&Calls, &mut dyn FnMut(usize, u64, f64)) -> Result<(), Error>,
    ) -> Self {
        let start_ns = recording.process().start_ns;
        let bin_ns = (end_ns.saturating_sub(start_ns) / MAX_BINS).max(MIN_BIN_NS);
        let grid = Grid {
            start_ns,
            bin_ns,
            bins: (end_ns.saturating_sub(start_ns) / bin_ns) as usize + 1,
        };
        let level = Levels(vec![0.0; grid.bins + 2]);
        let mut watts: FxHashMap<_, _> =
            totals.meters().map(|(series, ..)| (series, level.clone())).collect();
        let (mut polled, mut users) =
            (Polled::default(), vec![level; group_of(watts.len().saturating_sub(1)) + 1]);
        recording.for_each(|record| match record {
            Record::Metrics(metrics) => {
                for reading in polled.add(&metrics)? {
                    let used = reading.used.filter(|used| used.to_ns > used.from_ns);
                    if let (Some(used), Some(watts)) = (used, watts.get_mut(&reading.series)) {
                        let level = used.joules * 1e9 / (used.to_ns - used.from_ns) as f64;
                        watts.change(grid, used.from_ns, level);
                        watts.change(grid, used.to_ns, -level);
                    }
                }
                Ok(())
            }
            Record::Calls(calls) => {
                follow(&calls, &mut |group, time_ns, by| users[group].change(grid, time_ns, by))
            }
            _ => Ok(()),
        });
        let device = |(meter, (series, totals, _)): (_, (_, &crate::polled::Totals, _))| {
            let shares = watts[&series].means().zip(users[group_of(meter)].means());
            let running = shares.scan(0.0, |joules, (watts, users)| {
                let next = *joules + watts.max(0.0) * bin_ns as f64 / 1e9 / users.max(1.0);
                Some(std::mem::replace(joules, next))
            });
            (!totals.series.overlaps, running.collect())
        };
        Self { grid, devices: totals.meters().enumerate().map(device).collect() }
    }

    /// Of the device with this place among the meters.
    pub fn joules(&self, meter: usize, time_ns: u64) -> f64 {
        let ((bin, before), joules) = (self.grid.place(time_ns), &self.devices[meter].1);
        joules[bin] + (joules[bin + 1] - joules[bin]) * before
    }

    /// Appends the sum, and then the value for each device.
    pub fn nanojoules(&self, time_ns: u64, words: &mut Vec<u64>) {
        let sum = words.len();
        words.push(0);
        for (meter, (adds_up, _)) in self.devices.iter().enumerate() {
            let value = (self.joules(meter, time_ns) * 1e9) as u64;
            words[sum] = words[sum].wrapping_add(value * u64::from(*adds_up));
            words.push(value);
        }
    }
}
