//! Models of programs and of what collecting them costs, against which the policies are tested.

use std::time::Duration;

pub const MIB: usize = 1 << 20;
pub const HEAP: usize = 512 * MIB;
/// The bytes that are allocated before the shape changes.
pub const PHASE: usize = 16 << 30;
/// Nanoseconds for each byte: of the program, of that outside the cache, and of copying.
pub const PROGRAM: f64 = 0.3;
pub const COLD: f64 = 0.05;
pub const COPY: f64 = 0.8;
pub const CACHE: usize = 8 * MIB;
pub const FIXED_PAUSE: f64 = 10_000.0;

/// Shares of the bytes allocated, each with its mean lifetime in MiB of allocation.
pub type Shape = &'static [(f64, f64)];

pub const SHAPES: [Shape; 7] = [
    &[(1.0, 0.01)],
    &[(0.9, 0.01), (0.1, 500.0)],
    &[(1.0, 3.0)],
    &[(1.0, 20.0)],
    &[(0.5, 0.01), (0.5, 300.0)],
    &[(1.0, 150.0)],
    &[(0.5, 25.0), (0.25, 50.0), (0.125, 100.0), (0.125, 400.0)],
];

pub fn survivors(shape: Shape, eden: usize) -> usize {
    let eden = (eden / 1024) as f64 / 1024.0;
    (shape.iter().map(|(share, life)| share * life * (1.0 - (-eden / life).exp())).sum::<f64>() * MIB as f64) as usize
}

pub fn nanos(time: f64) -> Duration {
    Duration::from_nanos(time as u64)
}
