//! Gives sampled stacks and traced call paths their sites and activities.

use rocsys_format::recording::stand_in;
use rocsys_profile::NodeId;

use super::activity::{Activity, Code, Reading, is_of_template};
use super::sites::{ROOT, Site, Sites};
use crate::replay::Profile;
use crate::sampled::{Sampled, is_libc};

/// The state of a thread at a sample.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Running,
    InFault,
    Blocked,
}

fn site_of<'a>(reading: &Reading, label: impl Fn(usize) -> &'a str, sites: &mut Sites) -> Site {
    let code =
        reading.frames.iter().fold(ROOT, |caller, &place| sites.callee(caller, label(place)));
    let path = reading.call.map_or(code, |place| sites.callee(code, label(place)));
    let owner = if reading.is_in_runtime || code == ROOT { path } else { code };
    Site { code, owner, path, ..Site::default() }
}

#[derive(Default)]
pub struct Stacks {
    /// By location.
    codes: Vec<Option<Code>>,
}

impl Stacks {
    /// Also gives the frames, as [`Sampled::path`] does.
    fn read(&mut self, sampled: &Sampled, stack: u32) -> (Reading, Vec<(u32, usize)>) {
        self.codes.resize(sampled.locations.len(), None);
        let frames = sampled.path(stack);
        let code = |&(location, _): &(u32, usize)| {
            *self.codes[location as usize].get_or_insert_with(|| {
                let mut files = sampled.modules.iter().filter_map(|it| it.path.rsplit('/').next());
                let label = sampled.text(sampled.function_at(location));
                Code::of_frame(label, sampled.module_name(location), !files.any(is_libc))
            })
        };
        (Reading::of(frames.iter().map(code)), frames)
    }

    /// That of the calls on a stack, whatever the state of the thread.
    pub fn activity(&mut self, sampled: &Sampled, stack: u32) -> Option<Activity> {
        self.read(sampled, stack).0.activity
    }

    pub fn site(
        &mut self,
        sampled: &Sampled,
        stack: u32,
        state: State,
        sites: &mut Sites,
    ) -> (u32, Activity) {
        let (mut reading, frames) = self.read(sampled, stack);
        let label = |place: usize| &**sampled.text(sampled.frame(frames[place]).function);
        let (top, is_in_kernel) = (frames.len() - 1, sampled.is_in(stack, stand_in::KERNEL));
        let is_running = state != State::Blocked;
        let activity = match (label(top), reading.activity) {
            (stand_in::IDLE, _) => Activity::Idle,
            (_, Some(Activity::StartUp)) => Activity::StartUp,
            (stand_in::INTERNAL, _) => Activity::Rocsys,
            (stand_in::RUNNABLE, _) => Activity::NoCpu,
            (_, None | Some(Activity::Allocator)) if state == State::InFault => {
                Activity::PageFaults
            }
            // Taking a free lock is no wait, nor is waking another thread.
            (name, Some(Activity::Lock))
                if is_running && !is_in_kernel && !name.contains("spin") =>
            {
                Activity::Compute
            }
            (_, Some(Activity::Waiting)) if is_running => {
                if is_in_kernel {
                    Activity::Kernel
                } else {
                    Activity::Compute
                }
            }
            (_, Some(activity)) => activity,
            (stand_in::WAITING, None) => Activity::BriefWait,
            (stand_in::UNSAMPLED, None) => Activity::Unsampled,
            (_, None) if !is_running => Activity::Sleep,
            (_, None) => {
                if is_in_kernel {
                    Activity::Kernel
                } else {
                    Activity::Compute
                }
            }
        };
        if matches!(
            activity,
            Activity::Idle | Activity::Rocsys | Activity::NoCpu | Activity::Unsampled
        ) {
            (reading.call, reading.is_in_runtime) = (Some(top), true);
        }
        reading.is_in_runtime |= activity == Activity::OpenMp;
        let is_unoptimised = reading.frames.last() == Some(&top)
            && sampled.locations[frames[top].0 as usize].is_unoptimised;
        // These costs are mended in the code that uses a template, and not in that.
        if (activity != Activity::Compute || is_unoptimised || reading.activity.is_some())
            && let Some(own) = reading.frames.iter().rposition(|&it| !is_of_template(label(it)))
        {
            reading.call = reading.call.or(reading.frames.get(own + 1).copied());
            reading.frames.truncate(own + 1);
        }
        let mut site = Site { is_unoptimised, ..site_of(&reading, label, sites) };
        if let Some(&place) = reading.frames.last() {
            let frame = sampled.frame(frames[place]);
            let file = frame.file.filter(|_| frame.line > 0);
            site.line = file.map(|file| (sites.number_of_label(sampled.text(file)), frame.line));
        }
        (sites.number(site), activity)
    }
}

/// `categories` are those of the profile.
pub fn site_of_call(
    profile: &Profile,
    categories: &[&str],
    node: NodeId,
    sites: &mut Sites,
) -> (u32, Activity) {
    let tree = &profile.tree;
    let calls = std::iter::successors(Some(node), |&it| Some(tree.parent(it)));
    let calls = calls.take_while(|&it| tree.parent(it) != tree.root());
    let mut labels = Vec::from_iter(calls.map(|it| tree.label(it) as usize));
    labels.reverse();
    let mut reading =
        Reading::of(labels.iter().map(|&it| Code::of_call(categories[it], &profile.labels[it])));
    reading.is_in_runtime = reading.call.is_some();
    let site = site_of(&reading, |place| &profile.labels[labels[place]], sites);
    (sites.number(site), reading.activity.unwrap_or(Activity::Compute))
}
