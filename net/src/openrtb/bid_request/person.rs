//! What a bid request says about the user, which is no more than the DSP may know.

use std::net::IpAddr;

use adshard_engine::auction::Context;
use adshard_engine::json::JsonReader;
use adshard_engine::privacy::Signals;
use ipnet::IpNet;

use super::Call;
use crate::client::is_public;
use crate::json::{Json, Lenient};

/// Ours, by OpenRTB's numbers.
pub(crate) const DEVICE_TYPES: [(&str, u32); 5] =
    [("desktop", 2), ("tv", 3), ("phone", 4), ("tablet", 5), ("console", 6)];
pub(crate) const NETWORKS: [(&str, u32); 6] =
    [("ethernet", 1), ("wifi", 2), ("2g", 4), ("3g", 5), ("4g", 6), ("5g", 7)];

impl Call<'_, '_> {
    /// Without consent, only their networks. A private one that the caller did not state is only its own server's.
    pub(crate) fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        let (is_stated, is_whole) =
            (self.request.device.addresses.iter().any(|text| !text.is_empty()), self.may_identify);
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
        if is_uuid && self.user.is_some() && self.may_identify { id } else { "" }
    }

    /// A caller's `ext` may have first-party data about the user.
    pub(super) fn property(&self, json: &mut Json<'_>, context: &Context<'_>) {
        match (context.property, self.root.exchange.property.as_ref()) {
            (Some((key, whole)), _) if self.may_identify => _ = json.raw(key, whole),
            (Some((key, whole)), _) => {
                let mut members = Vec::new();
                let _was_read_before = JsonReader::new(whole).object(|json, key| json.keep(key, &mut members));
                json.object(key, |json| _ = json.members(members.iter().filter(|(key, _)| key != "ext")));
            }
            (None, Some(ours)) => json.foreign_key(&ours.0).0.extend_from_slice(ours.1.as_bytes()),
            (None, None) => {}
        }
    }

    pub(super) fn device(&self, json: &mut Json<'_>, context: &Context<'_>, signals: Option<&Signals<'_>>) {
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
                self.may_identify || matches!(&**key, "country" | "region" | "city" | "metro" | "utcoffset")
            });
            json.members(coarse);
            let country = isocountry::CountryCode::for_alpha2_caseless(value("country", "country"));
            json.text("country", country.map_or("", |country| country.alpha3()))
                .text("region", value("region", "region"))
                .text("city", value("city", "city"));
            if let Some(position) = self.request.device.position.filter(|_| self.may_identify && !is_stated("lat")) {
                json.raw("lat", &position.latitude.to_string()).raw("lon", &position.longitude.to_string());
            }
        });
        json.positive("lmt", signals.is_some_and(|signals| signals.limits_tracking));
        self.may_identify.then(|| json.members(&context.personal_device));
        json.text("ifa", if context.id.is_empty() { self.advertising_id() } else { "" });
    }

    pub(super) fn user(&self, json: &mut Json<'_>, context: &Context<'_>, signals: Option<&Signals<'_>>) {
        let own = |pairs: &'_ [(std::borrow::Cow<'_, str>, std::borrow::Cow<'_, str>)]| {
            pairs
                .iter()
                .find(|(dsp, _)| self.may_identify && dsp.eq_ignore_ascii_case(&self.dsp.id))
                .map(|(_, value)| value.to_string())
        };
        if self.may_identify {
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
                .raw("eids", context.eids.filter(|_| self.may_identify).unwrap_or_default());
        });
    }
}
