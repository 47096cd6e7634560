//! What tracing adds to a call of a leaf function, beside two `rdtsc` and uftrace.

#[allow(dead_code, reason = "each benchmark uses a part")]
mod timed;

use timed::{Bench, QUIETLY};

/// Each sample is a run of this many calls, which go round the ring many times.
const CALLS: u64 = 4_000_000;

fn main() {
    let mut bench = Bench::new();
    bench.build("calls", &[]);
    let plain = format!("./calls {CALLS}");
    let (floor, uftrace) =
        (format!("{plain} clock"), format!("uftrace record --no-libcall -P '^leaf$' {plain}"));
    let rocsys = format!("rocsys instrument {QUIETLY} --max-overhead 0 -- {plain}");
    let rounds = bench.rounds(("leaf call", "rocsys"), &rocsys, &[&plain, &uftrace, &floor], CALLS);

    let added = |times: &[f64], place: usize| times[place] - times[0];
    let [uftrace, floor, rocsys] = [1, 2, 3].map(|place| rounds.median(|it| added(it, place)));
    let [to_uftrace, to_floor] =
        [1, 2].map(|place| rounds.median(|it| added(it, 3) / added(it, place)));
    println!("added: two rdtsc {floor:.1} ns, rocsys {rocsys:.1} ns, uftrace {uftrace:.1} ns");
    println!("rocsys / two rdtsc {to_floor:.2} (target 1.5)");
    println!("rocsys / uftrace   {to_uftrace:.2} (target 0.2)");
}
