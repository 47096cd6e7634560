//! Reduces a record of calls to the steps that matter outside its own stretch of time.

use std::ops::Range;

use rocsys_format::recording::{Calls, Error, Step, StepCompressor, StepEncoder};

/// What is left of a record without the calls that begin and end within it.
pub struct Outline {
    pub calls: Calls,
    pub last_ns: u64,
    /// Whether it lacks facts or annotations, which slices at other times may need.
    pub lacks_details: bool,
}

struct Kept {
    step: Step,
    time_ns: u64,
    /// Where the readings that held for it are.
    readings: Range<usize>,
}

/// `words` are those of each reading.
pub fn outline(
    calls: &Calls,
    words: usize,
    is_region: impl Fn(u32) -> bool,
    compressor: &mut StepCompressor,
) -> Result<Outline, Error> {
    let (mut kept, mut readings, mut latest) = (Vec::<Kept>::new(), Vec::new(), Vec::new());
    let (mut last_ns, mut lacks_details) = (calls.base_ns, false);
    calls.read_steps(|time_ns, step, details, reader| {
        if let Step::Enter(number) = step
            && let Some((_, rest)) = reader.after_return()
            && !is_region(number)
        {
            *reader = rest;
            while reader.take_brief_calls(number).is_some() {}
            last_ns = reader.time_ns();
            return Ok(());
        }
        last_ns = time_ns;
        // Any other step stays, and so keeps all before it.
        let closes = |open: &Kept| match (open.step, step) {
            (Step::Enter(number), Step::Return | Step::Unwind) => !is_region(number),
            (Step::Enter(number), Step::Pop(popped)) => number == popped,
            _ => false,
        };
        match step {
            Step::Readings => details.readings(words)?.clone_into(&mut latest),
            Step::Overhead(_) => {}
            Step::Note => lacks_details |= details.note()?.region.is_some(),
            Step::Fact => lacks_details |= details.fact()?.is_some(),
            _ => match kept.pop_if(|open| closes(open)) {
                Some(open) => readings.truncate(open.readings.start),
                None => {
                    kept.push(Kept {
                        step,
                        time_ns,
                        readings: readings.len()..readings.len() + latest.len(),
                    });
                    readings.extend_from_slice(&latest);
                }
            },
        }
        Ok(())
    })?;
    let mut encoder = StepEncoder::new(calls.base_ns);
    let steps = kept.iter().map(|it| (Some(it.step), it.time_ns, &readings[it.readings.clone()]));
    for (step, time_ns, readings) in steps.chain([(None, last_ns, &latest[..])]) {
        if !readings.is_empty() {
            encoder.extend(&[Step::Readings], &[time_ns]);
            encoder.add_readings(readings);
        }
        step.inspect(|&step| encoder.extend(&[step], &[time_ns]));
    }
    let Calls { thread, tid, end_ns, program, own_number, .. } = *calls;
    let calls = Calls { thread, tid, end_ns, program, own_number, ..encoder.take(compressor)? };
    Ok(Outline { calls, last_ns, lacks_details })
}
