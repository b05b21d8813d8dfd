//! What whole pages, traffic rules and rich creatives cost, each against a plain decision.

use std::path::Path;

use anyhow::{Context, Result};
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, index};
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::serving::{compare, cpu_figure, extra_cost, small_workload};
use crate::Settings;
use crate::process::Cpus;
use crate::results::{Figure, Results, Target, grouped, interleave, median};
use crate::server::Server;
use crate::workload::{Shape, Traffic, Workload};
use crate::wrk::Wrk;

const PAGE_SLOTS: usize = 12;
const ADVERTISERS: usize = 200;
const RULES: usize = 4096;

fn each<'c>(catalog: &'c mut Value, key: &str) -> Result<impl Iterator<Item = (usize, &'c mut Value)>> {
    Ok(catalog[key].as_array_mut().context("a workload has it")?.iter_mut().enumerate())
}

/// Advertisers and products are few, so that the rules turn ads away.
fn with_page_rules(plain: &str) -> Result<String> {
    let mut catalog: Value = serde_json::from_str(plain)?;
    for (at, campaign) in each(&mut catalog, "campaigns")? {
        (campaign["advertiser"], campaign["product"]) =
            (json!(format!("a{}", at % ADVERTISERS)), json!(format!("p{}", at % 499)));
    }
    each(&mut catalog, "slots")?.for_each(|(at, slot)| slot["priority"] = json!(at * 7 % 5));
    let rivals = |first| json!({ "id": format!("rivals{first}"), "competitors": Vec::from_iter((first..first + 4).map(|at| format!("a{at}"))) });
    let unique = json!({ "id": "unique", "unique": ["advertiser", "product", "title"] });
    catalog["page_rules"] = (0..ADVERTISERS).step_by(4).map(rivals).chain([unique]).collect();
    Ok(catalog.to_string())
}

fn of_pages(traffic: &Traffic, rng: &mut StdRng) -> Result<Traffic> {
    let page = |body: &String| {
        let slots = index::sample(rng, 20, PAGE_SLOTS).into_iter().map(|slot| json!({ "id": format!("slot{slot}") }));
        Ok(format!(
            r#"{}"slots": {}}}"#,
            body.rsplit_once(r#""slots""#).context("it has slots")?.0,
            Value::from_iter(slots)
        ))
    };
    Ok(Traffic { bodies: traffic.bodies.iter().map(page).collect::<Result<_>>()?, devices: traffic.devices.clone() })
}

pub(crate) fn pages(settings: Settings, results: &mut Results) -> Result<()> {
    for campaigns in [10_000, 100_000].into_iter().filter(|&campaigns| campaigns <= settings.max_campaigns) {
        let mut workload = Workload::new(Shape::Serving, campaigns, settings.seed);
        let traffic = workload.traffic()?;
        let pages = of_pages(&traffic, &mut StdRng::seed_from_u64(settings.seed))?;
        let arm = |catalog: &str, traffic| {
            anyhow::Ok((Server::start(catalog, Cpus::Server, 1)?, Wrk::new(traffic, 1, Cpus::Load, settings.seconds)?))
        };
        let (page, single) = (arm(&with_page_rules(&workload.catalog)?, &pages)?, arm(&workload.catalog, &traffic)?);
        let measure = |(server, wrk): &(Server, Wrk)| wrk.measure(&server.process, &server.shard_ports()?);
        let costs = compare(settings, &[&|| measure(&page), &|| measure(&single)])?;
        let filled = page.0.ask(&["report", "--by", "day", "--columns", "fill_rate"])?[0]["fill_rate"].as_f64();
        let note =
            format!("{:.1}% of slots filled, {:.0} bytes a reply", filled.unwrap_or(0.0) * 100.0, costs[0].reply_bytes);
        let work = format!("A page of {PAGE_SLOTS} slots with page rules, {} campaigns", grouped(campaigns));
        results.add(cpu_figure(work, costs[0], ("one slot", costs[1]), Target::AtMost(4.0), note));
    }
    Ok(())
}

/// Each is for some cities, and most also for channels, a range of versions or an OS. Half have hours.
fn publishers_rule(workload: &Workload, rng: &mut StdRng) -> Value {
    let mut values = |name: &str, of: usize, most: usize| {
        let (known, count) = (workload.attributes.iter().find(|it| it.name == name), rng.random_range(1..=most));
        Vec::from_iter(index::sample(rng, of, count).into_iter().flat_map(|at| known.map(|it| it.text(at)))).join(", ")
    };
    let conditions = [
        (format!("city in [{}]", values("city", 3000, 30)), 1.0),
        (format!("channel in [{}]", values("channel", 60, 8)), 0.7),
        (format!("app_version >= {}", values("app_version", 60, 1)), 0.6),
        (format!("os = {}", values("os", 4, 1)), 0.4),
    ];
    let targeting =
        Vec::from_iter(conditions.into_iter().filter(|it| rng.random_bool(it.1)).map(|it| it.0)).join(" and ");
    let hours =
        rng.random_bool(0.5).then(|| json!({ "from": rng.random_range(0..12), "to": rng.random_range(12..24) }));
    json!({ "targeting": targeting, "dayparts": hours })
}

/// All rules are for all slots, which is the most work. None blocks everything, since an empty reply is fast.
pub(crate) fn rules(settings: Settings, results: &mut Results) -> Result<()> {
    let ((plain, traffic), rng) = (small_workload(settings)?, &mut StdRng::seed_from_u64(settings.seed));
    let other = Workload::new(Shape::Serving, RULES, settings.seed + 1);
    let as_campaigns: Value = serde_json::from_str(&other.catalog)?;
    let (without, wrk) =
        (Server::start(&plain, Cpus::Server, 1)?, Wrk::new(&traffic, 1, Cpus::Load, settings.seconds)?);
    for (how, target) in [("", Target::AtMost(0.5)), (" that are targeted as campaigns are", Target::None)] {
        let mut catalog: Value = serde_json::from_str(&plain)?;
        let rule = |at: usize| {
            let targeted = json!({ "targeting": as_campaigns["campaigns"][at]["targeting"] });
            let mut rule = if how.is_empty() { publishers_rule(&other, rng) } else { targeted };
            let advertiser = format!("advertiser{}", rng.random_range(0..1000));
            let blocks = [
                json!({ "advertisers": advertiser }),
                json!({ "kinds": "download" }),
                json!({ "categories": "pharma" }),
            ];
            (rule["id"], rule["priority"], rule["block"]) =
                (json!(format!("rule{at}")), json!(at % 100), json!(blocks.choose(rng)));
            rule
        };
        catalog["rules"] = (0..RULES).map(rule).collect();
        let with = Server::start(&catalog.to_string(), Cpus::Server, 1)?;
        let work = format!("A decision under {} traffic rules{how}", grouped(RULES));
        results.add(Figure { work, target, ..extra_cost(settings, &wrk, [&with, &without])? });
    }
    Ok(())
}

pub(crate) fn variants(settings: Settings, results: &mut Results) -> Result<()> {
    let (plain, traffic) = small_workload(settings)?;
    let (without, wrk) =
        (Server::start(&plain, Cpus::Server, 1)?, Wrk::new(&traffic, 1, Cpus::Load, settings.seconds)?);
    let tag = r#"<script src="https://ad.example/tag.js?n=${CACHEBUSTER}&city=${ATTRIBUTE.city}&click=${CLICK_URL_ESC}"></script>"#;
    let steps = Value::from_iter((0..8).map(|step| json!({ "product": format!("p{step}") })));
    let cases = [
        (
            "a tag with macros, and trackers",
            json!({}),
            json!({}),
            json!({ "html": tag, "trackers": { "impression": "https://t.example/?n=${CACHEBUSTER}" } }),
        ),
        ("feedback", json!({ "feedback": true }), json!({}), json!({})),
        (
            "a rotation of 8 products",
            json!({ "rotations": { "id": "r", "days": 3, "clicks": 1, "steps": steps } }),
            json!({}),
            json!({}),
        ),
        (
            "styles and interactions",
            json!({ "styles": [{ "id": "a", "format": "video" }, { "id": "b", "format": "native", "ratio": "16:9" }], "interaction": { "close_after": 0, "shake": true } }),
            json!({ "styles": ["a", "b"] }),
            json!({ "size": "1280x700" }),
        ),
    ];
    for (what, top, of_slots, of_creatives) in cases {
        let add = |to: &mut Value, keys: &Value| {
            keys.as_object().into_iter().flatten().for_each(|(key, it)| to[key] = it.clone())
        };
        let mut catalog: Value = serde_json::from_str(&plain)?;
        add(&mut catalog, &top);
        each(&mut catalog, "slots")?.for_each(|(_, slot)| add(slot, &of_slots));
        for (at, campaign) in each(&mut catalog, "campaigns")? {
            campaign["product"] = json!(format!("p{}", at % 16));
            add(&mut campaign["creatives"][0], &of_creatives);
        }
        let with = Server::start(&catalog.to_string(), Cpus::Server, 1)?;
        results
            .add(Figure { work: format!("A decision with {what}"), ..extra_cost(settings, &wrk, [&with, &without])? });
    }
    let (encoded, ports) =
        (Wrk::new(&traffic, 1, Cpus::Load, settings.seconds)?.in_protobuf(&traffic)?, without.shard_ports()?);
    let costs =
        compare(settings, &[&|| encoded.measure(&without.process, &ports), &|| wrk.measure(&without.process, &ports)])?;
    results.add(cpu_figure(
        "A decision in protobuf".into(),
        costs[0],
        ("JSON", costs[1]),
        Target::None,
        without.fill_note()?,
    ));
    Ok(())
}

/// Against another build, on a catalog that both can serve.
pub(crate) fn baseline(settings: Settings, binary: Option<&Path>, results: &mut Results) -> Result<()> {
    let Some(binary) = binary else {
        eprintln!("skipped: `baseline` needs --baseline");
        return Ok(());
    };
    let (catalog, traffic) = small_workload(settings)?;
    let wrk = Wrk::new(&traffic, 1, Cpus::Load, settings.seconds)?;
    // Where a process's memory happens to lie moves its cost by a few percent, so each round has new ones.
    let (mut costs, mut note) = ([Vec::new(), Vec::new()], String::new());
    for _ in 0..settings.rounds * 2 {
        let servers =
            [Server::start(&catalog, Cpus::Server, 1)?, Server::start_of(binary, &catalog, Cpus::Server, 1, &[])?];
        let measure = |arm: usize| Ok(wrk.measure(&servers[arm].process, &servers[arm].shard_ports()?)?.cpu_micros);
        costs.iter_mut().zip(interleave(3, 2, measure)?).for_each(|(all, round)| all.extend(round));
        note = servers[0].fill_note()?;
    }
    results.add(Figure {
        work: "A decision, 1,000 campaigns".into(),
        ours: format!("{:.2} µs", median(costs[0].iter().copied())),
        peer: format!("the baseline: {:.2} µs", median(costs[1].iter().copied())),
        result: (median(costs[0].iter().zip(&costs[1]).map(|(ours, theirs)| ours / theirs)), "×"),
        target: Target::AtMost(1.0),
        note,
    });
    Ok(())
}
