//! `check`, `match`, `explain` and `demo`.

use std::path::Path;
use std::process::Command;

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Connection, Folder, Process, Server, ad_request, catalog, wait_for};

#[test]
fn check_exits_1_for_errors_0_for_warnings_and_2_for_wrong_usage() {
    let folder = Folder::with_catalog(&catalog(&[("old", "end: 2020-01-01")]));
    folder.fails("check catalog.yaml", 0, "catalog.yaml:4:3: warning: campaign `old` can never serve");
    folder.write("bad.yaml", catalog(&[("x", "targeting: contry = at")]));
    folder.fails("check bad.yaml", 1, "unknown attribute `contry`; did you mean `country`?");
    folder.fails("serve --catalog bad.yaml --listen 127.0.0.1:0 --admin 127.0.0.1:0", 1, "bad.yaml has 1 error");
    folder.fails("check absent.yaml", 1, "cannot open absent.yaml");
    folder.fails("check", 2, "<CATALOG>");
    folder.fails("serve --user-memory 4", 2, "with its unit");
    folder.fails("serve --listen 127.0.0.1:9079 --shards 1", 1, "give --admin another");
    folder.write("array.json", "[\n{}\n]");
    folder.fails("match --catalog catalog.yaml array.json", 1, "one request on each line");
    folder.fails("serve --shards 0", 2, "--shards");
}

#[test]
fn files_are_read_as_windows_saves_them_and_never_misread() {
    let (text, requests) = (catalog(&[("größe", "")]).replace('\n', "\r\n"), ad_request("a") + "\r\n\r\n");
    let utf16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let utf8 = |text: &str| format!("\u{feff}{text}").into_bytes();
    let folder = Folder::with_catalog("");
    for encode in [&utf16 as &dyn Fn(&str) -> Vec<u8>, &utf8] {
        folder.write("catalog.yaml", encode(&text));
        folder.write("requests.jsonl", encode(&requests));
        assert_eq!(folder.run("match --catalog catalog.yaml requests.jsonl"), "{\"campaigns\": [\"größe\"]}\n");
    }
    folder.write("catalog.yaml", text.chars().map(|character| character as u8).collect::<Vec<_>>());
    folder.fails("check catalog.yaml", 1, "line 4 is not UTF-8");
}

#[test]
fn match_looks_only_at_slots_and_targeting_and_keeps_its_lines_in_step() {
    let folder =
        Folder::with_catalog(&catalog(&[("z", "end: 2020-01-01"), ("a", "targeting: os = ios, price: {cpm: 0}")]));
    let ios = r#"{"attributes": {"os": "ios"}, "slots": [{"id": "top"}, {"id": "top"}]}"#;
    folder.write("requests.jsonl", [ios, "{", r#"{"slots": [{"id": "other"}]}"#].join("\n"));
    let output = folder.command("match --catalog catalog.yaml requests.jsonl").output().unwrap();
    let lines: Vec<_> = str::from_utf8(&output.stdout).unwrap().lines().collect();
    assert_eq!(
        [lines[0], &lines[1][..9], lines[2]],
        [r#"{"campaigns": ["a", "z"]}"#, r#"{"error":"#, r#"{"campaigns": []}"#]
    );
    folder.fails("match --catalog catalog.yaml requests.jsonl", 1, "requests.jsonl:2: error");
}

#[test]
#[ignore = "needs python3 and ../shared/workload.py"]
fn match_agrees_with_the_reference_workload() {
    let (folder, script) =
        (Folder::with_catalog(""), Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/workload.py"));
    for options in ["--campaigns 1000 --capped", "--campaigns 5000 --slots 1 --missing 0.3 --seed 2"] {
        let mut python = Command::new("python3");
        python
            .arg(&script)
            .arg(folder.path(""))
            .args("--requests 200 --devices 10".split(' ').chain(options.split(' ')));
        assert!(python.status().unwrap().success());
        assert_eq!(folder.run("match --catalog catalog.json requests.jsonl"), folder.read("answers.jsonl"));
    }
}

#[test]
fn explain_sees_the_live_users_caps_or_else_a_file_at_a_given_time() {
    let server = Server::start(&[("sale", "caps: {impressions: 1, per: lifetime}, end: 2099-01-01")], "--shards 2");
    let reason = |options: &str| {
        server.folder.json(&format!("explain {} {options}", ad_request("A")))["slots"][0]["campaigns"][0]["reason"]
            .take()
    };
    assert_eq!(reason("--data data"), json!(null));
    assert!(server.connect().ad("a").is_some());
    assert_eq!(reason("--data data --campaign sale"), "frequency_cap");
    assert_eq!(reason("--catalog catalog.yaml"), json!(null));
    assert_eq!(reason("--catalog catalog.yaml --at 2099-01-02T00:00Z"), "ended");
    server.folder.write("request.json", ad_request("a"));
    assert!(
        server
            .folder
            .run("explain request.json --data data")
            .contains("sale      frequency_cap  the campaign cap of 1")
    );
    server.folder.fails("explain request.json --data data --campaign sal", 1, "did you mean `sale`?");
}

#[test]
fn the_demo_serves_traffic_and_its_suggestions_work() {
    let folder = Folder::with_catalog("");
    let mut command = folder.command("demo --listen 127.0.0.1:0 --admin 127.0.0.1:0");
    let mut demo = Process(command.stdout(std::fs::File::create(folder.path("tour")).unwrap()).spawn().unwrap());
    let tour = wait_for(|| Some(folder.read("tour")).filter(|tour| tour.ends_with(".\n") && tour.contains("Ctrl-C")));
    let commands: Vec<_> = tour.lines().filter_map(|line| shlex::split(line.strip_prefix("  ")?)).collect();
    let (page, curl, data, commands) = (&commands[1][0], &commands[2], &commands[3][3], &commands[2..]);

    let mut connection = Connection::to(curl[1].split('/').nth(2).unwrap().parse().unwrap());
    assert!(page.ends_with('/') && connection.get("/").body.contains("data-adshard-slot"));
    let has_sale = [(); 4].map(|()| connection.ask(&curl[3]).body.contains("winter_sale"));
    assert_eq!(has_sale, [true, true, true, false]);
    wait_for(|| {
        folder.json(&format!("shard list --data {data}"))[0]["impressions"].as_u64().filter(|&count| count > 0)
    });
    for words in &commands[1..] {
        let output = Command::new(&words[0])
            .args(words[1..].iter().map(|word| if word == "5s" { "100ms" } else { word }))
            .output();
        assert!(output.as_ref().unwrap().status.success(), "{words:?}: {output:?}");
    }
    demo.signal(Signal::INT);
    assert!(demo.exit_status().success() && !Path::new(data).exists());
}
