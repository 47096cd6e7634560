//! Divides a number of calls among paths.

/// Whole numbers that add up to `count`, in proportion to the weights. None is 0 unless it must be.
pub fn apportion(count: u64, weights: &[f64]) -> Vec<u64> {
    let least = u64::from(count >= weights.len() as u64);
    let (mut rest, mut weight_left) =
        (count - least * weights.len() as u64, weights.iter().sum::<f64>());
    let share = |(place, weight): (usize, &f64)| {
        let is_last = place + 1 == weights.len();
        let part = (rest as f64 * weight / weight_left).round() as u64;
        let part = if is_last { rest } else { part.min(rest) };
        (rest, weight_left) = (rest - part, weight_left - weight);
        least + part
    };
    weights.iter().enumerate().map(share).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn apportioned_counts_add_up_exactly() {
        assert_eq!(apportion(102, &[3.0, 1.0]), [76, 26]);
        assert_eq!(apportion(1, &[1.0, 9.0, 2.0]), [0, 1, 0]);
        assert_eq!(apportion(5, &[0.0, 0.0]), [1, 4]);
        assert_eq!(apportion(u64::MAX, &[1.0, 1e-30]), [u64::MAX - 1, 1]);
    }
}
