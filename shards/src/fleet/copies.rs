//! Gives the shards of each NUMA node a copy of the snapshot in that node's memory.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};

use adshard_storage::snapshot_file;
use bytes::Bytes;
use core_affinity::CoreId;

use super::Seat;
use crate::state::Live;

/// While a canary runs, two snapshots are served.
const KEPT: usize = 2;

pub(super) struct Copies {
    /// A CPU of each node that has shards.
    nodes: BTreeMap<usize, usize>,
    /// Newest first: a snapshot's bytes, and their copy on each node.
    made: Mutex<Vec<(Bytes, BTreeMap<usize, Bytes>)>>,
}

impl Copies {
    pub(super) fn new(seats: &[Seat]) -> Copies {
        Copies { nodes: seats.iter().map(|seat| (seat.node, seat.cpu)).collect(), made: Mutex::default() }
    }

    /// By node. It blocks while it copies.
    pub(super) fn of(&self, live: &Live) -> io::Result<BTreeMap<usize, Live>> {
        if self.nodes.len() < 2 {
            return Ok(self.nodes.keys().map(|&node| (node, live.clone())).collect());
        }
        let (bytes, mut made) = (live.snapshot.bytes(), self.made.lock().expect("nothing panics while it is locked"));
        // Memory comes from the node of the CPU that first writes to it.
        let copy_on = |(&node, &cpu): (&usize, &usize)| {
            let copy = || (core_affinity::set_for_current(CoreId { id: cpu }), snapshot_file::copy(bytes)).1;
            std::thread::scope(|scope| scope.spawn(copy).join().expect("copying does not panic"))
                .map(|copy| (node, copy))
        };
        let known = made.iter().position(|(of, _)| of.as_ptr() == bytes.as_ptr()).map(|at| Ok(made.remove(at).1));
        let copies = known.unwrap_or_else(|| self.nodes.iter().map(copy_on).collect::<io::Result<_>>())?;
        made.insert(0, (bytes.clone(), copies.clone()));
        made.truncate(KEPT);
        let local = |(node, copy)| (node, Live { snapshot: Arc::new(live.snapshot.with_copy(copy)), ..live.clone() });
        Ok(copies.into_iter().map(local).collect())
    }
}
