//! Starts servers and runs commands, each test in a folder of its own.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Output};
use std::time::{Duration, Instant};

use adshard_engine::device::DeviceId;
use adshard_engine::partition::PartitionTable;
use adshard_storage::{DataFolder, ServerAddresses};
use rustix::process::{Pid, Signal, kill_process};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) const PATIENCE: Duration = Duration::from_secs(60);
pub(crate) const LANDING: &str = "https://shop.example.com/sale?a=1&b=2";

/// The slot `top`, and campaigns written as an ID and further YAML keys.
pub(crate) fn catalog(campaigns: &[(&str, &str)]) -> String {
    let defaults = format!(
        "advertiser: acme, slots: top, price: {{cpm: 4.2}}, creatives: {{id: hero, title: Sale, landing_url: '{LANDING}'}}"
    );
    let campaigns: String =
        campaigns.iter().map(|(id, keys)| format!("\n- {{<<: {{{defaults}}}, id: {id}, {keys}}}")).collect();
    format!("attributes: {{os: string, age: integer}}\nslots: [{{id: top, max_ads: 3}}]\ncampaigns:{campaigns}\n")
}

pub(crate) fn ad_request(device: &str) -> String {
    json!({"device": {"id": device}, "slots": [{"id": "top"}]}).to_string()
}

pub(crate) fn owner(device: &str, shards: usize) -> usize {
    PartitionTable::new(shards).owner(DeviceId::new(device).unwrap().partition()).index()
}

#[track_caller]
pub(crate) fn wait_for<T>(mut condition: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = condition() {
            return value;
        }
        assert!(began.elapsed() < PATIENCE, "the condition never came true");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Makes a system call fail in the command's process.
pub(crate) fn refuse(command: &mut Command, system_call: i64, error: i32) {
    let (refused, architecture) = ([(system_call, Vec::new())].into(), std::env::consts::ARCH.try_into().unwrap());
    let filter = SeccompFilter::new(refused, SeccompAction::Allow, SeccompAction::Errno(error as u32), architecture);
    let filter: BpfProgram = filter.unwrap().try_into().unwrap();
    #[expect(unsafe_code)]
    // SAFETY: applying a ready filter is two system calls, and allocates nothing.
    unsafe {
        command.pre_exec(move || seccompiler::apply_filter(&filter).map_err(|_| std::io::Error::last_os_error()))
    };
}

pub(crate) struct Folder(TempDir);

impl Folder {
    pub(crate) fn with_catalog(catalog: &str) -> Folder {
        let folder = Folder(tempfile::tempdir().unwrap());
        folder.write("catalog.yaml", catalog);
        folder
    }

    /// Of a command that prints JSON lines.
    #[track_caller]
    pub(crate) fn lines(&self, arguments: &str) -> Vec<Value> {
        self.run(arguments).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_adshard"));
        command.current_dir(&self.0).args(arguments.split_whitespace()).env_remove("ADSHARD_TOKEN");
        command
    }

    /// Returns standard output.
    #[track_caller]
    pub(crate) fn run(&self, arguments: &str) -> String {
        let Output { status, stdout, stderr } = self.command(arguments).output().unwrap();
        assert!(status.success(), "{arguments}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }

    #[track_caller]
    pub(crate) fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{arguments} --format json"))).unwrap()
    }

    #[track_caller]
    pub(crate) fn fails(&self, arguments: &str, code: i32, saying: &str) {
        let output = self.command(arguments).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(code) && stderr.contains(saying),
            "{arguments}: {}: {stderr}",
            output.status
        );
    }

    /// These columns of the report by campaign.
    #[track_caller]
    pub(crate) fn report(&self, columns: &[&str]) -> Value {
        let rows = self.json("report --data data --by campaign");
        rows.as_array()
            .unwrap()
            .iter()
            .map(|row| Value::from_iter(columns.iter().map(|&column| row[column].clone())))
            .collect()
    }

    /// Relative to the folder, oldest first.
    pub(crate) fn segments(&self) -> Vec<String> {
        let files = std::fs::read_dir(self.path("data/journal")).unwrap();
        let mut names: Vec<_> =
            files.map(|file| format!("data/journal/{}", file.unwrap().file_name().display())).collect();
        names.retain(|name| name.ends_with(".journal"));
        names.sort();
        names
    }

    pub(crate) fn serve_command(&self, options: &str) -> Command {
        let listen = if options.contains("--listen") { "" } else { "--listen 127.0.0.1:0" };
        // Tests share the CPUs, and a shard that waits for one is neither overloaded nor stuck.
        let patience = ["--max-queue-delay", "--stall-timeout"]
            .map(|name| if options.contains(name) { String::new() } else { format!("{name} 1m") })
            .join(" ");
        self.command(&format!(
            "serve --catalog catalog.yaml --data data --admin 127.0.0.1:0 {listen} {patience} {options}"
        ))
    }

    pub(crate) fn serve(self, options: &str) -> Server {
        let command = self.serve_command(options);
        self.serve_with(command)
    }

    pub(crate) fn serve_with(self, mut command: Command) -> Server {
        let _ = std::fs::remove_file(self.path("data/server.json"));
        let mut process = Process(command.stderr(std::fs::File::create(self.path("log")).unwrap()).spawn().unwrap());
        let ServerAddresses { listen, admin, .. } = wait_for(|| {
            assert!(process.0.try_wait().unwrap().is_none(), "{}", self.read("log"));
            DataFolder::at(self.path("data")).read_addresses().ok().filter(|_| self.read("log").contains("admin port"))
        });
        Server { process, shared: listen, admin, folder: self }
    }
}

/// Killed when dropped.
pub(crate) struct Process(pub Child);

impl Process {
    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    pub(crate) fn exit_status(&mut self) -> ExitStatus {
        wait_for(|| self.0.try_wait().unwrap())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

pub(crate) struct Server {
    pub process: Process,
    pub shared: SocketAddr,
    pub admin: SocketAddr,
    pub folder: Folder,
}

impl Server {
    pub(crate) fn start(campaigns: &[(&str, &str)], options: &str) -> Server {
        Folder::with_catalog(&catalog(campaigns)).serve(options)
    }

    /// With SIGKILL.
    pub(crate) fn crash(self) -> Folder {
        self.folder
    }

    /// With SIGTERM.
    pub(crate) fn stop(mut self) -> Folder {
        self.process.signal(Signal::TERM);
        assert!(self.process.exit_status().success(), "{}", self.folder.read("log"));
        self.folder
    }

    pub(crate) fn port(&self, shard: usize) -> SocketAddr {
        adshard_net::ports::shard_address(self.shared, shard).unwrap()
    }

    pub(crate) fn shards(&self) -> Vec<Value> {
        serde_json::from_value(self.folder.json("shard list --data data")).unwrap()
    }

    /// A command on this server.
    #[track_caller]
    pub(crate) fn run(&self, arguments: &str) -> String {
        self.folder.run(&format!("{arguments} --data data"))
    }

    #[track_caller]
    pub(crate) fn json(&self, arguments: &str) -> Value {
        self.folder.json(&format!("{arguments} --data data"))
    }

    #[track_caller]
    pub(crate) fn token(&self, name_and_rights: &str) -> String {
        self.run(&format!("token issue {name_and_rights}")).trim().into()
    }

    /// To the admin port. `call` is a method and a path, and each of `headers` ends its line.
    #[track_caller]
    pub(crate) fn call(&self, token: &str, call: &str, headers: &str, body: &str) -> Reply {
        let (token, length) = (token.trim(), body.len());
        Connection::to(self.admin).send(&format!(
            "{call} HTTP/1.1\r\nAuthorization: Bearer {token}\r\n{headers}Content-Length: {length}\r\n\r\n{body}"
        ))
    }

    /// The same with the first token, and without the paths' prefix.
    #[track_caller]
    pub(crate) fn api(&self, call: &str, body: &str) -> Reply {
        self.call(&self.folder.read("data/admin.token"), &call.replace(" /", " /api/v1/"), "", body)
    }

    /// Over all shards.
    pub(crate) fn total(&self, counter: &str) -> u64 {
        self.shards().iter().map(|shard| shard[counter].as_u64().unwrap()).sum()
    }

    pub(crate) fn connect(&self) -> Connection {
        Connection::to(self.shared)
    }

    /// The campaigns and DSPs that a request gets, with spaces between. Unless it names slots, it asks for three ads.
    #[track_caller]
    pub(crate) fn winners_of(&self, mut request: Value) -> String {
        request.as_object_mut().unwrap().entry("slots").or_insert(json!([{"id": "top", "count": 3}]));
        let reply = self.connect().ask(&request.to_string());
        assert_eq!(reply.status, 200, "{reply:?}");
        let ads = reply.json()["slots"][0]["ads"].as_array().cloned().unwrap_or_default();
        Vec::from_iter(ads.iter().map(|ad| ad["campaign"].as_str().or(ad["dsp"].as_str()).unwrap())).join(" ")
    }

    #[track_caller]
    pub(crate) fn winners(&self, device: &str) -> String {
        self.winners_of(json!({"device": {"id": device}}))
    }

    #[track_caller]
    pub(crate) fn import(&self, list: &str, text: &str) {
        self.folder.write("upload.txt", text);
        self.folder.run(&format!("audience import {list} upload.txt --data data"));
    }

    pub(crate) fn resident_kib(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.0.id())).unwrap();
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB")?.parse().ok()).unwrap()
    }
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub status: u16,
    head: String,
    pub body: String,
}

impl Reply {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

/// HTTP by hand, so that a test decides which connection and port each byte goes to.
pub(crate) struct Connection(pub BufReader<TcpStream>);

/// Only the path of `url` is used.
pub(crate) fn get(url: &str) -> String {
    format!("GET {} HTTP/1.1\r\nHost: test\r\n\r\n", adshard_net::event_url::without_base(url).unwrap_or(url))
}

pub(crate) fn post(path: &str, body: &str) -> String {
    format!("POST {path} HTTP/1.1\r\nHost: test\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

impl Connection {
    pub(crate) fn to(address: SocketAddr) -> Connection {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_nodelay(true).unwrap();
        Connection(BufReader::new(socket))
    }

    pub(crate) fn write(&mut self, text: &str) -> std::io::Result<()> {
        self.0.get_mut().write_all(text.as_bytes())
    }

    #[track_caller]
    pub(crate) fn reply(&mut self) -> Reply {
        self.try_reply().expect("the connection was closed")
    }

    pub(crate) fn try_reply(&mut self) -> Option<Reply> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            self.0.read_line(&mut head).ok().filter(|&read| read > 0)?;
        }
        let mut reply = Reply { status: head[9..12].parse().unwrap(), head, body: String::new() };
        let length = reply.header("content-length").map_or(0, |length| length.parse().unwrap());
        let read = (&mut self.0).take(length).read_to_string(&mut reply.body).ok()?;
        (read as u64 == length).then_some(reply)
    }

    #[track_caller]
    pub(crate) fn send(&mut self, text: &str) -> Reply {
        self.write(text).unwrap();
        self.reply()
    }

    #[track_caller]
    pub(crate) fn get(&mut self, url: &str) -> Reply {
        self.send(&get(url))
    }

    #[track_caller]
    pub(crate) fn ask(&mut self, body: &str) -> Reply {
        self.send(&post("/v1/ads", body))
    }

    /// The one ad for this device, if there is one.
    #[track_caller]
    pub(crate) fn ad(&mut self, device: &str) -> Option<Ad> {
        let reply = self.ask(&ad_request(device));
        assert_eq!(reply.status, 200, "{reply:?}");
        serde_json::from_value(reply.json()["slots"][0]["ads"][0].clone()).unwrap()
    }
}

#[derive(Debug, serde::Deserialize)]
pub(crate) struct Ad {
    #[serde(alias = "dsp")]
    pub campaign: String,
    pub impression_url: String,
    pub click_url: String,
}

/// A server's settings, and its self-signed certificate in PEM.
pub(crate) fn tls_server(name: &str) -> (rustls::ServerConfig, String) {
    let rcgen::CertifiedKey { cert, signing_key } = rcgen::generate_simple_self_signed([name.into()]).unwrap();
    let builder = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    (
        builder.with_single_cert(vec![cert.der().clone()], signing_key.serialize_der().try_into().unwrap()).unwrap(),
        cert.pem(),
    )
}
