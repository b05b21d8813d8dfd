//! What a bid request says about one placement.

use adshard_engine::auction::{Format, Imp, Invitation};
use adshard_engine::catalog::Tier;
use adshard_engine::exchange::ArchivedSupply;
use adshard_engine::inventory::ArchivedPreload;

use super::Call;
use crate::json::Json;

/// VAST 2 to 4.2, and their wrappers.
const VAST_PROTOCOLS: &str = "[2,3,5,6,7,8,11,12,13,14]";

impl Call<'_, '_> {
    pub(super) fn imp(&self, json: &mut Json<'_>, invitation: &Invitation, number: u32) {
        let (exchange, given) = (&self.root.exchange, self.request.imp(invitation.requested));
        let placement = &exchange.placements[invitation.placement];
        json.text("id", itoa::Buffer::new().format(number)).text("tagid", &placement.id);
        let blocked = |json: &mut Json<'_>| {
            let ours = self
                .filters(invitation)
                .flat_map(|(_, filter)| filter.attributes.iter().map(|attribute| attribute.to_native()));
            json.numbers("battr", ours.chain(given.into_iter().flat_map(|imp| imp.blocked_attributes.iter().copied())));
        };
        match given.filter(|imp| imp.has_own_formats()) {
            Some(imp) => Format::ALL.iter().zip(&imp.formats).for_each(|(&(format, name), members)| {
                let request = if format == Format::Native { &imp.native_request } else { "" };
                members
                    .as_ref()
                    .map(|members| json.object(name, |json| blocked(json.text("request", request).members(members))));
            }),
            None => {
                self.formats(json, &exchange.slots[placement.slot.to_native() as usize], invitation, given, blocked)
            }
        }
        if invitation.least_price.nanos() > 0 {
            json.money("bidfloor", invitation.least_price).text("bidfloorcur", &self.dsp.currency);
        }
        json.number("secure", given.is_none_or(|imp| imp.members.iter().all(|(key, _)| key != "secure")).then_some(1));
        given.map(|imp| json.members(&imp.members));
        let slot = &self.root.slots[placement.slot.to_native() as usize];
        if let Some(settings) = slot.settings.as_ref().filter(|_| given.is_none_or(|imp| imp.members.is_empty())) {
            json.number("exp", self.preload(invitation).map(|preload| preload.lifetime_seconds.to_native()));
            json.positive("rwdd", settings.reward.is_some() && !self.is_old());
        }
        json.section("pmp", |json| {
            json.number("private_auction", (!invitation.deals.is_empty()).then_some(u32::from(!invitation.is_open)));
            json.list("deals", invitation.deals.iter().map(|&deal| &exchange.deals[deal]), |json, deal| {
                json.object("", |json| {
                    json.text("id", &deal.id)
                        .money("bidfloor", invitation.deal_price(deal, self.request))
                        .text("bidfloorcur", &self.dsp.currency);
                    json.number("at", deal.is_fixed_price().then_some(3)).texts("wseat", deal.seats.iter());
                    json.positive("guar", deal.tier.get() == Tier::Guaranteed && !self.is_old());
                });
            });
        });
        let count = self.count(invitation);
        json.section("ext", |json| {
            let passed_on =
                given.into_iter().flat_map(|imp| &imp.ext).filter(|(key, _)| key != "data" || self.may_identify);
            json.members(passed_on).number("count", (count > 1).then_some(count));
            let wishes = self.request.wishes();
            let keys = wishes.cached_in(invitation.requested).unwrap_or_default().iter();
            let creatives = keys.filter_map(|key| key.strip_prefix(self.dsp.id.as_str())?.strip_prefix(':'));
            json.positive("preload", wishes.is_preload).texts("cached", creatives);
        });
    }

    /// How many ads the slot takes.
    fn count(&self, invitation: &Invitation) -> u32 {
        let slot = self.root.exchange.placements[invitation.placement].slot.to_native() as usize;
        let wanted = self.request.slots[invitation.requested].count.min(self.root.slots[slot].max_ads.to_native());
        self.preload(invitation).map_or(wanted, |preload| preload.ads.to_native())
    }

    /// The slot's settings for it, if the request is to preload.
    fn preload(&self, invitation: &Invitation) -> Option<&ArchivedPreload> {
        let slot = self.root.exchange.placements[invitation.placement].slot.to_native() as usize;
        self.root.slots[slot].preload().filter(|_| self.request.wishes().is_preload)
    }

    fn formats(
        &self,
        json: &mut Json<'_>,
        supply: &ArchivedSupply,
        invitation: &Invitation,
        given: Option<&Imp<'_>>,
        blocked: impl Fn(&mut Json<'_>),
    ) {
        let is_video_only = given.is_some_and(|imp| imp.is_video_only);
        let size = |json: &mut Json<'_>, size: &[rkyv::rend::u16_le; 2]| {
            _ = json.positive("w", size[0].to_native()).positive("h", size[1].to_native())
        };
        if !is_video_only && (!supply.sizes.is_empty() || supply.native.is_none() && supply.video.is_none()) {
            json.object("banner", |json| {
                json.list("format", supply.sizes.iter(), |json, each| _ = json.object("", |json| size(json, each)));
                supply.sizes.first().into_iter().for_each(|first| size(json, first));
                blocked(json);
            });
        }
        if let Some(native) = supply.native.as_ref().filter(|_| !is_video_only) {
            json.object("native", |json| blocked(json.text("request", &native.request).text("ver", "1.2")));
        }
        let video = supply.video.as_ref();
        if is_video_only || video.is_some() {
            json.object("video", |json| {
                let [least, most] = [0, 1].map(|end| video.map(|video| video.seconds[end].to_native()));
                let (asked, pod) = (given.and_then(|imp| imp.max_seconds), given.and_then(|imp| imp.pod_seconds));
                json.texts(
                    "mimes",
                    video.map_or(vec!["video/mp4"], |video| video.mimes.iter().map(|mime| mime.as_str()).collect()),
                );
                json.number("minduration", least.max(given.and_then(|imp| imp.min_seconds)))
                    .number("maxduration", [most, asked, pod].into_iter().flatten().min());
                json.raw("protocols", VAST_PROTOCOLS).number("linearity", 1);
                video.and_then(|video| video.size.as_ref()).into_iter().for_each(|both| size(json, both));
                if let Some(seconds) = pod.filter(|_| !self.is_old()) {
                    json.text("podid", "1").number("poddur", seconds).number("maxseq", self.count(invitation));
                }
                blocked(json);
            });
        }
    }
}
