//! Finding all matches, and compiling, beside the a-tree crate. Both sides start from resolved values.

use std::hint::black_box;
use std::time::{Duration, Instant};

use a_tree::{ATree, AttributeDefinition, Event};
use adshard_engine::decision::Decider;
use adshard_engine::index::{Matcher, Scratch, Term};
use adshard_engine::snapshot::{Snapshot, compile};
use adshard_net::ads;
use anyhow::{Result, anyhow, ensure};

use crate::Settings;
use crate::process::Cpus;
use crate::results::{Figure, Results, Target, grouped, interleave, median};
use crate::workload::{Attribute, Condition, Facts, Kind, Shape, Workload};

/// Enough different requests that neither caches nor the branch predictor can learn them.
const REQUESTS: usize = 10_000;
const ROUND: Duration = Duration::from_secs(1);

const CASES: [(Shape, usize, Target, &str); 4] = [
    (Shape::Matching, 1000, Target::AtLeast(100.0), ""),
    (Shape::Matching, 100_000, Target::AtLeast(1500.0), ""),
    // This skew gives the same 2% of matches as the rows above.
    (Shape::Wide(180), 100_000, Target::AtLeast(650.0), ", 1,000 attributes"),
    (Shape::Wide(100), 100_000, Target::None, ", 1,000 attributes used more evenly"),
];

pub(crate) fn run(settings: Settings, results: &mut Results) -> Result<()> {
    Cpus::Server.run(|| {
        for (shape, campaigns, target, note) in CASES {
            if campaigns <= settings.max_campaigns {
                let mut workload = Workload::new(shape, campaigns, settings.seed);
                let is_compile_row = (shape, campaigns) == (Shape::Matching, 100_000);
                let tree =
                    if is_compile_row { compiling(&workload, settings, results)? } else { build_tree(&workload)?.0 };
                let work = format!("All matches, {} campaigns{note}", grouped(campaigns));
                results.add(matching(work, &mut workload, &tree, target, settings)?);
            }
        }
        Ok(())
    })
}

fn matching(
    work: String,
    workload: &mut Workload,
    tree: &ATree<u32>,
    target: Target,
    settings: Settings,
) -> Result<Figure> {
    let snapshot = Snapshot::from(workload.checked(compile)?);
    let (root, mut decider, mut scratch) = (snapshot.root(), Decider::default(), Scratch::default());
    let (mut terms, mut events) = (Vec::<Vec<Term>>::new(), Vec::new());
    for _ in 0..REQUESTS {
        let facts = workload.facts();
        decider.resolve(&snapshot, &ads::read_request(format!("{{{}", workload.body(&facts)).as_bytes())?);
        terms.push(decider.terms().to_vec());
        events.push(event(tree, &workload.attributes, &facts).map_err(|error| anyhow!("{error}"))?);
    }
    let mut ours =
        |request: usize, found: &mut Vec<u32>| root.matcher.matches(0, &terms[request], &mut scratch).append_to(found);
    let mut theirs = |request: usize, found: &mut Vec<u32>| {
        found.extend(tree.search(&events[request]).expect("the event is the tree's").matches().iter().copied());
    };

    let (began, mut checked, mut matches) = (Instant::now(), 0, 0);
    while checked < REQUESTS && began.elapsed() < ROUND * 3 {
        let (mut entries, mut expected) = (Vec::new(), Vec::new());
        ours(checked, &mut entries);
        theirs(checked, &mut expected);
        let mut found: Vec<u32> =
            entries.iter().map(|&at| root.campaigns[at as usize].id[1..].parse()).collect::<Result<_, _>>()?;
        found.sort_unstable();
        expected.sort_unstable();
        ensure!(found == expected, "the index and a-tree disagree on request {checked}");
        (checked, matches) = (checked + 1, matches + found.len());
    }

    let micros = interleave(settings.rounds, 2, |arm| {
        Ok(if arm == 0 { micros_each(&mut ours) } else { micros_each(&mut theirs) })
    })?;
    let [ours, theirs] = [0, 1].map(|arm| median(micros[arm].iter().copied()));
    Ok(Figure {
        work,
        ours: format!("{ours:.2} µs"),
        peer: format!("a-tree: {} µs", grouped(theirs as usize)),
        result: (theirs / ours, "×"),
        target,
        note: format!("{:.2}% match", 100.0 * matches as f64 / (checked * root.campaigns.len()) as f64),
    })
}

fn micros_each(search: &mut impl FnMut(usize, &mut Vec<u32>)) -> f64 {
    const BETWEEN_CLOCK_READS: usize = 32;
    let (began, mut done, mut found) = (Instant::now(), 0, Vec::new());
    while began.elapsed() < ROUND {
        for request in done..done + BETWEEN_CLOCK_READS {
            found.clear();
            search(request % REQUESTS, &mut found);
            black_box(&found);
        }
        done += BETWEEN_CLOCK_READS;
    }
    began.elapsed().as_secs_f64() * 1e6 / done as f64
}

/// Ours is from the catalog's text to the snapshot's bytes, every check included. a-tree is given expressions only.
fn compiling(workload: &Workload, settings: Settings, results: &mut Results) -> Result<ATree<u32>> {
    let campaigns = workload.expressions.len();
    let mut tree = None;
    let seconds = interleave(settings.rounds, 2, |arm| {
        if arm == 1 {
            return Ok(tree.insert(build_tree(workload)?).1);
        }
        let began = Instant::now();
        black_box(workload.checked(compile)?);
        Ok(began.elapsed().as_secs_f64())
    })?;
    let [ours, theirs] = [0, 1].map(|arm| median(seconds[arm].iter().copied()));
    results.add(Figure {
        work: format!("Compiling {} campaigns", grouped(campaigns)),
        ours: format!("{ours:.2} s"),
        peer: format!("a-tree: {theirs:.1} s"),
        result: (theirs / ours, "×"),
        target: Target::AtLeast(10.0),
        note: String::new(),
    });
    results.add(index_size(workload)?);
    tree.map(|(tree, _)| tree).ok_or_else(|| anyhow!("no round was run"))
}

fn index_size(workload: &Workload) -> Result<Figure> {
    let index = workload.checked(|catalog| {
        let expressions: Vec<_> = catalog.campaigns.iter().map(|campaign| &campaign.targeting).collect();
        let matcher =
            Matcher::build(&catalog.schema, &expressions, &[(0..expressions.len() as u32).collect()], u32::MAX, |_| {
                false
            });
        rkyv::to_bytes::<rkyv::rancor::Error>(&matcher).map(|bytes| bytes.len() as f64 / 1e6)
    })??;
    Ok(Figure {
        work: format!("The index of {} campaigns", grouped(workload.expressions.len())),
        ours: format!("{index:.1} MB"),
        peer: String::new(),
        result: (index, " MB"),
        target: Target::AtMost(40.0),
        note: format!("{:.0} MB with creatives and texts", workload.checked(compile)?.as_ref().len() as f64 / 1e6),
    })
}

/// The tree, and the seconds that it took to build.
fn build_tree(workload: &Workload) -> Result<(ATree<u32>, f64)> {
    let define = |attribute: &Attribute| match (attribute.kind, attribute.most_per_request) {
        (Kind::String, 1) => AttributeDefinition::string(&attribute.name),
        (Kind::String, _) => AttributeDefinition::string_list(&attribute.name),
        _ => AttributeDefinition::integer(&attribute.name),
    };
    let definitions: Vec<_> = workload.attributes.iter().map(define).collect();
    let texts: Vec<_> =
        workload.expressions.iter().map(|expression| workload.render(expression, tree_condition)).collect();
    let began = Instant::now();
    let mut tree = ATree::new(&definitions).map_err(|error| anyhow!("{error}"))?;
    for (text, number) in texts.iter().zip(0..) {
        tree.insert(&number, text).map_err(|error| anyhow!("{text}: {error}"))?;
    }
    Ok((tree, began.elapsed().as_secs_f64()))
}

fn tree_condition(attribute: &Attribute, Condition { operator, values, .. }: &Condition) -> String {
    if attribute.kind != Kind::String {
        return format!("{} {operator} {}", attribute.name, attribute.number(values[0]));
    }
    let operator = match (attribute.most_per_request, *operator) {
        (1, _) => operator,
        (_, "in") => "one of",
        _ => "none of",
    };
    format!("{} {operator} {:?}", attribute.name, values.iter().map(|&value| attribute.text(value)).collect::<Vec<_>>())
}

fn event(tree: &ATree<u32>, attributes: &[Attribute], facts: &Facts) -> Result<Event, a_tree::EventError> {
    let mut event = tree.make_event();
    for (attribute, values) in facts {
        let attribute = &attributes[*attribute];
        let texts: Vec<_> = values.iter().map(|&value| attribute.text(value)).collect();
        match (attribute.kind, attribute.most_per_request) {
            (Kind::String, 1) => event.with_string(&attribute.name, &texts[0]),
            (Kind::String, _) => {
                event.with_string_list(&attribute.name, &texts.iter().map(String::as_str).collect::<Vec<_>>())
            }
            _ => event.with_integer(&attribute.name, attribute.number(values[0])),
        }?;
    }
    event.build()
}
