//! Holds a vector of a known size, and writes a file.

#[inline(never)]
fn grid() -> Vec<u64> {
    std::hint::black_box(vec![1; 2_000_000])
}

fn main() {
    std::fs::write("rust.txt", grid().len().to_string()).unwrap();
}
