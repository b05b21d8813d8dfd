//! What about a machine would hold a server back, and how to mend it.

use std::net::SocketAddr;
use std::path::Path;
use std::time::{Duration, Instant};

use adshard_net::ports;
use adshard_net::runtime::{Driver, Runtime};
use adshard_storage::DataFolder;
use bytesize::ByteSize;
use serde::Serialize;

use crate::output::counted;
use crate::topology::{Placement, System};

const FILES_FOR_EACH_SHARD: usize = 20_000;
const LEAST_DISK: ByteSize = ByteSize::gib(25);
const SLOWEST_SYNC: Duration = Duration::from_millis(5);
const TMPFS: u64 = 0x0102_1994;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verdict {
    Ok,
    Warning,
    /// `serve` would not start, or would lose data.
    Error,
}

#[derive(Serialize)]
pub(crate) struct Finding {
    pub check: String,
    pub verdict: Verdict,
    pub found: String,
    pub remedy: Option<String>,
}

fn finding(check: &str, found: impl ToString, is_well: bool, remedy: impl Into<String>) -> Finding {
    let verdict = if is_well { Verdict::Ok } else { Verdict::Warning };
    Finding { check: check.into(), verdict, found: found.to_string(), remedy: (!is_well).then(|| remedy.into()) }
}

fn error(check: &str, found: impl ToString, remedy: &str) -> Finding {
    Finding { verdict: Verdict::Error, ..finding(check, found, false, remedy) }
}

fn list(numbers: impl IntoIterator<Item = usize>) -> String {
    Vec::from_iter(numbers.into_iter().map(|number| number.to_string())).join(",")
}

pub(crate) fn placement(Placement { seats, spare, cpus }: &Placement) -> Vec<Finding> {
    let nodes = std::collections::BTreeSet::from_iter(seats.iter().map(|seat| seat.node));
    let of_node = |node| {
        format!("node {node}: CPUs {}", list(seats.iter().filter(|seat| seat.node == node).map(|seat| seat.cpu)))
    };
    let found =
        format!("{}; {}", counted(seats.len(), "shard"), Vec::from_iter(nodes.into_iter().map(of_node)).join("; "));
    let control = if spare.is_empty() {
        "shares the shards' CPUs".into()
    } else {
        format!("CPUs {}", list(spare.iter().copied()))
    };
    vec![
        finding("shards", found, seats.len() + spare.len() <= cpus.len(), "some share a CPU; lower --shards"),
        finding(
            "control plane",
            control,
            !spare.is_empty() || cpus.len() < 8,
            "serve with --control-cpus 2, so that compiles and imports never delay a request",
        ),
    ]
}

pub(crate) fn kernel(system: System<'_>, Placement { seats, .. }: &Placement) -> Vec<Finding> {
    let (files, wanted) = (crate::raise_open_files(), seats.len() * FILES_FOR_EACH_SHARD);
    let remedy = "use Linux 6.1 or later, `sysctl kernel.io_uring_disabled=0`, and in a container a seccomp profile that allows io_uring";
    let driver = Runtime::new(Driver::TunedRing).map_or(Driver::Epoll, |runtime| runtime.driver);
    let mut all = vec![
        finding(
            "I/O",
            format!("{driver} on Linux {}", system.text("proc/sys/kernel/osrelease").unwrap_or_default()),
            driver == Driver::TunedRing,
            remedy,
        ),
        finding(
            "open files",
            files,
            files >= wanted,
            format!("set LimitNOFILE={wanted} in the unit, or `ulimit -Hn {wanted}`"),
        ),
    ];
    let at_least = |least: u64| move |text: &str| text.parse().is_ok_and(|number: u64| number >= least);
    let has_one_node = seats.iter().all(|seat| seat.node == seats[0].node);
    let governor = format!("sys/devices/system/cpu/cpu{}/cpufreq/scaling_governor", seats[0].cpu);
    type Setting<'a> = (&'a str, &'a str, &'a dyn Fn(&str) -> bool, &'a str);
    let settings: [Setting<'_>; 5] = [
        (
            "connection queue",
            "proc/sys/net/core/somaxconn",
            &at_least(4096),
            "`sysctl net.core.somaxconn=65535`; connections wait there during an upgrade",
        ),
        (
            "huge pages",
            "sys/kernel/mm/transparent_hugepage/enabled",
            &|text| !text.contains("[never]"),
            "`echo madvise > /sys/kernel/mm/transparent_hugepage/enabled`",
        ),
        (
            "NUMA balancing",
            "proc/sys/kernel/numa_balancing",
            &|text| text == "0" || has_one_node,
            "`sysctl kernel.numa_balancing=0`; each shard's memory is on its node already",
        ),
        ("CPU governor", &governor, &|text| text == "performance", "`cpupower frequency-set -g performance`"),
        (
            "clock",
            "sys/devices/system/clocksource/clocksource0/current_clocksource",
            &|text| !["hpet", "acpi_pm", "xen", "jiffies"].contains(&text),
            "boot with `clocksource=tsc`; reading this clock is slow",
        ),
    ];
    all.extend(settings.into_iter().filter_map(|(check, path, is_well, remedy)| {
        system.text(path).map(|text| finding(check, &text, is_well(&text), remedy))
    }));
    all
}

pub(crate) fn ports(folder: &DataFolder, [listen, admin]: [SocketAddr; 2], shards: usize) -> Finding {
    if folder.is_in_use().unwrap_or(false) {
        return finding("ports", "a server is running on this data folder", true, "");
    }
    match ports::bind_shards(listen, None, shards).and_then(|_held| ports::bind_exclusive(admin)) {
        Ok(_) => finding("ports", format!("{listen}, the {shards} after it and {admin} are free"), true, ""),
        Err(cause) => error(
            "ports",
            format!("{:#}", anyhow::Error::from(cause)),
            "stop what `ss -ltnp` shows there, or choose others with --listen and --admin",
        ),
    }
}

pub(crate) fn disk(folder: &DataFolder) -> Vec<Finding> {
    let measure = || {
        let whole = std::path::absolute(folder.path())?;
        let nearest = whole.ancestors().find(|path| path.exists()).unwrap_or(Path::new("/"));
        let (space, mut file) = (rustix::fs::statfs(nearest)?, tempfile::tempfile_in(nearest)?);
        let mut sync = || {
            let began = Instant::now();
            std::io::Write::write_all(&mut file, &[1; 4096]).and_then(|()| file.sync_data()).map(|()| began.elapsed())
        };
        let mut times = (0..21).map(|_| sync()).collect::<std::io::Result<Vec<_>>>()?;
        times.sort_unstable();
        std::io::Result::Ok((
            ByteSize(space.f_bavail * space.f_bsize as u64),
            times[times.len() / 2],
            space.f_type as u64 == TMPFS,
        ))
    };
    match measure() {
        Err(cause) => vec![error(
            "disk",
            format!("{}: {cause}", folder.path().display()),
            "give --data a folder that this user can write",
        )],
        Ok((_, _, true)) => {
            vec![error("disk", "it is in memory, so a reboot would lose all spend", "give --data a folder on a disk")]
        }
        Ok((free, sync, false)) => vec![
            finding(
                "disk space",
                format!("{free} free"),
                free >= LEAST_DISK,
                format!("free {LEAST_DISK}, or lower --log-size and --journal-retention"),
            ),
            finding(
                "disk sync",
                format!("{sync:.1?}"),
                sync <= SLOWEST_SYNC,
                "use a local SSD with power-loss protection; every billed event waits for this",
            ),
        ],
    }
}

/// Of each physical card that is up.
pub(crate) fn cards(system: System<'_>, Placement { seats, .. }: &Placement) -> Vec<Finding> {
    let mut all = Vec::new();
    for card in system.names("sys/class/net") {
        let at = |rest: &str| format!("sys/class/net/{card}/{rest}");
        if system.names(&at("device")).is_empty() || system.text(&at("operstate")).is_some_and(|state| state == "down")
        {
            continue;
        }
        let queues = system.names(&at("queues")).iter().filter(|name| name.starts_with("rx-")).count();
        let node = system.text(&at("device/numa_node")).and_then(|node| node.parse::<usize>().ok());
        let near =
            Vec::from_iter(seats.iter().filter(|seat| node.is_none_or(|node| node == seat.node)).map(|seat| seat.cpu));
        let remedy = format!("`ethtool -L {card} combined {}`, or as many as `ethtool -l {card}` allows", near.len());
        all.push(finding(
            &format!("{card} queues"),
            format!("{queues} for {}", counted(near.len(), "shard")),
            queues >= near.len(),
            remedy,
        ));
        all.extend(node.map(|node| {
            finding(
                &format!("{card} node"),
                node,
                !near.is_empty(),
                "no shard is on its node; widen the process's CPU mask",
            )
        }));
        // A virtio card is a child of the PCI device that has the interrupts.
        let interrupts = ["device/msi_irqs", "device/../msi_irqs"]
            .map(|folder| system.names(&at(folder)))
            .into_iter()
            .find(|names| !names.is_empty());
        let cpus = |irq: &String| {
            system
                .cpus(&format!("proc/irq/{irq}/effective_affinity_list"))
                .or_else(|| system.cpus(&format!("proc/irq/{irq}/smp_affinity_list")))
        };
        let used =
            std::collections::BTreeSet::from_iter(interrupts.iter().flatten().filter_map(cpus).map(|cpus| cpus[0]));
        if !used.is_empty() && !near.is_empty() {
            let is_spread = used.iter().filter(|cpu| near.contains(cpu)).count() * 2 > queues.min(near.len());
            let remedy = format!(
                "stop irqbalance, and give each one in /{} a CPU of its own from {}, in /proc/irq/N/smp_affinity_list",
                at("device/msi_irqs"),
                list(near)
            );
            all.push(finding(&format!("{card} interrupts"), format!("on CPUs {}", list(used)), is_spread, remedy));
        }
    }
    all
}
