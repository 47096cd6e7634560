//! Steps out of code that was made at run time, and has no image.

use super::{Cache, Locate, Step, finish, follow_frame_pointer, remembered};
use crate::rule::{Failure, Frame, Read, Rule};
use crate::target::Registers;
use crate::x86_64;

/// The code of a process that is in no image.
pub struct Generated<'a> {
    /// Tells it from that of other processes.
    pub process: u32,
    /// Gives up to so many bytes at an address, and none unless that is in such code.
    pub code: &'a dyn Fn(u64, u64) -> Vec<u8>,
}

impl Cache {
    /// Like [`Image::step_among`](crate::Image::step_among). It goes by what the code does on its way
    /// to a return, and else by the frame pointer. That would skip frames in code that has none,
    /// such as numba's. This never gives [`Step::Root`]: a frame pointer of 0 may be any value that
    /// the code keeps in that register.
    pub fn step_generated(
        &mut self,
        generated: &Generated<'_>,
        registers: &mut Registers,
        read: &mut Read<'_>,
        locate: &Locate<'_, '_>,
    ) -> Step {
        let key = (generated.process, registers.ip);
        let find = || x86_64::rule_from_code(generated.code, registers.ip, &|_| false);
        let rule = remembered(&mut self.generated, key, find);
        let result = match self.by_rule(rule.as_ref(), generated, registers, read, locate) {
            Err(failure) if failure != Failure::NeedsStack => follow_frame_pointer(registers, read),
            result => result,
        };
        if result.is_err() && rule.is_some() {
            // Other code may have taken its place.
            self.generated.remove(&key);
        }
        finish(result.map(Some), registers)
    }

    fn by_rule(
        &mut self,
        rule: Option<&Rule>,
        generated: &Generated<'_>,
        registers: &Registers,
        read: &mut Read<'_>,
        locate: &Locate<'_, '_>,
    ) -> Result<Registers, Failure> {
        let caller =
            rule.ok_or(Failure::Invalid)?.apply(&mut Frame { registers, section: &[], read })?;
        let follows_call = match locate(caller.ip) {
            Some((image, address)) => self.is_return_address(image, address),
            None => remembered(&mut self.generated_calls, (generated.process, caller.ip), || {
                x86_64::follows_call(generated.code, caller.ip)
            }),
        };
        if follows_call { Ok(caller) } else { Err(Failure::Invalid) }
    }
}
