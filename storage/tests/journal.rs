//! The journal, and the reports and checkpoints that are fed from it.

use std::time::{Duration, SystemTime};

use adshard_engine::event::{AdId, Entry, Epoch, Event, EventKind, Labels, PackedLabels};
use adshard_engine::partition::{Partition, ShardId};
use adshard_engine::time::{Calendar, Day, Second};
use adshard_storage::journal::{Journal, Position, Writer, encode};
use adshard_storage::reports::{Grain, Reports};
use adshard_storage::{Archive, DataFolder, History};
use tempfile::TempDir;

fn folder() -> (TempDir, DataFolder, Writer) {
    let directory = tempfile::tempdir().unwrap();
    let folder = DataFolder::at(directory.path());
    Journal::of(&folder).recover().unwrap();
    let writer = Journal::of(&folder).writer((Epoch(1), ShardId(0)));
    (directory, folder, writer)
}

fn impression(zone: &str, time: &str) -> Vec<u8> {
    let at = Calendar::named(zone).unwrap().moment(time.parse::<jiff::Timestamp>().unwrap().into());
    let ad = AdId { partition: Partition::new(0).unwrap(), epoch: Epoch(1), serial: at.second.0.into() };
    let labels = PackedLabels(b"a\nb\nc\nd");
    let (kind, expires, held_until) = (EventKind::Impression, Second::NEVER, Second(0));
    let event = Event { ad, kind, at, labels, price: u64::MAX, is_billed: true, expires, held_until, counted: None };
    let mut batch = Vec::new();
    encode(&Entry::Event(event), &mut batch);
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
    (0..2).for_each(|_| writer.append(&batch).unwrap());
    let path = directory.path().join("journal/0000000001-0000-00000000.journal");
    let open = std::fs::read(&path).unwrap();
    writer.close().unwrap();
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
    (0..3).for_each(|_| writer.append(&impression("UTC", "2027-01-01T00:00Z")).and(writer.close()).unwrap());
    let journal = Journal::of(&folder);
    journal.remove(journal.list().unwrap()[1]).unwrap();
    assert!(
        journal
            .after(&Position::default())
            .unwrap_err()
            .to_string()
            .contains("00000001.journal is damaged: it is missing")
    );
    assert!(History::load(&folder).is_err());
}

/// Local starts as hours since 1970, each with its impressions.
fn report(folder: &DataFolder, grain: Grain) -> Vec<(u32, u64)> {
    let mut spans = std::collections::BTreeMap::<_, u64>::new();
    let visit = |span: adshard_storage::reports::Span, _: Labels<'_>, totals: adshard_storage::reports::Totals| {
        assert_eq!(totals.spend.nanos(), u128::from(u64::MAX) * u128::from(totals.impressions));
        *spans.entry((span.local_start / 3600, -span.offset_seconds)).or_default() += totals.impressions;
    };
    Reports::open(folder).unwrap().for_each(grain, Day(0)..=Day(u16::MAX), visit).unwrap();
    spans.into_iter().map(|((hour, _), impressions)| (hour, impressions)).collect()
}

#[test]
fn reports_follow_the_local_clock_and_take_each_segment_once() {
    let (_directory, folder, mut writer) = folder();
    let hour = |local: &str| format!("{local}Z").parse::<jiff::Timestamp>().unwrap().as_second() as u32 / 3600;
    writer.append(&impression("America/Sao_Paulo", "2027-01-07T01:00Z")).and(writer.close()).unwrap();
    // This day has 25 hours, of which two are called 02:00.
    for time in ["00:00+02:00", "02:30+02:00", "02:30+01:00", "23:59+01:00"] {
        writer.append(&impression("Europe/Vienna", &format!("2027-10-31T{time}"))).unwrap();
    }
    let check = || {
        assert_eq!(report(&folder, Grain::Day), [(hour("2027-01-06T00:00"), 1), (hour("2027-10-31T00:00"), 4)]);
        let hours = ["2027-01-06T22", "2027-10-31T00", "2027-10-31T02", "2027-10-31T02", "2027-10-31T23"];
        assert_eq!(report(&folder, Grain::Hour), hours.map(|start| (hour(&format!("{start}:00")), 1)));
    };
    let (retention, journal) = (Duration::from_hours(72), Journal::of(&folder));
    let tend =
        |later| Archive::open(&folder, retention).unwrap().tend(&Calendar::UTC, SystemTime::now() + later).unwrap();
    for (later, segments) in [(Duration::ZERO, 2), (retention / 2, 2), (retention * 2, 1)] {
        tend(later);
        check();
        assert_eq!(journal.list().unwrap().len(), segments);
    }
    writer.close().unwrap();
    tend(retention * 2);
    check();
    assert!(journal.list().unwrap().is_empty());
}
