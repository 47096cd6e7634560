//! The changes to the code of one image that make its hot functions count their calls.

use std::sync::Arc;

use rocsys_abi::orders::Log;
use rocsys_patch::counting::{Change, Switcher};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::collect::Sink;
use crate::instrument::{Image, Placement, Stubs};
use crate::sys::Shared;

/// Most timed calls have returned by then, and their functions never need a guard.
const GUARD_AFTER_NS: u64 = 5_000_000;

/// A counted function whose exits still have probes, in one placement.
struct Unfinished {
    placement: usize,
    id: u32,
    /// When its exits are to be guarded, unless they are.
    guard_ns: Option<u64>,
}

pub struct Orders {
    image: Arc<Image>,
    /// The place of the log in the shared memory.
    pub place: u64,
    log: Shared<Log>,
    /// Where the next order goes, until one has not fitted.
    end: Option<usize>,
    /// Both by the index of the placement.
    switchers: FxHashMap<usize, (Placement, Switcher)>,
    unsent: FxHashMap<usize, Vec<Change>>,
    switched: FxHashSet<(usize, u32)>,
    unfinished: Vec<Unfinished>,
}

impl Orders {
    pub fn new(image: Arc<Image>, place: u64, log: Shared<Log>) -> Self {
        let (switchers, unsent, switched, unfinished) = Default::default();
        Self { image, place, log, end: Some(0), switchers, unsent, switched, unfinished }
    }

    pub fn is_finished(&self) -> bool {
        self.unfinished.is_empty()
    }

    /// For the functions at these places among the counts, wherever they are not counted yet.
    pub fn count(&mut self, places: &[u16], sink: &Sink, now_ns: u64) {
        let placements = self.image.placements();
        for &place in places {
            let (id, _) = sink.counted()[usize::from(place)];
            for (index, placement) in
                placements.iter().enumerate().filter(|(_, it)| it.library.ids().contains(&id))
            {
                if !self.switched.insert((index, id)) {
                    continue;
                }
                if !self.switchers.contains_key(&index) {
                    self.switchers
                        .extend(self.switcher(placement).map(|it| (index, (*placement, it))));
                }
                let Some((_, switcher)) = self.switchers.get_mut(&index) else { continue };
                let changes = switcher.count(id, place.into(), placement.library.bytes());
                self.unsent.entry(index).or_default().extend(changes);
                self.unfinished.push(Unfinished {
                    placement: index,
                    id,
                    guard_ns: Some(now_ns + GUARD_AFTER_NS),
                });
            }
        }
    }

    fn switcher(&self, placement: &Placement) -> Option<Switcher> {
        let may_change_code = placement.is_lasting && placement.library.has_only_functions();
        Some(Switcher::new(
            placement.link()?,
            placement.address,
            placement.blank_area()?,
            self.image.anchors,
            may_change_code,
        ))
    }

    /// Sends what is due. `open` has the counted functions of which a timed call has yet to return.
    pub fn send(&mut self, open: &FxHashSet<u32>, stubs: Option<&Stubs>, now_ns: u64) {
        self.unfinished.retain_mut(|Unfinished { placement, id, guard_ns }| {
            let Some((_, switcher)) = self.switchers.get_mut(placement) else { return false };
            let changes = match open.contains(id) {
                false => switcher.remove_exits(*id),
                true if guard_ns.take_if(|due_ns| *due_ns <= now_ns).is_some() => {
                    switcher.guard_exits(*id)
                }
                true => return true,
            };
            self.unsent.entry(*placement).or_default().extend(changes);
            open.contains(id)
        });
        for (index, changes) in self.unsent.drain().filter(|(_, changes)| !changes.is_empty()) {
            let Some((placement, switcher)) = self.switchers.get(&index) else { continue };
            stubs.inspect(|stubs| {
                stubs.add_area((placement.pid, self.image.number), switcher.area())
            });
            let changes =
                changes.iter().map(|it| (it.address, &it.after[..], it.before.as_deref()));
            self.end =
                self.end.and_then(|end| self.log.append(end, switcher.area().identity(), changes));
        }
    }
}
