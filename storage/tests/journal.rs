//! The journal, and the reports and checkpoints that are fed from it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use adshard_engine::budget::TrafficShape;
use adshard_engine::device::UserKey;
use adshard_engine::event::{AdId, Entry, Epoch, Event, EventKind, Metric, PackedLabels};
use adshard_engine::partition::{Partition, ShardId};
use adshard_engine::time::{Calendar, Day, Moment, SECONDS_PER_DAY, Second};
use adshard_storage::journal::{Batch, Journal, Position, Writer};
use adshard_storage::reports::{Dimension, Group, Reports, Selection, Value};
use adshard_storage::{Archive, DataFolder, History, encode};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tempfile::TempDir;

fn commit(writer: &mut Writer, entries: &[u8], closes: bool) {
    writer.commit(&mut Batch { entries: entries.into(), closes, begins: None }).unwrap();
}

fn event(at: Moment, labels: &[u8], user: Option<UserKey>) -> Entry<'_> {
    Entry::Event(Event {
        ad: AdId { partition: Partition::new(0).unwrap(), epoch: Epoch(1), serial: at.second.0.into() },
        kind: EventKind::Impression,
        at,
        labels: PackedLabels(labels),
        price: u64::MAX,
        is_billed: true,
        expires: Second::NEVER,
        held_until: Second(0),
        user,
        caps: &[],
        window_seconds: 0,
        notice: "",
    })
}

fn folder() -> (TempDir, DataFolder, Writer) {
    let directory = tempfile::tempdir().unwrap();
    let folder = DataFolder::at(directory.path());
    Journal::of(&folder).recover().unwrap();
    let writer = Journal::of(&folder).writer((Epoch(1), ShardId(0)));
    (directory, folder, writer)
}

fn impression(zone: &str, time: &str) -> Vec<u8> {
    let at = Calendar::named(zone).unwrap().moment(time.parse::<jiff::Timestamp>().unwrap().into());
    let mut batch = Vec::new();
    encode(&event(at, b"a\nb\nc\nd", None), &mut batch);
    batch
}

fn entries(journal: &Journal) -> Result<usize, String> {
    let mut count = 0;
    let read = journal.recover().and_then(|()| journal.read_closed(journal.list()?[0])?.for_each(|_, _| count += 1));
    read.map(|()| count).map_err(|error| error.to_string())
}

#[test]
fn only_the_last_frame_can_be_torn_and_any_other_damage_is_an_error() {
    let (directory, folder, mut writer) = folder();
    let (journal, batch) = (Journal::of(&folder), impression("UTC", "2027-01-01T00:00Z"));
    (0..2).for_each(|_| commit(&mut writer, &batch, false));
    let path = directory.path().join("journal/0000000001-0000-00000000.journal");
    let open = std::fs::read(&path).unwrap();
    commit(&mut writer, &[], true);
    let (closed, last_frame) = (std::fs::read(&path).unwrap(), open.len() - 16 - batch.len());
    let after = |bytes: &[u8]| std::fs::write(&path, bytes).map(|()| entries(&journal)).unwrap();

    for at in 0..open.len() {
        let flipped = |bytes: &[u8]| [&bytes[..at], &[bytes[at] ^ 4], &bytes[at + 1..]].concat();
        assert!(after(&flipped(&closed)).is_err(), "byte {at}");
        assert_eq!(after(&flipped(&open)).ok(), (at >= last_frame).then_some(1), "byte {at}");
        if at >= last_frame {
            assert_eq!(
                [after(&open[..at]), after(&[&open[..at], &[0; 4096]].concat())].map(|count| count.unwrap() >= 1),
                [true; 2]
            );
        }
    }
    assert_eq!([after(&open), after(&closed)], [Ok(2), Ok(2)]);
}

#[test]
fn a_missing_segment_is_an_error() {
    let (_directory, folder, mut writer) = folder();
    (0..3).for_each(|_| commit(&mut writer, &impression("UTC", "2027-01-01T00:00Z"), true));
    let journal = Journal::of(&folder);
    journal.remove(journal.list().unwrap()[1]).unwrap();
    assert!(journal.after(&Position::default()).unwrap_err().to_string().contains("00000001.journal is missing"));
    assert!(History::load(&folder).is_err());
}

/// Local starts as hours since 1970, each with its impressions.
fn report(folder: &DataFolder, by: Dimension) -> Vec<(u32, u128)> {
    let row = |Group { values, totals, .. }| {
        assert_eq!(totals.get(Metric::Spend), u128::from(u64::MAX) * totals.get(Metric::Impressions));
        match values[..] {
            [Value::Day(Day(day))] => (u32::from(day) * 24, totals.get(Metric::Impressions)),
            [Value::Hour(start)] => (start.local_seconds() / 3600, totals.get(Metric::Impressions)),
            _ => panic!("{values:?}"),
        }
    };
    Reports::open(folder).unwrap().groups(&Selection::by(&[by])).unwrap().into_iter().map(row).collect()
}

#[test]
fn reports_follow_the_local_clock_and_take_each_segment_once() {
    let (_directory, folder, mut writer) = folder();
    let hour = |local: &str| format!("{local}Z").parse::<jiff::Timestamp>().unwrap().as_second() as u32 / 3600;
    commit(&mut writer, &impression("America/Sao_Paulo", "2027-01-07T01:00Z"), true);
    // This day has 25 hours, of which two are called 02:00.
    for time in ["00:00+02:00", "02:30+02:00", "02:30+01:00", "23:59+01:00"] {
        commit(&mut writer, &impression("Europe/Vienna", &format!("2027-10-31T{time}")), false);
    }
    let check = || {
        assert_eq!(report(&folder, Dimension::Day), [(hour("2027-01-06T00:00"), 1), (hour("2027-10-31T00:00"), 4)]);
        let hours = ["2027-01-06T22", "2027-10-31T00", "2027-10-31T02", "2027-10-31T02", "2027-10-31T23"];
        assert_eq!(report(&folder, Dimension::Hour), hours.map(|start| (hour(&format!("{start}:00")), 1)));
    };
    let (retention, journal) = (Duration::from_hours(72), Journal::of(&folder));
    let tend =
        |later| Archive::open(&folder, retention).unwrap().tend(&Calendar::UTC, SystemTime::now() + later).unwrap();
    for (later, segments) in [(Duration::ZERO, 2), (retention / 2, 2), (retention * 2, 1)] {
        tend(later);
        check();
        assert_eq!(journal.list().unwrap().len(), segments);
    }
    commit(&mut writer, &[], true);
    tend(retention * 2);
    check();
    assert!(journal.list().unwrap().is_empty());
}

#[test]
fn roll_ups_agree_with_adding_up_every_event_however_they_are_grouped_and_filtered() {
    use Dimension::{Advertiser, Campaign, Country, Creative, Deal, Dsp, Os, Placement, Region, Slot};
    const LABELS: [Dimension; 10] = [Campaign, Advertiser, Creative, Slot, Dsp, Placement, Deal, Os, Country, Region];
    let ((_directory, folder, mut writer), mut rng) = (folder(), StdRng::seed_from_u64(1));
    let (mut archive, mut events) = (Archive::open(&folder, Duration::ZERO).unwrap(), Vec::new());
    for segment in 0..25 {
        let mut batch = Vec::new();
        for _ in 0..rng.random_range(1..200) {
            let at = Moment::utc(Second(20_000 * SECONDS_PER_DAY + rng.random_range(0..50) * 3600));
            let (labels, user) = (LABELS.map(|_| ["x", "y"][rng.random_range(0..2)]), rng.random::<u8>());
            let packed = format!("{}\t{}", labels[..7].join("\n"), labels[7..].join("\n"));
            encode(&event(at, packed.as_bytes(), Some(UserKey([user; 12]))), &mut batch);
            events.push((at, labels, user));
        }
        // The last stays in the journal alone.
        commit(&mut writer, &batch, segment < 24);
        archive.tend(&Calendar::UTC, SystemTime::now()).unwrap();
    }
    for _ in 0..100 {
        let all = LABELS.into_iter().chain([Dimension::Day, Dimension::Hour]);
        let by = all.filter(|_| rng.random_ratio(1, 4)).collect();
        let only =
            LABELS.into_iter().filter(|_| rng.random_ratio(1, 8)).map(|dimension| (dimension, "x".into())).collect();
        let selection =
            Selection { by, only, days: Day(rng.random_range(20_000..20_002))..=Day(rng.random_range(20_001..20_003)) };
        let mut expected = BTreeMap::<_, (u128, BTreeSet<u8>)>::new();
        for (at, labels, user) in events.iter().filter(|(at, ..)| selection.days.contains(&at.day())) {
            let value = |&dimension: &Dimension| match dimension {
                Dimension::Day => Value::Day(at.day()),
                Dimension::Hour => Value::Hour(*at),
                _ => Value::Label(labels[LABELS.iter().position(|&known| known == dimension).unwrap()].into()),
            };
            if selection
                .only
                .iter()
                .all(|&(dimension, _)| labels[LABELS.iter().position(|&known| known == dimension).unwrap()] == "x")
            {
                let (impressions, users) = expected.entry(Vec::from_iter(selection.by.iter().map(value))).or_default();
                *impressions += 1;
                users.insert(*user);
            }
        }
        let groups = Reports::open(&folder).unwrap().groups(&selection).unwrap();
        let found = groups.into_iter().map(|group| (group.values, group.totals.get(Metric::Impressions), group.reach));
        let expected =
            expected.into_iter().map(|(values, (impressions, users))| (values, impressions, users.len() as u64));
        assert_eq!(Vec::from_iter(found), Vec::from_iter(expected));
    }
}

#[test]
fn the_shape_of_a_day_is_learned_from_the_requests_of_past_days() {
    let ((_directory, folder, mut writer), mut batch) = (folder(), Vec::new());
    let requests = |hour: u32| if hour < 24 { u64::from(hour + 1) * 100 } else { 1_000_000 };
    for hour in 0..30 {
        let at =
            Moment { second: Second(20_000 * SECONDS_PER_DAY + hour * 3600 + 3 * 3600), offset_seconds: -3 * 3600 };
        let labels = PackedLabels(b"\n\n\ns\t");
        encode(&Entry::Tally { at, labels, metric: Metric::Filled, count: requests(hour) }, &mut batch);
    }
    commit(&mut writer, &batch, true);
    let (learned, expected) = (TrafficShape::default(), TrafficShape::default());
    Archive::open(&folder, Duration::ZERO).unwrap().teach(&learned, Day(20_001)).unwrap();
    expected.learn(&[std::array::from_fn(|hour| requests(hour as u32))]);
    assert_eq!(format!("{learned:?}"), format!("{expected:?}"));
    assert_ne!(format!("{learned:?}"), format!("{:?}", TrafficShape::default()));
}

#[test]
fn a_checkpoint_that_fails_keeps_the_journal_and_is_tried_again_later() {
    let (directory, folder, mut writer) = folder();
    commit(&mut writer, &impression("UTC", "2027-01-01T00:00Z"), true);
    let (mut archive, obstacle) =
        (Archive::open(&folder, Duration::ZERO).unwrap(), directory.path().join(".unfinished-checkpoint.bin"));
    let mut tend = |minutes| {
        let outcome = archive.tend(&Calendar::UTC, SystemTime::now() + Duration::from_mins(minutes));
        (outcome.is_ok(), Journal::of(&folder).list().unwrap().len())
    };
    std::fs::create_dir(&obstacle).unwrap();
    assert_eq!(tend(0), (false, 1));
    std::fs::remove_dir(&obstacle).unwrap();
    assert_eq!([tend(1), tend(11)], [(true, 1), (true, 0)]);
}
