//! Which CPUs the shards get, from what the kernel says of cores and NUMA nodes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use adshard_engine::partition::MAX_SHARDS;
use adshard_shards::{Seat, allowed_cpus};
use anyhow::{Result, ensure};
use clap::builder::RangedU64ValueParser;

use crate::input;

const MAX_CPUS: usize = 8192;

#[derive(clap::Args)]
pub(crate) struct PlacementArgs {
    /// [default: one for each CPU that the process may use, less --control-cpus]
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..=MAX_SHARDS as u64))]
    pub shards: Option<usize>,
    /// CPUs that get no shard, and do the compiling, importing and writing
    #[arg(long, value_name = "N", default_value_t = 0)]
    control_cpus: usize,
    /// Read /sys and /proc under this folder
    #[arg(long, value_name = "DIR", default_value = "/", hide = true)]
    system: PathBuf,
}

pub(crate) struct Placement {
    pub seats: Vec<Seat>,
    /// Those with no shard.
    pub spare: Vec<usize>,
    /// All that may be used.
    pub cpus: Vec<usize>,
}

/// The kernel's files.
#[derive(Clone, Copy)]
pub(crate) struct System<'a>(pub &'a Path);

impl System<'_> {
    pub(crate) fn text(self, path: &str) -> Option<String> {
        std::fs::read_to_string(self.0.join(path)).ok().map(|text| text.trim().into())
    }

    pub(crate) fn cpus(self, path: &str) -> Option<Vec<usize>> {
        input::numbers(&self.text(path)?, MAX_CPUS).ok()
    }

    pub(crate) fn names(self, folder: &str) -> Vec<String> {
        let entries = std::fs::read_dir(self.0.join(folder)).into_iter().flatten().flatten();
        let mut names = Vec::from_iter(entries.map(|entry| entry.file_name().to_string_lossy().into_owned()));
        names.sort_unstable();
        names
    }

    fn nodes(self) -> BTreeMap<usize, usize> {
        let of_node = |name: String| {
            let node: usize = name.strip_prefix("node")?.parse().ok()?;
            Some(self.cpus(&format!("sys/devices/system/node/{name}/cpulist"))?.into_iter().map(move |cpu| (cpu, node)))
        };
        self.names("sys/devices/system/node").into_iter().filter_map(of_node).flatten().collect()
    }

    /// The control plane gets whole cores, from the first. Shards get a core each before any shares one, and the nodes take turns.
    fn place(self, cpus: Vec<usize>, shards: Option<usize>, for_control: usize) -> Result<Placement> {
        ensure!(
            for_control < cpus.len(),
            "the process may use {} CPUs, so --control-cpus leaves none for shards",
            cpus.len()
        );
        let (nodes, mut cores) = (self.nodes(), BTreeMap::<_, Vec<Seat>>::new());
        for &cpu in &cpus {
            let siblings = self.cpus(&format!("sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"));
            cores
                .entry(siblings.map_or(cpu, |all| all[0]))
                .or_default()
                .push(Seat { cpu, node: nodes.get(&cpu).copied().unwrap_or(0) });
        }
        let threads = cores.into_values().flat_map(|core| core.into_iter().enumerate()).skip(for_control);
        let mut taken = BTreeMap::<_, usize>::new();
        let mut turn = |thread, node| *taken.entry((thread, node)).and_modify(|count| *count += 1).or_default();
        let mut order =
            Vec::from_iter(threads.map(|(thread, seat)| ((thread, turn(thread, seat.node), seat.node), seat)));
        order.sort_unstable_by_key(|&(rank, _)| rank);
        let seats = Vec::from_iter(
            order.iter().map(|&(_, seat)| seat).cycle().take(shards.unwrap_or(order.len().min(MAX_SHARDS))),
        );
        let spare = cpus.iter().copied().filter(|&cpu| seats.iter().all(|seat| seat.cpu != cpu)).collect();
        Ok(Placement { seats, spare, cpus })
    }
}

impl PlacementArgs {
    pub(crate) fn system(&self) -> System<'_> {
        System(&self.system)
    }

    /// A recorded system is taken to allow all its CPUs.
    pub(crate) fn place(&self) -> Result<Placement> {
        let recorded = self.system().cpus("sys/devices/system/cpu/online").filter(|_| self.system != Path::new("/"));
        self.system().place(recorded.unwrap_or_else(allowed_cpus), self.shards, self.control_cpus)
    }
}
