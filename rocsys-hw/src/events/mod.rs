//! The names of events.

mod derived;
mod generic;
mod libpfm;
mod perf_tool;
mod pmu;
mod presets;

use rocsys_config::Settings;
use rocsys_core::component::{Unavailable, Unit};
use rocsys_sort::DynSort;
use rocsys_text::nearest;

pub use self::derived::ratios;
pub use self::generic::all as generics;
use self::pmu::{Alias, CORE, Pmu};
pub use self::presets::all as presets;
use crate::error::Error;
use crate::papi::Papi;
use crate::perf::{Mode, PerfEvent, RAW, SOFTWARE};
use crate::processor::Processor;

/// An event of whole sockets.
#[derive(Clone, Debug, PartialEq)]
pub struct SocketEvent {
    /// One for each unit of each socket, with the CPU through which it is read.
    pub instances: Vec<(PerfEvent, usize)>,
    /// What one count is, in the unit.
    pub scale: f64,
    pub unit: Unit,
}

/// How an event is counted.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Thread(PerfEvent),
    Socket(SocketEvent),
    /// By this name, if at all.
    Papi(String),
    Absent(Unavailable),
}

/// What a name stands for.
#[derive(Clone, Debug)]
pub struct Meaning {
    /// What all spellings of the name share.
    pub key: String,
    pub event: Event,
}

/// Looks names up for one processor.
pub struct Names {
    pub processor: Processor,
    pmus: Vec<Pmu>,
    papi_library: String,
}

/// perf writes `A.B`, and libpfm4 `A:B`.
fn plain(name: &str) -> String {
    name.to_ascii_uppercase().replace(':', ".")
}

/// Splits off perf's modifier for the modes that count.
fn without_mode(name: &str) -> (&str, Option<Mode>) {
    let end = name.rfind([':', '/']).map_or(0, |at| at + 1);
    let mode = match &name[end..] {
        _ if end == 0 => None,
        "u" => Some(Mode::User),
        "k" => Some(Mode::Kernel),
        "uk" | "ku" => Some(Mode::Both),
        _ => None,
    };
    (if mode.is_some() { name[..end].trim_end_matches(':') } else { name }, mode)
}

impl Names {
    pub fn new(settings: &Settings) -> Result<Self, Error> {
        let mut pmus = Pmu::all();
        let is_hybrid = pmus.iter().filter(|it| it.is_core).count() > 1;
        let processor = Processor::find(&settings.metrics, is_hybrid)?;
        if processor.is_foreign || pmus.iter().all(|it| !it.is_core) {
            pmus.insert(0, Pmu::of_cores(processor.id.formats()));
        }
        pmus.dyn_sort_by_key(|it| (!it.is_core, it.kind != RAW));
        Ok(Self { processor, pmus, papi_library: settings.counters.papi_library.clone() })
    }

    /// The types of the PMUs of the cores, if there are several kinds.
    pub fn kinds_of_core(&self) -> Vec<u32> {
        let mut kinds = Vec::from_iter(self.pmus.iter().filter(|it| it.is_core).map(|it| it.kind));
        kinds.dedup();
        if kinds.len() > 1 && !self.processor.is_foreign { kinds } else { Vec::new() }
    }

    fn encode(&self, pmus: &[&Pmu], terms: &str) -> Result<Event, String> {
        let (first, rest) = terms.split_once(',').unwrap_or((terms, ""));
        let (mut instances, mut scale, mut unit) = (Vec::new(), 1.0, String::new());
        for pmu in pmus {
            let mut terms = terms.to_owned();
            if let Some(alias) = pmu.alias(first) {
                Alias { terms, scale, unit } = alias;
                terms = format!("{terms},{rest}");
            }
            let mut event = pmu.encode(&terms)?;
            // Intel's fractions of the slots have the code 0, and are counted only beside the slots.
            event.needs_slots = event.config & !0x700 == 0x8000 && pmu.alias("slots").is_some();
            event.mode = if pmu.is_core || pmu.kind == SOFTWARE { Mode::User } else { Mode::Any };
            match &pmu.cpus {
                Some(cpus) => instances.extend(cpus.iter().map(|&cpu| (event, cpu))),
                None if scale == 1.0 => return Ok(Event::Thread(event)),
                None => {
                    return Err(format!(
                        "its counts need a factor; multiply {}/{terms}/ by {scale} in a formula",
                        pmu.name
                    ));
                }
            }
        }
        let (scale, unit) = match unit.as_str() {
            "Joules" => (scale, Unit::Joules),
            "MiB" => (scale * f64::from(1 << 20), Unit::Bytes),
            _ => (scale, Unit::Count),
        };
        Ok(Event::Socket(SocketEvent { instances, scale, unit }))
    }

    fn pmus_called(&self, name: &str) -> Vec<&Pmu> {
        match name.eq_ignore_ascii_case(CORE) {
            true => self.pmus.iter().take(1).collect(),
            false => self.pmus.iter().filter(|it| it.is_called(name)).collect(),
        }
    }

    /// Reads `PMU/TERMS/`. `None` if the name has another form.
    fn of_pmu(&self, name: &str) -> Option<Result<Event, String>> {
        let (pmu, terms) = name.strip_suffix('/')?.split_once('/')?;
        let absent = |what: String| Ok(Event::Absent(Unavailable::Absent(what)));
        Some(match &self.pmus_called(pmu)[..] {
            [] => absent(format!(
                "this machine shows no PMU '{pmu}'; virtual machines have few, and others need its driver loaded"
            )),
            [first, ..]
                if !first.is_core && !terms.contains('=') && first.alias(terms).is_none() =>
            {
                absent(format!(
                    "the PMU '{pmu}' has no event '{terms}' here; `rocsys avail -H -r {pmu}` lists those that it has"
                ))
            }
            pmus => self.encode(pmus, terms),
        })
    }

    /// Asks no library. An error says what is wrong with the name's terms.
    fn own_meaning(&self, name: &str) -> Option<Result<Meaning, String>> {
        let keyed = |key: String| move |event| Meaning { key, event };
        let wanted = plain(name);
        if let Some((own, terms)) = self.processor.events().iter().find(|it| plain(&it.0) == wanted)
        {
            let event = self.of_pmu(terms).or_else(|| self.of_pmu(&format!("{CORE}/{terms}/")))?;
            return Some(event.map(keyed(own.clone())));
        }
        if let Some(preset) = presets::find(name) {
            let generic = preset.through_perf().and_then(generic::find);
            let event = generic.map_or(Event::Papi(preset.name()), |it| Event::Thread(it.event));
            return Some(Ok(Meaning { key: preset.name(), event }));
        }
        if let Some(mut generic) = generic::find(name) {
            return Some(Ok(keyed(generic.names.swap_remove(0))(Event::Thread(generic.event))));
        }
        let event = self.of_pmu(name).or_else(|| {
            let owner = self.pmus.iter().find(|it| it.alias(name).is_some())?;
            let stem =
                owner.name.trim_end_matches(|it: char| it.is_ascii_digit()).trim_end_matches('_');
            let pmus = if owner.cpus.is_some() { self.pmus_called(stem) } else { vec![owner] };
            Some(self.encode(&pmus, name))
        })?;
        Some(event.map(keyed(wanted)))
    }

    fn native(&self, name: &str) -> Option<Result<Event, String>> {
        // These are the spellings of PAPI's own components.
        if name.contains(":::") || name.to_ascii_lowercase().starts_with("perf::") {
            return None;
        }
        let Processor { id, is_foreign, .. } = &self.processor;
        // A bare name is one of whatever libpfm4 takes this machine for.
        let pmu = self.processor.libpfm4().filter(|_| !name.contains("::"));
        let qualified = pmu.and_then(|pmu| libpfm::encode(&format!("{pmu}::{name}")));
        let bare = || (!is_foreign || pmu.is_none()).then(|| libpfm::encode(name)).flatten();
        let Some(event) = qualified.or_else(bare) else {
            return self.of_pmu(&perf_tool::terms_of(name, is_foreign.then_some(id))?);
        };
        let cpus =
            self.pmus.iter().find(|it| it.kind == event.kind).and_then(|it| it.cpus.as_ref());
        Some(Ok(cpus.map_or(Event::Thread(event), |cpus| {
            let instances = cpus.iter().map(|&cpu| (PerfEvent { mode: Mode::Any, ..event }, cpu));
            Event::Socket(SocketEvent {
                instances: instances.collect(),
                scale: 1.0,
                unit: Unit::Count,
            })
        })))
    }

    /// Whether rocsys or the kernel has an event of this name. It is quick, since it asks no library.
    pub fn knows(&self, name: &str) -> bool {
        let name = without_mode(name).0;
        let has_pmu = name.split_once('/').is_none_or(|(pmu, _)| !self.pmus_called(pmu).is_empty());
        has_pmu && self.own_meaning(name).is_some()
    }

    /// Tries rocsys's tables, the kernel's, libpfm4, perf and PAPI, in that order.
    pub fn meaning(&self, name: &str) -> Result<Meaning, Error> {
        let (bare, mode) = without_mode(name.trim());
        let key = plain(name);
        let native = || Some(self.native(bare)?.map(|event| Meaning { key: key.clone(), event }));
        match (self.own_meaning(bare).or_else(native), mode) {
            (Some(Ok(Meaning { event: Event::Thread(event), .. })), Some(mode)) => {
                Ok(Meaning { key, event: Event::Thread(PerfEvent { mode, ..event }) })
            }
            (Some(Ok(Meaning { event: Event::Papi(_), .. })), Some(_)) | (None, _) => {
                let papi = self.papi();
                match papi.as_ref().ok().and_then(|papi| papi.find(name)) {
                    Some(_) => Ok(Meaning { key, event: Event::Papi(name.into()) }),
                    None => Err(self.unknown(name, papi)),
                }
            }
            (Some(found), _) => found.map_err(|cause| Error::BadEvent { name: name.into(), cause }),
        }
    }

    pub fn papi(&self) -> Result<&'static Papi, Unavailable> {
        Papi::get(&self.papi_library)
    }

    /// The events of the processor's file and of the kernel's PMUs.
    pub fn natives(&self) -> Vec<String> {
        let of_file = self.processor.events().iter().map(|it| it.0.clone());
        let mut names = Vec::from_iter(of_file.filter(|name| presets::find(name).is_none()));
        for pmu in &self.pmus {
            let stem = pmu.name.trim_end_matches(|it: char| it.is_ascii_digit()).strip_suffix('_');
            let pmu_name = stem.filter(|_| !pmu.is_core).unwrap_or(&pmu.name);
            for name in pmu.aliases().iter().map(|alias| format!("{pmu_name}/{alias}/")) {
                names.extend((!names.contains(&name)).then_some(name));
            }
        }
        names
    }

    /// The names to suggest for this misspelt one.
    pub fn known_names(&self, misspelt: &str) -> impl Iterator<Item = String> {
        let has_prefix = misspelt.contains("::") || !misspelt.contains(char::is_lowercase);
        let spelt = move |name: String| {
            if has_prefix { format!("perf::{name}") } else { name.to_lowercase() }
        };
        let generic = generics().flat_map(|generic| generic.names).map(spelt);
        presets().map(presets::Preset::name).chain(generic).chain(self.natives())
    }

    fn unknown(&self, name: &str, papi: Result<&'static Papi, Unavailable>) -> Error {
        let natives =
            papi.iter().flat_map(|papi| papi.natives().filter_map(|code| papi.describe(code)));
        let natives = natives.map(|[name, _]| name).filter(|name| !name.starts_with("perf::"));
        let nearest = nearest(name, self.known_names(name).chain(natives));
        let is_ours =
            ["papi_", "perf::"].iter().any(|start| name.to_lowercase().starts_with(start));
        let is_idle = papi.as_ref().is_ok_and(|papi| papi.natives().next().is_none());
        let idle = is_idle.then(|| {
            Unavailable::Absent(
                "it has no events on this machine; see `papi_component_avail`".into(),
            )
        });
        let needs_papi = name.contains(":::") || !libpfm::is_installed();
        let papi = papi.err().or(idle).filter(|_| !is_ours && needs_papi);
        Error::UnknownEvent { name: name.into(), nearest, papi }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn event_on(model: &str, name: &str) -> Event {
        let mut settings = Settings::default();
        settings.set("cpu_model", model).unwrap();
        Names::new(&settings).unwrap().meaning(name).unwrap().event
    }

    #[test]
    fn every_spelling_of_an_event_means_the_same() {
        for ((kind, config), names) in [
            (
                (0, 0),
                &[
                    "PAPI_TOT_CYC",
                    "papi_tot_cyc",
                    "perf::CYCLES",
                    "cpu-cycles",
                    "cycles:u",
                    "perf::PERF_COUNT_HW_CPU_CYCLES",
                ][..],
            ),
            ((1, 1), &["perf::TASK-CLOCK", "PERF::task_clock", "PERF_COUNT_SW_TASK_CLOCK"]),
            ((3, 0x1_0000), &["L1-dcache-load-misses", "perf::PERF_COUNT_HW_CACHE_L1D:READ:MISS"]),
            ((3, 0x0102), &["perf::LLC-STORES"]),
            (
                (4, 0x40c7),
                &[
                    "perf::r40c7",
                    "fp_arith_inst_retired.512b_packed_double",
                    "FP_ARITH_INST_RETIRED:512B_PACKED_DOUBLE",
                    "cpu/event=0xc7,umask=0x40/u",
                ],
            ),
        ] {
            for name in names {
                let expected = Event::Thread(PerfEvent::new(kind, config));
                assert_eq!(event_on("icelake", name), expected, "{name}");
            }
        }
        assert_eq!(presets().count(), 108);
    }

    #[test]
    fn a_preset_is_counted_as_papi_defines_it_or_left_to_papi() {
        let raw = |config| Event::Thread(PerfEvent::new(RAW, config));
        assert_eq!(event_on("skylake", "PAPI_BR_MSP"), raw(0x01c5));
        assert_eq!(event_on("zen4", "PAPI_L1_DCM"), raw(0xe860));
        for name in ["PAPI_TLB_DM", "PAPI_L1_ICM", "PAPI_L1_ICA", "PAPI_L1_DCA", "PAPI_L1_DCR"] {
            assert_eq!(event_on("zen4", name), Event::Papi(name.into()));
        }
        assert_eq!(event_on("generic", "PAPI_BR_MSP"), Event::Papi("PAPI_BR_MSP".into()));
    }
}
