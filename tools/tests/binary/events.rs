//! Impression and click URLs.

use crate::harness::{Connection, Folder, LANDING, Server, catalog, wait_for};

#[test]
fn an_impression_counts_once_on_any_port() {
    let server = Server::start(&[("sale", "caps: {impressions: 2, per: lifetime}")], "--shards 2");
    let ad = server.connect().ad("a").unwrap();
    for port in [server.port(0), server.port(1), server.shared] {
        assert_eq!(Connection::to(port).get(&ad.impression_url).status, 204);
    }
    assert_eq!([server.total("impressions"), server.total("repeated_events")], [1, 2]);
    assert!(server.connect().ad("a").is_some());
    assert!(server.connect().ad("a").is_none());
}

#[test]
fn a_click_redirects_with_added_parameters_and_not_with_an_altered_token() {
    let server = Server::start(&[("sale", "caps: {clicks: 1, per: lifetime}")], "--shards 2");
    let mut connection = server.connect();
    let ad = connection.ad("a").unwrap();
    let (address, token) = ad.click_url.split_once("token=").unwrap();
    let altered = format!("{}{}{}", &token[..40], if &token[40..41] == "A" { "B" } else { "A" }, &token[41..]);
    for url in [
        format!("{address}token={altered}"),
        format!("{}A", ad.click_url),
        address.into(),
        ad.impression_url.replace("impression", "click"),
    ] {
        let reply = connection.get(&url);
        assert_eq!((reply.status, reply.header("location")), (400, None), "{url}");
    }
    assert!(connection.ad("a").is_some());

    for url in [format!("{}&x=1", ad.click_url), format!("{}?x=1", ad.click_url), format!("{address}x=1&token={token}")]
    {
        let reply = connection.get(&url);
        assert_eq!((reply.status, reply.header("location")), (302, Some(LANDING)), "{url}");
        assert_eq!(reply.header("cache-control"), Some("no-store"));
    }
    assert_eq!(server.total("clicks"), 1);
    assert!(connection.ad("a").is_none());
}

#[test]
fn urls_outlive_a_crash_a_new_shard_count_and_their_campaign() {
    let server = Server::start(&[("sale", "")], "--shards 1");
    let old = server.connect().ad("a").unwrap();
    let folder = server.crash();
    folder.write("catalog.yaml", catalog(&[("other", "")]));
    let server = folder.serve("--shards 3");
    let mut connection = server.connect();
    // It has the same serial as the old ad, in a new epoch.
    let new = connection.ad("a").unwrap();
    assert_eq!(connection.get(&old.click_url).header("location"), Some(LANDING));
    assert_eq!([old, new].map(|ad| connection.get(&ad.impression_url).status), [204, 204]);
    assert_eq!(server.total("impressions"), 2);
}

#[test]
fn another_servers_url_is_refused() {
    let [ours, theirs] = [(); 2].map(|()| Server::start(&[("sale", "")], "--shards 1"));
    assert_eq!(ours.connect().get(&theirs.connect().ad("a").unwrap().impression_url).status, 400);
}

#[test]
fn an_expired_click_still_arrives_and_counts_nothing() {
    let server = Folder::with_catalog(&(catalog(&[("sale", "")]) + "token_lifetime: 1s")).serve("");
    let mut connection = server.connect();
    let ad = connection.ad("a").unwrap();
    wait_for(|| (connection.get(&ad.impression_url).status == 410).then_some(()));
    assert_eq!(connection.get(&ad.click_url).header("location"), Some(LANDING));
    assert_eq!(server.total("clicks"), 0);
}

#[test]
fn urls_begin_with_the_public_url_and_redirects_are_ascii() {
    let creative = "creatives: {id: a, landing_url: 'https://bücher.example/a b'}";
    let server = Server::start(&[("sale", creative)], "--public-url https://ads.example.com/x/");
    let ad = server.connect().ad("a").unwrap();
    assert!(ad.click_url.starts_with("https://ads.example.com/x/v1/click/"), "{ad:?}");
    assert_eq!(server.connect().get(&ad.click_url).header("location"), Some("https://xn--bcher-kva.example/a%20b"));
}

#[test]
fn urls_outlive_a_rotation_of_keys_and_not_the_revoking_of_theirs() {
    let server = Server::start(&[("sale", "")], "--shards 2");
    let [kept, revoked] = ["a", "b"].map(|device| server.connect().ad(device).unwrap());
    server.folder.fails("keys revoke 1 --data data", 1, "rotate first");
    assert_eq!(server.folder.run("keys rotate --data data").lines().count(), 3);
    let new = server.connect().ad("c").unwrap();
    let server = server.crash().serve("--shards 3");
    assert_eq!(server.connect().get(&kept.impression_url).status, 204);
    server.folder.run("keys revoke 1 --data data");
    assert_eq!([revoked, new].map(|ad| server.connect().get(&ad.impression_url).status), [400, 204]);
}
