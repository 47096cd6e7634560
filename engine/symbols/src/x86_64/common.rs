//! The frames that framehop unwinds: those at a fixed distance from the stack or frame pointer.
//!
//! It is given no others, because it would guess at them by the frame pointer without saying so.

use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{ExplicitModuleSectionInfo, FrameAddress, Module, Unwinder};
use gimli::{CfaRule, RegisterRule};

use crate::rule::{Frame, Rule, Shared};
use crate::target::{BP, Registers, SP};

/// framehop keeps addresses in 32 bits.
const ADDRESS_LIMIT: u64 = u32::MAX as u64;
/// And offsets in 16 bits, as multiples of 8.
const OFFSET_LIMIT: i64 = 8 * i16::MAX as i64;

pub type CommonCache = CacheX86_64;

/// Works in the file's own addresses, so that all processes share it.
pub struct CommonUnwinder(UnwinderX86_64<Shared>);

impl CommonUnwinder {
    /// From the address and the bytes of `.eh_frame` and of `.eh_frame_hdr`.
    pub fn new(frames: (u64, Shared), header: Option<(u64, Shared)>) -> Self {
        let range =
            |(address, bytes): &(u64, Shared)| *address..address.saturating_add(bytes.len() as u64);
        let sections = ExplicitModuleSectionInfo {
            eh_frame_svma: Some(range(&frames)),
            eh_frame: Some(frames.1),
            eh_frame_hdr_svma: header.as_ref().map(range),
            eh_frame_hdr: header.map(|(_, bytes)| bytes),
            ..Default::default()
        };
        let mut unwinder = UnwinderX86_64::new();
        unwinder.add_module(Module::new(String::new(), 0..ADDRESS_LIMIT, 0, sections));
        Self(unwinder)
    }

    pub fn can_follow(rule: &Rule, address: u64) -> bool {
        let fits = |offset: i64| offset % 8 == 0 && (8..OFFSET_LIMIT).contains(&offset);
        let is_in_frame = |(register, rule): &(_, RegisterRule<usize>)| {
            *register != SP && matches!(rule, RegisterRule::Offset(it) if fits(it.wrapping_neg()))
        };
        let has_common_base = match rule.cfa {
            CfaRule::RegisterAndOffset { register: SP, offset } => fits(offset),
            CfaRule::RegisterAndOffset { register: BP, offset: 16 } => {
                rule.saved.contains(&(BP, RegisterRule::Offset(-16)))
            }
            _ => false,
        };
        has_common_base
            && rule.return_address == RegisterRule::Offset(-8)
            && rule.saved.iter().all(is_in_frame)
            && !rule.is_signal
            && address < ADDRESS_LIMIT
    }

    /// The caller's registers. On `None`, applying the rule itself tells why there are none.
    pub fn step(
        &self,
        address: u64,
        rule: &Rule,
        frame: &mut Frame<'_, '_>,
        cache: &mut CommonCache,
    ) -> Option<Registers> {
        let callee = frame.registers;
        let place = match callee.interrupted {
            true => FrameAddress::from_instruction_pointer(address),
            false => FrameAddress::from_return_address(address)?,
        };
        let mut registers = UnwindRegsX86_64::new(callee.ip, callee.sp, callee.bp.unwrap_or(0));
        let mut read = |address| (frame.read)(address).ok_or(());
        let ip = self.0.unwind_frame(place, &mut registers, cache, &mut read).ok()??;
        let mut caller = callee.of_caller(ip, registers.sp());
        // framehop leaves out the other registers, on which an outer frame may be based.
        for (register, rule) in &rule.saved {
            let value = match *register {
                BP if callee.bp.is_some() => Some(registers.bp()),
                _ => frame.restore(*register, rule, caller.sp).ok(),
            };
            caller.set(*register, value);
        }
        Some(caller)
    }
}
