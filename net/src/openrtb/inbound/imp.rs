//! Reads one imp of an upstream request.

use std::borrow::Cow;

use adshard_engine::auction::{Conversion, Format, Imp, Members};
use adshard_engine::json::JsonReader;
use adshard_engine::money::Money;
use adshard_engine::request::{AdRequest, SlotRequest};

use super::request::attributes;
use crate::json::{Lenient, Parsed, embedded};

const PASSED_ON: &[&str] = &[
    "instl",
    "secure",
    "rwdd",
    "ssai",
    "exp",
    "displaymanager",
    "displaymanagerver",
    "clickbrowser",
    "iframebuster",
    "dt",
    "refresh",
    "metric",
];
const MAX_LISTED: usize = 256;
/// A caller takes no bid of 0.
const LEAST_FLOOR: Money = Money::from_nanos(1000);

pub(super) struct Read<'a> {
    pub slot: SlotRequest<'a>,
    pub imp: Imp<'a>,
    pub bidders: Vec<Cow<'a, str>>,
    pub is_prebid: bool,
}

pub(super) fn read<'a>(
    json: &mut JsonReader<'a>,
    request: &mut AdRequest<'a>,
    rate: &impl Fn(&str) -> Option<Money>,
) -> Parsed<Read<'a>> {
    let mut read = Read {
        slot: SlotRequest { id: "".into(), count: 1 },
        imp: Imp::default(),
        bidders: Vec::new(),
        is_prebid: false,
    };
    // The slot's name, best first: the tag, the stored request, and a bidder's parameter.
    let (mut names, mut floor, mut currency, mut has_format) =
        ([const { Cow::Borrowed("") }; 3], Cow::from(""), Cow::from(""), false);
    json.object(|json, key| match &*key {
        "id" => json.text().map(|id| read.imp.id = id),
        "tagid" => json.text().map(|name| names[0] = name),
        "bidfloor" => json.text().map(|text| floor = text),
        "bidfloorcur" => json.text().map(|code| currency = code),
        "pmp" => json.member("private_auction", |json| json.is_set().map(|is_set| read.imp.is_closed |= is_set)),
        "ext" => json.object(|json, key| match &*key {
            "prebid" => {
                read.is_prebid = true;
                json.object(|json, key| match &*key {
                    "storedrequest" => json.member("id", |json| json.text().map(|name| names[1] = name)),
                    "bidder" => {
                        json.object(|json, bidder| parameters(json, &mut names[2]).map(|()| read.bidders.push(bidder)))
                    }
                    _ => json.skip(),
                })
            }
            "bidder" => parameters(json, &mut names[2]),
            "data" | "skadn" | "gpid" | "tid" => json.keep(key, &mut read.imp.ext),
            _ => json.skip(),
        }),
        name if PASSED_ON.contains(&name) => json.keep(key, &mut read.imp.members),
        name => match Format::ALL
            .into_iter()
            .find(|&(_, known)| known == name && json.peek().is_ok_and(|peek| peek == jiter::Peek::Object))
        {
            Some((format, _)) => {
                has_format = true;
                self::format(json, format, &mut read).map(|members| read.imp.formats[format as usize] = Some(members))
            }
            None => json.skip(),
        },
    })?;
    for (_, data) in read.imp.ext.iter().filter(|(key, _)| key == "data") {
        attributes(&mut JsonReader::new(data), request)?;
    }
    if read.imp.formats[Format::Native as usize].is_some() {
        read_native(&mut read.imp);
    }
    if [read.imp.mimes.len(), read.imp.exact_seconds.len(), read.imp.required_assets.len()]
        .into_iter()
        .any(|count| count > MAX_LISTED)
    {
        request.faults.push("an imp has more than 256 `mimes`, `rqddurs` or required assets, so it gets no bid");
        read.imp.is_closed = true;
    }
    let floor = if floor.is_empty() { Ok(Money::default()) } else { Money::parse_rounded(floor.trim()) };
    let rate = if floor == Ok(Money::default()) && read.imp.floor_per_second == Money::default() {
        Some(Money::ONE)
    } else {
        rate(if currency.is_empty() { "USD" } else { &currency })
    };
    match floor.ok().zip(rate) {
        Some((floor, rate)) => {
            let worth = |floor| Conversion::of_rate(rate).worth(floor);
            (read.imp.floor, read.imp.floor_per_second) =
                (worth(floor).max(LEAST_FLOOR), worth(read.imp.floor_per_second));
        }
        None => {
            request
                .faults
                .push("an imp's floor cannot be read, or its currency has no rate in the catalog, so it gets no bid");
            read.imp.is_closed = true;
        }
    }
    read.imp.is_closed |= has_format && !read.imp.has_own_formats();
    read.slot.id = names.into_iter().find(|name| !name.is_empty()).unwrap_or_default();
    Ok(read)
}

fn parameters<'a>(json: &mut JsonReader<'a>, slot: &mut Cow<'a, str>) -> Parsed {
    json.member("slot", |json| json.text().map(|name| *slot = name))
}

/// If its request cannot be read, the imp takes no native ad.
fn read_native(imp: &mut Imp<'_>) {
    let Some(assets) = super::markup::assets(&imp.native_request) else {
        return imp.formats[Format::Native as usize] = None;
    };
    let required = assets.iter().filter(|asset| asset.is_required);
    imp.required_assets = required.clone().filter_map(|asset| asset.id).collect();
    imp.required_parts = required.map(|asset| asset.part()).collect();
}

fn format<'a>(json: &mut JsonReader<'a>, format: Format, Read { imp, slot, .. }: &mut Read<'a>) -> Parsed<Members<'a>> {
    let (mut members, mut own_size, mut most_ads) = (Members::new(), [0; 2], None);
    json.object(|json, key| match &*key {
        "battr" => json.numbers(&mut imp.blocked_attributes),
        "request" | "request_native" if format == Format::Native => {
            embedded(json).map(|request| imp.native_request = request)
        }
        _ => json.keep(key, &mut members),
    })?;
    let is_timed = matches!(format, Format::Video | Format::Audio);
    for (key, raw) in &members {
        let json = &mut JsonReader::new(raw);
        match &**key {
            "w" | "h" if format == Format::Banner => own_size[usize::from(key == "h")] = json.pixels()?,
            "format" => json.each(|json| {
                let mut size = [0; 2];
                json.object(|json, key| {
                    if matches!(&*key, "w" | "h") {
                        json.pixels().map(|pixels| size[usize::from(key == "h")] = pixels)
                    } else {
                        json.skip()
                    }
                })?;
                imp.sizes.extend((!size.contains(&0)).then_some(size));
                Ok(())
            })?,
            "mimes" if is_timed => json.texts(&mut imp.mimes)?,
            "protocols" => json.numbers(&mut imp.protocols)?,
            "mincpmpersec" => imp.floor_per_second = Money::parse_rounded(json.text()?.trim()).unwrap_or_default(),
            "rqddurs" => json.numbers(&mut imp.exact_seconds)?,
            "minduration" => imp.min_seconds = json.number()?,
            "maxduration" => imp.max_seconds = json.number()?.filter(|&seconds| seconds > 0),
            "poddur" => imp.pod_seconds = json.number()?.filter(|&seconds| seconds > 0),
            "maxseq" => most_ads = json.number()?.filter(|&count| count > 0),
            _ => {}
        }
    }
    imp.sizes.extend((!own_size.contains(&0)).then_some(own_size));
    slot.count = most_ads.or(imp.pod_ads()).unwrap_or(slot.count);
    Ok(members)
}
