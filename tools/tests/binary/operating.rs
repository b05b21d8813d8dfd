//! Moving partitions, upgrades and failed shards under load, HAProxy, and placement.

use std::collections::HashMap;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::harness::{Connection, Folder, Process, Reply, Server, ad_request, catalog, get, owner, post, wait_for};

const CAMPAIGNS: [(&str, &str); 2] =
    [("capped", "price: {cpm: 9}, caps: [{impressions: 2, within: 24h}]"), ("rest", "")];

/// As any HTTP client does, it connects again when it is told to, and only then.
fn exchange(connection: &mut Connection, address: SocketAddr, text: &str) -> Reply {
    let reply = connection.send(text);
    if reply.header("connection") == Some("close") {
        *connection = Connection::to(address);
    }
    reply
}

/// Visitors see ads and report each twice while `work` runs. No request may fail, no cap break, and no count be off.
fn under_load(server: &Server, work: impl FnOnce()) {
    let is_done = AtomicBool::new(false);
    let visit = |visitor: usize| {
        let (address, mut seen) =
            ([server.shared, server.port(0), server.port(1)][visitor % 3], HashMap::<_, u64>::new());
        let mut connection = Connection::to(address);
        for nth in (0..).take_while(|&nth| nth < 50 || !is_done.load(Ordering::Relaxed)) {
            let device = format!("u{}", (nth / 40 + nth % 40) * 7);
            let reply = exchange(&mut connection, address, &post("/v1/ads", &ad_request(&device)));
            assert_eq!(reply.status, 200, "{reply:?}");
            let ad = &reply.json()["slots"][0]["ads"][0];
            for _ in 0..2 {
                let reply = exchange(&mut connection, address, &get(ad["impression_url"].as_str().unwrap()));
                assert_eq!(reply.status, 204, "{reply:?}");
            }
            *seen.entry((ad["campaign"] == "capped", device)).or_default() += 1;
        }
        seen
    };
    let mut seen = HashMap::<_, u64>::new();
    std::thread::scope(|scope| {
        let visitors = Vec::from_iter((0..6).map(|visitor| scope.spawn(move || visit(visitor))));
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        is_done.store(true, Ordering::Relaxed);
        outcome.unwrap();
        visitors
            .into_iter()
            .flat_map(|visitor| visitor.join().unwrap())
            .for_each(|(key, count)| *seen.entry(key).or_default() += count);
    });
    assert_eq!(seen.iter().filter(|((is_capped, _), _)| *is_capped).map(|(_, &count)| count).max(), Some(2));
    let total = |is_capped| seen.iter().filter(|(key, _)| key.0 == is_capped).map(|(_, count)| count).sum::<u64>();
    assert_eq!(
        server.folder.report(&["campaign", "impressions"]),
        json!([["capped", total(true)], ["rest", total(false)]])
    );
}

fn partitions(server: &Server) -> Value {
    server.shards().iter().map(|shard| shard["partitions"].clone()).collect()
}

#[test]
fn partitions_move_under_load_with_no_lost_count_broken_cap_or_failed_request() {
    let server = Server::start(&CAMPAIGNS, "--shards 3");
    under_load(&server, || {
        for step in [
            "resume 1",
            "drain 0",
            "drain 2",
            "resume 0",
            "checkpoint",
            "move 0-999,4000 --to 2",
            "rebalance --measure 100ms",
            "drain 1",
        ]
        .repeat(2)
        {
            server.run(&format!("shard {step}"));
        }
    });
    let before = partitions(&server);
    let server = server.crash().serve("--shards 3");
    assert_eq!((partitions(&server), &before[1]), (before.clone(), &json!(0)));
    assert_eq!(["u0", "u7", "u14", "u21"].map(|id| server.winners(id)), ["rest"; 4]);
    server.run("shard drain 0");
    server.folder.fails("shard drain 2 --data data", 1, "no other shard would be left");
    server.folder.fails("shard move 4096 --to 0 --data data", 1, "below 4096");
}

#[test]
fn a_user_is_inspected_and_reset_and_top_shows_rates() {
    let server = Server::start(&CAMPAIGNS, "--shards 2");
    let mut visitor = server.connect();
    for _ in 0..2 {
        let ad = visitor.ad("u1").unwrap();
        visitor.get(&ad.impression_url);
    }
    let user: Value = serde_json::from_str(&server.run("shard user U1")).unwrap();
    assert_eq!(
        (&user["shard"], &user["frequency_counts"][0]["count"], server.winners("u1")),
        (&json!(owner("u1", 2)), &json!(2), "rest".into())
    );
    server.run("shard user u1 --reset");
    let server = server.crash().serve("--shards 2");
    assert_eq!(server.winners("u1"), "capped rest");
    assert!(
        server.run("shard top --times 1 --every 10ms").contains("decisions/s")
            && server.run("shard stats 1").contains("partitions: 2048")
    );
}

#[test]
fn an_upgrade_refuses_no_connection_and_a_broken_program_changes_nothing() {
    let folder = Folder::with_catalog(&catalog(&CAMPAIGNS));
    let (link, usual) = (folder.path("adshard"), folder.serve_command("--shards 2"));
    let install =
        |program: &std::ffi::OsStr| (std::fs::remove_file(&link), std::os::unix::fs::symlink(program, &link).unwrap());
    let _ = install(usual.get_program());
    let mut command = Command::new(&link);
    command.args(usual.get_args()).current_dir(folder.path(""));
    let server = folder.serve_with(command);
    under_load(&server, || {
        let _ = install("/bin/true".as_ref());
        server.folder.fails("upgrade --data data", 1, "cannot take over, so nothing was changed");
        let _ = install(usual.get_program());
        for step in ["upgrade", "shard drain 1", "upgrade"] {
            server.run(step);
        }
    });
    assert_eq!((server.folder.read("log").matches("admin port").count(), partitions(&server)), (3, json!([4096, 0])));
    server.stop();
}

/// Stops a shard's thread, and returns when that has ended. False if it is not allowed.
fn stall(server: &Server, shard: usize) -> bool {
    let mut threads =
        std::fs::read_dir(format!("/proc/{}/task", server.process.0.id())).unwrap().map(|task| task.unwrap());
    let is_shard = |task: &std::fs::DirEntry| {
        std::fs::read_to_string(task.path().join("comm")).is_ok_and(|name| name == format!("shard-{shard}\n"))
    };
    let thread: i32 = threads.find(is_shard).unwrap().file_name().to_str().unwrap().parse().unwrap();
    #[expect(unsafe_code)]
    // SAFETY: these stop one thread of our own child, and then wait for its end. Only `status` is written.
    unsafe {
        let (is_allowed, mut status) = (libc::ptrace(libc::PTRACE_SEIZE, thread, 0, 0) == 0, 0);
        libc::ptrace(libc::PTRACE_INTERRUPT, thread, 0, 0);
        while libc::waitpid(thread, &raw mut status, libc::__WALL) == thread && libc::WIFSTOPPED(status) {}
        is_allowed
    }
}

#[test]
fn stalled_shards_are_noticed_and_their_users_keep_their_counts() {
    let server = Server::start(&CAMPAIGNS, "--shards 3 --stall-timeout 2s");
    let device = (0..).map(|nth| format!("u{nth}")).find(|id| owner(id, 3) == 1).unwrap();
    let mut visitor = server.connect();
    for _ in 0..2 {
        let ad = visitor.ad(&device).unwrap();
        visitor.get(&ad.impression_url);
    }
    let stalled = std::thread::scope(|scope| {
        [1, 2]
            .map(|shard| {
                scope.spawn({
                    let server = &server;
                    move || stall(server, shard)
                })
            })
            .map(|it| it.join().unwrap())
    });
    if stalled.contains(&false) {
        return eprintln!("skipped: this machine does not let a test stop a thread");
    }
    assert_eq!(server.winners(&device), "rest");
    assert!(server.folder.read("log").contains("has died or stalled"));
}

#[test]
#[ignore = "needs haproxy"]
fn behind_haproxy_nothing_is_forwarded() {
    let server = Server::start(&CAMPAIGNS, "--shards 3");
    server.run(&format!("shard move {} --to 2", Vec::from_iter((0..400).map(|nth| (nth * 3).to_string())).join(",")));
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    server.folder.write("haproxy.cfg", server.run(&format!("haproxy --bind {address} --connections 100")));
    let _haproxy =
        Process(Command::new("/usr/sbin/haproxy").arg("-f").arg(server.folder.path("haproxy.cfg")).spawn().unwrap());
    wait_for(|| TcpStream::connect(address).ok());
    let mut visitor = Connection::to(address);
    for nth in 0..100 {
        let ad = visitor.ad(&format!(" Device-{nth} ")).unwrap();
        assert_eq!([&ad.impression_url, &ad.click_url].map(|url| visitor.get(url).status), [204, 302]);
        let with_header =
            post("/v1/ads", &ad_request(&format!("h{nth}"))).replace("Host:", &format!("X-Device-Id: H{nth}\r\nHost:"));
        let auction = json!({"id": "1", "imp": [{"id": "1", "tagid": "top", "banner": {}}], "device": {"ifa": format!("I{nth}")}});
        for request in [
            with_header,
            get(&format!("/vast?slot=top&device_id=V%3A{nth}")),
            post("/openrtb2/auction", &auction.to_string()),
        ] {
            assert!(visitor.send(&request).status < 300, "{request}");
        }
    }
    for nth in 0..20 {
        let user = [
            json!({"id": format!("U{nth}")}),
            json!({"eids": [{"source": "pubcid.org", "uids": [{"id": format!("E{nth}")}]}]}),
        ];
        let auction = |user| {
            json!({"id": "1", "imp": [{"id": "1", "tagid": "top", "banner": {}}], "device": {"ifa": "0000"}, "user": user}).to_string()
        };
        let with_cookie =
            get("/vast?slot=top&device_id=[IFA]").replace("Host:", &format!("Cookie: adshard_id=f{nth:031x}\r\nHost:"));
        for request in user.map(|user| post("/openrtb2/auction", &auction(user))).into_iter().chain([with_cookie]) {
            assert!(visitor.send(&request).status < 300, "{request}");
        }
    }
    let requests = || Vec::from_iter(server.shards().iter().map(|shard| shard["requests"].as_u64().unwrap()));
    let before = requests();
    for body in [r#"{"slots": [{"id": "top"}]}"#.into(), ad_request("0000-0000")].iter().cycle().take(30) {
        assert_eq!(visitor.ask(body).status, 200);
    }
    assert_eq!((server.total("forwarded"), requests()), (0, Vec::from_iter(before.iter().map(|count| count + 10))));
}

/// With the kernel's files for these nodes' CPUs, and each CPU's siblings.
fn machine(online: &str, nodes: &[&str], siblings: impl Fn(usize) -> String) -> Folder {
    let folder = Folder::with_catalog("");
    folder.write("sys/devices/system/cpu/online", online);
    nodes.iter().enumerate().for_each(|(node, cpus)| {
        folder.write(&format!("sys/devices/system/node/node{node}/cpulist"), format!("{cpus}\n"))
    });
    (0..64).for_each(|cpu| {
        folder.write(&format!("sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"), siblings(cpu))
    });
    folder
}

fn finding(folder: &Folder, options: &str, check: &str) -> Value {
    let command = format!("doctor --system . --listen 127.0.0.1:0 --admin 127.0.0.1:0 --format json {options}");
    let all: Vec<Value> = serde_json::from_slice(&folder.command(&command).output().unwrap().stdout).unwrap();
    all.into_iter().find(|finding| finding["check"] == check).unwrap()
}

#[test]
fn shards_get_whole_cores_first_on_every_node() {
    let in_blocks = machine("0-15", &["0-3,8-11", "4-7,12-15"], |cpu| format!("{},{}", cpu % 8, cpu % 8 + 8));
    let alternating =
        machine("0-15", &["0,2,4,6,8,10,12,14", "1,3,5,7,9,11,13,15"], |cpu| format!("{},{}", cpu % 8, cpu % 8 + 8));
    let adjacent = machine("0-5,8-11", &["0-5", "", "8-11"], |cpu| format!("{}-{}", cpu & !1, cpu | 1));
    for (folder, options, shards, control) in [
        (
            &in_blocks,
            "--shards 6 --control-cpus 2",
            "6 shards; node 0: CPUs 1,2,3; node 1: CPUs 4,5,6",
            "CPUs 0,7,8,9,10,11,12,13,14,15",
        ),
        (
            &in_blocks,
            "--control-cpus 2",
            "14 shards; node 0: CPUs 1,2,3,9,10,11; node 1: CPUs 4,5,6,7,12,13,14,15",
            "CPUs 0,8",
        ),
        (
            &alternating,
            "--shards 4",
            "4 shards; node 0: CPUs 0,2; node 1: CPUs 1,3",
            "CPUs 4,5,6,7,8,9,10,11,12,13,14,15",
        ),
        (&adjacent, "", "10 shards; node 0: CPUs 0,2,4,1,3,5; node 2: CPUs 8,10,9,11", "shares the shards' CPUs"),
    ] {
        assert_eq!(
            ["shards", "control plane"].map(|check| finding(folder, options, check)["found"].clone()),
            [shards, control]
        );
    }
}

#[test]
fn the_doctor_names_each_fault_with_its_remedy() {
    let folder = machine("0-7", &["0-3", "4-7"], |cpu| cpu.to_string());
    for (path, text) in [
        ("proc/sys/net/core/somaxconn", "128"),
        ("proc/sys/kernel/numa_balancing", "1"),
        ("sys/class/net/eth0/device/numa_node", "1"),
    ] {
        folder.write(path, text);
    }
    for nth in 0..2 {
        folder.write(&format!("sys/class/net/eth0/queues/rx-{nth}/rps_cpus"), "0");
        folder.write(&format!("sys/class/net/eth0/device/msi_irqs/4{nth}"), "msix");
        folder.write(&format!("proc/irq/4{nth}/smp_affinity_list"), "0-7");
    }
    for (check, remedy) in [
        ("connection queue", "somaxconn"),
        ("NUMA balancing", "numa_balancing=0"),
        ("eth0 queues", "ethtool -L eth0 combined 4"),
        ("eth0 interrupts", "from 4,5,6,7"),
        ("control plane", "--control-cpus"),
    ] {
        assert!(finding(&folder, "", check)["remedy"].to_string().contains(remedy), "{check}");
    }
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    folder.fails(
        &format!("doctor --listen 127.0.0.1:0 --admin {}", taken.local_addr().unwrap()),
        1,
        "not ready to serve",
    );
}

#[test]
fn each_node_s_shards_serve_from_a_copy_of_their_own() {
    if adshard_shards::allowed_cpus().get(..2) != Some(&[0, 1]) {
        return eprintln!("skipped: it needs CPUs 0 and 1");
    }
    let folder = machine("0-1", &["0", "1"], |cpu| cpu.to_string());
    folder.write("catalog.yaml", catalog(&[("old", "")]));
    let server = folder.serve("--system .");
    server.api("PATCH /objects/campaigns/old", r#"{"paused": true}"#);
    assert_eq!((server.total("node"), ["u1", "u4"].map(|id| server.winners(id))), (1, ["", ""].map(String::from)));
    server.run("version rollback 1");
    assert_eq!(["u1", "u4"].map(|id| (owner(id, 2), server.winners(id))).map(|(_, winner)| winner), ["old", "old"]);
}

#[test]
fn a_slow_client_keeps_no_one_waiting_in_an_upgrade_and_a_signal_meanwhile_stops_the_server() {
    let mut server = Server::start(&CAMPAIGNS, "--shards 1 --request-timeout 10m");
    let (mut slow, request) = (server.connect(), post("/v1/ads", &ad_request("u1")));
    slow.send(&request);
    slow.write(&request[..request.len() - 1]).unwrap();
    assert_eq!(server.api("POST /upgrade", "").status, 200);
    wait_for(|| server.folder.read("log").contains("handing the ports over").then_some(()));
    std::thread::sleep(std::time::Duration::from_millis(2500));
    assert_eq!(server.winners("u2"), "capped rest");
    server.process.signal(rustix::process::Signal::TERM);
    assert_eq!(slow.send(&request[request.len() - 1..]).status, 200);
    assert!(server.process.exit_status().success());
}
