use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rocsys_format::recording::Step::{Enter, Return, Switch, Unwind};

use super::*;

const OWN: Range<u64> = 0x10_0000..0x20_0000;
const STACK_BYTES: u64 = 0x1000;

fn call(id: u32) -> Call {
    Call { id, number: id, frame_bytes: 64, stack_offset: 0 }
}

/// The steps for events of a kind, an address and a function.
fn steps_of(events: &[(Kind, u64, u32)], takes_shortcut: bool) -> Vec<Step> {
    let (mut stacks, mut steps) = (Stacks::new(OWN), Vec::new());
    for &(kind, address, id) in events {
        let event = std::iter::once(Event::new(0, address, Tag::new(kind, id)));
        let (mut plain, known) = ([Return], |id| (id < 10).then(|| call(id)));
        if takes_shortcut && stacks.follow_plain(event, known, &mut plain) == 1 {
            steps.extend(plain);
            continue;
        }
        let emit = &mut |step| steps.push(step);
        match kind {
            Kind::Enter => stacks.enter(address, call(id), emit),
            Kind::Exit => stacks.exit(address, id, emit),
            Kind::Resume => stacks.resume(address, emit),
            Kind::FiberStack => stacks.declare_fiber_stack(address..address + STACK_BYTES, emit),
            Kind::SignalStack => stacks.declare_signal_stack(address..address + STACK_BYTES),
            _ => stacks.leave_all(emit),
        }
    }
    steps
}

#[test]
fn an_event_further_up_ends_the_calls_below_it() {
    let events = [
        (Kind::Enter, 0x1f_0000, 1),
        (Kind::Enter, 0x1e_0000, 2),
        (Kind::Enter, 0x1d_0000, 3),
        (Kind::Enter, 0x1e_0000, 4),
        (Kind::Exit, 0x1f_0000, 1),
    ];
    let expected = [Enter(1), Enter(2), Enter(3), Unwind, Unwind, Enter(4), Unwind, Return];
    assert_eq!(steps_of(&events, false), expected);
}

#[test]
fn a_function_may_move_its_return_address() {
    for moved in [0x1d_fff0, 0x1e_0010] {
        let events = [
            (Kind::Enter, 0x1f_0000, 1),
            (Kind::Enter, 0x1e_0000, 2),
            (Kind::Exit, moved, 2),
            (Kind::Exit, 0x1f_0000, 1),
        ];
        assert_eq!(steps_of(&events, false), [Enter(1), Enter(2), Return, Return]);
    }
}

#[test]
fn a_handler_on_a_higher_signal_stack_nests_in_what_it_interrupts() {
    let events = [
        (Kind::SignalStack, 0x90_0000, 0),
        (Kind::Enter, 0x1f_0000, 1),
        (Kind::Enter, 0x90_0800, 2),
        (Kind::Exit, 0x90_0800, 2),
        (Kind::Exit, 0x1f_0000, 1),
    ];
    assert_eq!(steps_of(&events, false), [Enter(1), Enter(2), Return, Return]);
}

#[test]
fn a_fiber_stack_that_is_used_again_ends_its_open_calls() {
    let events = [
        (Kind::FiberStack, 0x50_0000, 0),
        (Kind::Enter, 0x50_0800, 1),
        (Kind::Enter, 0x1f_0000, 2),
        (Kind::FiberStack, 0x50_0000, 0),
    ];
    let expected = [Switch(1), Enter(1), Switch(0), Enter(2), Switch(1), Unwind, Switch(0)];
    assert_eq!(steps_of(&events, false), expected);
}

fn any_event() -> impl Strategy<Value = (Kind, u64, u32)> {
    let kind = prop_oneof![
        12 => Just(Kind::Enter),
        12 => Just(Kind::Exit),
        2 => Just(Kind::Resume),
        2 => Just(Kind::FiberStack),
        1 => Just(Kind::SignalStack),
        1 => Just(Kind::ThreadEnd),
    ];
    let base = prop_oneof![4 => Just(0x18_0000_u64), 1 => Just(0x50_0000), 1 => Just(0x1f_f800)];
    (kind, (base, 0..8_u64).prop_map(|(base, slot)| base + slot * 0x400), 0..2_u32)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_events_give_steps_that_fit_together(events in vec(any_event(), 0..200)) {
        let steps = steps_of(&events, false);
        prop_assert_eq!(&steps_of(&events, true), &steps);

        let (mut depths, mut current, mut entered) = (vec![0_u32], 0, 0);
        for step in steps {
            match step {
                Enter(_) => (depths[current], entered) = (depths[current] + 1, entered + 1),
                Return | Unwind => depths[current] = depths[current].checked_sub(1).unwrap(),
                Switch(stack) => {
                    current = stack as usize;
                    prop_assert!(current <= depths.len());
                    depths.resize(depths.len().max(current + 1), 0);
                }
                other => panic!("stacks gave {other:?}"),
            }
        }
        prop_assert_eq!(entered, events.iter().filter(|event| event.0 == Kind::Enter).count());
    }
}
