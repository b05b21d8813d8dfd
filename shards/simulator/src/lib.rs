//! Runs the real shard state, journal, checkpoints and reports on virtual time. All chance comes from one seed.

mod clients;
pub mod day;
mod disk;
pub mod faults;
mod invariants;
mod server;

pub use disk::Syncs;

/// What `work` gives for each seed, in their order, worked out on every CPU.
pub fn for_seeds<T: Send>(seeds: std::ops::Range<u64>, work: impl Fn(u64) -> T + Sync) -> Vec<T> {
    let (seeds, cpus) = (Vec::from_iter(seeds), std::thread::available_parallelism().map_or(1, usize::from));
    std::thread::scope(|scope| {
        let shares = seeds.chunks(seeds.len().div_ceil(cpus).max(1));
        let threads =
            Vec::from_iter(shares.map(|share| scope.spawn(|| Vec::from_iter(share.iter().copied().map(&work)))));
        threads
            .into_iter()
            .flat_map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}
