//! Changing the catalog, live and across restarts.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::harness::{Connection, Server, catalog};

fn winner(server: &Server) -> String {
    server.connect().ad("a").unwrap().campaign
}

fn publish(server: &Server, file: &str, campaign: &str) -> String {
    server.folder.write(file, catalog(&[(campaign, "")]));
    server.folder.run(&format!("publish {file} --data data"))
}

#[test]
fn publishing_under_load_fails_no_request_and_returns_when_every_shard_has_switched() {
    let (server, is_done) = (Server::start(&[("v1", "")], "--shards 2"), AtomicBool::new(false));
    let load = |client: usize| {
        let (mut connection, mut newest) = (server.connect(), 1);
        while !is_done.load(Ordering::Relaxed) {
            let version: u32 = connection.ad(&format!("d{client}")).unwrap().campaign[1..].parse().unwrap();
            assert!(version >= std::mem::replace(&mut newest, version));
        }
        newest
    };
    let publish_all = || {
        for version in 2..=25 {
            assert!(
                publish(&server, "next.yaml", &format!("v{version}")).contains(&format!("version {version} is live"))
            );
            for shard in [0, 1] {
                assert_eq!(Connection::to(server.port(shard)).ad("").unwrap().campaign, format!("v{version}"));
            }
        }
    };
    std::thread::scope(|scope| {
        let clients = [0, 1, 2, 3].map(|client| scope.spawn(move || load(client)));
        let published = scope.spawn(publish_all).join();
        is_done.store(true, Ordering::Relaxed);
        assert!(published.is_ok() && clients.into_iter().all(|client| client.join().unwrap() > 1));
    });

    // Beyond the last 20, texts are kept while they fit in 1 GiB.
    let text = |version| server.folder.path(&format!("data/versions/{version}.yaml"));
    std::fs::File::options().write(true).open(text(4)).unwrap().set_len(1 << 30).unwrap();
    publish(&server, "next.yaml", "v26");
    assert_eq!([3, 4, 5].map(|version| text(version).exists()), [false, false, true]);
}

#[test]
fn a_bad_catalog_leaves_the_old_one_serving() {
    let server = Server::start(&[("old", "")], "");
    server.folder.write("bad.yaml", catalog(&[("new", "targeting: contry = at")]));
    server.folder.fails("publish bad.yaml --data data", 1, "bad.yaml:4:");
    assert_eq!(winner(&server), "old");
    assert_eq!(winner(&server.crash().serve("")), "old");
}

#[test]
fn caps_carry_over_to_a_new_version() {
    let capped = ("capped", "price: {cpm: 9}, caps: {impressions: 1, per: lifetime}");
    let server = Server::start(&[capped], "");
    assert_eq!(winner(&server), "capped");
    server.folder.write("next.yaml", catalog(&[("added", ""), capped]));
    server.folder.run("publish next.yaml --data data");
    assert_eq!(winner(&server), "added");
}

#[test]
fn a_restart_keeps_what_was_published_until_the_file_changes_and_says_so() {
    let server = Server::start(&[("file", "")], "");
    publish(&server, "next.yaml", "published");
    let server = server.crash().serve("");
    assert_eq!(winner(&server), "published");
    assert!(server.folder.read("log").contains("catalog.yaml is unchanged, so version 2"));

    let folder = server.crash();
    folder.write("catalog.yaml", catalog(&[("edited", "")]));
    let server = folder.serve("");
    assert_eq!(winner(&server), "edited");
    assert!(server.folder.read("log").contains("replaces published version 2; `adshard version export 2`"));
    assert_eq!(server.folder.read("data/versions/2.yaml"), catalog(&[("published", "")]));
}

#[test]
fn a_file_that_was_published_and_then_reverted_is_imported_again() {
    let server = Server::start(&[("first", "")], "");
    publish(&server, "catalog.yaml", "second");
    let folder = server.crash();
    folder.write("catalog.yaml", catalog(&[("first", "")]));
    assert_eq!(winner(&folder.serve("")), "first");
}

#[test]
fn a_damaged_snapshot_is_refused_and_compiled_again() {
    let folder = Server::start(&[("sale", "")], "").crash();
    let mut bytes = std::fs::read(folder.path("data/snapshot.bin")).unwrap();
    let title = bytes.windows(4).position(|window| window == b"Sale").unwrap();
    bytes[title] = b'M';
    folder.write("data/snapshot.bin", bytes);
    let server = folder.serve("");
    assert!(server.folder.read("log").contains("snapshot.bin is damaged"));
    assert!(server.connect().ask(&crate::harness::ad_request("a")).body.contains("\"Sale\""));
    assert!(std::fs::read_to_string(format!("/proc/{}/maps", server.process.0.id())).unwrap().contains("snapshot.bin"));
}
