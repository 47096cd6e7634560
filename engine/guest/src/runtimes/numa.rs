//! The calls of libnuma that place or move memory.

use rocsys_abi::Category;
use rocsys_abi::event::Note;

use super::bind::Binder;
use super::region;
use super::wrapper::{Call, WrapperSpec};

/// Each with its parameters, and last its result. `*` marks a pointer, and `-` an `int`.
const FUNCTIONS: [&str; 11] = [
    "mbind *start len -mode *nmask maxnode -flags -return",
    "migrate_pages -pid maxnode *frommask *tomask -return",
    "move_pages -pid count *pages *nodes *status -flags -return",
    "numa_migrate_pages -pid *from *to -return",
    "numa_move_pages -pid count *pages *nodes *status -flags -return",
    "numa_alloc size *return",
    "numa_alloc_local size *return",
    "numa_alloc_interleaved size *return",
    "numa_alloc_onnode size -node *return",
    "numa_realloc *address old_size new_size *return",
    "numa_free *address size",
];

pub fn wrap(binder: &mut Binder<'_>) {
    if binder.records(Category::NUMA) && binder.defines("numa_available") {
        for (index, symbol) in
            (0..).zip(FUNCTIONS.iter().filter_map(|words| words.split(' ').next()))
        {
            binder.wrap_each(
                symbol,
                WrapperSpec {
                    details: [index, 0],
                    ..WrapperSpec::new(annotated, "", Category::NUMA)
                },
            );
        }
    }
}

unsafe fn annotated(call: &Call) -> usize {
    let (region, result) = (call.begin(), call.run());
    for (index, word) in FUNCTIONS[usize::from(call.spec.details[0])].split(' ').skip(1).enumerate()
    {
        let key = word.trim_start_matches(['*', '-']);
        // SAFETY: the table lists the function's parameters.
        let value = if key == "return" { result } else { unsafe { call.argument(index) } };
        let (kind, value) = match word.as_bytes()[0] {
            b'*' => (Note::POINTER, value as u64),
            b'-' => (Note::SIGNED, value as i32 as u64),
            _ => (Note::UNSIGNED, value as u64),
        };
        region::annotate(region, region::intern(key.as_bytes(), Category::NUMA), kind, value);
    }
    region.end();
    result
}
