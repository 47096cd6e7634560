//! The settings that are lists of certain words.

use std::fmt::{self, Display, Formatter};

use super::{Value, items, word};

macro_rules! word_list {
    (#[doc = $doc:literal] $type:ident, $expected:literal, $($name:literal $(| $alias:literal)*,)*) => {
        #[doc = $doc]
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct $type(Vec<&'static str>);

        impl $type {
            /// Whether it has the one whose first name this is.
            pub fn has(&self, name: &str) -> bool {
                self.0.contains(&name)
            }

            /// Whether it has none.
            pub fn is_empty(&self) -> bool {
                self.0.is_empty()
            }
        }

        impl Display for $type {
            fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
                formatter.pad(&self.0.join(","))
            }
        }

        impl Value for $type {
            const EXPECTED: &'static str = $expected;
            const IS_LIST: bool = true;

            fn choices() -> Vec<&'static str> {
                vec![$($name),*]
            }

            fn parse(text: &str) -> Option<Self> {
                let first_name = |item| match word(item).as_str() {
                    $($name $(| $alias)* => Some(vec![$name]),)*
                    "all" => Some(vec![$($name),*]),
                    "none" => Some(Vec::new()),
                    _ => None,
                };
                items(text).map(first_name).collect::<Option<Vec<_>>>().map(|names| Self(names.concat()))
            }
        }
    };
}

word_list! {
    /// Some formats of outputs.
    Formats, "a list of proto, json, text, rocpd, otf2, folded and pprof",
    "proto" | "pftrace" | "perfetto", "json", "text" | "txt", "rocpd", "otf2", "folded", "pprof",
}

word_list! {
    /// Some parts of ROCm.
    Domains, "a list of hip_runtime_api, hsa_api, marker_api, rccl_api, kernel_dispatch and memory_copy",
    "hip_runtime_api" | "hip_api" | "hip" | "hip_runtime",
    "hsa_api" | "hsa" | "hsa_core_api" | "hsa_amd_ext_api" | "hsa_image_ext_api" | "hsa_finalize_ext_api",
    "marker_api" | "marker" | "roctx" | "marker_core_api",
    "rccl_api" | "rccl",
    "kernel_dispatch" | "kernel" | "kernels",
    "memory_copy" | "memory" | "mem",
    "scratch_memory" | "scratch",
    "hip_compiler_api" | "hip_compiler",
    "memory_allocation",
    "page_migration",
}

word_list! {
    /// Some sensors of a GPU.
    GpuMetrics, "a list of busy, temp, power, mem_usage, gfx_clock, mem_clock, pcie and xgmi",
    "busy" | "usage" | "utilization", "temp" | "temperature", "power", "mem_usage" | "memory",
    "vcn_activity", "jpeg_activity", "xgmi", "pcie", "sdma_usage", "gfx_clock", "mem_clock",
}
