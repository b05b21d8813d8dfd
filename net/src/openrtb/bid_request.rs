//! Writes the bid request for one DSP, with no more about the user than it may know.

use std::cell::OnceCell;
use std::net::IpAddr;

use adshard_engine::auction::{Context, Format, Imp, Invitation};
use adshard_engine::catalog::Tier;
use adshard_engine::device::UserKey;
use adshard_engine::exchange::filter::ArchivedFilter;
use adshard_engine::exchange::{ArchivedDsp, ArchivedProtocol, ArchivedSupply};
use adshard_engine::privacy::Signals;
use adshard_engine::request::AdRequest;
use adshard_engine::snapshot::layout::ArchivedRoot;
use ipnet::IpNet;
use rkyv::string::ArchivedString;

use crate::client::is_public;
use crate::json::Json;

/// Ours, by OpenRTB's numbers.
pub(super) const DEVICE_TYPES: [(&str, u32); 5] =
    [("desktop", 2), ("tv", 3), ("phone", 4), ("tablet", 5), ("console", 6)];
pub(super) const NETWORKS: [(&str, u32); 6] =
    [("ethernet", 1), ("wifi", 2), ("2g", 4), ("3g", 5), ("4g", 6), ("5g", 7)];
/// VAST 2 to 4.2, and their wrappers.
const VAST_PROTOCOLS: &str = "[2,3,5,6,7,8,11,12,13,14]";

type ListOf = fn(&ArchivedFilter) -> &[ArchivedString];

/// All that one DSP is asked in one auction. Its imps are numbered from 1.
pub struct Call<'c, 'r> {
    pub root: &'c ArchivedRoot,
    pub request: &'c AdRequest<'r>,
    pub auction: &'c str,
    pub dsp: &'c ArchivedDsp,
    pub invitations: &'c [&'c Invitation],
    pub user: Option<UserKey>,
    /// What the DSP knows the user by, as we have stored it.
    pub buyer_id: &'c str,
    pub tmax: u32,
    pub is_test: bool,
    pub common: &'c Common,
}

/// What one auction's calls share, so that it is written once: the device without consent, and with it.
#[derive(Default)]
pub struct Common([OnceCell<Vec<u8>>; 2]);

impl Call<'_, '_> {
    fn context(&self) -> Option<&Context<'_>> {
        self.request.context.as_deref()
    }

    pub(crate) fn is_old(&self) -> bool {
        matches!(self.dsp.wire.protocol, ArchivedProtocol::OpenRtb25)
    }

    pub(crate) fn may_identify(&self) -> bool {
        !self.request.visitor.is_refused
            && self.request.privacy.as_ref().is_none_or(|signals| signals.allow_vendor(self.dsp.vendor()))
    }

    /// Without consent, only their networks. A private one that the caller did not state is only its own server's.
    pub(crate) fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        let (is_stated, is_whole) =
            (self.request.device.addresses.iter().any(|text| !text.is_empty()), self.may_identify());
        let known = self
            .request
            .visitor
            .addresses
            .into_iter()
            .flatten()
            .filter(move |&address| is_stated || is_public(address));
        known.map(move |address| {
            if is_whole {
                address
            } else {
                IpNet::new_assert(address, if address.is_ipv4() { 24 } else { 48 }).network()
            }
        })
    }

    /// An ID of another shape may be the publisher's own, such as an account's.
    pub(crate) fn advertising_id(&self) -> &str {
        let id = self.request.device.id.trim();
        let is_uuid = id.len() == 36
            && id
                .bytes()
                .enumerate()
                .all(|(at, byte)| if [8, 13, 18, 23].contains(&at) { byte == b'-' } else { byte.is_ascii_hexdigit() });
        if is_uuid && self.user.is_some() && self.may_identify() { id } else { "" }
    }

    fn filters(&self, invitation: &Invitation) -> impl Iterator<Item = (u32, &ArchivedFilter)> {
        let exchange = &self.root.exchange;
        exchange.placements[invitation.placement]
            .filters
            .iter()
            .map(|at| (at.to_native(), &exchange.filters[at.to_native() as usize]))
    }

    /// In 2.5, what 2.6 has in an object is in its `ext`.
    fn newer<'o>(&self, json: &mut Json<'o>, ext: impl FnOnce(&mut Json<'o>), members: impl Fn(&mut Json<'o>)) {
        (!self.is_old()).then(|| members(json));
        json.section("ext", |json| (self.is_old().then(|| members(json)), ext(json)).1);
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        let (none, exchange, may_identify) = (Context::default(), &self.root.exchange, self.may_identify());
        let (context, signals) = (self.context().unwrap_or(&none), self.request.privacy.as_deref());
        Json(out).object("", |json| {
            json.text("id", self.auction).list(
                "imp",
                self.invitations.iter().zip(1..),
                |json, (invitation, number)| {
                    json.object("", |json| self.imp(json, invitation, number));
                },
            );
            let ours = exchange.property.as_ref().map(|property| (property.0.as_str(), property.1.as_str()));
            if let Some((key, property)) = context.property.or(ours) {
                json.foreign_key(key).0.extend_from_slice(property.as_bytes());
            }
            let device = self.common.0[usize::from(may_identify)].get_or_init(|| {
                let mut device = Vec::with_capacity(512);
                Json(&mut device).section("device", |json| self.device(json, context, signals, may_identify));
                device
            });
            (!device.is_empty()).then(|| json.key("").0.extend_from_slice(device));
            json.section("user", |json| self.user(json, context, signals, may_identify));
            json.positive("test", self.is_test)
                .number("at", 1 + u32::from(self.dsp.is_second_price))
                .number("tmax", self.tmax);
            json.texts("cur", [&self.dsp.currency]);
            // These hold for the whole request, so a filter of only some of its slots is enforced and not sent.
            let is_common = |(at, _): &(u32, _)| {
                self.invitations[1..].iter().all(|other| self.filters(other).any(|filter| filter.0 == *at))
            };
            let filters = || self.filters(self.invitations[0]).filter(is_common).map(|(_, filter)| filter);
            let lists: [(_, ListOf, _); 3] = [
                ("bcat", |filter| &filter.categories, &context.blocked_categories),
                ("badv", |filter| &filter.advertisers, &context.blocked_advertisers),
                ("bapp", |filter| &filter.apps, &context.blocked_apps),
            ];
            for (key, ours, callers) in lists {
                json.texts(
                    key,
                    filters().flat_map(ours).map(|text| text.as_str()).chain(callers.iter().map(|text| &**text)),
                );
            }
            json.object("source", |json| {
                json.number("fd", u32::from(!context.id.is_empty()));
                json.text("tid", if context.transaction.is_empty() { self.auction } else { &context.transaction });
                self.newer(json, |_| (), |json| self.chain(json, context));
            });
            signals.map(|signals| json.section("regs", |json| self.regs(json, context, signals)));
        });
    }

    fn imp(&self, json: &mut Json<'_>, invitation: &Invitation, number: u32) {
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
        json.section("pmp", |json| {
            json.number("private_auction", (!invitation.deals.is_empty()).then_some(u32::from(!invitation.is_open)));
            json.list("deals", invitation.deals.iter().map(|&deal| &exchange.deals[deal]), |json, deal| {
                json.object("", |json| {
                    json.text("id", &deal.id)
                        .money("bidfloor", deal.price.get())
                        .text("bidfloorcur", &self.dsp.currency);
                    json.number("at", deal.is_fixed_price().then_some(3)).texts("wseat", deal.seats.iter());
                    json.positive("guar", deal.tier.get() == Tier::Guaranteed && !self.is_old());
                });
            });
        });
        let count = self.request.slots[invitation.requested]
            .count
            .min(self.root.slots[placement.slot.to_native() as usize].max_ads.to_native());
        json.section("ext", |json| {
            _ = (given.map(|imp| json.members(&imp.ext)).is_some(), json.number("count", (count > 1).then_some(count)))
        });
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
                    json.text("podid", "1")
                        .number("poddur", seconds)
                        .number("maxseq", self.request.slots[invitation.requested].count);
                }
                blocked(json);
            });
        }
    }

    fn device(&self, json: &mut Json<'_>, context: &Context<'_>, signals: Option<&Signals<'_>>, may_identify: bool) {
        let is_stated = |key: &str| context.device.iter().chain(&context.geo).any(|member| member.0 == key);
        let value =
            |key, attribute| if is_stated(key) { "" } else { self.request.value_of(attribute).unwrap_or_default() };
        json.text("ua", &self.request.device.agent).members(&context.device);
        self.addresses()
            .for_each(|address| _ = json.text(if address.is_ipv4() { "ip" } else { "ipv6" }, &address.to_string()));
        for (key, attribute) in
            [("os", "os"), ("osv", "os_version"), ("make", "make"), ("model", "model"), ("carrier", "carrier")]
        {
            json.text(key, value(key, attribute));
        }
        for (key, attribute, codes) in
            [("devicetype", "device_type", &DEVICE_TYPES[..]), ("connectiontype", "network", &NETWORKS)]
        {
            let given = value(key, attribute);
            json.number(key, codes.iter().find(|(name, _)| name.eq_ignore_ascii_case(given)).map(|&(_, code)| code));
        }
        json.section("geo", |json| {
            let coarse = context.geo.iter().filter(|(key, _)| {
                may_identify || matches!(&**key, "country" | "region" | "city" | "metro" | "utcoffset")
            });
            coarse.for_each(|(key, raw)| json.foreign_key(key).0.extend_from_slice(raw.as_bytes()));
            let country = isocountry::CountryCode::for_alpha2_caseless(value("country", "country"));
            json.text("country", country.map_or("", |country| country.alpha3()))
                .text("region", value("region", "region"))
                .text("city", value("city", "city"));
            if let Some(position) = self.request.device.position.filter(|_| may_identify && !is_stated("lat")) {
                json.raw("lat", &position.latitude.to_string()).raw("lon", &position.longitude.to_string());
            }
        });
        json.positive("lmt", signals.is_some_and(|signals| signals.limits_tracking));
        may_identify.then(|| json.members(&context.personal_device));
        json.text("ifa", if context.id.is_empty() { self.advertising_id() } else { "" });
    }

    fn user(&self, json: &mut Json<'_>, context: &Context<'_>, signals: Option<&Signals<'_>>, may_identify: bool) {
        let own = |pairs: &'_ [(std::borrow::Cow<'_, str>, std::borrow::Cow<'_, str>)]| {
            pairs
                .iter()
                .find(|(dsp, _)| may_identify && dsp.eq_ignore_ascii_case(&self.dsp.id))
                .map(|(_, value)| value.to_string())
        };
        if may_identify {
            self.user.map(|key| {
                json.text(
                    "id",
                    hex_simd::encode_as_str(
                        &key.0,
                        hex_simd::Out::from_slice(&mut [0; 24]),
                        hex_simd::AsciiCase::Lower,
                    ),
                )
            });
            json.text("buyeruid", own(&context.buyer_ids).as_deref().unwrap_or(self.buyer_id)).members(&context.user);
            let lists = self
                .dsp
                .audiences
                .iter()
                .map(|list| list.to_native())
                .filter(|list| self.request.visitor.lists.contains(list));
            let has_data = context.user.iter().any(|(key, _)| key == "data");
            json.list(
                "data",
                Some(lists).filter(|lists| !has_data && lists.clone().next().is_some()),
                |json, lists| {
                    json.object("", |json| {
                        json.text("id", "adshard").list("segment", lists, |json, list| {
                            _ = json.object("", |json| _ = json.text("id", &self.root.audiences[list as usize].id))
                        });
                    });
                },
            );
        }
        let token = |json: &mut Json<'_>| _ = json.text("buyer_token", &own(&context.buyer_tokens).unwrap_or_default());
        self.newer(json, token, |json| {
            json.text("consent", signals.map_or("", |signals| &signals.tcf))
                .raw("eids", context.eids.filter(|_| may_identify).unwrap_or_default());
        });
    }

    fn chain(&self, json: &mut Json<'_>, context: &Context<'_>) {
        let (is_complete, nodes) =
            context.chain.as_ref().map_or((true, &[][..]), |(is_complete, nodes)| (*is_complete, nodes));
        let ours = self.root.exchange.node.as_ref();
        if ours.is_some() || !nodes.is_empty() {
            json.object("schain", |json| {
                json.text("ver", "1.0").number("complete", u32::from(is_complete && ours.is_some()));
                json.list("nodes", nodes.iter().map(Ok).chain(ours.map(Err)), |json, node| match node {
                    Ok(node) => _ = json.raw("", node.json),
                    Err(ours) => {
                        _ = json.object("", |json| {
                            _ = json.text("asi", &ours.0).text("sid", &ours.1).text("rid", self.auction).number("hp", 1)
                        })
                    }
                });
            });
        }
    }

    fn regs(&self, json: &mut Json<'_>, context: &Context<'_>, signals: &Signals<'_>) {
        json.positive("coppa", signals.is_child);
        self.newer(
            json,
            |json| _ = json.members(&context.regs_ext),
            |json| {
                json.number("gdpr", signals.gdpr_applies.map(u32::from)).text("us_privacy", &signals.us_privacy);
                json.text("gpp", &signals.gpp).numbers("gpp_sid", signals.gpp_sections.iter().copied());
            },
        );
    }
}
