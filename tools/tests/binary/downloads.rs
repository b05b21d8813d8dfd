//! Lists from URLs, served by a web server of the test's own.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};

use crate::audiences::IN_AND_OUT;
use crate::harness::{Folder, PATIENCE, Server, catalog, tls_server, wait_for};

fn head(socket: impl Read) -> String {
    let lines = BufReader::new(socket).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    Vec::from_iter(lines).join("\n").to_lowercase()
}

fn response(status: &str, headers: &str, body: &str) -> String {
    format!("HTTP/1.1 {status}\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len())
}

/// Returns its URL.
fn listen(mut serve: impl FnMut(TcpStream) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/list?secret=hunter2", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().flatten().for_each(&mut serve));
    url
}

/// `answer` is given each request's head, in lower case.
fn web_server(mut answer: impl FnMut(&str) -> String + Send + 'static) -> String {
    listen(move |mut socket| drop(socket.write_all(answer(&head(socket.try_clone().unwrap())).as_bytes())))
}

/// The test answers each connection when it likes.
fn stalled_server() -> (String, Receiver<TcpStream>) {
    let (sender, sockets) = channel();
    (listen(move |socket| drop((head(&socket), sender.send(socket)))), sockets)
}

fn with_source(url: &str, more: &str) -> String {
    format!("audiences: [{{id: buyers, source: '{url}', {more}}}]\n{}", catalog(&IN_AND_OUT))
}

fn status(server: &Server) -> serde_json::Value {
    server.folder.json("audience list buyers --data data")
}

#[test]
fn a_download_is_retried_and_goes_on_from_where_it_broke_unless_the_file_has_changed() {
    for (rest, members) in [
        (response("206 Partial Content", "Content-Range: bytes 6-9/10\r\n", "b\ncy"), ["in", "in", "in", "out"]),
        (response("200 OK", "ETag: \"2\"\r\n", "di\ned"), ["out", "out", "out", "in"]),
    ] {
        let mut attempts = 0;
        let url = web_server(move |head| {
            attempts += 1;
            match attempts {
                1 => response("503 Busy", "", ""),
                2 => response("200 OK", "ETag: \"1\"\r\n", "ann\nbob\ncy").replace("b\ncy", ""),
                _ if head.contains("range: bytes=6-") && head.contains("if-range: \"1\"") => rest.clone(),
                _ => response("400 Bad", "", ""),
            }
        });
        let server = Folder::with_catalog(&with_source(&url, "")).serve("");
        wait_for(|| (server.connect().get("/ready").status == 200).then_some(()));
        assert_eq!(["ann", "bob", "cy", "di"].map(|device| server.winners(device)), members);
    }
}

#[test]
fn an_exclusion_list_that_fails_keeps_its_last_good_version_or_stops_its_campaigns() {
    let reply = Arc::new(Mutex::new(response("404 Not Found", "", "")));
    let (shared, (sender, conditional)) = (reply.clone(), channel());
    let url = web_server(move |head| {
        head.contains("if-none-match: \"1\"").then(|| sender.send(()));
        shared.lock().unwrap().clone()
    });
    let server = Folder::with_catalog(&with_source(&url, "refresh: 1s")).serve("");
    wait_for(|| status(&server)["error"].as_str().filter(|error| error.contains("404")).map(drop));
    assert_eq!(server.winners("bo"), "");
    let explained = server.folder.json(r#"explain --data data --campaign out {"slots":[{"id":"top"}]}"#);
    assert_eq!(explained["slots"][0]["campaigns"][0]["reason"], "audience_unavailable");

    *reply.lock().unwrap() = response("200 OK", "ETag: \"1\"\r\n", "ann\ned");
    server.folder.run("audience refresh buyers --data data");
    server.folder.run("audience add buyers cy --data data");
    *reply.lock().unwrap() = response("200 OK", "ETag: \"1\"\r\n", "ed\nANN\n");
    (0..2).for_each(|_| conditional.recv_timeout(PATIENCE).unwrap());
    *reply.lock().unwrap() = response("200 OK", "", "<html>\n<p>Sorry</p>\n</html>");
    server.folder.fails("audience refresh buyers --data data", 1, "no usable ID");
    *reply.lock().unwrap() = response("200 OK", "", "Unauthorized");
    server.folder.fails("audience refresh buyers --data data", 1, "one word");
    let server = server.crash().serve("");
    assert_eq!(["ann", "bo", "cy"].map(|device| server.winners(device)), ["in", "out", "in"]);
    assert!(!(server.folder.read("log") + &server.folder.read("data/audiences/manifest.json")).contains("hunter2"));

    *reply.lock().unwrap() = response("200 OK", "", "bo\ned");
    wait_for(|| (server.winners("bo") == "in").then_some(()));
}

#[test]
fn a_list_that_is_withdrawn_while_it_loads_ends_withdrawn_and_holds_no_other_up() {
    for withdrawal in ["audience delete buyers --data data", "publish without.yaml --data data"] {
        let (url, sockets) = stalled_server();
        let server = Folder::with_catalog(&with_source(&url, "")).serve("");
        let mut socket = sockets.recv_timeout(PATIENCE).unwrap();
        assert_eq!(server.connect().get("/ready").status, 503);
        server.import("small", "a");
        server.folder.write("without.yaml", catalog(&[("plain", "")]));
        server.folder.run(withdrawal);
        wait_for(|| (server.connect().get("/ready").status == 200).then_some(()));
        socket.write_all(response("200 OK", "", "ann\ned").as_bytes()).unwrap();
        socket.read_to_end(&mut Vec::new()).unwrap();
        let server = server.stop().serve("");
        assert!(status(&server)["state"] == "withdrawn" && status(&server)["loading"].is_null());
        assert_ne!(server.winners("ann"), "in");
    }
}

#[test]
fn going_back_to_the_old_source_ends_the_load_of_the_new_and_a_refresh_undoes_an_import() {
    let ((url, sockets), folder) = (stalled_server(), Folder::with_catalog(&with_source("old.txt", "")));
    folder.write("old.txt", "old");
    folder.write("next.yaml", with_source(&url, ""));
    let server = folder.serve("");
    server.folder.run("publish next.yaml --data data");
    server.folder.run("publish catalog.yaml --data data");
    let mut socket = sockets.recv_timeout(PATIENCE).unwrap();
    socket.write_all(response("200 OK", "", "ann\ned").as_bytes()).unwrap();
    socket.read_to_end(&mut Vec::new()).unwrap();
    assert!(status(&server)["loading"].is_null() && server.winners("old") == "in");

    server.import("buyers", "mine");
    let server = server.crash().serve("");
    assert_eq!(server.winners("mine"), "in");
    server.folder.run("audience refresh buyers --data data");
    assert_eq!(["old", "mine"].map(|device| server.winners(device)), ["in", "out"]);
}

#[test]
fn https_is_checked_against_the_systems_certificates() {
    let (config, certificate) = tls_server("127.0.0.1");
    let config = Arc::new(config);
    let url = listen(move |socket| {
        let mut tls = rustls::StreamOwned::new(rustls::ServerConnection::new(config.clone()).unwrap(), socket);
        head(&mut tls);
        let _ = tls.write_all(response("200 OK", "", "ann\ned").as_bytes());
    });
    let folder = Folder::with_catalog(&with_source(&url.replace("http:", "https:"), ""));
    folder.write("requests.jsonl", crate::harness::ad_request("ann"));
    folder.write("trusted.pem", certificate);
    let command = "match --catalog catalog.yaml requests.jsonl";
    folder.fails(command, 1, "certificate");
    let output = folder.command(command).env("SSL_CERT_FILE", "trusted.pem").output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "{\"campaigns\": [\"in\"]}\n", "{output:?}");
}
