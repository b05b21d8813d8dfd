//! Reads an upstream bid request, in 2.5 or 2.6 and as it is really sent.

use std::borrow::Cow;

use adshard_engine::auction::{Context, Node};
use adshard_engine::device::{DeviceId, MAX_DEVICE_ID_BYTES};
use adshard_engine::exchange::filter::domain;
use adshard_engine::json::JsonReader;
use adshard_engine::money::Money;
use adshard_engine::request::AdRequest;
use adshard_engine::screen::Position;
use isocountry::CountryCode;

use super::super::bid_request::{DEVICE_TYPES, NETWORKS};
use super::{Caller, imp, prebid};
use crate::ads::{BadRequest, MAX_SLOTS, person};
use crate::json::{Lenient, Parsed};

/// Members of `device` that name no one. Any other goes to bidders only with consent.
const IMPERSONAL: &[&str] = &[
    "dnt",
    "sua",
    "devicetype",
    "make",
    "model",
    "os",
    "osv",
    "hwv",
    "h",
    "w",
    "ppi",
    "pxratio",
    "js",
    "geofetch",
    "language",
    "langb",
    "carrier",
    "mccmnc",
    "connectiontype",
];
const MAX_NODES: usize = 32;

/// `rate` gives what one unit of a currency is worth. `cookie` is our own ID for the browser, if it sent one.
pub fn read_request<'a>(
    body: &'a [u8],
    cookie: &'a str,
    rate: impl Fn(&str) -> Option<Money>,
    request: &mut AdRequest<'a>,
) -> Result<Caller<'a>, BadRequest> {
    let text = str::from_utf8(body).map_err(|_| BadRequest::Encoding)?.trim_start_matches('\u{feff}');
    let mut reading = Reading {
        request,
        context: Box::default(),
        caller: Caller::default(),
        ids: [Cow::from(""), cookie.into(), "".into(), "".into()],
    };
    let mut json = JsonReader::new(text);
    json.object(|json, key| reading.member(json, &key, &rate)).and_then(|()| json.finish())?;
    let Reading { request, mut context, caller, ids } = reading;
    match request.slots.len() {
        0 => return Err(BadRequest::Shape("`imp` is missing; send at least one, with the slot as its `tagid`")),
        1..=MAX_SLOTS => {}
        _ => return Err(BadRequest::TooManySlots),
    }
    if context.id.is_empty() {
        context.id = "0".into();
    }
    let mut ids = ids.into_iter().filter(|id| id.len() <= MAX_DEVICE_ID_BYTES && DeviceId::linkable(id).is_some());
    (request.device.id, request.device.other_ids) = (ids.next().unwrap_or_default(), ids.collect());
    context.sort_lists();
    request.context = Some(context);
    Ok(caller)
}

struct Reading<'r, 'a> {
    request: &'r mut AdRequest<'a>,
    context: Box<Context<'a>>,
    caller: Caller<'a>,
    /// Best first: the advertising ID, our cookie, the caller's ID for the user, and a shared first-party ID.
    ids: [Cow<'a, str>; 4],
}

impl<'a> Reading<'_, 'a> {
    fn member(&mut self, json: &mut JsonReader<'a>, key: &str, rate: &impl Fn(&str) -> Option<Money>) -> Parsed {
        let context = &mut *self.context;
        match key {
            "id" => json.text().map(|id| context.id = id),
            "tmax" => json
                .number()
                .map(|milliseconds| context.timeout_ms = milliseconds.filter(|&milliseconds| milliseconds > 0)),
            "test" => json.is_set().map(|is_test| self.request.visitor.is_test = is_test),
            "cur" => json.texts(&mut self.caller.currencies),
            "bcat" => json.texts(&mut context.blocked_categories),
            "badv" => json.texts(&mut context.blocked_advertisers),
            "bapp" => json.texts(&mut context.blocked_apps),
            "wseat" => json.texts(&mut context.allowed_seats),
            "bseat" => json.texts(&mut context.blocked_seats),
            "imp" => json.each(|json| {
                if context.imps.len() > MAX_SLOTS {
                    return json.skip();
                }
                let read = imp::read(json, self.request, rate)?;
                self.request.slots.push(read.slot);
                context.imps.push(read.imp);
                self.caller.bidders.push(read.bidders);
                read.is_prebid.then(|| self.caller.prebid.get_or_insert_default());
                Ok(())
            }),
            "site" | "app" | "dooh" => property(json, key, context, self.request),
            "device" => json.object(|json, key| self.device(json, key)),
            "user" => json.object(|json, key| {
                if key == "ext" {
                    json.object(|json, key| self.user(json, key, true))
                } else {
                    self.user(json, key, false)
                }
            }),
            "regs" => json.object(|json, key| {
                if key == "ext" { json.object(|json, key| self.regs(json, key)) } else { self.regs(json, key) }
            }),
            "source" => json.object(|json, key| match &*key {
                "tid" => json.text().map(|id| context.transaction = id),
                "schain" => chain(json, context),
                "ext" => json.member("schain", |json| chain(json, context)),
                _ => json.skip(),
            }),
            "ext" => json.object(|json, key| match &*key {
                "schain" => chain(json, context),
                "prebid" => prebid::read(json, self.caller.prebid.get_or_insert_default()),
                "attributes" => attributes(json, self.request),
                _ => json.skip(),
            }),
            _ => json.skip(),
        }
    }

    fn device(&mut self, json: &mut JsonReader<'a>, key: Cow<'a, str>) -> Parsed {
        let device = &mut self.request.device;
        match &*key {
            "ua" => return json.text().map(|agent| device.agent = agent),
            "ip" | "ipv6" => return json.text().map(|address| device.addresses[usize::from(key == "ipv6")] = address),
            "lmt" => return person::privacy_member(json, "limit_ad_tracking", self.request),
            "geo" => return self.geo(json),
            _ => {}
        }
        let members =
            if IMPERSONAL.contains(&&*key) { &mut self.context.device } else { &mut self.context.personal_device };
        let (start, text) = (json.peek().map(|_| json.position())?, json.text()?);
        let named = |codes: &[(&'static str, u32)]| {
            codes.iter().find(|(_, code)| text.parse() == Ok(*code)).map(|&(name, _)| name.into())
        };
        match &*key {
            "ifa" => self.ids[0] = text,
            "os" | "make" | "model" | "carrier" => self.request.state(key.clone(), [text]),
            "w" | "h" => self.request.device.screen[usize::from(key == "h")] = text.parse().unwrap_or(0),
            "osv" => self.request.state("os_version".into(), [text]),
            "devicetype" => self.request.state("device_type".into(), named(&DEVICE_TYPES)),
            "connectiontype" => self.request.state("network".into(), named(&NETWORKS)),
            _ => {}
        }
        members.extend(Some((key, json.since(start))).filter(|(_, raw)| !matches!(*raw, "null" | "\"\"")));
        Ok(())
    }

    fn geo(&mut self, json: &mut JsonReader<'a>) -> Parsed {
        let mut degrees = [None; 2];
        self.context.geo.clear();
        json.object(|json, key| json.keep(key, &mut self.context.geo))?;
        for (key, raw) in &self.context.geo {
            let text = JsonReader::new(raw).text()?;
            match &**key {
                "lat" | "lon" => degrees[usize::from(key == "lon")] = text.parse().ok(),
                "country" => self.request.state(
                    key.clone(),
                    [CountryCode::for_alpha3_caseless(&text).map_or(text, |country| country.alpha2().into())],
                ),
                "region" | "city" => self.request.state(key.clone(), [text]),
                _ => {}
            }
        }
        self.request.device.position = Position::of_device(degrees);
        Ok(())
    }

    fn user(&mut self, json: &mut JsonReader<'a>, key: Cow<'a, str>, is_ext: bool) -> Parsed {
        match &*key {
            "id" if !is_ext => json.text().map(|id| self.ids[2] = id),
            "consent" => person::privacy_member(json, "tcf", self.request),
            "eids" => {
                let eids = self.context.eids.insert(json.raw()?);
                JsonReader::new(eids).each(|json| {
                    let (mut source, mut id) = (Cow::from(""), Cow::from(""));
                    json.object(|json, key| match &*key {
                        "source" => json.text().map(|text| source = text),
                        "uids" => json.each(|json| json.member("id", |json| json.text().map(|text| id = text))),
                        _ => json.skip(),
                    })?;
                    (source == "pubcid.org").then(|| self.ids[3] = id);
                    Ok(())
                })?;
                self.context.eids.take_if(|eids| !eids.starts_with('['));
                Ok(())
            }
            "data" if is_ext => attributes(json, self.request),
            "prebid" => json.member("buyeruids", |json| person::by_dsp(json, &mut self.context.buyer_ids)),
            "buyer_tokens" => person::by_dsp(json, &mut self.context.buyer_tokens),
            "yob" | "gender" | "keywords" | "kwarray" | "data" if !is_ext => json.keep(key, &mut self.context.user),
            _ => json.skip(),
        }
    }

    fn regs(&mut self, json: &mut JsonReader<'a>, key: Cow<'a, str>) -> Parsed {
        let start = json.peek().map(|_| json.position())?;
        match &*key {
            "coppa" | "gdpr" | "us_privacy" | "gpp" | "gpp_sid" | "gpc" => {
                person::privacy_member(json, &key, self.request)?
            }
            "dsa" => json.skip().map(|()| _ = self.request.privacy.get_or_insert_default())?,
            _ => json.skip()?,
        }
        self.context.regs_ext.extend((key == "dsa").then(|| (key, json.since(start))));
        Ok(())
    }
}

/// First-party data, of which the catalog's attributes are targeted.
pub(super) fn attributes<'a>(json: &mut JsonReader<'a>, request: &mut AdRequest<'a>) -> Parsed {
    json.object(|json, name| {
        let mut values = Vec::new();
        json.texts(&mut values).map(|()| request.state(name, values))
    })
}

/// A request's `site`, `app` or `dooh`.
pub(crate) fn property<'a>(
    json: &mut JsonReader<'a>,
    key: &str,
    context: &mut Context<'a>,
    request: &mut AdRequest<'a>,
) -> Parsed {
    let (start, mut names) = (json.peek().map(|_| json.position())?, [const { Cow::Borrowed("") }; 4]);
    json.object(|json, key| match &*key {
        "bundle" => json.text().map(|bundle| names[0] = bundle),
        "domain" => json.text().map(|domain| names[1] = domain),
        "page" => json.text().map(|page| names[2] = page),
        "publisher" => json.member("domain", |json| json.text().map(|domain| names[3] = domain)),
        "ext" => json.member("data", |json| attributes(json, request)),
        _ => json.skip(),
    })?;
    let kind = ["site", "app", "dooh"].into_iter().find(|&kind| kind == key && json.since(start).starts_with('{'));
    if let Some(kind) = kind {
        let home = names[1..].iter().find(|name| !name.is_empty()).map(|name| domain(name)).unwrap_or_default();
        (context.property_name, context.developer) =
            if kind == "app" { (names[0].to_lowercase(), home) } else { (home, String::new()) };
        context.property = Some((kind, json.since(start)));
    }
    Ok(())
}

fn chain<'a>(json: &mut JsonReader<'a>, context: &mut Context<'a>) -> Parsed {
    let (mut is_complete, mut nodes) = (false, Vec::new());
    json.object(|json, key| match &*key {
        "complete" => json.is_set().map(|is_set| is_complete = is_set),
        "nodes" => json.each(|json| {
            let mut node = Node { is_paid: true, json: json.raw()?, ..Node::default() };
            JsonReader::new(node.json).object(|json, key| match &*key {
                "asi" => json.text().map(|text| node.system = text),
                "sid" => json.text().map(|text| node.seller = text),
                "hp" => json.number().map(|is_paid| node.is_paid = is_paid != Some(0)),
                _ => json.skip(),
            })?;
            nodes.extend(node.json.starts_with('{').then_some(node));
            Ok(())
        }),
        _ => json.skip(),
    })?;
    is_complete &= nodes.len() <= MAX_NODES;
    nodes.truncate(MAX_NODES);
    context.chain = context.chain.take().or((!nodes.is_empty()).then_some((is_complete, nodes)));
    Ok(())
}
