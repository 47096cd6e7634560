//! The counters of GPUs, as users name them.

use std::fmt::{self, Display, Formatter};

use super::{Value, items};

/// `NAME`, `NAME[INSTANCE]`, or either with `:device=NUMBER`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GpuEvent {
    /// As `rocsys avail -H` lists it.
    pub name: String,
    /// Without one, all are added up.
    pub instance: Option<u32>,
    /// Without one, it is counted on all.
    pub device: Option<u32>,
}

impl GpuEvent {
    fn parse(text: &str) -> Option<Self> {
        let (text, device) = match text.split_once(':') {
            Some((text, device)) => {
                (text, Some(device.to_ascii_lowercase().strip_prefix("device=")?.parse().ok()?))
            }
            None => (text, None),
        };
        let (name, instance) = match text.split_once('[') {
            Some((name, instance)) => (name, Some(instance.strip_suffix(']')?.parse().ok()?)),
            None => (text, None),
        };
        let is_name = (1..128).contains(&name.len())
            && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
        is_name.then(|| Self { name: name.into(), instance, device })
    }
}

impl Display for GpuEvent {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.name)?;
        self.instance.iter().try_for_each(|instance| write!(formatter, "[{instance}]"))?;
        self.device.iter().try_for_each(|device| write!(formatter, ":device={device}"))
    }
}

/// Some of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GpuEvents(pub Vec<GpuEvent>);

impl Display for GpuEvents {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.pad(&Vec::from_iter(self.0.iter().map(GpuEvent::to_string)).join(","))
    }
}

impl Value for GpuEvents {
    const EXPECTED: &'static str = "at most 64 counters, as in SQ_WAVES or TA_TA_BUSY[11]:device=0";
    const IS_LIST: bool = true;

    fn parse(text: &str) -> Option<Self> {
        let events: Vec<_> = items(text).map(GpuEvent::parse).collect::<Option<_>>()?;
        (events.len() <= 64).then_some(Self(events))
    }
}
