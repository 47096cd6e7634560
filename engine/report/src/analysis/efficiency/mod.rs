//! The efficiencies of the POP centre's multiplicative model, for MPI, OpenMP and both together.

mod times;

use serde::{Deserialize, Serialize};

pub use self::times::Times;
use crate::analysis::totals::Totals;
use crate::analysis::{Analysis, Context};
use crate::run::Run;

/// The first is the product of the next two.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Factors {
    pub parallel: f64,
    pub load_balance: f64,
    pub communication: f64,
    /// The two factors of that, if the critical path is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    serialisation: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    transfer: Option<f64>,
}

/// The first is the product of the others.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct OpenMp {
    parallel: f64,
    /// What is left when workers idle outside parallel regions, and what of that inside them.
    serial: f64,
    regions: f64,
}

/// The parallel efficiency is also the product of those of MPI and OpenMP.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Efficiency {
    #[serde(flatten)]
    pub factors: Factors,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    mpi: Option<Factors>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    openmp: Option<OpenMp>,
    pub times: Times,
}

fn ratio(part: u64, whole: u64) -> f64 {
    if whole == 0 { 1.0 } else { part as f64 / whole as f64 }
}

impl Efficiency {
    pub fn of(times: Times) -> Self {
        let factors = |all_ns: u64, most_ns| {
            let mean_ns = all_ns / times.threads.max(1);
            Factors {
                parallel: ratio(mean_ns, times.elapsed_ns),
                load_balance: ratio(mean_ns, most_ns),
                communication: ratio(most_ns, times.elapsed_ns),
                serialisation: None,
                transfer: None,
            }
        };
        let Times { useful_ns, outside_mpi_ns, .. } = times;
        let offered_ns = outside_mpi_ns.saturating_sub(times.serial_idle_ns);
        Self {
            factors: factors(useful_ns, times.most_useful_ns),
            mpi: times.has_mpi.then(|| factors(outside_mpi_ns, times.most_outside_mpi_ns)),
            openmp: times.has_openmp.then(|| OpenMp {
                parallel: ratio(useful_ns, outside_mpi_ns),
                serial: ratio(offered_ns, outside_mpi_ns),
                regions: ratio(useful_ns, offered_ns),
            }),
            times,
        }
    }

    /// On a network that takes no time, the critical path would be shorter by `transfer_ns`.
    pub fn split_communication(&mut self, transfer_ns: u64) {
        let Times { elapsed_ns, most_outside_mpi_ns, .. } = self.times;
        let transfer =
            ratio(elapsed_ns.saturating_sub(transfer_ns).max(most_outside_mpi_ns), elapsed_ns);
        for factors in self.mpi.iter_mut().chain(self.times.has_mpi.then_some(&mut self.factors)) {
            (factors.serialisation, factors.transfer) =
                (Some(factors.communication / transfer), Some(transfer));
        }
    }

    fn line(&self) -> String {
        let of_mpi = |it: Factors| {
            format!("load balance {:.2} x communication {:.2}", it.load_balance, it.communication)
        };
        let of_openmp = |it: OpenMp| {
            format!("serial code {:.2} x parallel regions {:.2}", it.serial, it.regions)
        };
        let parts = match (self.mpi, self.openmp) {
            (Some(mpi), Some(openmp)) => format!(
                "MPI {:.2} ({}) x OpenMP {:.2} ({})",
                mpi.parallel,
                of_mpi(mpi),
                openmp.parallel,
                of_openmp(openmp)
            ),
            (None, Some(openmp)) => of_openmp(openmp),
            (_, None) => of_mpi(self.factors),
        };
        format!("efficiency {:.2} = {parts}", self.factors.parallel)
    }
}

impl Analysis for Option<Efficiency> {
    fn finish(&mut self, run: &Run, _: &[Totals]) {
        *self = Times::of(run).map(Efficiency::of);
    }

    fn merge(&mut self, other: Self, _: &[u32]) {
        let all = self.iter().chain(&other).map(|it| it.times);
        *self = all.reduce(Times::with).map(Efficiency::of);
    }

    fn finish_job(&mut self, ranks: &[u32]) {
        self.take_if(|it| it.times.ranks != ranks.len() as u64);
    }

    fn lines(&self, _: &Context) -> Vec<(&'static str, String)> {
        self.iter().filter(|it| it.times.threads > 1).map(|it| ("Parallel", it.line())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_of_two_hybrid_ranks_multiply_to_the_whole() {
        let rank = |outside_mpi_ns: u64, serial_ns, [master_ns, worker_ns]: [u64; 2]| Times {
            ranks: 1,
            threads: 2,
            has_mpi: true,
            has_openmp: true,
            elapsed_ns: 1000,
            useful_ns: master_ns + worker_ns,
            most_useful_ns: master_ns,
            outside_mpi_ns: 2 * outside_mpi_ns,
            most_outside_mpi_ns: outside_mpi_ns,
            serial_idle_ns: serial_ns,
        };
        let both = Efficiency::of(rank(900, 300, [800, 600]).with(rank(500, 100, [500, 100])));
        assert_eq!([both.factors.parallel, both.factors.load_balance], [0.5, 0.625]);
        assert_eq!(
            both.line(),
            "efficiency 0.50 = MPI 0.70 (load balance 0.78 x communication 0.90) x OpenMP 0.71 \
             (serial code 0.86 x parallel regions 0.83)"
        );
    }
}
