//! The memory of the process.

use rocsys_recorder::{FrontEnd, Recorder};

use crate::component::Category::Memory;
use crate::component::Quantity::{AtStart, AtStop};
use crate::component::{Column, Reader, Source, Unavailable, Unit, reader};
use crate::sys::{self, Usage, files};

/// A field of `statm`, which counts pages.
fn pages(field: usize) -> Result<Box<dyn Reader>, Unavailable> {
    const PATH: &std::ffi::CStr = c"/proc/thread-self/statm";
    super::require(PATH)?;
    let page_bytes = sys::page_bytes();
    Ok(reader(move || Ok([files::number(files::read(PATH, &mut [0; 160])?, field)? * page_bytes])))
}

fn peak() -> Result<Box<dyn Reader>, Unavailable> {
    Ok(reader(|| Ok([Usage::of_thread()?.peak_bytes])))
}

fn allocated_bytes() -> Result<Box<dyn Reader>, Unavailable> {
    let count = Recorder::find().and_then(Recorder::allocation_counter).ok_or_else(|| {
        Unavailable::NotSetUp(
            "it needs rocsys in front of malloc; name it in TIMEMORY_COMPONENTS under `rocsys run`"
                .into(),
        )
    })?;
    Ok(reader(move || Ok([count()])))
}

super::components! {
    /// Growth of the peak resident memory of the process
    PeakRss -> u64: ("peak_rss", Bytes)
        .aliases(&["memory_hwm", "memory_high_water_mark"]).categories(&[Memory]).shared()
        => peak();
    /// Peak resident memory of the process, at the start and at the stop
    CurrentPeakRss -> [f64; 2]: ("current_peak_rss", Bytes)
        .aliases(&["current_memory_hwm", "current_memory_high_water_mark"])
        .categories(&[Memory]).shared()
        .columns([
            Column::new("start_peak_rss", Unit::Bytes, AtStart(0)),
            Column::new("stop_peak_rss", Unit::Bytes, AtStop(0)),
        ])
        => peak();
    /// Change in the resident memory of the process
    PageRss -> i64: ("page_rss", Bytes).categories(&[Memory]).shared() => pages(1);
    /// Change in the virtual memory of the process
    VirtualMemory -> i64: ("virtual_memory", Bytes).categories(&[Memory]).shared() => pages(0);
    /// Bytes that the calling thread asked of malloc and its relatives
    MallocGotcha -> u64: ("malloc_gotcha", Bytes)
        .aliases(&["memory_allocations"]).categories(&[Memory]).source(Source::Allocator)
        => allocated_bytes();
}
