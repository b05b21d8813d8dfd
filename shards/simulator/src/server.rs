//! A server without its threads and sockets: each thing that they would do at once is a step here.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use adshard_engine::budget::Ledger;
use adshard_engine::catalog::{Format, check};
use adshard_engine::device::Salt;
use adshard_engine::event::{Epoch, Keyring, SealingKey};
use adshard_engine::partition::{PartitionTable, ShardId};
use adshard_engine::snapshot::compile;
use adshard_engine::time::Second;
use adshard_net::server::Request;
use adshard_shards::state::{Job, Live, SegmentLimits, Setup, State, UrlBase};
use adshard_storage::journal::{Batch, Journal, Writer};
use adshard_storage::{Archive, DataFolder, History, Secrets};
use anyhow::{Result, anyhow};
use http::Method;
use rand::SeedableRng;
use rand::rngs::StdRng;

pub(crate) struct Plan {
    pub epoch: Epoch,
    pub shards: usize,
    pub segments: SegmentLimits,
    pub retention: Duration,
}

pub(crate) struct Server {
    pub shards: Vec<Shard>,
    pub archive: Archive,
    pub ledger: Arc<Ledger>,
}

pub(crate) struct Shard {
    pub state: State,
    writer: Writer,
    /// The batch that is with the writing thread, and whether that has made it durable.
    away: Option<(Batch, bool)>,
}

pub(crate) fn live(catalog: &str) -> Result<Live> {
    let checked = check(catalog, Format::Yaml, Second(0), compile);
    let compiled = checked.value.ok_or_else(|| anyhow!("the catalog is refused: {:?}", checked.faults))?;
    Ok(Live {
        version: 1,
        snapshot: Arc::new(compiled.into()),
        retired: Arc::default(),
        knowledge: Arc::default(),
        is_ready: true,
    })
}

pub(crate) fn keyring() -> Keyring {
    Keyring::new(vec![SealingKey { id: 1, secret: [1; 16] }]).expect("it has a key")
}

/// A `POST` if it has a body.
pub(crate) fn job(path: &str, body: String) -> Result<Job> {
    let method = if body.is_empty() { Method::GET } else { Method::POST };
    let address = Ipv4Addr::LOCALHOST.into();
    let request = Request {
        method,
        uri: path.parse()?,
        body: body.into(),
        local_ip: address,
        client: address,
        is_protobuf: false,
        headers: None,
    };
    Job::of(request, None).map_err(|reply| anyhow!("{path} is answered {reply:?}"))
}

impl Server {
    pub(crate) fn start(folder: &DataFolder, live: &Live, plan: &Plan, rng: &mut StdRng) -> Result<Server> {
        let journal = Journal::of(folder);
        folder.prepare().and_then(|()| journal.recover())?;
        let (history, archive) = (History::load(folder)?, Archive::open(folder, plan.retention)?);
        let setup = Setup {
            home_page: None,
            assets: Default::default(),
            table: PartitionTable::new(plan.shards),
            epoch: plan.epoch,
            secrets: Secrets { salt: Salt([2; 16]), keyring: keyring() },
            // So that a URL is its path.
            url_base: UrlBase::Public(String::new()),
            user_bytes: 1 << 30,
            shards: plan.shards,
            segments: plan.segments,
            turnstile: Default::default(),
        };
        let shard = |id| {
            let state = State::restore(id, setup.clone(), live.clone(), &history, StdRng::from_rng(rng))?;
            anyhow::Ok(Shard { state, writer: journal.writer((plan.epoch, id)), away: None })
        };
        let shards = (0..plan.shards as u16).map(ShardId).map(shard).collect::<Result<_>>()?;
        Ok(Server { shards, archive, ledger: history.ledger })
    }
}

impl Shard {
    /// Takes group commit one step on: a batch goes to the thread, is attempted, or comes back.
    pub(crate) fn commit(&mut self, now: Second) {
        match self.away.take() {
            None => self.away = self.state.take_batch(now).map(|batch| (batch, false)),
            Some((batch, true)) => self.state.batches.written(batch),
            Some((mut batch, false)) => {
                let is_durable = self.writer.commit(&mut batch).inspect_err(|_| self.state.batches.failed()).is_ok();
                self.away = Some((batch, is_durable));
            }
        }
    }
}
