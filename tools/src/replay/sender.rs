//! One thread's connections, each taking the next request for its port when that is due.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use adshard_net::client::Client;
use adshard_net::runtime::{self, Alarm, Driver, Runtime};
use adshard_net::{ads, event_url};
use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::future::try_join_all;
use http::{StatusCode, Uri};
use serde::Deserialize;
use tokio::sync::Mutex;

use super::report::Tally;
use super::{Length, Run};

/// After a failure, so that a port that refuses connections is not called in a tight loop.
const BACK_OFF: Duration = Duration::from_millis(1);

#[derive(Deserialize)]
struct Response<'a> {
    #[serde(borrow)]
    slots: Vec<Slot<'a>>,
}

#[derive(Deserialize)]
struct Slot<'a> {
    #[serde(borrow)]
    ads: Vec<Ad<'a>>,
}

#[derive(Deserialize)]
struct Ad<'a> {
    #[serde(borrow)]
    impression_url: Cow<'a, str>,
    #[serde(borrow)]
    click_url: Cow<'a, str>,
}

/// Sends every request whose number is `thread` more than a multiple of the thread count.
pub(super) fn send(run: &Run<'_>, thread: usize) -> Result<Tally> {
    let prepared = Runtime::new(Driver::TunedRing).map_err(anyhow::Error::from).map(|mut runtime| {
        let connections = runtime.block_on(connect(run));
        (runtime, connections)
    });
    // Also after a failure, or the other threads would wait for ever.
    run.connected.wait();
    let (mut runtime, connections) = prepared?;
    runtime.block_on(async {
        let next = run.plan.targets.iter().map(|_| Cell::new(thread as u64)).collect();
        let alarms = run.plan.targets.iter().map(|_| Alarm::new().map(Mutex::new)).collect::<Result<_, _>>()?;
        let sender = Sender {
            run,
            thread,
            start: *run.start.get_or_init(Instant::now),
            next,
            alarms,
            tally: RefCell::default(),
        };
        try_join_all(connections?.into_iter().map(|(target, client)| sender.work(target, client))).await?;
        let mut tally = sender.tally.into_inner();
        tally.elapsed = sender.start.elapsed();
        Ok(tally)
    })
}

async fn connect(run: &Run<'_>) -> Result<Vec<(usize, Client)>> {
    let plan = run.plan;
    let mut connections = Vec::new();
    for target in (0..plan.targets.len()).cycle().take((plan.connections / plan.threads).max(plan.targets.len())) {
        let (address, mut client) = (plan.targets[target], Client::new(plan.targets[target]));
        let connected = runtime::within(plan.timeout, client.connect()).await;
        connected
            .unwrap_or(Err(std::io::ErrorKind::TimedOut.into()))
            .with_context(|| format!("cannot connect to {address}"))?;
        connections.push((target, client));
    }
    Ok(connections)
}

struct Sender<'r> {
    run: &'r Run<'r>,
    thread: usize,
    start: Instant,
    /// For each target, the first request number that has not been considered for it.
    next: Vec<Cell<u64>>,
    alarms: Vec<Mutex<Alarm>>,
    tally: RefCell<Tally>,
}

impl Sender<'_> {
    async fn work(&self, target: usize, mut client: Client) -> Result<()> {
        while let Some((body, due)) = self.wait_for_turn(target).await? {
            if matches!(self.run.plan.length, Length::Time(length) if self.start.elapsed() > length + self.run.plan.timeout)
            {
                self.tally.borrow_mut().count_error("not sent by the end of the run".into());
                continue;
            }
            let reply = self.call(&mut client, Uri::from_static(ads::PATH), Some(body), &[StatusCode::OK]).await;
            // From when it was due, so that time spent waiting for a free connection is not hidden.
            self.tally.borrow_mut().count_request(due.elapsed());
            if let Some(reply) = reply {
                self.follow_up(&mut client, &reply).await;
            }
            self.run.done[self.thread].store(self.tally.borrow().requests(), Ordering::Relaxed);
        }
        Ok(())
    }

    /// One connection at a time waits for its request to be due, so there is one timer for each target.
    async fn wait_for_turn(&self, target: usize) -> Result<Option<(&Bytes, Instant)>> {
        if self.run.plan.rate.is_none() {
            return Ok(self.take(target));
        }
        let alarm = self.alarms[target].lock().await;
        let Some((body, due)) = self.take(target) else { return Ok(None) };
        alarm.sleep_until(due).await?;
        Ok(Some((body, due)))
    }

    /// The next request for the target, and when it is due.
    fn take(&self, target: usize) -> Option<(&Bytes, Instant)> {
        let (plan, next) = (self.run.plan, &self.next[target]);
        // If one whole round has nothing for this target, no round has.
        let mut numbers =
            std::iter::repeat_with(|| next.replace(next.get() + plan.threads as u64)).take(plan.requests.len());
        let request = |number: u64| &plan.requests[(number % plan.requests.len() as u64) as usize];
        let number = numbers.find(|&number| request(number).0 == target)?;
        let due = plan.rate.map_or_else(|| self.start.elapsed(), |rate| Duration::from_secs_f64(number as f64 / rate));
        let is_in_run = match plan.length {
            Length::Requests(count) => number < count,
            Length::Time(length) => due < length,
        };
        (is_in_run && !self.run.stop.load(Ordering::Relaxed)).then(|| (&request(number).1, self.start + due))
    }

    /// Counts the reply's ads, and fires their events on the same connection. No other address is ever called.
    async fn follow_up(&self, client: &mut Client, reply: &[u8]) {
        let Some(response) = str::from_utf8(reply).ok().and_then(|text| serde_json::from_str::<Response>(text).ok())
        else {
            return self.tally.borrow_mut().count_error("the reply is not an ad response".into());
        };
        let ads = || response.slots.iter().flat_map(|slot| &slot.ads);
        self.tally.borrow_mut().count_ads(ads().count() as u64);
        for ad in ads() {
            // One draw for both, so that the clicked ads are among those shown.
            let draw: f64 = rand::random();
            if draw < self.run.plan.impressions
                && self.fire(client, &ad.impression_url, &[StatusCode::NO_CONTENT]).await
            {
                self.tally.borrow_mut().impressions += 1;
            }
            // A bid may have no landing page but in its markup.
            if draw < self.run.plan.clicks
                && self.fire(client, &ad.click_url, &[StatusCode::FOUND, StatusCode::NO_CONTENT]).await
            {
                self.tally.borrow_mut().clicks += 1;
            }
        }
    }

    async fn fire(&self, client: &mut Client, url: &str, expected: &[StatusCode]) -> bool {
        let Some(path) = event_url::without_base(url).and_then(|path| path.parse().ok()) else {
            self.tally.borrow_mut().count_error("an event URL is not adshard's".into());
            return false;
        };
        self.call(client, path, None, expected).await.is_some()
    }

    async fn call(
        &self,
        client: &mut Client,
        path: Uri,
        body: Option<&[u8]>,
        expected: &[StatusCode],
    ) -> Option<Vec<u8>> {
        let error = match runtime::within(self.run.plan.timeout, client.send(&path, body)).await {
            Some(Ok(reply)) if expected.contains(&reply.status) => return Some(reply.body),
            Some(Ok(reply)) => format!("HTTP {}", reply.status),
            Some(Err(error)) => {
                runtime::sleep(BACK_OFF).await;
                error.to_string()
            }
            None => "timed out".into(),
        };
        self.tally.borrow_mut().count_error(error);
        None
    }
}
