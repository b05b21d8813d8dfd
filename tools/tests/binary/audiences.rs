//! Lists as an operator changes and combines them, and as campaigns target and exclude them.

use serde_json::json;

use crate::harness::{Folder, Server, catalog, wait_for};

pub(crate) const IN_AND_OUT: [(&str, &str); 2] =
    [("in", "targeting: 'audience in [buyers]'"), ("out", "targeting: 'audience not in [buyers]'")];
const IDFA: &str = "6D92078A-8246-4BA4-AE5B-76104861E7DC";

fn start(audiences: &str) -> Server {
    Folder::with_catalog(&format!("audiences: [{audiences}]\n{}", catalog(&IN_AND_OUT))).serve("--shards 2")
}

#[test]
fn a_list_beside_the_catalog_is_targeted_and_excluded_and_a_request_cannot_claim_it() {
    let folder =
        Folder::with_catalog(&format!("audiences: [{{id: Buyers, source: buyers.csv}}]\n{}", catalog(&IN_AND_OUT)));
    folder.fails("check catalog.yaml", 1, "catalog.yaml:1:34: error: audience `Buyers`: `source`: cannot open");
    folder.write("buyers.csv", "idfa,gaid\na,b\n");
    folder.fails("check catalog.yaml", 1, "could be in column `idfa`, `gaid`");
    folder.write("buyers.csv", "idfa\nAnn\n");
    folder.write("requests.jsonl", ["ann", "bo"].map(crate::harness::ad_request).join("\n"));
    assert_eq!(
        folder.lines("match --catalog catalog.yaml requests.jsonl"),
        [json!({"campaigns": ["in"]}), json!({"campaigns": ["out"]})]
    );

    let server = folder.serve("--shards 2");
    assert_eq!([" ANN", "bo", ""].map(|device| server.winners(device)), ["in", "out", "out"]);
    assert_eq!(server.winners_of(json!({"device": {"id": "bo"}, "attributes": {"audience": "buyers"}})), "out");
    let logged = wait_for(|| {
        server.folder.lines("decisions --data data").into_iter().find(|line| line["audiences"] == json!(["buyers"]))
    });
    let replayed = server
        .folder
        .json(&format!("explain --data data --campaign in --request-id {}", logged["request_id"].as_str().unwrap()));
    assert!(replayed["slots"][0]["campaigns"][0]["reason"].is_null());

    server.folder.write("buyers.csv", "bo");
    server.folder.run("publish catalog.yaml --data data");
    assert_eq!(["ann", "bo"].map(|device| server.winners(device)), ["out", "in"]);
}

#[test]
fn digests_of_either_letter_case_match_the_raw_id() {
    let server = start("{id: buyers, source: upload}");
    assert_eq!(server.winners(IDFA), "");
    for digest in [
        "0c2074fb86930fc4a2a7bb791240a7d3",
        "f2d1311ca5c1ecb214c19a26e9ddbad0",
        "31b806b4deec8c4cb1ffb18b9ab4ee1fa82a2b30e1f47902f04d03f5db023376",
        "2afcf919a0c1953d177fcb412ea65138b44b4a42dda7d322225811767c0c530c",
    ] {
        for written in [digest.to_owned(), digest.to_uppercase()] {
            server.import("buyers", &written);
            assert_eq!([IDFA, &IDFA.to_lowercase(), "other"].map(|device| server.winners(device)), ["in", "in", "out"]);
        }
    }
    assert_eq!(server.winners_of(json!({"device": {"id": "cookie", "ids": {"idfa": IDFA}}})), "in");
}

#[test]
fn single_changes_are_durable_and_stand_until_the_next_version() {
    let server = start("{id: buyers}");
    server.import("buyers", "a\nb");
    server.folder.run("audience add buyers c d --data data");
    server.folder.run("audience remove buyers A d --data data");
    server.folder.fails("audience add buyer c --data data", 1, "no audience `buyer`");
    let all = |server: &Server| ["a", "b", "c", "d"].map(|device| server.winners(device));
    assert_eq!(all(&server), ["out", "in", "in", "out"]);
    let server = server.crash().serve("--shards 3 --journal-retention 1ms");
    wait_for(|| server.folder.path("data/checkpoint.bin").exists().then_some(()));
    let server = server.crash().serve("--shards 1");
    assert_eq!(all(&server), ["out", "in", "in", "out"]);
    let as_further_id = |id| server.winners_of(json!({"device": {"id": "z", "ids": {"caid": ["y", id]}}}));
    assert_eq!(["a", "b", "c"].map(as_further_id), ["out", "in", "in"]);
    server.folder.run("audience add buyers e --data data");
    wait_for(|| (as_further_id("e") == "in").then_some(()));
    server.import("buyers", "a");
    assert_eq!(all(&server), ["in", "out", "out", "out"]);
    server.folder.run("audience delete buyers --data data");
    assert_eq!(all(&server), [""; 4]);
    server.folder.run("audience clear buyers --data data");
    assert_eq!(all(&server), ["out"; 4]);
}

#[test]
fn a_crash_during_an_import_leaves_one_version_whole() {
    let mut server = start("{id: buyers, source: upload}");
    server.import("buyers", "old");
    server.folder.write("two.csv", "idfa,gaid\n".to_owned() + &"a,b\n".repeat(4_000_000));
    server.folder.fails("audience import buyers two.csv --data data", 1, "could be in column");
    server.folder.write("big.txt", String::from_iter((0..400_000).map(|number| format!("device-{number}\n"))));
    let is_writing = |server: &Server| {
        let mut files = std::fs::read_dir(server.folder.path("data/audiences")).unwrap().flatten();
        files.any(|file| file.file_name().to_string_lossy().starts_with(".unfinished-1"))
    };
    let is_reading =
        |server: &Server| server.folder.json("audience list buyers --data data")["loading"]["stage"] == "reading";
    for moment in [&is_reading as &dyn Fn(&Server) -> bool, &is_writing] {
        let mut command = server.folder.command("audience import buyers big.txt --data data");
        let mut upload = crate::harness::Process(command.stderr(std::process::Stdio::null()).spawn().unwrap());
        wait_for(|| (moment(&server) || upload.0.try_wait().unwrap().is_some()).then_some(()));
        server = server.crash().serve("--shards 2");
        let found = ["old", "device-0", "device-399999"].map(|device| server.winners(device));
        assert!(
            found == ["out", "in", "in"] || found == ["in", "out", "out"] && !upload.exit_status().success(),
            "{found:?}"
        );
        assert_eq!(std::fs::read_dir(server.folder.path("data/audiences")).unwrap().count(), 2);
        server.import("buyers", "old");
    }
}

#[test]
fn lists_combine_with_their_single_changes_and_forms_that_differ_are_refused() {
    let server = start("{id: buyers}");
    server.import("x", "a\nb\nc\ngone");
    server.import("y", "b\nc\nd");
    server.import("hashed", "0c2074fb86930fc4a2a7bb791240a7d3");
    server.folder.run("audience remove x gone --data data");
    server.folder.run("audience add y e --data data");
    assert_eq!(
        server.folder.json("audience overlap x y --data data"),
        json!({"sizes": {"x": 3, "y": 4}, "in_all": 2, "in_any": 5})
    );
    for (command, expected) in [
        ("union x y", "a b c d e"),
        ("intersect x y", "b c"),
        ("subtract x y", "a"),
        ("union x hashed", &format!("a b c {IDFA}")),
    ] {
        server.folder.run(&format!("audience {command} --into buyers --data data"));
        let members =
            ["a", "b", "c", "d", "e", "gone", IDFA].into_iter().filter(|device| server.winners(device) == "in");
        assert_eq!(Vec::from_iter(members).join(" "), expected, "{command}");
    }
    server.folder.fails(
        "audience subtract x hashed --into buyers --data data",
        1,
        "`x` has raw IDs and `hashed` has MD5 IDs",
    );
    server.folder.run("audience add hashed z --data data");
    server.folder.fails("audience subtract x hashed --into buyers --data data", 1, "cannot be compared");
}

#[test]
fn lookalikes_have_the_tags_that_set_the_seed_apart() {
    let server = start("{id: buyers}");
    let row = |number: u32| format!("d{number},music|{}\n", ["golf", "chess", "tea", "cars"][number as usize % 4]);
    server.folder.write("profiles.csv", "device_id,interest\n".to_owned() + &String::from_iter((0..200).map(row)));
    server.import("seed", &String::from_iter((0..100).step_by(4).map(|number| format!("d{number}\n"))));
    server.folder.fails("audience lookalike seed --size 9 --into buyers --data data", 1, "import profiles");
    server.folder.run("audience import crm profiles.csv --profiles --data data");
    assert_eq!(server.folder.json("audience lookalike seed --size 99 --into buyers --data data")["import"]["ids"], 25);
    assert_eq!(["d0", "d100", "d196", "d101"].map(|device| server.winners(device)), ["out", "in", "in", "out"]);
}

#[test]
fn a_list_with_an_owner_and_what_is_made_from_it_serve_that_owner_alone() {
    let server = start("{id: buyers, owner: ACME}, {id: theirs, owner: rival}, {id: open}");
    server.folder.write("next.yaml", server.folder.read("catalog.yaml").replace("not in [buyers]", "not in [theirs]"));
    server.folder.fails("publish next.yaml --data data", 1, "audience `theirs` belongs to `rival`");
    server.folder.fails("audience union theirs open --into open --data data", 1, "belongs to it too");
    server.folder.fails("audience union theirs open --into buyers --data data", 1, "belongs to it too");
    server.folder.fails("audience overlap theirs buyers --data data", 1, "cannot be used with a list of `rival`");
    server.folder.run("audience union buyers open --into buyers --data data");
    server.folder.write("next.yaml", catalog(&[]));
    server.folder.run("publish next.yaml --data data");
    server.folder.fails("audience union buyers buyers --into copy --data data", 1, "belongs to it too");
}

#[test]
fn what_has_outlived_its_retention_is_deleted_and_exclusions_then_fail_safe() {
    let server = start("{id: buyers, source: upload, retention: 2s}");
    server.import("buyers", "a");
    server.folder.run("audience add buyers b --ttl 400d --data data");
    wait_for(|| ["a", "b"].iter().all(|device| server.winners(device).is_empty()).then_some(()));
    assert_eq!(server.folder.json("audience list buyers --data data")["state"], "withdrawn");
    assert_eq!(std::fs::read_dir(server.folder.path("data/audiences")).unwrap().count(), 1);
}
