//! Pinning, routing, the hop, and caps under concurrency.

use std::collections::BTreeMap;
use std::sync::Barrier;

use adshard_net::runtime::{Driver, Runtime};
use rustix::process::Signal;

use crate::harness::{Connection, Folder, Server, ad_request, catalog, owner, post, refuse, wait_for};

fn devices(count: usize) -> impl Iterator<Item = String> {
    (0..count).map(|number| format!("6d92078a-{number}"))
}

#[test]
fn routed_requests_and_their_events_make_no_hop() {
    let server = Server::start(&[("sale", "caps: {impressions: 1, per: lifetime}")], "--shards 3");
    let mut connections = [0, 1, 2].map(|shard| Connection::to(server.port(shard)));
    for device in devices(90) {
        let connection = &mut connections[owner(&device, 3)];
        let ad = connection.ad(&device).unwrap();
        assert_eq!([connection.get(&ad.impression_url).status, connection.get(&ad.click_url).status], [204, 302]);
    }
    assert_eq!([server.total("requests"), server.total("forwarded"), server.total("partitions")], [270, 0, 4096]);
    assert!(server.shards().iter().all(|shard| shard["users"].as_u64() > Some(10)));
}

#[test]
fn a_request_on_the_wrong_shard_makes_one_hop() {
    let server = Server::start(&[("sale", "")], "--shards 3");
    let mut connection = Connection::to(server.port(0));
    assert!(devices(90).all(|device| connection.ad(&device).is_some()));
    let foreign = devices(90).filter(|device| owner(device, 3) != 0).count();
    let forwarded: Vec<_> = server.shards().iter().map(|shard| shard["forwarded"].clone()).collect();
    assert_eq!(forwarded, [foreign, 0, 0]);
}

#[test]
fn a_request_without_a_usable_id_is_served_where_it_lands_and_skips_capped_ads() {
    let server = Server::start(&[("capped", "price: {cpm: 9}, caps: {min_gap: 1s}"), ("free", "")], "--shards 2");
    for shard in [0, 1] {
        let mut connection = Connection::to(server.port(shard));
        for device in ["", "00000000-0000-0000-0000-000000000000"] {
            let ad = connection.ad(device).unwrap();
            assert_eq!((&*ad.campaign, connection.get(&ad.impression_url).status), ("free", 204));
        }
    }
    assert_eq!([server.total("forwarded"), server.total("impressions")], [0, 4]);
}

#[test]
fn caps_are_exact_when_one_device_asks_at_once_on_every_port_and_in_both_cases() {
    let campaigns = [
        ("once", "price: {cpm: 9}, caps: {impressions: 1, per: lifetime}"),
        ("thrice", "caps: {impressions: 3, within: 1h}"),
    ];
    for io in ["auto", "epoll"] {
        let server = Server::start(&campaigns, &format!("--shards 3 --io {io}"));
        let (ports, together) = ([server.shared, server.port(0), server.port(1), server.port(2)], Barrier::new(16));
        let client = |number: usize| {
            let (mut connection, mut won) = (Connection::to(ports[number % 4]), Vec::new());
            for device in devices(50) {
                together.wait();
                let Some(ad) = connection.ad(&if number < 8 { device.to_uppercase() } else { device.clone() }) else {
                    continue;
                };
                connection.get(&ad.impression_url);
                won.push((device, ad.campaign));
            }
            won
        };
        let mut counts = BTreeMap::<_, usize>::new();
        std::thread::scope(|scope| {
            let clients: Vec<_> = (0..16).map(|number| scope.spawn(move || client(number))).collect();
            clients
                .into_iter()
                .flat_map(|client| client.join().unwrap())
                .for_each(|won| *counts.entry(won).or_default() += 1);
        });
        let expected =
            devices(50).flat_map(|device| [((device.clone(), "once".into()), 1), ((device, "thrice".into()), 3)]);
        assert_eq!(counts, expected.collect());
        assert_eq!(server.total("caps_exceeded"), 0);
    }
}

#[test]
fn there_is_one_pinned_shard_for_each_cpu_on_the_best_driver() {
    let server = Server::start(&[], "");
    let (cpus, shards) = (adshard_shards::allowed_cpus(), server.shards());
    assert_eq!(shards.iter().map(|shard| shard["cpu"].clone()).collect::<Vec<_>>(), cpus);
    assert_eq!(shards[0]["io"], Runtime::new(Driver::TunedRing).unwrap().driver.to_string());

    let mut pinned = BTreeMap::new();
    for task in std::fs::read_dir(format!("/proc/{}/task", server.process.0.id())).unwrap() {
        let status = std::fs::read_to_string(task.unwrap().path().join("status")).unwrap_or_default();
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(|value| value.trim().to_owned());
        pinned.extend(field("Name:\tshard-").zip(field("Cpus_allowed_list:")));
    }
    assert_eq!(pinned, cpus.iter().enumerate().map(|(shard, cpu)| (shard.to_string(), cpu.to_string())).collect());
}

#[test]
fn it_steps_down_to_epoll_and_says_so_where_the_kernel_refuses_io_uring() {
    let folder = Folder::with_catalog(&catalog(&[("sale", "")]));
    let mut command = folder.serve_command("--shards 2");
    // As Docker's default profile does.
    refuse(&mut command, libc::SYS_io_uring_setup, libc::EPERM);
    let server = folder.serve_with(command);
    let mut connection = server.connect();
    assert!(devices(10).all(|device| connection.ad(&device).is_some()));
    assert!(server.shards().iter().all(|shard| shard["io"] == "epoll"));
    assert_eq!(server.folder.read("log").matches("so shards use epoll").count(), 1);
}

#[test]
fn a_second_server_can_take_neither_the_ports_nor_the_data_folder() {
    let server = Server::start(&[], "--shards 1");
    let serve = "serve --catalog catalog.yaml --admin 127.0.0.1:0 --shards 1";
    server.folder.fails(
        &format!("{serve} --data other --listen {}", server.shared),
        1,
        &format!("{} is in use", server.shared),
    );
    server.folder.fails(&format!("{serve} --data data --listen 127.0.0.1:0"), 1, "another server is using data");
    assert_eq!(server.shards().len(), 1);
}

#[test]
fn sigterm_answers_the_request_under_way_and_then_exits() {
    for io in ["auto", "epoll"] {
        let mut server = Server::start(&[("sale", "")], &format!("--shards 2 --io {io}"));
        let device = devices(99).find(|device| owner(device, 2) == 1).unwrap();
        let (mut busy, request) = (Connection::to(server.port(0)), post("/v1/ads", &ad_request(&device)));
        let (head, body) = request.split_once("\r\n\r\n").unwrap();
        assert_eq!(busy.send(&format!("{head}\r\nExpect: 100-continue\r\n\r\n")).status, 100);
        let _idle = server.connect();

        server.process.signal(Signal::TERM);
        wait_for(|| std::net::TcpStream::connect(server.port(1)).err());
        assert_eq!(busy.send(body).json()["slots"][0]["ads"][0]["campaign"], "sale");
        assert!(server.process.exit_status().success());
    }
}
