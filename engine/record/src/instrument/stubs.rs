//! The stubs that were installed, so that a sample in one can be mapped back to the program.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock};

use rocsys_abi::patch::{OriginRow, ROUTINE_BYTES, RegionHeader};
use rocsys_patch::counting::Area;

struct Region {
    image: u32,
    code_bytes: u64,
    bias: u64,
    rows: Vec<OriginRow>,
}

/// By the process that installed them, and their address. Its clones share the regions.
#[derive(Clone, Default)]
pub struct Stubs(Arc<RwLock<BTreeMap<(u32, u64), Region>>>);

/// What an address in a stub region stands for.
pub enum InStub {
    /// This address in the program, with a stack pointer that is so much higher.
    Code { origin: u64, stack_offset: u64 },
    /// This place in the guest's routine.
    Routine { offset: u64 },
}

impl Stubs {
    fn insert(&self, key: (u32, u64), region: Region) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).insert(key, region);
    }

    /// `region` is what the linker made.
    pub fn add(&self, (pid, image): (u32, u32), start: u64, region: &[u8]) {
        let RegionHeader { bias, rows_offset, row_count, .. } =
            bytemuck::pod_read_unaligned(&region[..size_of::<RegionHeader>()]);
        let rows = &region[rows_offset as usize..][..row_count as usize * size_of::<OriginRow>()];
        let rows = bytemuck::pod_collect_to_vec(rows);
        self.insert((pid, start), Region { image, code_bytes: rows_offset.into(), bias, rows });
    }

    /// Again whenever it has grown.
    pub fn add_area(&self, (pid, image): (u32, u32), area: &Area) {
        let (code_bytes, bias, rows) = (area.code_bytes() as u64, area.bias(), area.rows().into());
        self.insert((pid, area.identity().0), Region { image, code_bytes, bias, rows });
    }

    /// `is_meant` gets the process and the image of each region.
    pub fn forget(&self, is_meant: impl Fn(u32, u32) -> bool) {
        let mut regions = self.0.write().unwrap_or_else(PoisonError::into_inner);
        regions.retain(|&(pid, _), region| !is_meant(pid, region.image));
    }

    /// Among those that the process `pid` installed.
    pub fn find(&self, pid: u32, address: u64) -> Option<InStub> {
        let regions = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let (&(_, start), region) = regions.range((pid, 0)..=(pid, address)).next_back()?;
        let offset = Some(address - start).filter(|&offset| offset < region.code_bytes)?;
        if offset < ROUTINE_BYTES as u64 {
            return Some(InStub::Routine { offset });
        }
        let origin = OriginRow::find(&region.rows, offset as u32)?;
        Some(InStub::Code {
            origin: region.bias.wrapping_add(origin.address.into()),
            stack_offset: origin.stack_offset.into(),
        })
    }
}
