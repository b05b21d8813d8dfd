//! Reads block and allow lists, and checks which audiences a campaign may use.

use std::net::IpAddr;

use ipnet::IpNet;

use super::reader::{Fields, Reader};
use super::{Context, scalar};
use crate::catalog::document::Node;
use crate::device::DeviceId;
use crate::names::{fold, folded_digest};
use crate::screen::{Circle, Guard, Position, Screen, address_number, device_digest};
use crate::targeting::{AUDIENCE, Expr, Kind, Test};

const KEYS: [&str; 5] = ["devices", "audiences", "ips", "channels", "near"];
const MAX_CIRCLES: usize = 1000;

/// `advertiser` is `None` for the catalog's own. It returns `None` if there is nothing to guard.
pub(super) fn read(
    reader: &mut Reader<'_>,
    fields: Fields<'_>,
    context: &Context<'_>,
    advertiser: Option<&str>,
    targeting: &Expr,
) -> Option<Box<Guard>> {
    let [block, allow] = ["block", "allow"].map(|key| screen(reader, fields, key, context).unwrap_or_default());
    let targeted = lists_in(targeting, context);
    let excluded = Vec::from_iter(targeted.iter().filter_map(|&(list, is_excluded)| is_excluded.then_some(list)));
    let used = block.lists.iter().chain(&allow.lists).copied().chain(targeted.into_iter().map(|(list, _)| list));
    use_lists(reader, fields, context, advertiser, used.collect());
    (!block.is_empty() || !allow.is_empty() || !excluded.is_empty()).then(|| Box::new(Guard { block, allow, excluded }))
}

/// For targeting that has no guard.
pub(super) fn use_lists_of(
    reader: &mut Reader<'_>,
    fields: Fields<'_>,
    context: &Context<'_>,
    advertiser: Option<&str>,
    targeting: &Expr,
) {
    let used = lists_in(targeting, context).into_iter().map(|(list, _)| list).collect();
    use_lists(reader, fields, context, advertiser, used);
}

/// Each with whether being on it counts against a user.
pub(super) fn lists_in(targeting: &Expr, context: &Context<'_>) -> Vec<(u32, bool)> {
    let mut lists = Vec::new();
    if !context.audiences.is_empty() {
        for_each_list(targeting, false, context, &mut |list, is_excluded| lists.push((list, is_excluded)));
    }
    lists
}

fn use_lists(
    reader: &mut Reader<'_>,
    fields: Fields<'_>,
    context: &Context<'_>,
    advertiser: Option<&str>,
    mut used: Vec<u32>,
) {
    used.sort_unstable();
    used.dedup();
    for list in used {
        let audience = &context.audiences[list as usize];
        context.used_audiences[list as usize].set(true);
        if let Some(owner) =
            audience.owner.as_ref().filter(|&owner| advertiser.is_none_or(|advertiser| fold(advertiser) != *owner))
        {
            reader.faults.error(
                fields.at,
                format!("audience `{}` belongs to `{owner}`, which alone may use it; remove it here", audience.id),
            );
        }
    }
}

fn for_each_list(expr: &Expr, is_negated: bool, context: &Context<'_>, visit: &mut impl FnMut(u32, bool)) {
    match expr {
        Expr::All(parts) | Expr::Any(parts) => {
            parts.iter().for_each(|part| for_each_list(part, is_negated, context, visit))
        }
        Expr::Not(inner) => for_each_list(inner, !is_negated, context, visit),
        Expr::Is(condition) => {
            if let (Test::OneOf(values), AUDIENCE) =
                (&condition.test, context.schema[condition.attribute].name.as_str())
            {
                values
                    .iter()
                    .filter_map(|&value| context.schema.audience(value))
                    .for_each(|list| visit(list, is_negated != condition.negated));
            }
        }
    }
}

fn screen(reader: &mut Reader<'_>, outer: Fields<'_>, key: &str, context: &Context<'_>) -> Option<Screen> {
    let fields = reader.fields(outer.get(key)?, &KEYS)?;
    let device = |text: &str| {
        DeviceId::new(scalar::id(text)?).map(|id| device_digest(&id)).ok_or("this ID names no one; remove it".into())
    };
    let list = |text: &str| {
        let value = context.schema.find(AUDIENCE).and_then(|attribute| Kind::String.read(attribute, text));
        value.and_then(|value| context.schema.audience(value)).ok_or_else(|| context.schema.unknown_audience(text))
    };
    let mut screen = Screen {
        devices: reader.sorted(fields, "devices", device),
        lists: reader.sorted(fields, "audiences", list),
        addresses: reader.sorted(fields, "ips", addresses),
        channels: reader.sorted(fields, "channels", |text| scalar::id(text).map(|channel| folded_digest(0, channel))),
        circles: fields.list("near").filter_map(|node| circle(reader, node)).collect(),
    };
    screen.addresses.dedup_by(|[first, last], [_, end]| (*first <= *end).then(|| *end = (*end).max(*last)).is_some());
    if screen.circles.len() > MAX_CIRCLES {
        reader.faults.error(fields.at, format!("`near` may have {MAX_CIRCLES} places; remove some"));
    }
    // It could be meant to allow no one or everyone.
    let is_blank = |name: &&&str| key == "allow" && fields.get(name).is_some() && fields.list(name).next().is_none();
    if let Some(name) = KEYS.iter().find(is_blank) {
        reader.faults.error(fields.at, format!("`allow` has an empty `{name}`; fill it in, or remove it"));
    }
    Some(screen)
}

fn addresses(text: &str) -> Result<[u128; 2], String> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let ends = first.trim().parse().ok().zip(last.trim().parse().ok());
    let ends = ends.or_else(|| text.parse().ok().map(|network: IpNet| (network.network(), network.broadcast())));
    let range = ends.filter(|(first, last): &(IpAddr, IpAddr)| first.is_ipv4() == last.is_ipv4() && first <= last);
    range
        .map(|ends| <[_; 2]>::from(ends).map(address_number))
        .ok_or_else(|| format!("write an address, `203.0.113.0/24` or `203.0.113.5-203.0.113.9`, not `{text}`"))
}

fn circle(reader: &mut Reader<'_>, node: &Node<'_>) -> Option<Circle> {
    let fields = reader.fields(node, &["lat", "lon", "within"])?;
    let degrees = |text: &str| text.parse::<f64>().map_err(|_| format!("write degrees, such as `48.21`, not `{text}`"));
    let [latitude, longitude] = ["lat", "lon"].map(|key| reader.required(fields, key, degrees));
    let metres = reader.required(fields, "within", |text| {
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let unit = scalar::choice(&[("m", 1.0), ("km", 1000.0), ("mi", 1609.344)])(unit).ok();
        let metres = number.trim().parse::<f64>().ok().zip(unit).map(|(number, unit)| number * unit);
        metres
            .filter(|&metres| metres > 0.0)
            .ok_or(format!("write a distance, such as `500m`, `5km` or `3mi`, not `{text}`"))
    });
    let centre = Position::new(latitude?, longitude?).or_else(|| {
        reader.error(fields.at, "`lat` is from -90 to 90, and `lon` from -180 to 180; correct them".into())
    });
    Some(Circle { centre: centre?, metres: metres? })
}
