//! PAPI's presets. Their names are known here, so that one which this machine lacks can be told
//! from a misspelt one without PAPI.

/// The presets whose names do not follow the pattern of the caches.
#[rustfmt::skip]
const NAMED: [(&str, &str); 57] = [
    ("TOT_CYC", "Processor cycles"), ("REF_CYC", "Cycles at the nominal rate"),
    ("TOT_INS", "Instructions that completed"), ("TOT_IIS", "Instructions that were issued"),
    ("INT_INS", "Integer instructions"), ("LD_INS", "Loads"), ("SR_INS", "Stores"),
    ("LST_INS", "Loads and stores"), ("SYC_INS", "Synchronising instructions"),
    ("BR_INS", "Branches"), ("BR_UCN", "Unconditional branches"), ("BR_CN", "Conditional branches"),
    ("BR_TKN", "Branches that were taken"), ("BR_NTK", "Branches that were not taken"),
    ("BR_MSP", "Branches that were mispredicted"), ("BR_PRC", "Branches that were predicted"),
    ("BTAC_M", "Misses of the cache of branch targets"),
    ("FP_OPS", "Floating-point operations"), ("SP_OPS", "Operations in single precision"),
    ("DP_OPS", "Operations in double precision"), ("FP_INS", "Floating-point instructions"),
    ("FAD_INS", "Floating-point additions"), ("FML_INS", "Floating-point multiplications"),
    ("FMA_INS", "Fused multiply-adds"), ("FDV_INS", "Floating-point divisions"),
    ("FSQ_INS", "Square roots"), ("FNV_INS", "Reciprocals"), ("VEC_INS", "Vector instructions"),
    ("VEC_SP", "Vector instructions in single precision"),
    ("VEC_DP", "Vector instructions in double precision"),
    ("TLB_DM", "Misses of the data TLB"), ("TLB_IM", "Misses of the instruction TLB"),
    ("TLB_TL", "Misses of both TLBs"), ("TLB_SD", "TLB shootdowns"),
    ("PRF_DM", "Data prefetches that missed"), ("CA_SNP", "Snoops"),
    ("CA_SHR", "Claims on a shared cache line"), ("CA_CLN", "Claims on a clean cache line"),
    ("CA_INV", "Invalidations of a cache line"), ("CA_ITV", "Interventions on a cache line"),
    ("CSR_TOT", "Conditional stores"), ("CSR_SUC", "Conditional stores that succeeded"),
    ("CSR_FAL", "Conditional stores that failed"), ("HW_INT", "Interrupts"),
    ("RES_STL", "Cycles spent waiting for any resource"),
    ("FP_STAL", "Cycles spent waiting for a floating-point unit"),
    ("MEM_SCY", "Cycles spent waiting for memory"), ("MEM_RCY", "Cycles spent waiting for a load"),
    ("MEM_WCY", "Cycles spent waiting for a store"),
    ("STL_ICY", "Cycles in which nothing was issued"), ("FUL_ICY", "Cycles that issued all they could"),
    ("STL_CCY", "Cycles in which nothing completed"), ("FUL_CCY", "Cycles that completed all they could"),
    ("BRU_IDL", "Idle cycles of the branch units"), ("FXU_IDL", "Idle cycles of the integer units"),
    ("FPU_IDL", "Idle cycles of the floating-point units"), ("LSU_IDL", "Idle cycles of the load and store units"),
];
/// The endings that follow `L1_`, `L2_` and `L3_`.
#[rustfmt::skip]
const OF_CACHES: [(&str, &str); 17] = [
    ("DCA", "data accesses"), ("DCR", "data reads"), ("DCW", "data writes"), ("DCH", "data hits"),
    ("DCM", "data misses"), ("ICA", "instruction accesses"), ("ICR", "instruction reads"),
    ("ICW", "instruction writes"), ("ICH", "instruction hits"), ("ICM", "instruction misses"),
    ("TCA", "all accesses"), ("TCR", "all reads"), ("TCW", "all writes"), ("TCH", "all hits"),
    ("TCM", "all misses"), ("LDM", "loads that missed"), ("STM", "stores that missed"),
];

#[derive(Clone, Copy)]
pub struct Preset {
    /// Of the cache, or 0.
    level: u8,
    ending: &'static str,
    words: &'static str,
}

pub fn all() -> impl Iterator<Item = Preset> {
    let at = |level| move |(ending, words)| Preset { level, ending, words };
    NAMED.map(at(0)).into_iter().chain((1..=3).flat_map(move |level| OF_CACHES.map(at(level))))
}

pub fn find(name: &str) -> Option<Preset> {
    all().find(|preset| preset.name().eq_ignore_ascii_case(name))
}

impl Preset {
    pub fn name(self) -> String {
        match self.level {
            0 => format!("PAPI_{}", self.ending),
            level => format!("PAPI_L{level}_{}", self.ending),
        }
    }

    pub fn summary(self) -> String {
        match self.level {
            0 => self.words.into(),
            level => format!("Level {level} cache: {}", self.words),
        }
    }

    /// The name of perf's event, where PAPI defines the preset as that on every processor. The files
    /// of processors have further ones.
    pub fn through_perf(self) -> Option<&'static str> {
        Some(match (self.level, self.ending) {
            (0, "TOT_CYC") => "CPU-CYCLES",
            (0, "TOT_INS") => "INSTRUCTIONS",
            (0, "REF_CYC") if cfg!(target_arch = "x86_64") => "REF-CYCLES",
            (0, "BR_INS") if cfg!(target_arch = "x86_64") => "BRANCHES",
            _ => return None,
        })
    }
}
