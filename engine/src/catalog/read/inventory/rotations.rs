//! Reads rotations, and notes with each campaign the steps that it belongs to.

use hashbrown::{HashMap, HashSet};

use super::super::reader::{Fields, Reader};
use super::super::{Context, campaign, scalar, schedule};
use super::places::{Places, with_scope};
use super::{Demand, Draft};
use crate::catalog::Wiring;
use crate::catalog::document::Node;
use crate::event::EventKind;
use crate::frequency::{Cap, MAX_CAP_LIMIT, Scope, Window};
use crate::inventory::rotation::{Ending, Rotation, Step};
use crate::inventory::{Directive, Inventory, Order};
use crate::marks::{Facet, Mark};
use crate::time::SECONDS_PER_DAY;

const KEYS: [&str; 11] =
    ["id", "steps", "days", "clicks", "order", "ending", "remember", "targeting", "start", "end", "dayparts"];
const ENDINGS: [(&str, Ending); 4] =
    [("loop", Ending::Loop), ("stay", Ending::Stay), ("stop", Ending::Stop), ("fall_back", Ending::FallBack)];
/// The ad that begins a new round names the counters of them all in its URL.
const MAX_STEPS: usize = 32;
const USUAL_REMEMBERED_DAYS: u32 = 90;

/// What a step is read against.
struct Outer<'o> {
    id: &'o str,
    /// Days and clicks, for the steps that have none of their own.
    limits: [Option<u32>; 2],
    remembered_days: u32,
}

pub(super) fn read(
    reader: &mut Reader<'_>,
    catalog: Fields<'_>,
    context: &Context<'_>,
    (places, demand): (&Places<'_>, &mut Demand<'_, '_>),
    (inventory, wiring): (&mut Inventory, &mut Wiring),
) -> Vec<Draft> {
    let mut members = HashMap::<Mark, Vec<usize>>::new();
    for (at, campaign) in demand.campaigns.iter().enumerate().filter(|_| catalog.get("rotations").is_some()) {
        let marks = [Facet::Ad.mark(campaign.id), Facet::Product.mark(campaign.product.unwrap_or_default())];
        marks.into_iter().for_each(|mark| members.entry(mark).or_default().push(at));
    }
    reader.objects(catalog.list("rotations"), ("rotation", &with_scope(&KEYS)), |reader, id, fields| {
        let (number, scope) = (inventory.rotations.len() as u32, places.scope(reader, fields));
        let remembered = reader.optional(fields, "remember", scalar::seconds).map(|it| it.div_ceil(SECONDS_PER_DAY));
        let outer =
            Outer { id, limits: limits(reader, fields), remembered_days: remembered.unwrap_or(USUAL_REMEMBERED_DAYS) };
        if reader.present(fields, "steps").is_some() && !(1..=MAX_STEPS).contains(&fields.list("steps").count()) {
            reader.faults.error(fields.at, format!("a rotation has 1 to {MAX_STEPS} steps; change `steps`"));
        }
        let (slots, mut named, mut steps) =
            (HashSet::<u32>::from_iter(places.slots_in(&scope)), HashSet::new(), Vec::new());
        let mut booked = std::collections::BTreeSet::new();
        for node in fields.list("steps").take(MAX_STEPS) {
            let Some((mark, mut step)) = step(reader, node, &outer, demand) else { continue };
            let own = |at: usize| demand.campaigns[at].slots.iter().copied().filter(|slot| slots.contains(slot));
            let campaigns = members.get(&mark).into_iter().flatten().copied().filter(|&at| own(at).next().is_some());
            let campaigns = Vec::from_iter(campaigns);
            booked.extend(campaigns.iter().flat_map(|&at| own(at)));
            if !named.insert(mark) {
                reader.faults.error(node.at, format!("`{}` is a step twice; keep one", step.name));
            } else if campaigns.is_empty() {
                let cause = format!("step `{}` has no campaign in the rotation's slots, and is passed over", step.name);
                reader.faults.warning(node.at, format!("{cause}; book one, or remove the step"));
            }
            for at in campaigns {
                demand.campaigns[at].arrangement.get_or_insert_default().steps.push((number, steps.len() as u8));
            }
            step.group = wiring.groups.len() as u32;
            wiring.groups.push(Vec::new());
            steps.push(step);
        }
        let all = steps.iter().flat_map(|step: &Step| Cap::unpack(&step.counters));
        let clearing = Cap::pack(&Vec::from_iter(all.map(Cap::clearing)));
        steps.iter_mut().for_each(|step| step.restarting = [&clearing[..], &step.counters].concat());
        inventory.rotations.push(Rotation {
            id: id.into(),
            steps,
            is_random: reader.optional(fields, "order", scalar::choice(&[("ordered", false), ("random", true)]))
                == Some(true),
            ending: reader.optional(fields, "ending", scalar::choice(&ENDINGS)).unwrap_or(Ending::Loop),
        });
        let (directive, schedule) =
            (Directive::new(Order::Rotation(number)), schedule::read(reader, fields, context.calendar));
        Some(Draft {
            directive,
            schedule,
            targeting: campaign::publishers_targeting(reader, fields, context).0,
            places: booked.into_iter().map(|slot| places.of_slot(slot)).collect(),
        })
    })
}

fn limits(reader: &mut Reader<'_>, fields: Fields<'_>) -> [Option<u32>; 2] {
    ["days", "clicks"].map(|key| reader.optional(fields, key, scalar::number(1..=MAX_CAP_LIMIT.into())))
}

/// With the mark of its campaigns.
fn step(reader: &mut Reader<'_>, node: &Node<'_>, outer: &Outer<'_>, demand: &Demand<'_, '_>) -> Option<(Mark, Step)> {
    let fields = reader.fields(node, &["product", "campaign", "days", "clicks"])?;
    let (key, [days, clicks]) = (reader.one_of(fields, &["product", "campaign"])?, limits(reader, fields));
    let (name, mark) = reader.required(fields, key, |name| match key {
        "product" => scalar::id(name).map(|name| (name, Facet::Product.mark(name))),
        _ => demand.expect_campaign(name).map(|()| (name, Facet::Ad.mark(name))),
    })?;
    let ([days, clicks], remembered) = ([days.or(outer.limits[0]), clicks.or(outer.limits[1])], outer.remembered_days);
    if days.or(clicks).is_none() {
        return reader.error(node.at, format!("step `{name}` never ends; give it or the rotation `days` or `clicks`"));
    }
    if days.is_some_and(|days| days >= remembered) {
        return reader.error(node.at, format!("step `{name}` lasts longer than it is remembered; raise `remember`"));
    }
    let counter = |kind, window, limit: Option<u32>| {
        limit.map(|limit| Cap::new(Scope::Step { rotation: outer.id, step: mark }, kind, window, limit as u16))
    };
    let counters = [
        counter(EventKind::Impression, Window::DaysSeen(remembered), days),
        counter(EventKind::Click, Window::Days(remembered), clicks),
    ];
    let counters = Cap::pack(&Vec::from_iter(counters.into_iter().flatten()));
    Some((mark, Step { name: name.into(), group: 0, counters, restarting: Vec::new() }))
}
