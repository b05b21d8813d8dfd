//! The catalog that faults are played against, and all that its clients know.

use adshard_engine::event::{EventKind, Purpose, Token};
use adshard_engine::time::Second;
use adshard_net::server::Reply;
use adshard_net::{ads, postback};
use adshard_shards::state::{Job, Live};
use anyhow::{Context, Result, bail, ensure};
use http::StatusCode;
use rand::RngExt;
use rand::rngs::StdRng;
use serde_json::Value;

use crate::server::{job, keyring};

pub(crate) const USERS: usize = 12;
pub(crate) const SLOTS: [&str; 4] = ["small", "capped", "clicked", "shared"];
pub(crate) const SMALL_GOAL: u128 = 10;
const CAP: usize = 2;
pub(crate) const HOLD_SECONDS: u32 = 60;

/// The second version changes a price, and deletes a campaign whose ads are still out.
pub(crate) fn catalog(is_second: bool, token_lifetime: &str) -> String {
    let open_cpm = if is_second { 2 } else { 1 };
    let campaigns = [
        format!("small, advertiser: a, slots: small, price: {{cpm: 1}}, goal: {{impressions: {SMALL_GOAL}}}"),
        format!(
            "capped, advertiser: shop, slots: capped, price: {{cpm: 3}}, caps: {{impressions: {CAP}, per: lifetime}}"
        ),
        format!("open, advertiser: shop, slots: capped, price: {{cpm: {open_cpm}}}"),
        "clicked, advertiser: a, slots: clicked, price: {cpc: 0.5, click_rate: 20%}, budget: {total: 3}".into(),
        "sharing, advertiser: limited, slots: shared, price: {cpm: 700}".into(),
        "daily, advertiser: limited, slots: shared, price: {cpm: 1000}, budget: {daily: 4}".into(),
    ];
    let campaigns = campaigns[..campaigns.len() - usize::from(is_second)].iter();
    let campaigns =
        campaigns.map(|keys| format!("{{id: {keys}, creatives: {{id: r, landing_url: 'https://example.com/'}}}}"));
    format!(
        "{{timezone: America/Sao_Paulo, hold: {HOLD_SECONDS}s, token_lifetime: {token_lifetime}, slots: [{}], campaigns: [{}],
          advertisers: [{{id: shop, conversions: true}}, {{id: limited, budget: {{total: 12}}}}]}}",
        SLOTS.map(|slot| format!("{{id: {slot}}}")).join(", "),
        Vec::from_iter(campaigns).join(", "),
    )
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Call {
    Ask {
        user: usize,
        slot: &'static str,
    },
    Fire {
        ad: usize,
        kind: EventKind,
    },
    /// By the device, or by the ID that the ad's click got. Each ad has one order.
    Convert {
        ad: usize,
        by_click_id: bool,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fate {
    #[default]
    Unsent,
    /// It may have been counted or not.
    InDoubt,
    Acknowledged,
}

pub(crate) struct Ad {
    pub campaign: String,
    /// Of its impression, in billionths, if its campaign is `open`.
    pub open_price: u128,
    /// Of its impression, its click and its order.
    pub fates: [Fate; 3],
    user: usize,
    urls: [String; 2],
    click_id: Option<String>,
    /// Until when its hold surely stands.
    held_until: Second,
}

pub(crate) struct Clients {
    pub ads: Vec<Ad>,
    /// Whether the tally of served ads may have lost its last moments.
    pub has_crashed: bool,
    postback_key: String,
}

impl Call {
    /// The ad, and which of its fates this decides.
    fn fate(self) -> Option<(usize, usize)> {
        match self {
            Call::Ask { .. } => None,
            Call::Fire { ad, kind } => Some((ad, kind as usize)),
            Call::Convert { ad, .. } => Some((ad, 2)),
        }
    }
}

impl Clients {
    pub(crate) fn new(live: &Live, rng: &mut StdRng) -> Result<Clients> {
        let (mut key, shop) =
            (Vec::new(), live.snapshot.root().postback_key("shop").context("it takes no conversions")?);
        Token::default().seal(&keyring(), Purpose::Postback, |out| out.extend(shop), rng, &mut key);
        Ok(Clients { ads: Vec::new(), has_crashed: false, postback_key: String::from_utf8(key)? })
    }

    /// Mostly about recent ads, and often one that was made before.
    pub(crate) fn invent(&self, rng: &mut StdRng) -> Call {
        let recent = if rng.random() { 4 } else { self.ads.len() + 1 };
        let ad = self.ads.len().checked_sub(rng.random_range(1..=recent));
        match (ad, rng.random_range(0..10)) {
            (Some(ad), 0..4) => Call::Fire { ad, kind: EventKind::Impression },
            (Some(ad), 4..6) => Call::Fire { ad, kind: EventKind::Click },
            (Some(ad), 6) => Call::Convert { ad, by_click_id: self.ads[ad].click_id.is_some() && rng.random() },
            _ => Call::Ask { user: rng.random_range(0..USERS), slot: SLOTS[rng.random_range(0..SLOTS.len())] },
        }
    }

    pub(crate) fn retries(&self) -> Vec<Call> {
        let calls = (0..self.ads.len()).flat_map(|ad| {
            let events = EventKind::ALL.map(|kind| Call::Fire { ad, kind });
            events.into_iter().chain([Call::Convert { ad, by_click_id: self.ads[ad].click_id.is_some() }])
        });
        calls.filter(|call| call.fate().is_some_and(|(ad, at)| self.ads[ad].fates[at] != Fate::Unsent)).collect()
    }

    pub(crate) fn job(&self, call: Call) -> Result<Job> {
        match call {
            Call::Ask { user, slot } => {
                job(ads::PATH, format!(r#"{{"device": {{"id": "u{user}"}}, "slots": [{{"id": "{slot}"}}]}}"#))
            }
            Call::Fire { ad, kind } => job(&self.ads[ad].urls[kind as usize], String::new()),
            Call::Convert { ad, by_click_id } => {
                let Ad { user, click_id, .. } = &self.ads[ad];
                let click_id = click_id.as_deref().filter(|_| by_click_id).unwrap_or_default();
                job(postback::PATH, format!("key={}&id={ad}&device_id=u{user}&click_id={click_id}", self.postback_key))
            }
        }
    }

    /// The call has reached its owner, who means to make it durable.
    pub(crate) fn taken(&mut self, call: Call) {
        if let Some((ad, at)) = call.fate() {
            self.ads[ad].fates[at] = self.ads[ad].fates[at].max(Fate::InDoubt);
        }
    }

    /// A click is redirected whatever becomes of it, so `is_durable` says what no client could know.
    pub(crate) fn answered(
        &mut self,
        call: Call,
        reply: Reply,
        is_durable: bool,
        now: Second,
        open_cpm: u128,
    ) -> Result<()> {
        let is_acknowledged = match (call, reply) {
            (Call::Ask { user, .. }, Reply::Json(StatusCode::OK, body)) => {
                return self.receive(
                    user,
                    &serde_json::from_slice::<Value>(&body.0)?["slots"][0]["ads"][0],
                    now,
                    open_cpm,
                );
            }
            (Call::Fire { .. }, Reply::NoContent) => true,
            (Call::Fire { ad, .. }, Reply::Redirect(url)) => {
                let id = url.to_str()?.split_once('=').map(|(_, id)| id.to_owned()).filter(|id| !id.is_empty());
                self.ads[ad].click_id = self.ads[ad].click_id.take().or(id);
                is_durable
            }
            (Call::Convert { .. }, Reply::Json(StatusCode::OK, body)) => {
                !serde_json::from_slice::<Value>(&body.0)?["attributed_to"].is_null()
            }
            (
                Call::Fire { .. } | Call::Convert { .. },
                Reply::Json(StatusCode::SERVICE_UNAVAILABLE | StatusCode::GONE, _),
            ) => false,
            (_, reply) => bail!("{call:?} is answered {reply:?}"),
        };
        if let Some((ad, at)) = call.fate().filter(|_| is_acknowledged) {
            self.ads[ad].fates[at] = Fate::Acknowledged;
        }
        Ok(())
    }

    fn receive(&mut self, user: usize, ad: &Value, now: Second, open_cpm: u128) -> Result<()> {
        let Some(campaign) = ad["campaign"].as_str() else { return Ok(()) };
        let counts = |ad: &&Ad| {
            ad.user == user && ad.campaign == "capped" && (ad.fates[0] == Fate::Acknowledged || now < ad.held_until)
        };
        ensure!(campaign != "capped" || self.ads.iter().filter(counts).count() < CAP, "u{user} is served past the cap");
        let url = |name: &str| ad[name].as_str().map(String::from).context("an ad has no URL");
        self.ads.push(Ad {
            campaign: campaign.into(),
            open_price: open_cpm * 1_000_000,
            fates: Default::default(),
            user,
            urls: [url("impression_url")?, url("click_url")?],
            click_id: None,
            held_until: now.plus(HOLD_SECONDS),
        });
        Ok(())
    }

    pub(crate) fn crashed(&mut self) {
        self.has_crashed = true;
        self.ads.iter_mut().for_each(|ad| ad.held_until = Second(0));
    }
}
