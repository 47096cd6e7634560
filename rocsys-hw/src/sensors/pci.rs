//! PCI addresses. Libraries number devices as they like, so these are what joins and orders them.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PciAddress {
    pub domain: u32,
    pub bus: u8,
    pub device: u8,
    pub function: u8,
}

impl PciAddress {
    /// From the two numbers by which AMD's driver gives it.
    pub fn at(domain: u32, location: u32) -> Self {
        let [slot, bus, ..] = location.to_le_bytes();
        Self { domain, bus, device: slot >> 3, function: slot & 7 }
    }

    /// From the id of AMD's libraries. Its bits 28 to 31 number the partitions, which share their GPU's address.
    pub fn of_smi(id: u64) -> Self {
        Self::at((id >> 32) as u32, id as u32)
    }

    /// From `domain:bus:device.function`, in hexadecimal of any width.
    pub fn parse(text: &str) -> Option<Self> {
        let (domain, rest) = text.split_once(':')?;
        let (bus, rest) = rest.split_once(':')?;
        let (device, function) = rest.split_once('.')?;
        let [bus, device, function] =
            [bus, device, function].map(|part| u8::from_str_radix(part, 16).ok());
        let domain = u32::from_str_radix(domain, 16).ok()?;
        Some(Self { domain, bus: bus?, device: device?, function: function? })
    }
}

impl fmt::Display for PciAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { domain, bus, device, function } = self;
        write!(formatter, "{domain:04x}:{bus:02x}:{device:02x}.{function:x}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_leaves_out_the_partition() {
        assert_eq!(PciAddress::of_smi(0x0002_3000_c3f9).to_string(), "0002:c3:1f.1");
    }

    #[test]
    fn addresses_are_written_as_the_kernel_does() {
        let rewritten = |text| PciAddress::parse(text).map(|address| address.to_string());
        assert_eq!(rewritten("00000000:C3:1F.7").unwrap(), "0000:c3:1f.7");
        assert_eq!(rewritten("10000:03:00.0").unwrap(), "10000:03:00.0");
        for other in ["", "amdgpu_xcp_0", "03:00.0", "0000:100:00.0"] {
            assert_eq!(rewritten(other), None);
        }
    }
}
