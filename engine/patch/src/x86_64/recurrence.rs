//! Finds the loops in which an iteration needs a result of the one before, so that no vector can
//! hold several. A sum is not such a result, since its terms can be added in any order.

use iced_x86::{InstructionInfoFactory, Register};

use super::induction::{Movement, Step};
use super::listing::Listed;
use super::work::{addends, is_read, is_written};

const VECTOR_REGISTERS: usize = 32;
/// Iterations that are further apart than the lanes of a vector may depend on each other.
const MAX_DISTANCE: i64 = 8;
/// The search takes time in the square of a loop's length, so it leaves out longer ones.
const MAX_INSTRUCTIONS: usize = 1000;

/// What has become of the value that a register had at the start of the loop.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Flow {
    Absent,
    Summed,
    Transformed,
}

fn number(register: Register) -> Option<usize> {
    register.is_vector_register().then(|| register.number())
}

/// Follows the first value of one register through the body.
fn is_carried(
    body: &[&Listed],
    whole: &Movement,
    start: usize,
    factory: &mut InstructionInfoFactory,
) -> bool {
    let (mut flows, mut is_needed) = ([Flow::Absent; VECTOR_REGISTERS], false);
    flows[start] = Flow::Summed;
    let mut is_replaced = false;
    // The value may come back by way of another register, as in a recurrence of the second order.
    for round in 0..2 {
        for &listed in body {
            let (it, work) = (listed.instruction(), listed.full_work());
            let info = factory.info(it);
            let used = |operand: u32| {
                let place =
                    number(it.op_register(operand)).filter(|_| is_read(info.op_access(operand)));
                match place.map_or(Flow::Absent, |place| flows[place]) {
                    Flow::Summed if work.flops() > 0 && !addends(it).contains(&operand) => {
                        Flow::Transformed
                    }
                    flow => flow,
                }
            };
            let flow = (0..it.op_count()).map(used).max().unwrap_or(Flow::Absent);
            let is_kept = work.stored > 0 && whole.of_address(it) != Some(Step::Constant(0));
            is_needed |= flow == Flow::Transformed || flow == Flow::Summed && is_kept;
            if let Some(place) = number(it.op0_register()).filter(|_| is_written(info.op0_access()))
            {
                flows[place] = flow;
                is_replaced |= place == start && round == 0;
            }
        }
        if flows[start] != Flow::Absent {
            return is_replaced && is_needed;
        }
    }
    false
}

/// Whether an iteration loads what one shortly before has stored.
fn is_carried_in_memory(body: &[&Listed], whole: &Movement) -> bool {
    let (mut accesses, mut so_far) = (Vec::new(), Movement::new());
    for listed in body {
        let it = listed.instruction();
        if let [Some(Step::Constant(stride)), Some(Step::Constant(moved))] =
            [whole, &so_far].map(|movement| movement.of_address(it))
            && stride != 0
        {
            let array = (it.memory_base(), it.memory_index(), it.memory_index_scale());
            let offset = i64::from(it.memory_displacement32() as i32) + moved;
            accesses.push((array, stride, offset, listed.full_work()));
        }
        so_far = listed.added_to(so_far);
    }
    accesses.iter().filter(|it| it.3.stored > 0).any(|&(array, stride, stored_at, _)| {
        let loads = accesses.iter().filter(|it| it.0 == array && it.3.loaded > 0);
        let mut gaps = loads.map(|it| stored_at - it.2);
        gaps.any(|gap| gap % stride == 0 && (1..MAX_DISTANCE).contains(&(gap / stride)))
    })
}

/// `body` has the instructions of a loop, in the order of their addresses.
pub fn has_recurrence(body: &[&Listed]) -> bool {
    let mut factory = InstructionInfoFactory::new();
    let whole = &body.iter().fold(Movement::new(), |before, it| it.added_to(before));
    body.len() <= MAX_INSTRUCTIONS
        && ((0..VECTOR_REGISTERS).any(|start| is_carried(body, whole, start, &mut factory))
            || is_carried_in_memory(body, whole))
}
