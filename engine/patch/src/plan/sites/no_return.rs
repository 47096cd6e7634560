//! The functions that never return.
//!
//! Compilers put any other block after a call to one. If control seemed to fall into that block,
//! there would be loops that do not exist.

use rustc_hash::FxHashSet;

use crate::Error;
use crate::elf::Pointers;
use crate::plan::instruction::Instruction;
use crate::survey::{Group, Survey};
use crate::x86_64::{self, Kind, Reference};

const NAMES: &str = "abort exit _exit _Exit quick_exit pthread_exit thrd_exit err errx verr verrx \
    longjmp _longjmp siglongjmp __longjmp_chk __assert_fail __assert_perror_fail __stack_chk_fail \
    __chk_fail __fortify_fail __pthread_unwind_next _Unwind_Resume __cxa_throw __cxa_rethrow \
    __cxa_bad_cast __cxa_bad_typeid __cxa_call_unexpected __cxa_call_terminate \
    __cxa_throw_bad_array_new_length _ZSt9terminatev _ZSt21__glibcxx_assert_failPKciS0_S0_ \
    _ZSt17rethrow_exceptionNSt15__exception_ptr13exception_ptrE _gfortran_stop_string \
    _gfortran_stop_numeric _gfortran_error_stop_string _gfortran_error_stop_numeric \
    _gfortran_runtime_error _gfortran_runtime_error_at _gfortran_os_error _gfortran_os_error_at";

/// The addresses of such functions, and of the slots and linkage-table entries that lead to them.
pub struct NoReturn(FxHashSet<u64>);

impl NoReturn {
    pub fn find(survey: &Survey<'_>) -> Result<Self, Error> {
        let Survey { elf, parts, groups, .. } = survey;
        let pointers = Pointers::read(elf)?;
        let local: FxHashSet<_> = (groups.iter().filter(|group| has_no_exit(survey, group)))
            .map(|group| parts[group.parts[0]].range.start)
            .collect();
        let names: FxHashSet<_> = NAMES.split(' ').map(str::as_bytes).collect();
        let imported = (pointers.imports.iter())
            .filter(|(_, name)| names.contains(*name) || is_standard_thrower(name))
            .map(|(&slot, _)| slot);
        // Elsewhere than in the global offset table, the program may store another pointer.
        let offset_table = object::Object::section_by_name(&elf.file, ".got").map(|section| {
            let start = object::ObjectSection::address(&section);
            start..start.saturating_add(object::ObjectSection::size(&section))
        });
        let is_constant = |slot: &u64| {
            pointers.imports.contains_key(slot)
                || offset_table.as_ref().is_some_and(|table| table.contains(slot))
        };
        let stored = (pointers.to_code.iter())
            .filter(|(slot, target)| local.contains(target) && is_constant(slot))
            .map(|&(slot, _)| slot);
        let mut all: FxHashSet<_> = imported.chain(stored).collect();

        const SMALLEST_ENTRY: usize = 8;
        let slot_of = |entry: u32| x86_64::linkage_slot(elf.loaded_from(entry.into())?, entry);
        let entries: Vec<_> = (elf.linkage_tables.iter())
            .flat_map(|table| table.range().step_by(SMALLEST_ENTRY))
            .filter(|&entry| slot_of(entry).is_some_and(|slot| all.contains(&slot)))
            .collect();
        all.extend(entries.into_iter().chain(local).map(u64::from));
        Ok(Self(all))
    }

    pub fn is_called_by(&self, instruction: &Instruction) -> bool {
        matches!(instruction.kind, Kind::Call | Kind::CallSlot)
            && self.0.contains(&instruction.target.into())
    }
}

/// `std::__throw_length_error` and its kin.
fn is_standard_thrower(symbol: &[u8]) -> bool {
    symbol.strip_prefix(b"_ZSt").and_then(|rest| rest.get(2..10)) == Some(b"__throw_")
}

fn has_no_exit(survey: &Survey<'_>, group: &Group) -> bool {
    let parts = || group.parts.iter().map(|&part| &survey.parts[part]);
    let may_leave = |kind| matches!(kind, Kind::Return | Kind::JumpSlot | Kind::JumpIndirect);
    let is_tail_call = |&(reference, target): &(Reference, u32)| {
        matches!(reference, Reference::Jump | Reference::Branch | Reference::FixedBranch)
            && !parts().any(|part| part.range.contains(&target))
    };
    group.flaw.is_none()
        && parts().all(|part| {
            let kinds = || part.scan.ops.iter().map(|op| op.kind);
            // Assembly code may run on into the next function.
            let last = kinds().rfind(|kind| !matches!(kind, Kind::Nop | Kind::Breakpoint));
            last.is_some_and(|kind| kind.is_call() || !kind.falls_through())
                && !kinds().any(may_leave)
                && !part.scan.references.iter().any(is_tail_call)
        })
}
