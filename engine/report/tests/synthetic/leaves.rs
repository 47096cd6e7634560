//! The faster ways for calls that call nothing give what single steps give.

use rocsys_format::recording::{CallCost, Process, Record, Step};

use crate::run::Dice;
use crate::support::*;

/// Loops of any length, whose calls are mostly brief.
fn loops(dice: &mut Dice) -> Vec<(u64, Step)> {
    let mut all = vec![Step::Enter(MAIN)];
    for _ in 0..20 {
        let (leaf, is_nested) = ([WORK, TINY][dice.below(2) as usize], dice.below(2) == 0);
        all.extend(is_nested.then_some(Step::Enter(WORK)));
        all.extend([Step::Enter(leaf), Step::Return].repeat(dice.below(400) as usize));
        all.extend(is_nested.then_some(Step::Return));
    }
    all.push(Step::Return);
    let mut time_ns = START_NS;
    let timed = |step| {
        let limit = if dice.below(300) == 0 { 50_000 } else { 128 };
        time_ns += dice.below(limit);
        (time_ns, step)
    };
    all.into_iter().map(timed).collect()
}

#[test]
fn one_record_gives_the_outputs_of_a_record_for_each_step() {
    let settings = [("trace", "off"), ("trace_max_slices", "10"), ("trace_max_slices", "3000")];
    for (seed, setting) in (0..).zip(settings) {
        let all = loops(&mut Dice(seed));
        let [whole, single] = [all.len(), 1].map(|length| {
            let cost = CallCost { inside_ps: 41_300, outside_ps: 70_700, ..CallCost::default() };
            let mut records = vec![functions()];
            records.extend(all.chunks(length).map(|it| Record::Calls(steps(it))));
            records.push(end(all[all.len() - 1].0));
            Outputs::of(Process { call_costs: vec![cost], ..process() }, &records, &[setting])
        });
        assert_eq!(whole.summary()["calls"]["recorded"], all.len() / 2);
        for key in ["totals", "calls", "overhead"] {
            assert_eq!(whole.summary()[key], single.summary()[key]);
        }
        assert_eq!(whole.text("wall_clock-100.txt"), single.text("wall_clock-100.txt"));
        // It has the percentiles and the slowest calls.
        assert_eq!(whole.text("report.html"), single.text("report.html"));
    }
}
