//! What a request meets before it is decided: TLS, signatures, sealed fields, rate limits and shadows.

use std::process::Command;

use adshard_engine::signature::sign;
use adshard_storage::DataFolder;
use serde_json::{Value, json};

use crate::harness::{Folder, Server, ad_request, catalog, post, wait_for};

const SECRET: &str = "an-app-s-secret-0123456789";

fn with_slot(keys: &str, more: &str) -> Server {
    Folder::with_catalog(&(catalog(&[("sale", "")]).replace("max_ads: 3", keys) + more)).serve("--shards 2")
}

#[test]
fn tls_serves_http_2_and_takes_a_renewed_certificate() {
    let folder = Folder::with_catalog(&catalog(&[("sale", "")]));
    let renew = |folder: &Folder| {
        let made = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        folder.write("key.pem", made.signing_key.serialize_pem());
        folder.write("cert.pem", made.cert.pem());
    };
    renew(&folder);
    let server = folder.serve(
        "--shards 2 --tls-listen 127.0.0.1:0 --tls-cert cert.pem --tls-key key.pem --public-url https://localhost",
    );
    let port = DataFolder::at(server.folder.path("data")).read_addresses().unwrap().secure.unwrap().port();
    let curl = |version: &str| {
        let mut curl = Command::new("curl");
        curl.args([
            "-s",
            "--noproxy",
            "*",
            "-m",
            "30",
            version,
            "-w",
            " HTTP/%{http_version}",
            "-d",
            &ad_request("u1"),
            "--cacert",
        ]);
        String::from_utf8(
            curl.arg(server.folder.path("cert.pem"))
                .arg(format!("https://localhost:{port}/v1/ads"))
                .output()
                .unwrap()
                .stdout,
        )
        .unwrap()
    };
    for (option, version) in [("--http2", "HTTP/2"), ("--http1.1", "HTTP/1.1")] {
        let reply = curl(option);
        assert!(reply.contains("https://localhost/v1/impression") && reply.ends_with(version), "{reply}");
    }
    renew(&server.folder);
    wait_for(|| curl("--http2").contains("sale").then_some(()));
    server.run("upgrade");
    assert!(curl("--http2").contains("sale"));
}

#[test]
fn a_signed_request_works_once_and_a_rotated_secret_for_its_overlap() {
    let server = with_slot(&format!("signing_secret: {SECRET}"), "");
    let now = jiff::Timestamp::now().as_second();
    let send = |shard, secret: &str, time: i64, nonce: &str, body: &str| {
        let signature = sign(secret, &[format!("{time}.{nonce}.{}", body.replace("altered", "u1")).as_bytes()]);
        let header = format!("Host: test\r\nX-Adshard-Signature: t={time},n={nonce},v1={signature}");
        crate::harness::Connection::to(server.port(shard))
            .send(&post("/v1/ads", body).replace("Host: test", &header))
            .status
    };
    let (body, anonymous) = (&ad_request("u1"), r#"{"slots": [{"id": "top"}]}"#);
    assert_eq!(
        [
            server.connect().ask(body).status,
            send(0, "wrong", now, "a", body),
            send(0, SECRET, now - 400, "a", body),
            send(0, SECRET, now, "a", &ad_request("altered"))
        ],
        [401; 4]
    );
    for body in [body, anonymous] {
        assert_eq!([0, 0, 1].map(|shard| send(shard, SECRET, now, "a", body)), [200, 401, 401]);
    }
    for step in ["drain 0", "resume 0", "drain 1"] {
        server.run(&format!("shard {step}"));
        assert_eq!([body, anonymous].map(|body| send(0, SECRET, now, "a", body)), [401, 401]);
    }
    let name = server.api("GET /secrets", "").json()[0]["name"].as_str().unwrap().to_owned();
    let (second, third) = (SECRET.replace('0', "x"), SECRET.replace('0', "y"));
    server.api(&format!("PUT /secrets/{name}"), &second);
    assert_eq!([SECRET, &second].map(|secret| send(0, secret, now, "b", body)), [200, 200]);
    server.api(&format!("PUT /secrets/{name}?overlap=0"), &third);
    assert_eq!([SECRET, &second, &third].map(|secret| send(0, secret, now, "c", body)), [401, 401, 200]);
}

#[test]
fn a_sealed_device_is_the_same_user_as_an_open_one() {
    use aws_lc_rs::{aead, agreement, hkdf};
    let text = catalog(&[("sale", "caps: [{impressions: 1, per: day}]")]) + "device_secret: " + SECRET;
    let server = Folder::with_catalog(&text).serve("--shards 2");
    let theirs = base64_simd::URL_SAFE_NO_PAD.decode_to_vec(server.run("secret device-key").trim()).unwrap();
    let (ours, mut key, nonce) = (agreement::PrivateKey::generate(&agreement::X25519).unwrap(), [0; 32], [7; 12]);
    let public = ours.compute_public_key().unwrap();
    let derive = |shared: &[u8]| {
        hkdf::Salt::new(hkdf::HKDF_SHA256, public.as_ref())
            .extract(shared)
            .expand(&[b"adshard device v1"], hkdf::HKDF_SHA256)?
            .fill(&mut key)
    };
    agreement::agree(
        &ours,
        agreement::UnparsedPublicKey::new(&agreement::X25519, theirs),
        aws_lc_rs::error::Unspecified,
        derive,
    )
    .unwrap();
    let (key, mut sealed) =
        (aead::LessSafeKey::new(aead::UnboundKey::new(&aead::AES_256_GCM, &key).unwrap()), br#"{"id": "u1"}"#.to_vec());
    key.seal_in_place_append_tag(aead::Nonce::assume_unique_for_key(nonce), aead::Aad::empty(), &mut sealed).unwrap();
    let request = |sealed: &[u8]| json!({"sealed_device": base64_simd::URL_SAFE_NO_PAD.encode_to_string([public.as_ref(), &nonce, sealed].concat()), "slots": [{"id": "top"}]});
    assert_eq!([server.winners_of(request(&sealed)), server.winners("u1")], ["sale", ""]);
    sealed[3] ^= 1;
    assert_eq!(server.connect().ask(&request(&sealed).to_string()).status, 400);
}

#[test]
fn rate_limits_refuse_ads_and_never_events() {
    let server = with_slot("rate_limit: 40/min, device_rate_limit: 2/min", "");
    let mut visitor = server.connect();
    let ad = visitor.ad("first").unwrap();
    let mut admitted = |devices: Vec<String>| {
        let statuses = Vec::from_iter(devices.iter().map(|id| visitor.ask(&ad_request(id)).status));
        assert!(statuses.iter().all(|status| [200, 429].contains(status)), "{statuses:?}");
        statuses.iter().filter(|&&status| status == 200).count()
    };
    // A new minute may begin meanwhile.
    assert!((2..=4).contains(&admitted(vec!["u1".into(); 10])));
    assert!((33..=80).contains(&admitted((0..300).map(|nth| format!("d{nth}")).collect())));
    assert_eq!((visitor.get(&ad.impression_url).status, server.total("rate_limited") > 200), (204, true));
}

#[test]
fn a_slot_in_shadow_is_compared_and_neither_served_nor_counted() {
    let server = with_slot("shadow: 100%", "");
    for (device, theirs) in [("u1", "sale"), ("u2", "sale"), ("u3", "legacy")] {
        let reply = server
            .connect()
            .ask(&json!({"device": {"id": device}, "slots": [{"id": "top", "incumbent": theirs}]}).to_string());
        assert_eq!(reply.json()["slots"][0], json!({"id": "top", "ads": [], "shadow": true}));
    }
    wait_for(|| server.run("shadow").contains("top: 66.7% of 3 were the same").then_some(()));
    assert!(!server.run("report").contains("sale"));
}

#[test]
fn a_debug_device_s_request_has_a_trace_and_a_capture_names_no_one() {
    let server = with_slot("max_ads: 1", "debug_devices: [Tester]");
    let trace = |device| {
        let id = server.connect().ask(&ad_request(device)).json()["request_id"].clone();
        serde_json::from_str::<Value>(&server.run(&format!("request {}", id.as_str().unwrap()))).unwrap()["trace"]
            .take()
    };
    assert!(trace("u1").is_null() && trace("tester")["explanation"].to_string().contains("sale"));

    let request = json!({"device": {"id": "private", "ip": "203.0.113.7", "ids": {"oaid": "private"}}, "attributes": {"os": "ios"}, "slots": [{"id": "top"}]});
    let lines = std::thread::scope(|scope| {
        let capture = scope.spawn(|| server.run("capture --duration 1s"));
        wait_for(|| (server.winners_of(request.clone()), capture.is_finished().then_some(())).1);
        capture.join().unwrap()
    });
    assert!(lines.contains("ios") && !lines.contains("private") && !lines.contains("203."), "{lines}");
    server.folder.write("captured.jsonl", lines);
    assert_eq!(server.json("replay captured.jsonl")["fill_rate"], 1.0);
}

#[test]
fn among_many_connections_requests_in_pieces_and_large_replies_stay_whole() {
    let text = catalog(&[(
        "sale",
        &format!("creatives: {{id: a, landing_url: 'https://a.example/', html: {}}}", "x".repeat(60_000)),
    )]);
    let server = Folder::with_catalog(&text).serve("--shards 1");
    let mut all = Vec::from_iter((0..300).map(|_| server.connect()));
    let three = post("/v1/ads", &ad_request("u1")).repeat(3);
    for (cut, connection) in all.iter_mut().enumerate().rev() {
        let (first, rest) = three.split_at((three.len() / 3 + cut).min(three.len()));
        assert!(connection.send(first).body.len() > 60_000);
        connection.write(rest).unwrap();
        assert!((0..2).all(|_| connection.reply().body.len() > 60_000) && connection.ad("u1").is_some());
    }
    server.stop();
}

#[test]
fn a_signature_works_once_whatever_cookie_comes_with_it() {
    let (server, body) = (with_slot(&format!("signing_secret: {SECRET}"), ""), r#"{"slots": [{"id": "top"}]}"#);
    let time = jiff::Timestamp::now().as_second();
    let signature = sign(SECRET, &[format!("{time}.a.{body}").as_bytes()]);
    let send = |nth: u32| {
        let headers =
            format!("X-Adshard-Signature: t={time},n=a,v1={signature}\r\nCookie: adshard_id=f{nth:031x}\r\nHost:");
        server.connect().send(&post("/web/ads", body).replace("Host:", &headers)).status
    };
    assert_eq!([1, 2, 3, 4].map(send), [200, 401, 401, 401]);
}

#[test]
fn one_connection_may_use_all_of_a_rate_limit() {
    let server = with_slot("rate_limit: 30/min", "");
    let mut visitor = server.connect();
    assert!((0..30).all(|_| visitor.ask(r#"{"slots": [{"id": "top"}]}"#).status == 200));
}
