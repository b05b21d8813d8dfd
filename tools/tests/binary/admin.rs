//! The admin port and its token.

use std::os::unix::fs::PermissionsExt;

use crate::harness::{Connection, Folder, Server, catalog, post};

#[test]
fn nothing_answers_without_the_token() {
    let server = Server::start(&[], "");
    let token = server.folder.read("data/admin.token");
    let status = |path, authorization: &str| {
        Connection::to(server.admin)
            .send(&format!("GET {path} HTTP/1.1\r\nAuthorization: {authorization}\r\n\r\n"))
            .status
    };
    for path in [
        "/api/v1/shards",
        "/api/v1/routing",
        "/api/v1/catalog",
        "/api/v1/explain",
        "/api/v1/report",
        "/api/v1/other",
        "/metrics",
    ] {
        for authorization in ["", "Bearer", "Bearer wrong", token.trim(), &format!("Bearer {}", &token[..20])] {
            assert_eq!(status(path, authorization), 401, "{path} {authorization}");
        }
    }
    assert_eq!(Connection::to(server.admin).send(&post("/api/v1/catalog", "slots: []")).status, 401);
    assert_eq!(status("/api/v1/shards", &format!("Bearer {}", token.trim())), 200);
}

#[test]
fn secrets_are_for_their_owner_alone_and_are_kept() {
    let server = Server::start(&[], "");
    let secrets = |server: &Server| ["data/admin.token", "data/keys.json"].map(|name| server.folder.read(name));
    for name in ["data", "data/admin.token", "data/keys.json"] {
        assert_eq!(server.folder.path(name).metadata().unwrap().permissions().mode() & 0o077, 0, "{name}");
    }
    let before = secrets(&server);
    assert!(!server.folder.read("log").contains(before[0].trim()));
    let server = server.crash().serve("");
    assert_eq!(secrets(&server), before);

    let folder = server.crash();
    folder.write("data/keys.json", "{");
    folder.fails("serve --data data --listen 127.0.0.1:0 --admin 127.0.0.1:0", 1, "keys.json is damaged");
    assert_eq!(folder.read("data/keys.json"), "{");
}

#[test]
fn commands_find_the_server_by_its_folder_or_by_its_address_and_token() {
    let server = Server::start(&[], "--shards 2");
    let by_address = format!("shard list --admin {}", server.admin);
    server.folder.fails(&by_address, 1, "set ADSHARD_TOKEN");
    let with_token = |token: &str| server.folder.command(&by_address).env("ADSHARD_TOKEN", token).output().unwrap();
    assert!(String::from_utf8_lossy(&with_token("wrong").stderr).contains("401"));
    assert_eq!(String::from_utf8_lossy(&with_token(&server.folder.read("data/admin.token")).stdout).lines().count(), 3);
    server.crash().fails("shard list --data data", 1, "no server is running on data");
}

#[test]
fn a_folder_with_someone_elses_files_is_left_alone() {
    let folder = Folder::with_catalog(&catalog(&[]));
    folder.write("server.json", "mine");
    folder.fails("serve --catalog catalog.yaml --data .", 1, "server.json would be overwritten");
    assert_eq!(folder.read("server.json"), "mine");
}
