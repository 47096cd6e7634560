//! The functions and loops of a run, as `summary.json` has them. Their amounts add up over ranks.

use rocsys_format::recording::{InstructionClass, WIDTHS, Work};
use serde::{Deserialize, Serialize};

use super::roofline::{Limits, MIN_SAMPLES, Point};

pub fn add(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Amounts {
    pub instructions: u64,
    pub flops: u64,
    pub flops_single: u64,
    pub flops_double: u64,
    /// Scalar, and then in vectors of 128, 256 and 512 bits.
    pub flops_by_width: [u64; WIDTHS],
    pub bytes_moved: u64,
    pub bytes_loaded: u64,
    pub bytes_stored: u64,
}

impl From<Work> for Amounts {
    fn from(work: Work) -> Self {
        let [flops_single, flops_double] = work.flops_by_precision();
        Self {
            instructions: work.instructions,
            flops: work.flops(),
            flops_single,
            flops_double,
            flops_by_width: work.flops_by_width(),
            bytes_moved: work.bytes(),
            bytes_loaded: work.loaded,
            bytes_stored: work.stored,
        }
    }
}

impl Amounts {
    pub fn add(&mut self, other: Self) {
        add(&mut self.instructions, other.instructions);
        add(&mut self.flops, other.flops);
        add(&mut self.flops_single, other.flops_single);
        add(&mut self.flops_double, other.flops_double);
        self.flops_by_width
            .iter_mut()
            .zip(other.flops_by_width)
            .for_each(|(sum, more)| add(sum, more));
        add(&mut self.bytes_moved, other.bytes_moved);
        add(&mut self.bytes_loaded, other.bytes_loaded);
        add(&mut self.bytes_stored, other.bytes_stored);
    }

    /// The width that has most FLOPs, if any has some. Of two that have as many, the narrower takes longer.
    pub fn main_width(&self) -> Option<usize> {
        (0..WIDTHS).rev().max_by_key(|&width| self.flops_by_width[width]).filter(|_| self.flops > 0)
    }
}

/// The CPU time by what the instructions mainly do.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Mix {
    pub scalar_ns: u64,
    pub vector_ns: u64,
    pub divide_ns: u64,
    pub memory_ns: u64,
    pub other_ns: u64,
}

impl Mix {
    pub const CLASSES: [InstructionClass; 5] = {
        use InstructionClass::{Divide, Memory, Other, Scalar, Vector};
        [Scalar, Vector, Divide, Memory, Other]
    };

    pub fn of(&mut self, class: InstructionClass) -> &mut u64 {
        match class {
            InstructionClass::Scalar => &mut self.scalar_ns,
            InstructionClass::Vector => &mut self.vector_ns,
            InstructionClass::Divide => &mut self.divide_ns,
            InstructionClass::Memory => &mut self.memory_ns,
            InstructionClass::Other => &mut self.other_ns,
        }
    }

    /// In the order of the classes.
    pub fn parts(mut self) -> [u64; 5] {
        Self::CLASSES.map(|class| *self.of(class))
    }
}

/// What the code of a loop and the addresses in its samples tell.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Body {
    /// Of running each instruction once.
    #[serde(flatten)]
    pub work: Amounts,
    /// Whether it only walks arrays, and has no call and no loop within it.
    pub is_streaming: bool,
    pub has_divide: bool,
    pub has_recurrence: bool,
    /// The size of the arrays that one thread walks, or 0 if that is not known.
    pub array_bytes: u64,
    /// The bytes of an iteration that pass each cache, and then memory.
    pub traffic: Vec<u64>,
}

/// A function or a loop, without the loops within it and without callees.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Scope {
    pub name: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The CPU time of all threads, and of the one with most.
    pub ns: u64,
    pub busiest_ns: u64,
    pub samples: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub work: Option<Amounts>,
    /// Only a loop with samples has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub body: Option<Body>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limits: Option<Limits>,
    /// It follows from the rest.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub roofline: Option<Point>,
}

impl Scope {
    pub fn point(&self) -> Option<Point> {
        let (work, limits) =
            self.work.zip(self.limits.as_ref()).filter(|_| self.samples >= MIN_SAMPLES)?;
        Point::new([work.flops, work.bytes_moved], limits, self.ns, self.busiest_ns)
    }

    fn add(&mut self, other: Self) {
        add(&mut self.ns, other.ns);
        add(&mut self.samples, other.samples);
        self.busiest_ns = self.busiest_ns.max(other.busiest_ns);
        other.work.into_iter().for_each(|work| self.work.get_or_insert_default().add(work));
        other.limits.into_iter().for_each(|limits| self.limits.get_or_insert_default().add(limits));
        self.body = self.body.take().into_iter().chain(other.body).max_by_key(|it| it.array_bytes);
    }
}

/// With its loops, but without callees.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    pub module: String,
    pub ns: u64,
    pub samples: u64,
    pub is_unoptimised: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub work: Option<Amounts>,
    /// Only a hot one has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mix: Option<Mix>,
    pub outside_loops: Scope,
    /// Those that have work or samples.
    pub loops: Vec<Scope>,
}

impl Function {
    pub fn scopes(&self) -> impl Iterator<Item = &Scope> {
        [&self.outside_loops].into_iter().chain(&self.loops)
    }

    pub fn add(&mut self, other: Self) {
        add(&mut self.ns, other.ns);
        add(&mut self.samples, other.samples);
        self.is_unoptimised |= other.is_unoptimised;
        other.work.into_iter().for_each(|work| self.work.get_or_insert_default().add(work));
        for (class, ns) in
            other.mix.into_iter().flat_map(|it| Mix::CLASSES.into_iter().zip(it.parts()))
        {
            add(self.mix.get_or_insert_default().of(class), ns);
        }
        self.outside_loops.add(other.outside_loops);
        for scope in other.loops {
            match self.loops.iter_mut().find(|it| it.name == scope.name) {
                Some(known) => known.add(scope),
                None => self.loops.push(scope),
            }
        }
    }
}

/// A function that has samples and no counters.
#[derive(Clone, Serialize, Deserialize)]
pub struct Uncounted {
    pub name: String,
    pub module: Option<String>,
    pub ns: u64,
}
