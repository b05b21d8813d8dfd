//! Crashes, restarts and failing disks.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::process::{Pid, Resource, Rlimit, Signal, prlimit};
use serde_json::json;

use crate::harness::{Ad, Connection, Folder, LANDING, Server, ad_request, catalog, get, post, refuse, wait_for};

const START: &str = "serve --data data --listen 127.0.0.1:0 --admin 127.0.0.1:0";

fn show(server: &Server, device: &str) -> Option<Ad> {
    let mut connection = server.connect();
    connection.ad(device).inspect(|ad| assert_eq!(connection.get(&ad.impression_url).status, 204))
}

#[test]
fn caps_repeats_and_spend_survive_a_crash_with_any_shard_count_from_the_journal_and_from_a_checkpoint() {
    let mut server =
        Server::start(&[("sale", "caps: {impressions: 1, per: lifetime}, goal: {impressions: 25}")], "--shards 2");
    let ads: Vec<_> = (0..20).map(|number| show(&server, &format!("d{number}")).unwrap()).collect();
    for options in ["--shards 3", "--shards 1 --journal-retention 1ms", "--shards 4"] {
        server = server.crash().serve(options);
        wait_for(|| (!options.contains("retention") || server.folder.segments().is_empty()).then_some(()));
        assert!((0..20).all(|number| show(&server, &format!("d{number}")).is_none()));
        assert!(ads.iter().all(|ad| server.connect().get(&ad.impression_url).status == 204));
        assert_eq!(server.total("impressions"), 0);
    }
    assert_eq!((20..40).filter_map(|number| show(&server, &format!("d{number}"))).count(), 5);
    assert_eq!(server.folder.report(&["served", "impressions", "spend"]), json!([[25, 25, "0.105"]]));
}

#[test]
fn a_stop_keeps_holds_and_a_crash_frees_them() {
    let campaigns =
        [("capped", "price: {cpm: 9}, caps: {impressions: 2, per: lifetime}"), ("small", "goal: {impressions: 2}")];
    let mut server = Server::start(&campaigns, "--shards 2");
    let winners =
        |server: &Server| (0..5).filter_map(|_| server.connect().ad("a")).map(|ad| ad.campaign).collect::<Vec<_>>();
    let first = [(); 3].map(|()| server.connect().ad("a").unwrap());
    for shards in [3, 1] {
        server = server.stop().serve(&format!("--shards {shards}"));
    }
    // These take the place of their holds, and so leave one ad of the goal.
    assert_eq!([&first[0], &first[2]].map(|ad| server.connect().get(&ad.impression_url).status), [204, 204]);
    assert_eq!(winners(&server), ["small"]);
    assert_eq!(winners(&server.crash().serve("")), ["small"]);
}

/// Clients retry until acknowledged, while the server is killed again and again. `ADSHARD_KILLS` sets how often.
#[test]
fn killing_the_server_under_load_loses_and_doubles_nothing() {
    let kills = std::env::var("ADSHARD_KILLS").map_or(6, |kills| kills.parse().unwrap());
    let campaigns = [("limited", "price: {cpm: 10}, budget: {total: 1.5}"), ("open", "price: {cpm: 1}")];
    let mut folder = Folder::with_catalog(&catalog(&campaigns));
    let (unanswered, answered, count) =
        (Mutex::new(Vec::<Ad>::new()), Mutex::new(Vec::<Ad>::new()), AtomicUsize::new(0));
    let client = |mut connection: Connection| -> Option<()> {
        loop {
            let mut call = |request: &str| connection.write(request).ok().and_then(|()| connection.try_reply());
            let retry = unanswered.lock().unwrap().pop();
            let ask = post("/v1/ads", &ad_request(&rand::random::<u16>().to_string()));
            let ad = retry.or_else(|| serde_json::from_value(call(&ask)?.json()["slots"][0]["ads"][0].clone()).ok())?;
            let Some(reply) = call(&get(&ad.impression_url)) else {
                unanswered.lock().unwrap().push(ad);
                return None;
            };
            assert_eq!(reply.status, 204);
            answered.lock().unwrap().push(ad);
            count.fetch_add(1, Ordering::Relaxed);
        }
    };
    for round in 0..kills {
        let server =
            folder.serve(&format!("--shards {} --journal-retention {}", 1 + round % 3, ["1h", "1ms"][round % 2]));
        let enough = count.load(Ordering::Relaxed) + rand::random_range(50..300);
        std::thread::scope(|scope| {
            for connection in [(); 8].map(|()| server.connect()) {
                scope.spawn(|| client(connection));
            }
            wait_for(|| (count.load(Ordering::Relaxed) > enough).then_some(()));
            server.process.signal(Signal::KILL);
        });
        folder = server.crash();
    }

    let server = folder.serve("--shards 2");
    let (mut connection, mut ads) = (server.connect(), answered.into_inner().unwrap());
    assert!(ads.iter().all(|ad| connection.get(&ad.impression_url).status == 204));
    assert_eq!(server.total("impressions"), 0, "an acknowledged impression was lost");
    ads.extend(
        unanswered
            .into_inner()
            .unwrap()
            .into_iter()
            .inspect(|ad| assert_eq!(connection.get(&ad.impression_url).status, 204)),
    );
    let [limited, open] = ["limited", "open"].map(|id| ads.iter().filter(|ad| ad.campaign == id).count());
    let report = server.folder.report(&["impressions", "unbilled_impressions", "spend"]);
    assert_eq!(report[0], json!([limited, limited - 150, "1.50"]));
    assert_eq!([&report[1][0], &report[1][1]], [open, 0]);
}

#[test]
fn a_torn_tail_is_cut_and_damage_elsewhere_stops_the_start() {
    let server = Server::start(&[("sale", "")], "--shards 1");
    let ads = ["a", "b", "c"].map(|device| show(&server, device).unwrap());
    let folder = server.crash();
    let name = folder.segments().remove(0);
    let whole = std::fs::read(folder.path(&name)).unwrap();

    let mut damaged = whole.clone();
    damaged[40] ^= 1;
    folder.write(&name, damaged);
    for command in [START, "report --data data"] {
        folder.fails(command, 1, &format!("{name} is damaged: it cannot be read from byte 16"));
    }

    folder.write(&name, &whole[..whole.len() - 1]);
    let server = folder.serve("");
    assert!(server.folder.read("log").contains("that a crash tore"));
    assert_eq!(server.folder.report(&["impressions"]), json!([[2]]));
    ads.iter().for_each(|ad| drop(server.connect().get(&ad.impression_url)));
    assert_eq!(server.folder.report(&["impressions"]), json!([[3]]));
}

#[test]
fn a_damaged_checkpoint_stops_the_start() {
    let server = Server::start(&[("sale", "caps: {min_gap: 1h}")], "");
    show(&server, "a");
    let server = server.stop().serve("--journal-retention 1ms");
    wait_for(|| server.folder.segments().is_empty().then_some(()));
    let folder = server.crash();
    let whole = std::fs::read(folder.path("data/checkpoint.bin")).unwrap();
    for at in [3, 5000, whole.len() - 100, whole.len() - 10] {
        let mut damaged = whole.clone();
        damaged[at] ^= 1;
        folder.write("data/checkpoint.bin", damaged);
        folder.fails(START, 1, "checkpoint.bin is damaged");
    }
}

#[test]
fn a_full_disk_refuses_events_and_paid_ads_until_it_clears() {
    let server = Server::start(&[("paid", ""), ("free", "tier: house, price: {cpm: 0}")], "--shards 1");
    let limit_files =
        |current| prlimit(Some(Pid::from_child(&server.process.0)), Resource::Fsize, Rlimit { current, maximum: None });
    let mut connection = server.connect();
    let [first, second, third] = ["a", "b", "c"].map(|device| connection.ad(device).unwrap());
    assert_eq!(connection.get(&first.impression_url).status, 204);
    // The next frame is written in part.
    limit_files(Some(server.folder.path(&server.folder.segments()[0]).metadata().unwrap().len() + 20)).unwrap();

    assert_eq!([&second, &second, &third].map(|ad| connection.get(&ad.impression_url).status), [503; 3]);
    assert_eq!(connection.get(&first.click_url).header("location"), Some(LANDING));
    assert_eq!(connection.ad("d").unwrap().campaign, "free");
    assert_eq!(server.shards()[0]["journal_failing"], true);

    limit_files(None).unwrap();
    wait_for(|| (connection.get(&second.impression_url).status == 204).then_some(()));
    assert_eq!(connection.get(&third.impression_url).status, 204);
    assert_eq!(connection.ad("d").unwrap().campaign, "paid");
    assert_eq!(
        server.crash().serve("").folder.report(&["campaign", "impressions", "clicks"]),
        json!([["free", 0, 0], ["paid", 3, 0]])
    );
}

#[test]
fn nothing_is_acknowledged_without_a_sync() {
    let folder = Folder::with_catalog(&catalog(&[("sale", "")]));
    let mut command = folder.serve_command("--shards 2");
    refuse(&mut command, libc::SYS_fdatasync, libc::EIO);
    let server = folder.serve_with(command);
    let ad = server.connect().ad("a").unwrap();
    assert_eq!([0, 1].map(|shard| Connection::to(server.port(shard)).get(&ad.impression_url).status), [503, 503]);
    assert!(server.folder.read("log").contains("the journal cannot be written"));
}

#[test]
fn a_lost_segment_checkpoint_or_report_database_stops_the_start_and_a_flipped_amount_stops_the_report() {
    let server = Server::start(&[("sale", "price: {cpm: 1000}")], "--shards 1");
    show(&server, "a");
    let without = |folder: &Folder, name: &str| {
        std::fs::rename(folder.path(name), folder.path("aside")).unwrap();
        folder.fails(START, 1, "so spend would be wrong");
        std::fs::rename(folder.path("aside"), folder.path(name)).unwrap();
    };
    let folder = server.stop();
    without(&folder, &folder.segments()[0]);
    let server = folder.serve("--journal-retention 1ms");
    wait_for(|| server.folder.segments().is_empty().then_some(()));
    let folder = server.stop();
    // The last connection to close leaves the database in one file.
    assert_eq!(folder.report(&["spend"]), json!([["1.00"]]));
    ["data/checkpoint.bin", "data/reports.db"].into_iter().for_each(|name| without(&folder, name));
    assert!(
        String::from_utf8(folder.command("events --data data").output().unwrap().stderr).unwrap().contains("deleted")
    );

    let (mut bytes, one) = (std::fs::read(folder.path("data/reports.db")).unwrap(), [0x80, 0x94, 0xeb, 0xdc, 0x03]);
    let amounts: Vec<_> = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(&one)).collect();
    amounts.into_iter().for_each(|at| bytes[at + 4] ^= 4);
    folder.write("data/reports.db", bytes);
    folder.fails("report --data data", 1, "reports.db is damaged");
}
