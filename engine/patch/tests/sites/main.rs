//! Runs programs with probes for loops and for coverage.

mod frames;
mod program;
mod visits;

use rocsys_abi::event::Kind;
use rocsys_format::recording::Point;
use rocsys_patch::{Binary, Granularity, LabelParts, Linker, Options, Plan, Selector, SiteKind};

use crate::program::{Event, Program};

const LOOPS: Options = Options {
    loops: true,
    coverage: None,
    work: false,
    has_counters: false,
    is_untimed: false,
    is_running: false,
};
const FUNCTIONS: Options = Options { loops: false, coverage: Some(Granularity::Function), ..LOOPS };
const BLOCKS: Options = Options { coverage: Some(Granularity::BasicBlock), ..FUNCTIONS };
const BOTH: Options = Options { loops: true, ..BLOCKS };

fn name(binary: &Binary, function: usize) -> String {
    binary.function_name(&binary.plan().functions()[function])
}

fn check_loops(binary: &Binary, events: &[Event]) {
    let followed = frames::follow(binary.plan(), events);
    assert_eq!(followed.unended, []);
    let (mut announced, mut misplaced) = (0, Vec::new());
    for &(function, caller, is_in_loop) in &followed.calls {
        match (&*name(binary, function), is_in_loop) {
            ("ahead", _) => announced += 1,
            ("inside", false) | ("outside", true) => {
                misplaced.push((caller.map(|it| name(binary, it)), is_in_loop));
            }
            _ => {}
        }
    }
    assert_eq!(misplaced, []);
    assert_eq!((followed.loops_begun, announced), (24, 24));
}

fn check_flow(compiler: &str) {
    let program = Program::build(compiler, "flow.cpp");
    let (expected, steps) = program.step();
    let flaws =
        |binary: &Binary| Vec::from_iter(binary.plan().functions().iter().map(|it| it.flaw()));
    let plain = program.plan(Options::default());
    for options in [LOOPS, FUNCTIONS, BLOCKS, BOTH] {
        let binary = program.plan(options);
        assert_eq!(flaws(&binary), flaws(&plain));
        let (output, events) = program.run_patched(&binary, true);
        assert_eq!(output, expected, "{options:?}");
        assert_eq!(visits::miscounted(&binary, &steps, &events), [""; 0], "{options:?}");
        if options.loops {
            check_loops(&binary, &events);
        }
        if options == BLOCKS {
            assert_eq!(visits::in_no_block(&binary, &steps), []);
            let sites = binary.plan().sites();
            assert!(sites.iter().filter(|site| site.is_probed()).count() * 100 > sites.len() * 90);
        }
    }
}

#[test]
fn gcc_without_optimization() {
    check_flow("g++ -O0");
}

#[test]
fn gcc_with_optimization() {
    check_flow("g++ -O2");
}

#[test]
fn gcc_for_size_at_a_fixed_address() {
    check_flow("g++ -Os -fno-pie -no-pie -fcf-protection -fno-plt");
}

#[test]
fn clang_without_optimization() {
    check_flow("clang++ -O0");
}

#[test]
fn clang_with_optimization() {
    check_flow("clang++ -O2");
}

/// The points of `three.c` with their visits, when no function's entry and exits are wanted.
fn visited_points(options: Options) -> Vec<(Point, u64)> {
    let program = Program::build("cc -g", "three.c");
    let binary = program.plan(options);
    let events = program.run_patched(&binary, false).1;
    assert!(events.iter().all(|event| event.kind == Kind::Site));
    let (visits, verdicts) =
        (visits::counts(&events, Kind::Site), Selector::default().judge(&binary));
    let points = binary.coverage_points(&Selector::default(), |index| verdicts[index].is_patched());
    points
        .into_iter()
        .map(|point| (visits(point.site), point))
        .map(|(count, point)| (point.into(), count))
        .collect()
}

#[test]
fn one_of_three_functions_is_never_called() {
    let points = visited_points(FUNCTIONS);
    let seen: Vec<_> = points.iter().map(|(it, count)| (&*it.function, it.line, *count)).collect();
    assert_eq!(seen, [("idle", 3, 0), ("work", 7, 2), ("main", 12, 1)]);
    assert!(points.iter().all(|(it, _)| it.is_probed && it.counts_calls && it.module == "three.c"));
}

#[test]
fn blocks_know_their_lines() {
    let points = visited_points(BLOCKS);
    let runs = |line| {
        let has_line = |point: &Point| point.lines.iter().any(|it| it.numbers.contains(&line));
        points.iter().filter(|(point, _)| has_line(point)).map(|&(_, count)| count).max()
    };
    assert_eq!([4, 6, 8, 9, 14].map(runs), [Some(0), None, Some(13), Some(11), Some(1)]);
}

#[test]
fn a_loop_is_named_by_its_lines_or_else_by_its_number() {
    let label = |compiler, label| {
        let binary = Program::build(compiler, "three.c").plan(LOOPS);
        let is_in_work =
            |site: &rocsys_patch::Site| name(&binary, site.function as usize) == "work";
        let site = binary.plan().sites().iter().position(is_in_work).unwrap();
        Selector { label, ..Selector::default() }.site_label(&binary, site)
    };
    assert_eq!(label("gcc", LabelParts::default()), "work [loop#0]");
    assert_eq!(label("gcc -g", LabelParts::ALL), "void work(int) [{8,23}-{9,13}] [three.c:7]");
}

#[test]
fn a_function_with_a_loop_has_its_own_floor() {
    let binary = Program::build("cc", "three.c").plan(LOOPS);
    let selector =
        Selector { min_instructions: 1000, min_instructions_loop: Some(2), ..Selector::default() };
    let verdicts = selector.judge(&binary);
    let selected = (0..verdicts.len()).filter(|&index| verdicts[index].is_patched());
    assert_eq!(Vec::from_iter(selected.map(|index| name(&binary, index))), ["work"]);
}

#[test]
fn sites_are_stored_with_the_plan_and_are_named_when_out_of_reach() {
    let (binary, mut bytes) = (Program::build("cc", "three.c").plan(BOTH), Vec::new());
    binary.plan().write_to(&mut bytes).unwrap();
    let plan = Plan::from_bytes(&bytes).unwrap();
    assert_eq!(&plan, binary.plan());

    let site = plan.sites().iter().position(|site| site.kind() == SiteKind::Loop).unwrap();
    let mut ids = vec![None; plan.functions().len() + site];
    ids.push(Some(0));
    let linked = Linker::new(&plan, &ids).link(1 << 40, 0);
    assert_eq!((linked.sites_out_of_reach, linked.patches.len()), (vec![site], 0));
}
