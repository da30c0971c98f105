//! The workloads' names and default heaps.

use clap::builder::PossibleValue;

use super::workloads::{self, Body};

/// The least default heap of one thread, in MiB.
const LEAST_HEAP_MIB: usize = 32;

/// One benchmark.
#[derive(Clone, Copy)]
pub struct Workload {
    pub name: &'static str,
    summary: &'static str,
    /// Three times the live data of one thread at scale 1.
    roomy_mib: u32,
    pub body: Body,
}

const fn workload(name: &'static str, roomy_mib: u32, body: Body, summary: &'static str) -> Workload {
    Workload { name, summary, roomy_mib, body }
}

/// Every workload, in the order of `benchmarks/hotspot/workloads.tsv`.
pub static ALL: [Workload; 11] = [
    workload("churn", 64, workloads::churn::run, "Small objects that die at once"),
    workload("binary-trees", 292, workloads::binary_trees::run, "Short-lived trees beside a long-lived one"),
    workload("gcbench", 580, workloads::gcbench::run, "Trees built top-down and bottom-up, and a large array"),
    workload("splay", 304, workloads::splay::run, "A splay tree whose nodes live for a medium time"),
    workload("lru", 1520, workloads::lru::run, "A cache of byte arrays with skewed keys"),
    workload("ring", 600, workloads::ring::run, "A window of messages in which the oldest dies first"),
    workload("rewire", 596, workloads::rewire::run, "A large old graph whose edges change at random"),
    workload("shapes", 1260, workloads::shapes::run, "Full collections of a long list and a wide array"),
    workload("buffers", 504, workloads::buffers::run, "Buffers of 4 KiB to 2 MiB, with lives of three lengths"),
    workload("interning", 344, workloads::interning::run, "A table that holds its symbols weakly"),
    workload("generations", 280, workloads::generations::run, "Heavy-tailed lifetimes, so old memory decays evenly"),
];

impl Workload {
    /// The heap, in bytes, of a run that sets no maximum.
    pub fn roomy_heap(&self, threads: u16, scale: f64) -> usize {
        self.roomy_heap_mib(threads, scale).saturating_mul(1 << 20)
    }

    /// The same in MiB, which 32 bits can always hold.
    pub fn roomy_heap_mib(&self, threads: u16, scale: f64) -> usize {
        let mib_per_thread = (f64::from(self.roomy_mib) * scale).ceil() as usize;
        mib_per_thread.max(LEAST_HEAP_MIB) * usize::from(threads)
    }
}

impl clap::ValueEnum for Workload {
    fn value_variants<'a>() -> &'a [Self] {
        &ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name).help(self.summary))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_heaps_are_those_of_the_java_table() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../benchmarks/hotspot/workloads.tsv");
        let table = std::fs::read_to_string(path).unwrap();
        let rows = table.lines().skip(1).map(|row| row.split('\t').collect::<Vec<_>>());
        let expected: Vec<(&str, u32)> = rows.map(|row| (row[0], row[3].parse().unwrap())).collect();
        assert_eq!(ALL.map(|workload| (workload.name, workload.roomy_mib)), *expected);
    }

    #[test]
    fn the_default_heap_follows_threads_and_scale_down_to_a_floor() {
        let ring = ALL.iter().find(|workload| workload.name == "ring").unwrap();
        assert_eq!(ring.roomy_heap(1, 1.0), 600 << 20);
        assert_eq!(ring.roomy_heap(3, 0.5), 900 << 20);
        assert_eq!(ring.roomy_heap(2, 0.001), 64 << 20);
    }
}
