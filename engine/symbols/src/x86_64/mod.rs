//! Everything that depends on the instruction set.

mod common;
mod dispatch;
mod flow;
mod idioms;
mod inspect;
mod machine;

pub use common::{CommonCache, CommonUnwinder};
pub use dispatch::{Place, bytecode_places};
pub use flow::{frame_depth, least_frame_depth, rule_from_code};
pub use idioms::{
    ends_fiber, ends_thread, interrupted_registers, returns_from_signal, starts_process,
    starts_thread,
};
pub use inspect::{
    Call, Exit, builds_frame, call_before, end_of_code, exits, follows_call, is_unoptimised,
    linkage_stub,
};

fn decoder(code: &[u8], address: u64) -> iced_x86::Decoder<'_> {
    iced_x86::Decoder::with_ip(64, code, address, iced_x86::DecoderOptions::NONE)
}
