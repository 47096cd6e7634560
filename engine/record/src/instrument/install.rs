//! Has guests install the stubs and patches of their modules.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, mpsc};

use rocsys_abi::handshake::{CODE_DIFFERS, Message};
use rocsys_abi::ring::PAGE;
use rocsys_patch::counting::Area;
use rocsys_patch::{Layout, Linked, Reason};
use rocsys_profile::Progress;
use rustc_hash::FxHashMap;

use super::guest::Guest;
use super::library::Content;
use super::{Found, Image, Instrumentation, Launched, Library, Placement, Stubs};
use crate::{lock, sys};

/// A little under 2 GiB, so that every byte of a region reaches every byte of the code.
const REACH: u64 = (2 << 30) - (1 << 20);
/// Below this, a mapping might let a null pointer's field be read.
const LOWEST_ADDRESS: u64 = 1 << 20;
/// Stubs are never unmapped, so a process gets those of a library for only so many addresses.
const MAX_PLACES: usize = 256;

/// Why modules are to be patched.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PatchReason {
    /// The first program is about to start.
    Launch,
    /// A later one is.
    Exec,
    /// They are being opened.
    Opening,
    /// They are running, so the guest gets only the stubs.
    Attach,
}

/// What became of a library: the reason why none of it is patched, or else what was installed.
pub struct Outcome {
    pub library: &'static Library,
    pub installed: Result<(Placement, Linked), Reason>,
}

/// What all guests of a run share.
pub struct Installer {
    pub instrumentation: &'static Instrumentation,
    /// Kept only if the programs may be sampled.
    pub stubs: Option<Stubs>,
    has_areas: bool,
    keeps_journals: bool,
    /// How many counters of basic blocks a thread has room for.
    pub counter_limit: u32,
    images: Mutex<FxHashMap<u32, Arc<Image>>>,
    next_image: AtomicU32,
    next_serial: AtomicU64,
    /// Probes that the recording lists, and that some process did not get.
    pub unplaced: AtomicU64,
}

impl Installer {
    /// `has_areas` makes room for counters. `keeps_journals` is for an attach.
    pub fn new(
        instrumentation: &'static Instrumentation,
        stubs: Option<Stubs>,
        has_areas: bool,
        keeps_journals: bool,
    ) -> Self {
        let (images, next_image, unplaced) = Default::default();
        // An earlier attach has left areas with numbers of its own.
        let next_serial = sys::monotonic_ns().into();
        Self {
            instrumentation,
            stubs,
            has_areas,
            keeps_journals,
            counter_limit: 0,
            images,
            next_image,
            next_serial,
            unplaced,
        }
    }

    /// The first gets the number 0.
    pub fn add_image(&self, launched: Launched, guest: &Guest, was_running: bool) -> Arc<Image> {
        let (number, (hooks, placements, modules)) =
            (self.next_image.fetch_add(1, Relaxed), Default::default());
        self.stubs.iter().for_each(|stubs| stubs.forget(|pid, _| pid == launched.pid));
        let image = Arc::new(Image {
            number,
            launched,
            was_running,
            anchors: guest.anchors,
            hooks,
            placements,
            modules,
        });
        lock(&self.images).insert(number, image.clone());
        image
    }

    pub fn image(&self, number: u32) -> Option<Arc<Image>> {
        lock(&self.images).get(&number).cloned()
    }

    /// For one that no process runs any longer.
    pub fn forget_image(&self, number: u32) {
        lock(&self.images).remove(&number);
        self.stubs.iter().for_each(|stubs| stubs.forget(|_, image| image == number));
    }

    /// Gives `done` the outcome of each module that has probes.
    pub fn install(
        &self,
        (guest, image): (&mut Guest, &Image),
        (modules, patch_reason): (&[Found], PatchReason),
        progress: &dyn Progress,
        done: &mut dyn FnMut(Outcome),
    ) -> io::Result<()> {
        let mut jobs = Vec::new();
        for (index, (loaded, library)) in
            modules.iter().enumerate().filter(|(_, it)| it.1.has_stubs())
        {
            let is_lasting = match patch_reason {
                PatchReason::Launch | PatchReason::Exec => true,
                PatchReason::Attach => index == 0,
                PatchReason::Opening => false,
            };
            if !library.counters().is_empty() && library.counters().end > self.counter_limit {
                done(Outcome { library, installed: Err(Reason::NoRoomForCounter) });
                continue;
            }
            let (pid, bias, counters_offset) = (guest.pid, loaded.bias, guest.counters_offset);
            match self.place(
                guest,
                image,
                Placement {
                    library,
                    pid,
                    bias,
                    address: 0,
                    area: None,
                    is_lasting,
                    counters_offset,
                },
            )? {
                Some(job) => jobs.push(job),
                None => done(Outcome { library, installed: Err(Reason::OutOfReach) }),
            }
        }

        progress.begin("Patching", jobs.len() as u64);
        let jobs = &jobs;
        let link = |(placement, _): &(Placement, bool)| placement.link();
        let mut send = |(&(placement, is_new), linked): (&(Placement, bool), Option<Linked>)| {
            let Some(mut linked) = linked else { return Ok(()) };
            let mut reply =
                if is_new { self.send_stubs(guest, image, placement, &mut linked)? } else { 0 };
            if let (0, Some(layout)) = (reply, placement.library.content.layout())
                && patch_reason != PatchReason::Attach
                && !placement.library.is_patched_on_disk()
            {
                reply = send_patches(guest, layout, placement.bias, &linked)?;
            }
            let (pid, library) = (placement.pid, placement.library.number);
            match reply {
                0 => log::debug!(
                    "pid {pid}: module {library} has its stubs at {:#x}",
                    placement.address
                ),
                CODE_DIFFERS => {
                    log::info!("pid {pid}: the code of module {library} differs from its file")
                }
                errno => log::info!(
                    "pid {pid}: module {library} cannot be patched: {}",
                    io::Error::from_raw_os_error(errno.wrapping_neg() as i32)
                ),
            }
            let installed = match reply {
                0 => Ok((placement, linked)),
                CODE_DIFFERS => Err(Reason::CodeDiffers),
                _ => Err(Reason::WriteRefused),
            };
            done(Outcome { library: placement.library, installed });
            progress.advance(1);
            io::Result::Ok(())
        };
        if patch_reason == PatchReason::Launch && jobs.len() > 1 && crate::start_workers() {
            // One module is linked while the guest installs another.
            rayon::in_place_scope(|scope| {
                let (sender, linked) = mpsc::sync_channel(2);
                scope.spawn(move |_| _ = jobs.iter().try_for_each(|job| sender.send(link(job))));
                jobs.iter().zip(linked).try_for_each(send)
            })
        } else {
            jobs.iter().try_for_each(|job| send((job, link(job))))
        }
    }

    /// Finds the addresses. Also says whether the stubs have yet to be put there.
    fn place(
        &self,
        guest: &mut Guest,
        image: &Image,
        mut new: Placement,
    ) -> io::Result<Option<(Placement, bool)>> {
        let Placement { library, pid, bias, is_lasting, .. } = new;
        let Some(layout) = library.content.layout() else { return Ok(None) };
        let mut earlier = image.placements();
        earlier.retain(|it| it.library.number == library.number && it.pid == pid);
        match (&library.content, earlier.iter().find(|it| it.bias == bias)) {
            (&Content::Rewritten(.., region), _) => new.address = bias.wrapping_add(region),
            (_, Some(&same)) => return Ok(Some((same, false))),
            _ if earlier.len() >= MAX_PLACES => return Ok(None),
            _ => {}
        }
        // The stubs of a rewritten library go when it is closed, so no order may name them.
        let countable = library.manifest.probes.iter().filter(|it| it.may_be_counted).count();
        let has_area = self.has_areas && countable > 0 && (is_lasting || new.address == 0);
        let region = library.region_size(self.keeps_journals).next_multiple_of(PAGE);
        for area in has_area.then(|| Area::size_for(countable)).into_iter().chain([0]) {
            let reply = if region + area == 0 {
                0
            } else {
                guest.ask(reservation(layout, bias, region + area), &[])?
            };
            let Ok(start) = u64::try_from(reply) else { continue };
            new.address = if region == 0 { new.address } else { start };
            new.area = (area > 0)
                .then(|| (start + region as u64, area, self.next_serial.fetch_add(1, Relaxed)));
            return Ok(Some((new, true)));
        }
        Ok(None)
    }

    /// Returns the guest's reply.
    fn send_stubs(
        &self,
        guest: &mut Guest,
        image: &Image,
        mut placement: Placement,
        linked: &mut Linked,
    ) -> io::Result<i64> {
        let Placement { library, pid, address, is_lasting, .. } = placement;
        let is_planned = library.module().is_some();
        if self.keeps_journals && is_planned {
            linked.add_journal();
        }
        self.stubs.iter().for_each(|stubs| stubs.add((pid, image.number), address, &linked.region));
        let (size, lasts) = (linked.region.len() as u64, is_planned || is_lasting);
        let reply = guest.ask(Message::Stubs { address, size, lasts }, &linked.region)?;
        if let Some(area) = placement.blank_area() {
            let (address, blank) = (area.identity().0, area.blank());
            let reply =
                guest.ask(Message::Stubs { address, size: blank.len() as u64, lasts }, &blank)?;
            placement.area.take_if(|_| reply != 0);
        }
        library.must_be_timed.fetch_or(placement.area.is_none(), Relaxed);
        let mut placements = lock(&image.placements);
        let is_same = |it: &Placement| {
            (it.library.number, it.pid, it.address) == (library.number, pid, address)
        };
        if reply == 0 && !placements.iter().any(is_same) {
            placements.push(placement);
        }
        Ok(reply)
    }

    /// Gives what could not be patched another verdict, or else counts it.
    pub fn account(&self, Outcome { library, installed }: &Outcome, is_unrecorded: bool) {
        let (functions, sites, reason) = match installed {
            Ok((_, it)) => {
                (Some(&it.out_of_reach[..]), it.sites_out_of_reach.len(), Reason::OutOfReach)
            }
            Err(reason) => (None, library.manifest.points.len(), *reason),
        };
        let unplaced = match library.module().filter(|_| is_unrecorded) {
            Some(module) => {
                module.settle(functions, reason);
                sites
            }
            None => {
                functions.map_or(library.ids().len().max(1), |functions| functions.len() + sites)
            }
        };
        self.unplaced.fetch_add(unplaced as u64, Relaxed);
    }
}

fn reservation(layout: &Layout, bias: u64, size: usize) -> Message {
    let page_of = |address: u64| bias.wrapping_add(address) & !(PAGE as u64 - 1);
    let code_start = page_of(layout.code.iter().map(|code| code.start).min().unwrap_or(0));
    let code_end = page_of(layout.code.iter().map(|code| code.end).max().unwrap_or(0));
    Message::Reserve {
        size: size as u64,
        lowest: code_end.saturating_sub(REACH).max(LOWEST_ADDRESS),
        highest: code_start.saturating_add(REACH),
        module: page_of(layout.start),
    }
}

/// Returns the guest's first refusal, or 0.
fn send_patches(guest: &mut Guest, layout: &Layout, bias: u64, linked: &Linked) -> io::Result<i64> {
    let mut reply = 0;
    for segment in &layout.code {
        let first_at =
            |address| linked.patches.partition_point(|patch| u64::from(patch.address) < address);
        let patches = &linked.patches[first_at(segment.start)..first_at(segment.end)];
        if reply == 0 && !patches.is_empty() {
            let command = Message::Patch { bias, count: patches.len() as u64 };
            reply = guest.ask(command, bytemuck::cast_slice(patches))?;
        }
    }
    Ok(reply)
}
