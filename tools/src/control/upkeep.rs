//! What is done without being asked: for audiences, for changes that wait, for the certificate and for monitoring.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use adshard_engine::dictionary::{Dictionary, DictionaryWriter};
use adshard_engine::identity::LinkReport;
use adshard_storage::log::Log;
use anyhow::Result;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::monitor::{pulse, traces, webhooks};
use super::{Control, TEND_EVERY, changes};
use crate::audiences::sources;
use crate::spare_time;

const MERGE_AT_LEAST_EVERY: Duration = Duration::from_mins(10);
/// So that lists that arrive together are merged together.
const MERGE_AFTER: Duration = Duration::from_millis(100);
const LINK_EVERY: Duration = Duration::from_hours(1);
/// Even with no new IDs, so that old ones expire.
const LINK_AT_LEAST_EVERY: Duration = Duration::from_hours(24);
const RETRY_AFTER: Duration = Duration::from_secs(10);

pub(super) async fn run(control: &Arc<Control>) -> Infallible {
    let mut served = control.keeper.changes();
    served.mark_changed();
    let serve = repeat("audiences cannot be served", async || {
        served.changed().await?;
        control.switch(|_, _| ()).await
    });
    let mut merged = control.keeper.changes();
    let merge = repeat("lists cannot be merged", async || {
        sleep(MERGE_AFTER).await;
        merged.mark_unchanged();
        let keeper = control.keeper.clone();
        spare_time::run(move || keeper.merge()).await??;
        let _either_way = timeout(MERGE_AT_LEAST_EVERY, merged.changed()).await;
        Ok(())
    });
    let tend = repeat("lists cannot be tended", async || {
        sleep(TEND_EVERY).await;
        let keeper = control.keeper.clone();
        spawn_blocking(move || keeper.tend()).await?
    });
    let mut stamp = None;
    let geo = repeat("the geo database has changed, and the old one is kept", async || {
        let (version, declared) = (control.live.borrow().version, control.keeper.declared());
        let new = declared.geo.as_ref().map(|path| (path.clone(), sources::stamp(path)));
        if std::mem::replace(&mut stamp, new.clone())
            .zip(new)
            .is_some_and(|(old, new)| old.0 == new.0 && old.1 != new.1)
        {
            let geo = spawn_blocking(move || declared.read_geo()).await??;
            control.switch(|live, extras| _ = (live.version == version).then(|| extras.geo = geo)).await?;
        }
        sleep(TEND_EVERY).await;
        Ok(())
    });
    let mut linked = (0, None::<Instant>);
    let links = repeat("IDs cannot be linked", async || {
        sleep(LINK_EVERY).await;
        let linkable = control.fleet.stats().await?.iter().map(|shard| shard.counters.linkable).sum();
        let is_old = control.live.borrow().knowledge.links.is_some()
            && linked.1.is_none_or(|at| at.elapsed() >= LINK_AT_LEAST_EVERY);
        if linkable > linked.0 || is_old {
            link(control).await?;
            linked = (linkable, Some(Instant::now()));
        }
        Ok(())
    });
    let singles = repeat("single IDs cannot be shared", async || {
        control.singles_changed.notified().await;
        let began = Instant::now();
        share_singles(control).await?;
        sleep(began.elapsed() * 10 + MERGE_AFTER).await;
        Ok(())
    });
    tokio::join!(serve, merge, tend, geo, links, singles, of_operations(control)).0
}

async fn of_operations(control: &Arc<Control>) -> Infallible {
    let mut overlaps = None;
    let whole = repeat("the catalog cannot be compiled whole", async || {
        control.objects().await?;
        changes::keep_whole(control, &mut overlaps).await
    });
    let due = repeat("changes that are due cannot be made", async || {
        sleep(TEND_EVERY).await;
        changes::apply_due(control).await
    });
    let look = repeat("campaigns cannot be looked at for webhooks", async || {
        let (began, owned) = (Instant::now(), control.clone());
        spawn_blocking(move || webhooks::look(&owned)).await??;
        sleep(TEND_EVERY + began.elapsed() * 100).await;
        Ok(())
    });
    let call = repeat("webhooks cannot be called", async || {
        sleep(TEND_EVERY).await;
        webhooks::deliver(control).await
    });
    let trace = repeat("traces cannot be sent", async || {
        let Some(endpoint) = &control.settings.otlp_endpoint else { return std::future::pending().await };
        sleep(TEND_EVERY).await;
        traces::export(control, endpoint).await
    });
    let renew = repeat("the certificate's files have changed, and the old one is kept", async || {
        let Some(((_, files), tls)) = control.settings.secure.as_ref().zip(control.settings.shards.tls.as_ref()) else {
            return std::future::pending().await;
        };
        let reload = || tls.reload(files.each_ref().map(|file| file.as_path())).map_err(anyhow::Error::msg);
        sleep(TEND_EVERY).await;
        let mut outcome = reload();
        if outcome.is_err() {
            // The two files are seldom replaced in the same instant.
            sleep(TEND_EVERY).await;
            outcome = reload();
        }
        control.is_certificate_bad.store(outcome.is_err(), std::sync::atomic::Ordering::Relaxed);
        outcome?.then(|| tracing::info!("a new certificate is in use"));
        Ok(())
    });
    let pulse = repeat("live charts cannot be kept", async || {
        pulse::take(control).await?;
        sleep(pulse::EVERY).await;
        Ok(())
    });
    tokio::join!(whole, due, look, call, trace, renew, pulse).0
}

async fn repeat(failure: &str, mut step: impl AsyncFnMut() -> Result<()>) -> Infallible {
    loop {
        if let Err(error) = step().await {
            tracing::error!("{failure}: {error:#}");
            sleep(RETRY_AFTER).await;
        }
    }
}

/// Links the IDs that the decision log has together, and returns when every shard uses the links.
pub(super) async fn link(control: &Arc<Control>) -> Result<LinkReport> {
    control.fleet.flush_log().await?;
    let (since, owned) = (control.snapshot().root().retained_since(SystemTime::now().into()), control.clone());
    let link = move || {
        owned.keeper.store.link(
            |_, seen| seen > since,
            |graph| {
                for file in Log::of(&owned.folder).files()?.rev() {
                    file?
                        .decisions()
                        .filter(|decision| decision.at.second > since)
                        .for_each(|decision| graph.add(&decision));
                }
                Ok(())
            },
        )
    };
    let report = spare_time::run(link).await??;
    control.switch(|_, _| ()).await.map(|()| report)
}

/// Gives every shard a copy of the single IDs that all of them own.
pub(super) async fn share_singles(control: &Control) -> Result<()> {
    let _turn = control.sharing.lock().await;
    let all = control.fleet.singles().await?;
    let pack = move || {
        let mut writer = DictionaryWriter::new(Vec::new(), all.len() as u64);
        all.iter().try_for_each(|(key, notes)| writer.push(*key, notes))?;
        writer.finish().map(|bytes| Dictionary::new(bytes.into()).filter(|singles| singles.count() > 0))
    };
    let singles = spawn_blocking(pack).await??;
    control.switch(|_, extras| extras.singles = singles).await
}
