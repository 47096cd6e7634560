//! Decides which of a thread's calls are recorded. A call counts if it begins while it is wanted,
//! whenever it ends.

use rocsys_abi::Category;
use rocsys_abi::event::{Event, Kind, Tag, mute};
use rocsys_format::recording::Step;
use rustc_hash::FxHashMap;

use super::Policy;
use super::sink::Named;

/// A pop or an annotation looks for its region among this many. Otherwise a program that pushes
/// one name and pops another would take time by the square.
const REACH: usize = 1024;

struct OpenRegion {
    /// The id whose pop ends it.
    id: u32,
    /// Its number in the recording, if it is recorded.
    number: Option<u32>,
    /// How many calls were open when it began.
    calls: u32,
}

/// No such region is open.
pub struct Unmatched;

#[derive(Default)]
pub struct Gate {
    /// The [`mute`] bits.
    pub mute: u32,
    /// For the running stack, from its outermost unrecorded call inwards: whether each is recorded.
    calls: Vec<bool>,
    current: usize,
    /// For each other stack, which of its open calls are recorded.
    suspended: Vec<Vec<bool>>,
    regions: Vec<OpenRegion>,
    /// Those of the greenlets that are not running, by their addresses.
    waiting_regions: FxHashMap<u64, Vec<OpenRegion>>,
}

impl Gate {
    /// Whether every step of a function passes, for as long as only such steps come.
    #[inline]
    pub fn is_open(&self, policy: &Policy) -> bool {
        self.mute == 0 && self.calls.is_empty() && policy.admits_all_functions()
    }

    #[inline]
    pub fn wants(&self, category: Category, time_ns: u64, policy: &Policy) -> bool {
        let spared = if category == Category::HOST { 0 } else { mute::FUNCTIONS };
        self.mute & !spared == 0 && policy.admits(category, time_ns)
    }

    /// For a step of a function or a stack.
    #[inline]
    pub fn passes(&mut self, step: Step, time_ns: u64, policy: &Policy) -> bool {
        match step {
            Step::Enter(_) => {
                let is_wanted = self.wants(Category::HOST, time_ns, policy);
                if !is_wanted || !self.calls.is_empty() {
                    self.calls.push(is_wanted);
                }
                is_wanted
            }
            Step::Switch(next) => {
                let count = self.suspended.len().max(self.current.max(next as usize) + 1);
                self.suspended.resize(count, Vec::new());
                self.suspended[self.current] = std::mem::take(&mut self.calls);
                self.current = next as usize;
                self.calls = std::mem::take(&mut self.suspended[self.current]);
                true
            }
            _ => self.calls.pop().unwrap_or(true),
        }
    }

    /// Each greenlet has regions of its own.
    pub fn switch_greenlet(&mut self, left: u64, next: u64) {
        let regions = self.waiting_regions.remove(&next).unwrap_or_default();
        let regions = std::mem::replace(&mut self.regions, regions);
        self.waiting_regions.extend((!regions.is_empty()).then_some((left, regions)));
    }

    /// A greenlet may end a region that another has begun.
    #[cold]
    fn pop_waiting(&mut self, id: u32) -> Result<Option<u32>, Unmatched> {
        let pop = |regions: &mut Vec<OpenRegion>| {
            let index = regions.iter().rposition(|region| region.id == id)?;
            Some(regions.remove(index).number)
        };
        self.waiting_regions.values_mut().take(REACH).find_map(pop).ok_or(Unmatched)
    }

    /// How many regions are open.
    pub fn depth(&self) -> usize {
        self.regions.len()
    }

    #[inline]
    pub fn push(&mut self, id: u32, number: Option<u32>, calls: u32) {
        self.regions.push(OpenRegion { id, number, calls });
    }

    /// Adds the numbers of the open regions and of these open calls to `path`, from the outermost.
    pub fn merge_path(&self, calls: impl Iterator<Item = Option<u32>>, path: &mut Vec<u32>) {
        let (mut calls, mut taken) = (calls.fuse(), 0);
        for region in &self.regions {
            path.extend(calls.by_ref().take(region.calls.saturating_sub(taken) as usize).flatten());
            path.extend(region.number);
            taken = taken.max(region.calls);
        }
        path.extend(calls.flatten());
    }

    /// Takes events for as long as each begins a region that `recorded` knows, or
    /// ends the innermost one, and puts its step in `steps`. Returns how many it took.
    #[inline(never)]
    pub fn follow_plain(
        &mut self,
        events: impl Iterator<Item = Event>,
        recorded: impl Fn(u32) -> Option<Named>,
        calls: u32,
        steps: &mut [Step],
    ) -> usize {
        // As a local, its length stays in a register.
        let (mut regions, mut taken) = (std::mem::take(&mut self.regions), 0);
        for (event, step) in events.zip(steps) {
            let id = event.tag().payload();
            if event.tag() == Tag::new(Kind::Pop, id)
                && let Some(&OpenRegion { id: innermost, number: Some(number), .. }) =
                    regions.last()
                && innermost == id
            {
                regions.pop();
                *step = Step::Pop(number);
            } else if (event.tag(), event.address()) == (Tag::new(Kind::Push, id), 0)
                && let Some(Named { number, closer, .. }) = recorded(id)
            {
                regions.push(OpenRegion { id: closer, number: Some(number), calls });
                *step = Step::Enter(number);
            } else {
                break;
            }
            taken += 1;
        }
        self.regions = regions;
        taken
    }

    #[inline]
    fn index_of(&self, id: Option<u32>) -> Result<usize, Unmatched> {
        let mut near = self.regions.iter().enumerate().rev().take(REACH);
        near.find(|(_, region)| id.is_none_or(|id| id == region.id))
            .map(|(index, _)| index)
            .ok_or(Unmatched)
    }

    /// The number of the innermost open region with this id, or with any, if it is recorded.
    pub fn find(&self, id: Option<u32>) -> Result<Option<u32>, Unmatched> {
        self.index_of(id).map(|index| self.regions[index].number)
    }

    /// As [`Gate::find`], and ends that region.
    #[inline]
    pub fn pop(&mut self, id: u32) -> Result<Option<u32>, Unmatched> {
        match self.regions.pop_if(|innermost| innermost.id == id) {
            Some(region) => Ok(region.number),
            None => match self.index_of(Some(id)) {
                Ok(index) => Ok(self.regions.remove(index).number),
                Err(Unmatched) => self.pop_waiting(id),
            },
        }
    }
}
