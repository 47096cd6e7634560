//! Estimates how much memory a loop walks, from the registers in its samples.
//!
//! Addresses that are drawn evenly from `size` bytes have gaps whose median is `size * ln 2 / count`.
//! The median overlooks the few large gaps between different arrays.

use std::f64::consts::LN_2;

use rocsys_format::recording::Array;
use rocsys_patch::Stream;
use rocsys_sort::DynSort;

/// Of one thread in one loop.
const MIN_SAMPLES: usize = 12;

/// `addresses` are in order.
fn size_around(addresses: &[u64]) -> u64 {
    let mut gaps = Vec::from_iter(addresses.windows(2).map(|pair| pair[1] - pair[0]));
    let middle = gaps.len() / 2;
    let median = *gaps.select_nth_unstable(middle).1;
    let span = addresses[addresses.len() - 1] - addresses[0];
    ((median as f64 * addresses.len() as f64 / LN_2) as u64).min(span)
}

/// `samples` have a thread and its registers. The thread with the most stands for all.
pub fn arrays_of(streams: &[Stream], mut samples: Vec<(u32, &[u64; 16])>) -> Vec<Array> {
    samples.dyn_sort_by_key(|it| it.0);
    let busiest = samples.chunk_by(|a, b| a.0 == b.0).max_by_key(|own| own.len());
    let Some(samples) = busiest.filter(|it| it.len() >= MIN_SAMPLES) else { return Vec::new() };
    let mut walks = Vec::from_iter(streams.iter().map(|stream| {
        let mut addresses = Vec::from_iter(samples.iter().map(|it| stream.address(it.1)));
        addresses.sort_unstable();
        (addresses, stream.new_bytes)
    }));
    walks.sort_unstable();

    // Streams whose middle halves overlap walk the same memory, as the rows of a stencil do.
    let (mut arrays, mut end) = (Vec::<(u64, [u64; 2])>::new(), 0);
    for (addresses, new_bytes) in walks {
        let (size, [low, high]) =
            (size_around(&addresses), [1, 3].map(|it| addresses[it * addresses.len() / 4]));
        match arrays.last_mut().filter(|_| low < end) {
            Some(last) => {
                *last = (last.0.max(size), [0, 1].map(|it| last.1[it].max(new_bytes[it])))
            }
            None => arrays.push((size, new_bytes)),
        }
        end = end.max(high);
    }
    arrays
        .into_iter()
        .map(|(bytes, [loaded, stored])| Array { bytes, step: loaded + stored })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_size_of_two_distant_arrays_leaves_out_what_lies_between() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut draw = |_| (random.u64(..2) << 40) + random.u64(..50 << 20);
        let mut addresses = Vec::from_iter((0..1000).map(&mut draw));
        addresses.sort_unstable();
        assert!((85 << 20..115 << 20).contains(&size_around(&addresses)));
    }
}
