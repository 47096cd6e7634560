//! Follows the events of one thread as the collector does.

use rocsys_abi::event::Kind;
use rocsys_patch::{Plan, SiteKind};

use crate::program::Event;

/// A call, with the loop that runs in it.
struct Frame {
    function: usize,
    stack: u64,
    running: Option<usize>,
}

#[derive(Default)]
pub struct Followed {
    /// The function of each call, its caller, and whether that was in a loop.
    pub calls: Vec<(usize, Option<usize>, bool)>,
    /// How often a loop began.
    pub loops_begun: usize,
    /// The loops that were still running when their function returned or another began.
    pub unended: Vec<usize>,
}

pub fn follow(plan: &Plan, events: &[Event]) -> Followed {
    let (mut frames, mut followed) = (Vec::<Frame>::new(), Followed::default());
    for &Event { kind, index, mut stack } in events {
        if kind == Kind::Enter {
            stack += u64::from(plan.functions()[index].entry_stack_offset);
        }
        while frames.pop_if(|frame| frame.stack < stack + u64::from(kind == Kind::Enter)).is_some()
        {
        }
        let running = frames.last().and_then(|frame| frame.running);
        match (kind, frames.last_mut()) {
            (Kind::Enter, caller) => {
                followed.calls.push((index, caller.map(|it| it.function), running.is_some()));
                frames.push(Frame { function: index, stack, running: None });
            }
            (Kind::Exit, _) => followed.unended.extend(frames.pop().and(running)),
            (Kind::Site, Some(frame))
                if plan.sites()[index].kind() == SiteKind::Loop && running != Some(index) =>
            {
                followed.loops_begun += 1;
                followed.unended.extend(frame.running.replace(index));
            }
            (Kind::LoopEnd, Some(frame)) if running == Some(index) => frame.running = None,
            _ => {}
        }
    }
    followed
}
