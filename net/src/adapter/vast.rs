//! A VAST tag: its URL is fetched with its macros filled, and any ad that it gives is a bid with no price.

use adshard_engine::auction::macros::expand;
use adshard_engine::exchange::ArchivedWire;
use http::Method;

use super::{Adapter, Outgoing};
use crate::client::path_of;
use crate::json::Json;
use crate::openrtb::{Call, summarise_vast};
use crate::server::Body;

pub(super) struct VastTag;

impl Adapter for VastTag {
    fn request<'c>(&self, call: &Call<'c, '_>) -> Outgoing<'c> {
        let (request, invitation) = (call.request, call.invitations[0]);
        let (signals, address) = (
            request.privacy.as_deref(),
            call.addresses().next().map(|address| address.to_string()).unwrap_or_default(),
        );
        let flag = |is_set: Option<bool>| is_set.map(|is_set| u8::from(is_set).to_string()).unwrap_or_default();
        let url = expand(&call.dsp.wire.endpoint, |name| {
            Some(match name {
                "AUCTION_ID" => call.auction.into(),
                "PLACEMENT" => call.root.exchange.placements[invitation.placement].id.to_string(),
                "IFA" => call.advertising_id().into(),
                "IP" => address.clone(),
                "UA" => request.device.agent.to_string(),
                "GDPR" => flag(signals.and_then(|signals| signals.gdpr_applies)),
                "GDPR_CONSENT" => signals.map(|signals| signals.tcf.to_string()).unwrap_or_default(),
                "US_PRIVACY" => signals.map(|signals| signals.us_privacy.to_string()).unwrap_or_default(),
                "GPP" => signals.map(|signals| signals.gpp.to_string()).unwrap_or_default(),
                "LMT" => flag(Some(!call.may_identify)),
                _ => String::new(),
            })
        });
        let mut outgoing = Outgoing::new(Method::GET, Body(Vec::new()));
        outgoing.path = url::Url::parse(&url).ok().map(|url| path_of(&url).into());
        outgoing.set("x-device-ip", address).set("x-device-user-agent", &*request.device.agent);
        outgoing
    }

    fn response(&self, _: &ArchivedWire, body: Vec<u8>) -> Result<Vec<u8>, String> {
        let xml = str::from_utf8(&body).map_err(|_| "it is not UTF-8")?;
        let (vast, mut out) = (summarise_vast(xml)?, Vec::new());
        if vast.has_ad() {
            Json(&mut out).object("", |json| {
                json.object("seatbid", |json| {
                    _ = json.object("bid", |json| _ = json.text("impid", "1").number("mtype", 2).text("adm", xml))
                });
            });
        }
        Ok(out)
    }

    fn takes_several(&self) -> bool {
        false
    }
}
