//! Puts the open calls of Python into a sampled stack, each with its line.
//!
//! The hook's events tell which calls were open. Each native frame of the interpreter's main loop
//! has a pointer into the bytecode that it runs, which tells whose frame it is, and the line.

use std::ops::Range;

use rocsys_format::recording::stand_in;

use super::{Namer, Ticked};
use crate::instrument::is_c_library;
use crate::python::Calls;
use crate::sample::interpreter::{Role, is_python};
use crate::sample::unwind::{Frame, Stack};

const HOOK: Frame = Frame::StandIn(stand_in::INTERNAL);

/// The calls that one frame of the main loop runs. There are several if it has inlined calls.
struct Loop {
    /// Its place in the stack, from the innermost.
    frame: usize,
    calls: Range<usize>,
}

impl Namer {
    /// The loops from the innermost, and the line of each call or 0.
    fn match_loops(&self, calls: &[Calls], stack: &Stack) -> (Vec<Loop>, Vec<u32>) {
        let line_of_site = |pair: &[Calls]| pair[1].site.map(|it| pair[0].callee.lines.line_at(it));
        let mut lines = Vec::from_iter(calls.windows(2).map(|it| line_of_site(it).unwrap_or(0)));
        // A call that is beginning or ending is at no instruction.
        lines.extend(calls.last().map(|innermost| innermost.callee.first_line));
        let (mut loops, mut unmatched) = (Vec::<Loop>::new(), calls.len());
        for (frame, pointers) in &stack.bytecode_pointers {
            let line_in = |index: usize| {
                self.python.line_among(&calls[index].callee, pointers).map(|line| (index, line))
            };
            let found = (0..unmatched).rev().find_map(line_in);
            if let Some((index, line)) = found {
                lines[index] = if line == 0 { lines[index] } else { line };
                if let Some(inner) = loops.last_mut() {
                    inner.calls.start = index + 1;
                }
                unmatched = index;
            }
            match found {
                _ if loops.is_empty() => loops.push(Loop { frame: *frame, calls: 0..calls.len() }),
                Some((index, _)) => loops.push(Loop { frame: *frame, calls: 0..index + 1 }),
                // It runs a function that is not traced.
                None => {}
            }
        }
        (loops, lines)
    }

    /// `None` outside the interpreter.
    fn role_of(&mut self, frame: Frame) -> Option<Role> {
        let Frame::InFile { module, address } = frame else { return None };
        self.roles.of(self.locations.module(module), address)
    }

    /// Those of some frames that do more than pass a call on. Both are from the innermost.
    fn telling(&mut self, frames: &[Frame]) -> Vec<Frame> {
        let (mut kept, mut follows_loop) = (Vec::new(), false);
        for &frame in frames {
            let role = self.role_of(frame);
            // `-X perf` calls the loop through a trampoline for each function.
            let is_trampoline = follows_loop && matches!(frame, Frame::Generated { .. });
            follows_loop = role == Some(Role::MainLoop);
            if !(is_trampoline || frame == HOOK || follows_loop || role == Some(Role::Forwarder)) {
                kept.push((frame, role));
            }
        }
        let has_names = kept.iter().any(|it| it.1 != Some(Role::Nameless));
        let is_shown = |it: &(_, _)| !has_names || it.1 != Some(Role::Nameless);
        kept.into_iter().filter(is_shown).map(|it| it.0).collect()
    }

    /// For the frames above the innermost loop. The interpreter's own work is that of the bytecode.
    fn callees_of_bytecode(&mut self, frames: &[Frame]) -> Vec<Frame> {
        let is_apart =
            |&it: &Frame| matches!(self.role_of(it), None | Some(Role::GarbageCollector));
        match () {
            () if frames.contains(&HOOK) => vec![HOOK],
            () if frames.iter().any(is_apart) => self.telling(frames),
            () => Vec::new(),
        }
    }

    /// For the frames below the outermost loop: the program's own, as in a thread that it has made.
    fn callers_of_python(&mut self, stack: &Stack, outermost: usize) -> Vec<Frame> {
        let path_of = |frame: &Frame| match *frame {
            Frame::InFile { module, .. } => Some(&self.locations.module(module).path),
            _ => None,
        };
        let frames = &stack.frames[outermost + 1..];
        // Below the first frame of a greenlet lies whatever the others have left there.
        let is_greenlet = frames.iter().filter_map(path_of).any(|it| {
            it.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"_greenlet"))
        });
        let has_unseen_calls = stack.bytecode_pointers.last().is_some_and(|it| it.0 > outermost);
        let is_own =
            |frame: &&Frame| path_of(frame).is_some_and(|it| !is_python(it) && !is_c_library(it));
        match stack.is_cut || is_greenlet || has_unseen_calls {
            true => Vec::new(),
            false => frames.iter().filter(is_own).copied().collect(),
        }
    }

    fn python_locations(&mut self, calls: &[Calls], lines: &[u32]) -> Vec<u32> {
        let location = |(calls, &line): (&Calls, _)| {
            self.locations.of_python(&calls.callee, line, &mut self.unwritten)
        };
        calls.iter().zip(lines).map(location).collect()
    }

    /// The whole path from the outermost, if calls of Python were open.
    pub(super) fn python_path(&mut self, pid: u32, at: Ticked, stack: &Stack) -> Option<Vec<u32>> {
        let may_be_in_python = !stack.bytecode_pointers.is_empty() || stack.is_cut;
        let calls = may_be_in_python.then(|| self.python.at(at.tid, at.time_ns));
        let calls = calls.filter(|calls| !calls.is_empty())?;
        let (loops, lines) = self.match_loops(&calls, stack);
        let python = self.python_locations(&calls, &lines);
        if self.is_for_lines {
            let is_in_hook = stack.frames[..loops.first().map_or(0, |it| it.frame)].contains(&HOOK);
            return (!is_in_hook).then_some(python);
        }
        let mut path = Vec::new();
        let add = |namer: &mut Self, path: &mut Vec<u32>, frames: Vec<Frame>| {
            let number = |frame| namer.locations.number(pid, frame, &mut namer.unwritten);
            path.extend(frames.into_iter().rev().map(number));
        };
        let Some(outermost) = loops.last() else {
            path.extend(python);
            add(self, &mut path, [&stack.frames[..], &[Frame::StandIn(stand_in::CUT)]].concat());
            return Some(path);
        };
        let callers = self.callers_of_python(stack, outermost.frame);
        add(self, &mut path, callers);
        for (index, Loop { frame, calls }) in loops.iter().enumerate().rev() {
            path.extend(&python[calls.clone()]);
            let callees = match index.checked_sub(1) {
                Some(inner) => self.telling(&stack.frames[loops[inner].frame..*frame]),
                None => self.callees_of_bytecode(&stack.frames[..*frame]),
            };
            add(self, &mut path, callees);
        }
        Some(path)
    }
}
