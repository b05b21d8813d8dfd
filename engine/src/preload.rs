//! Ads that a client stores ahead of time, to show at once when its app starts.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::auction::{Auction, Bid, Candidate, Content, Extras, Format};
use crate::decision::{Ad, Seat, traits_of_bid};
use crate::device::UserKey;
use crate::event::AdId;
use crate::frequency::Cap;
use crate::inventory::rule::Sieve;
use crate::inventory::{ArchivedOffline, ArchivedPreload};
use crate::money::Money;
use crate::names::digest;
use crate::reason::Reason;
use crate::request::AdRequest;
use crate::snapshot::Snapshot;
use crate::snapshot::layout::ArchivedCreative;
use crate::time::Second;

/// What a client is told of an ad that it is to store.
pub struct Shelving {
    pub expires: Second,
    /// Whether it may show the ad without asking again.
    pub is_offline: bool,
}

impl ArchivedCreative {
    /// It changes with the creative, so that no client shows an old copy.
    pub fn cache_key(&self) -> String {
        format!("{:016x}", digest(0, &self.rendered) as u64)
    }
}

impl Bid<'_> {
    pub fn cache_key(&self, dsp: &str) -> String {
        format!("{dsp}:{}", self.creative_key())
    }

    pub fn shelved(&self) -> Option<&Shelved> {
        self.extras.as_ref()?.shelved.as_ref()
    }
}

impl ArchivedPreload {
    fn allows_offline<'c>(&self, mut caps: impl Iterator<Item = &'c Cap>) -> bool {
        match self.offline {
            ArchivedOffline::None => false,
            ArchivedOffline::Uncapped => caps.next().is_none(),
            ArchivedOffline::All => true,
        }
    }
}

impl Ad<'_> {
    /// A client cannot tell the hours of an ad, its share, what must be on the page with it, or when a rule begins.
    pub fn shelving(&self, seat: &Seat<'_>, now: Second) -> Option<Shelving> {
        let (preload, campaign) = (self.slot.preload()?, self.campaign);
        let is_unconditional = campaign.schedule.start.get() <= now
            && !campaign.schedule.has_dayparts()
            && campaign.share.is_none()
            && !seat.coming.meets(Sieve::of_ad(&campaign.traits(self.creative)))
            && campaign
                .arrangement
                .as_ref()
                .is_none_or(|it| !it.takes_several() && it.steps.is_empty() && it.checks.is_empty());
        Some(Shelving {
            expires: now.plus(preload.lifetime_seconds.to_native()).min(campaign.schedule.end.get()),
            is_offline: is_unconditional && preload.allows_offline(self.caps()),
        })
    }
}

impl Candidate<'_> {
    pub fn shelving(&self, seat: &Seat<'_>, now: Second) -> Option<Shelving> {
        let (slot, is_unconditional) = (seat.slot, !seat.coming.meets(Sieve::of_ad(&traits_of_bid(self))));
        let (preload, patience) = (slot.preload()?, self.bid.patience_seconds.filter(|&seconds| seconds > 0));
        Some(Shelving {
            expires: now.plus(preload.lifetime_seconds.to_native().min(patience.unwrap_or(u32::MAX))),
            is_offline: is_unconditional && preload.allows_offline(slot.caps().iter().chain(self.caps())),
        })
    }
}

/// A preloaded bid of a DSP that is not asked again. Sealed, it is the ad's cache key, and so it competes once more.
#[derive(Serialize, Deserialize)]
pub struct Standby<'a> {
    /// Its events keep these, so that it is billed once however often it is shown.
    pub ad: AdId,
    pub events_expire: Second,
    pub expires: Second,
    pub user: UserKey,
    /// Its slot and its DSP.
    pub owners: [&'a str; 2],
    /// What it pays, in its own currency. `None` if it has only an estimate.
    pub price: Option<Money>,
    /// With their macros filled.
    pub billing_url: &'a str,
    pub landing_url: &'a str,
    #[serde(borrow)]
    pub summary: Summary<'a>,
}

/// All else of a bid that rules and filters go by.
#[derive(Serialize, Deserialize)]
pub struct Summary<'a> {
    texts: [Cow<'a, str>; 8],
    lists: [Vec<Cow<'a, str>>; 2],
    format: u8,
    sizes: [[u16; 2]; 2],
    seconds: u32,
    discloses_app: bool,
    app_links: [bool; 2],
}

impl<'a> Summary<'a> {
    pub fn of(bid: &'a Bid<'_>) -> Summary<'a> {
        let clip = |text: &'a Cow<'_, str>| Cow::from(&text[..text.floor_char_boundary(256)]);
        let Content { title, description, image_url, .. } = &bid.content;
        let texts = [&bid.currency, &bid.seat, &bid.creative, &bid.deal, &bid.bundle, title, description, image_url];
        let has = |kind: crate::marks::Kind| bid.kinds() & kind.bit() != 0;
        Summary {
            texts: texts.map(clip),
            lists: [&bid.advertisers, &bid.categories].map(|list| list.iter().take(8).map(clip).collect()),
            format: bid.format.unwrap_or_default() as u8,
            sizes: [bid.size, bid.content.size],
            seconds: bid.seconds,
            discloses_app: bid.discloses_app,
            app_links: [crate::marks::Kind::DeepLink, crate::marks::Kind::MiniProgram].map(has),
        }
    }
}

/// Where a bid stands for an ad that the client has already.
#[derive(Debug)]
pub struct Shelved {
    pub cache_key: String,
    pub ad: AdId,
    pub events_expire: Second,
}

impl<'a> Standby<'a> {
    pub fn write(&self, out: &mut Vec<u8>) {
        *out = postcard::to_extend(self, std::mem::take(out)).expect("a standby always serialises");
    }

    pub fn read(bytes: &'a [u8]) -> Option<Standby<'a>> {
        postcard::from_bytes(bytes).ok()
    }

    /// Enters it under its DSP's invitation to the requested slot, if that stands.
    pub fn enter(
        self,
        auction: &mut Auction<'_>,
        snapshot: &Snapshot,
        request: &AdRequest<'_>,
        (requested, key): (usize, &str),
    ) {
        let (root, [slot, dsp]) = (snapshot.root(), self.owners);
        let invitation = auction.invitations.iter().position(|invitation| {
            invitation.requested == requested
                && root.exchange.dsps[invitation.dsp].id == dsp
                && invitation.refusal.as_ref().is_none_or(|refusal| refusal.reason == Reason::NotCached)
        });
        let Some(invitation) = invitation.filter(|_| request.slots[requested].id == slot) else { return };
        auction.invitations[invitation].refusal = None;
        let price = self.price;
        auction.enter(snapshot, request, invitation, self.into_bid(key));
        // It was told its price when it was preloaded.
        auction
            .candidates
            .last_mut()
            .into_iter()
            .zip(price)
            .for_each(|(candidate, price)| candidate.least_price = price);
    }

    fn into_bid(self, key: &str) -> Bid<'static> {
        let (owned, summary) = (|text: Cow<'_, str>| Cow::from(text.into_owned()), self.summary);
        let [currency, seat, creative, deal, bundle, title, description, image_url] = summary.texts.map(owned);
        let [advertisers, categories] = summary.lists.map(|list| list.into_iter().map(owned).collect());
        let [deep_link, mini_program] = summary.app_links.map(|has| if has { "-".into() } else { String::new() });
        let shelved = Some(Shelved { cache_key: key.into(), ad: self.ad, events_expire: self.events_expire });
        let (landing_url, size) = (owned(self.landing_url.into()), summary.sizes[1]);
        Bid {
            price: self.price,
            format: Format::ALL.get(usize::from(summary.format)).map(|&(format, _)| format),
            // The client has the markup, which had all that was needed.
            markup: key.to_owned().into(),
            content: Content {
                title,
                description,
                image_url,
                landing_url,
                size,
                asset_ids: vec![1, 2],
                ..Content::default()
            },
            extras: Some(
                Extras { deep_link, mini_program: [mini_program, String::new()], shelved, ..Extras::default() }.into(),
            ),
            billing_url: owned(self.billing_url.into()),
            size: summary.sizes[0],
            seconds: summary.seconds,
            discloses_app: summary.discloses_app,
            currency,
            seat,
            creative,
            deal,
            bundle,
            advertisers,
            categories,
            ..Bid::default()
        }
    }
}
