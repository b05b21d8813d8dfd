//! Synthetic catalogs and requests, with skewed values and one to three alternatives of three to six conditions.

use adshard_engine::catalog::{self, Catalog, Format};
use adshard_engine::decision::Decider;
use adshard_engine::snapshot::{Snapshot, compile};
use adshard_engine::time::Second;
use adshard_net::ads;
use adshard_net::cache::uuid;
use anyhow::{Context, Result};
use rand::distr::weighted::WeightedIndex;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, index};
use rand::{RngExt, SeedableRng};

const BODIES: usize = 20_000;
const DEVICES: usize = 100_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    String,
    Integer,
    Version,
}

/// Numbers from zero, drawn with a Zipf skew.
struct Skewed(WeightedIndex<f64>);

impl Skewed {
    fn new(count: usize, exponent: f64) -> Skewed {
        Skewed::weighted((1..=count).map(|rank| (rank as f64).powf(-exponent)))
    }

    fn weighted(weights: impl Iterator<Item = f64>) -> Skewed {
        Skewed(WeightedIndex::new(weights).expect("the weights are positive"))
    }

    /// From one to `most` draws, less the repeats.
    fn some(&self, most: usize, rng: &mut StdRng) -> Vec<usize> {
        let mut drawn = Vec::new();
        (0..rng.random_range(1..=most)).for_each(|_| self.draw_into(&mut drawn, rng));
        drawn
    }

    fn distinct(&self, count: usize, rng: &mut StdRng) -> Vec<usize> {
        let mut drawn = Vec::new();
        while drawn.len() < count {
            self.draw_into(&mut drawn, rng);
        }
        drawn
    }

    fn draw_into(&self, drawn: &mut Vec<usize>, rng: &mut StdRng) {
        let next = rng.sample(&self.0);
        if !drawn.contains(&next) {
            drawn.push(next);
        }
    }
}

pub(crate) struct Attribute {
    pub name: String,
    pub kind: Kind,
    pub most_per_request: usize,
    most_listed: usize,
    count: usize,
    values: Skewed,
}

impl Attribute {
    /// Values of ordered kinds, as numbers in the same order. The newest version is the most common.
    pub(crate) fn number(&self, value: usize) -> i64 {
        (if self.kind == Kind::Integer { 18 + value } else { (11 - value / 12) * 100 + value % 12 }) as i64
    }

    pub(crate) fn text(&self, value: usize) -> String {
        match self.kind {
            Kind::String => format!("{}{value}", self.name.replace("interest", "topic")),
            Kind::Integer => self.number(value).to_string(),
            Kind::Version => format!("{}.{}", self.number(value) / 100, self.number(value) % 100),
        }
    }
}

pub(crate) struct Condition {
    pub attribute: usize,
    pub operator: &'static str,
    pub values: Vec<usize>,
}

/// Alternatives of conditions.
pub(crate) type Expression = Vec<Vec<Condition>>;
/// Each attribute that a request has, and its values.
pub(crate) type Facts = Vec<(usize, Vec<usize>)>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shape {
    /// 10 attributes, 20 slots, 5% of attributes missing, and a daily cap and budget on every campaign.
    Serving,
    /// 10 attributes, one slot, none missing.
    Matching,
    /// 1,000 attributes of which a request has 20, and one slot. It has no `not in`, where a-tree's meaning differs.
    /// The popularity of attributes falls with this Zipf exponent, in hundredths.
    Wide(u8),
}

pub(crate) struct Workload {
    shape: Shape,
    pub attributes: Vec<Attribute>,
    pub expressions: Vec<Expression>,
    pub catalog: String,
    popularity: Skewed,
    slots: Skewed,
    rng: StdRng,
}

/// Request bodies without their opening and device, and the devices to send them from.
pub(crate) struct Traffic {
    pub bodies: Vec<String>,
    pub devices: Vec<String>,
}

impl Traffic {
    pub(crate) fn random_request(&self) -> String {
        let [device, body] = [&self.devices, &self.bodies].map(|all| &all[rand::random_range(0..all.len())]);
        format!(r#"{{"device": {{"id": "{device}"}}, {body}"#)
    }
}

/// Name, kind, values, skew, popularity in targeting, longest list in a condition, and most values in a request.
const USUAL: [(&str, Kind, usize, f64, f64, usize, usize); 10] = [
    ("country", Kind::String, 40, 1.0, 8.0, 4, 1),
    ("city", Kind::String, 3000, 0.8, 7.0, 30, 1),
    ("os", Kind::String, 4, 1.0, 5.0, 2, 1),
    ("network", Kind::String, 5, 1.0, 2.0, 2, 1),
    ("channel", Kind::String, 60, 1.0, 4.0, 5, 1),
    ("language", Kind::String, 28, 1.0, 3.0, 2, 1),
    ("gender", Kind::String, 2, 0.0, 3.0, 1, 1),
    ("interest", Kind::String, 2000, 0.7, 8.0, 8, 20),
    ("age", Kind::Integer, 52, 0.0, 4.0, 1, 1),
    ("app_version", Kind::Version, 60, 0.3, 2.0, 1, 1),
];

fn schema(shape: Shape) -> (Vec<Attribute>, Skewed) {
    let attribute = |name: &str, kind, count, skew, most_listed, most_per_request| Attribute {
        name: name.into(),
        kind,
        most_per_request,
        most_listed,
        count,
        values: Skewed::new(count, skew),
    };
    if let Shape::Wide(skew) = shape {
        let attributes = (0..1000).map(|number| attribute(&format!("trait{number}_"), Kind::String, 10, 1.0, 5, 1));
        return (attributes.collect(), Skewed::new(1000, f64::from(skew) / 100.0));
    }
    let attributes =
        USUAL.map(|(name, kind, count, skew, _, listed, given)| attribute(name, kind, count, skew, listed, given));
    (attributes.into(), Skewed::weighted(USUAL.iter().map(|usual| usual.4)))
}

impl Workload {
    pub(crate) fn new(shape: Shape, campaigns: usize, seed: u64) -> Workload {
        let ((attributes, popularity), slot_count) = (schema(shape), if shape == Shape::Serving { 20 } else { 1 });
        let (slots, rng) = (Skewed::new(slot_count, 1.0), StdRng::seed_from_u64(seed));
        let (expressions, catalog) = Default::default();
        let mut workload = Workload { shape, attributes, expressions, catalog, popularity, slots, rng };
        workload.expressions = (0..campaigns).map(|_| workload.expression()).collect();
        workload.catalog = workload.write_catalog(slot_count);
        workload
    }

    fn expression(&mut self) -> Expression {
        let rng = &mut self.rng;
        let alternatives = *[1, 1, 1, 2, 2, 3].choose(rng).expect("there are choices");
        let conjunction = |_| {
            let chosen = self.popularity.distinct(rng.random_range(3..=6), rng);
            let condition = |attribute: usize| {
                let known = &self.attributes[attribute];
                let (operator, values) = if known.kind != Kind::String {
                    (["<", "<=", ">", ">="][rng.random_range(0..4)], vec![rng.random_range(0..known.count)])
                } else {
                    let is_negated = !matches!(self.shape, Shape::Wide(_)) && rng.random_bool(0.15);
                    (if is_negated { "not in" } else { "in" }, known.values.some(known.most_listed, rng))
                };
                Condition { attribute, operator, values }
            };
            chosen.into_iter().map(condition).collect()
        };
        (0..alternatives).map(conjunction).collect()
    }

    /// Joins conditions with the `and`, `or` and parentheses that adshard and a-tree both read.
    pub(crate) fn render(
        &self,
        expression: &Expression,
        condition: impl Fn(&Attribute, &Condition) -> String,
    ) -> String {
        let conjunction = |conditions: &Vec<Condition>| {
            let each: Vec<_> =
                conditions.iter().map(|each| condition(&self.attributes[each.attribute], each)).collect();
            format!("({})", each.join(" and "))
        };
        expression.iter().map(conjunction).collect::<Vec<_>>().join(" or ")
    }

    fn write_catalog(&mut self, slot_count: usize) -> String {
        let prices = index::sample(&mut self.rng, 10_000_000, self.expressions.len());
        let campaign = |(number, price): (usize, usize)| {
            let targeting = self.render(&self.expressions[number], |attribute, Condition { operator, values, .. }| {
                let values = values.iter().map(|&value| attribute.text(value)).collect::<Vec<_>>().join(", ");
                let values = if attribute.kind == Kind::String { format!("[{values}]") } else { values };
                format!("{} {operator} {values}", attribute.name)
            });
            let slots: Vec<_> = self.slots.some(3, &mut self.rng).iter().map(|slot| format!("slot{slot}")).collect();
            let mut campaign = serde_json::json!({
                "id": format!("c{number}"),
                "advertiser": format!("advertiser{number}"),
                "slots": slots,
                "targeting": targeting,
                "price": { "cpm": format!("{}.{:03}", 1 + price / 1000, price % 1000) },
                "creatives": [{
                    "id": format!("cr{number}"),
                    "title": format!("Offer {number}: this week only"),
                    "image_url": format!("https://cdn.example.com/creative/{number}.jpg"),
                    "landing_url": format!("https://shop.example.com/offer/{number}"),
                }],
            });
            if self.shape == Shape::Serving {
                campaign["caps"] = serde_json::json!([{ "impressions": self.rng.random_range(2..=6), "per": "day" }]);
                campaign["budget"] = serde_json::json!({ "daily": "100000000" });
            }
            campaign.to_string()
        };
        let campaigns = prices.into_iter().enumerate().map(campaign).collect::<Vec<_>>().join(",\n");
        let declared = |known: &Attribute| (known.name.clone(), ["string", "integer", "version"][known.kind as usize]);
        let attributes = serde_json::Value::from_iter(self.attributes.iter().map(declared));
        let slot = |slot| serde_json::json!({ "id": format!("slot{slot}"), "max_ads": 5 });
        let slots = serde_json::Value::from_iter((0..slot_count).map(slot));
        format!("{{\"attributes\": {attributes},\n\"slots\": {slots},\n\"campaigns\": [\n{campaigns}]}}")
    }

    pub(crate) fn checked<T>(&self, then: impl FnOnce(Catalog<'_>) -> T) -> Result<T> {
        let checked = catalog::check(&self.catalog, Format::Json, Second(0), then);
        checked.value.with_context(|| format!("the catalog is refused: {:?}", checked.faults.first()))
    }

    pub(crate) fn facts(&mut self) -> Facts {
        let rng = &mut self.rng;
        let given = match self.shape {
            Shape::Wide(_) => self.popularity.distinct(20, rng),
            shape => {
                (0..self.attributes.len()).filter(|_| shape == Shape::Matching || !rng.random_bool(0.05)).collect()
            }
        };
        let values = |at: usize| (at, self.attributes[at].values.some(self.attributes[at].most_per_request, rng));
        given.into_iter().map(values).collect()
    }

    /// A request's JSON, without its opening brace.
    pub(crate) fn body(&mut self, facts: &Facts) -> String {
        let member = |(attribute, values): &(usize, Vec<usize>)| {
            let attribute = &self.attributes[*attribute];
            let quote = if attribute.kind == Kind::Integer { "" } else { "\"" };
            let values: Vec<_> =
                values.iter().map(|&value| format!("{quote}{}{quote}", attribute.text(value))).collect();
            let values =
                if attribute.most_per_request > 1 { format!("[{}]", values.join(", ")) } else { values.concat() };
            format!("\"{}\": {values}", attribute.name)
        };
        let (attributes, slot) =
            (facts.iter().map(member).collect::<Vec<_>>().join(", "), self.rng.sample(&self.slots.0));
        format!(r#""attributes": {{{attributes}}}, "slots": [{{"id": "slot{slot}", "count": 1}}]}}"#)
    }

    /// Only requests that some campaign matches, because an empty reply is fast.
    pub(crate) fn traffic(&mut self) -> Result<Traffic> {
        let (snapshot, mut decider) = (Snapshot::from(self.checked(compile)?), Decider::default());
        let mut bodies = Vec::new();
        while bodies.len() < BODIES {
            let facts = self.facts();
            let body = self.body(&facts);
            if !decider.matching(&snapshot, &ads::read_request(format!("{{{body}").as_bytes())?).0.is_empty() {
                bodies.push(body);
            }
        }
        let devices = (0..DEVICES).map(|_| device_id(&mut self.rng)).collect();
        Ok(Traffic { bodies, devices })
    }
}

pub(crate) fn device_id(rng: &mut StdRng) -> String {
    uuid(rng.random())
}
