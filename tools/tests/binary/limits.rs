//! What a client cannot make the server do.

use std::io::Read;
use std::time::Duration;

use crate::harness::{Connection, Server, ad_request, post, wait_for};

fn is_closed(connection: &mut Connection) -> bool {
    connection
        .0
        .read_to_end(&mut Vec::new())
        .map_or_else(|error| error.kind() == std::io::ErrorKind::ConnectionReset, |_| true)
}

#[test]
fn an_oversized_body_gets_413_however_it_is_sent() {
    let server = Server::start(&[("sale", "")], "");
    let padded = |bytes: usize| ad_request("a") + &" ".repeat(bytes - ad_request("a").len());
    assert_eq!(server.connect().ask(&padded(65_536)).status, 200);
    assert_eq!(server.connect().ask(&padded(65_537)).status, 413);
    // The client is still sending when the answer is made, and must get it all the same.
    assert!(server.connect().ask(&padded(8 << 20)).json()["error"].as_str().unwrap().contains("65536 bytes"));
    let chunks = format!("400\r\n{}\r\n", " ".repeat(0x400)).repeat(65);
    let chunked = format!("POST /v1/ads HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n{chunks}0\r\n\r\n");
    assert_eq!(server.connect().send(&chunked).status, 413);
}

#[test]
fn oversized_or_broken_headers_are_refused() {
    let server = Server::start(&[], "");
    let status = |headers: String| server.connect().send(&format!("GET /ready HTTP/1.1\r\n{headers}\r\n")).status;
    assert_eq!(status(format!("Cookie: {}\r\n", "a".repeat(30_000))), 200);
    assert_eq!(status(format!("Cookie: {}\r\n", "a".repeat(1_000_000))), 431);
    assert_eq!(status("A: b\r\n".repeat(101)), 431);
    assert_eq!(status("no colon\r\n".into()), 400);
}

#[test]
fn connections_past_the_limit_get_503_until_one_closes() {
    let server = Server::start(&[], "--shards 1 --max-connections 3");
    let mut open = [(); 3].map(|()| server.connect());
    assert!(open.iter_mut().all(|connection| connection.get("/ready").status == 200));
    let reply = server.connect().get("/ready");
    assert_eq!((reply.status, reply.json()["error"].as_str()), (503, Some("too many connections")));
    assert_eq!(server.total("connections_refused"), 1);
    drop(open);
    wait_for(|| (server.connect().get("/ready").status == 200).then_some(()));
}

#[test]
fn silent_and_dribbling_connections_are_closed() {
    for io in ["auto", "epoll"] {
        let server = Server::start(&[], &format!("--idle-timeout 1s --request-timeout 500ms --io {io}"));
        let (mut silent, mut answered, mut dribbling) = (server.connect(), server.connect(), server.connect());
        answered.get("/ready");
        dribbling.write("GET /ready HTTP/1.1\r\nA: ").unwrap();
        wait_for(|| dribbling.write("a").err());
        assert!(is_closed(&mut silent) && is_closed(&mut answered));
        assert_eq!([server.total("connections"), server.total("connections_timed_out")], [0, 3]);
    }
}

#[test]
fn a_client_that_stops_reading_is_held_back_and_then_dropped() {
    for io in ["auto", "epoll"] {
        let server =
            Server::start(&[("sale", "")], &format!("--shards 1 --idle-timeout 2s --request-timeout 2s --io {io}"));
        let (mut deaf, batch) = (server.connect(), post("/v1/ads", &ad_request("a")).repeat(1000));
        deaf.0.get_ref().set_write_timeout(Some(Duration::from_secs(1))).unwrap();
        deaf.ad("a");
        let before = server.resident_kib();
        // Replies to all of these would take 500 MB.
        assert!((0..1000).any(|_| deaf.write(&batch).is_err()), "the server kept reading");
        assert!(server.connect().ad("b").is_some());
        assert!(server.resident_kib() < before + 16 * 1024);
        wait_for(|| (server.total("connections") == 0).then_some(()));
        assert!(server.total("requests") < 100_000);
    }
}
