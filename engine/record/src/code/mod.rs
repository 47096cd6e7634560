//! What a recording says of machine code: the loops of functions, their work, and the machine's roofs.

mod counted;
mod describe;
mod footprint;
mod machine;
mod roofs;

pub use counted::WorkTally;
pub use describe::{Describer, MAX_LISTED, MIN_LISTED_SHARE};
pub use footprint::arrays_of;
pub use machine::machine;
pub use roofs::measure_roofs;
