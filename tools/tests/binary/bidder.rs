//! DSPs of the tests' own, which answer from a script and keep all that they hear.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use adshard_net::gzip;
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use serde_json::{Value, json};
use tokio_rustls::TlsAcceptor;

use crate::harness::{Folder, LANDING, Reply, Server, post, wait_for};

#[derive(Default)]
struct Shared {
    script: Mutex<Value>,
    heard: Mutex<Vec<Request<Bytes>>>,
    connections: AtomicUsize,
    gate: tokio::sync::Notify,
}

/// Its script has an entry for each path, and any other path answers 204:
/// - a list of bids, each with only what differs from a plain banner;
/// - `{"status": …, "location": …, "body": …, "gzip": true, "held": true}`, where `held` waits for [`Bidder::release`];
/// - `"hang"` or `"reset"`.
///
/// `$ID` stands for the request's ID, and `$OWN` for the bidder's URL.
pub(crate) struct Bidder {
    pub url: String,
    shared: Arc<Shared>,
}

pub(crate) fn response(bids: &Value) -> Value {
    let bid = |(bid, nth): (&Value, u32)| {
        let mut whole =
            json!({"id": "1", "impid": "1", "crid": format!("cr{nth}"), "adm": "<b>ad</b>", "w": 300, "h": 250});
        whole.as_object_mut().unwrap().extend(bid.as_object().unwrap().clone());
        whole
    };
    json!({"id": "$ID", "seatbid": [{"bid": Vec::from_iter(bids.as_array().unwrap().iter().zip(1..).map(bid))}]})
}

async fn answer(shared: Arc<Shared>, own: String, request: Request<Incoming>) -> anyhow::Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let (body, mut line) =
        (body.collect().await?.to_bytes(), shared.script.lock().unwrap()[&head.uri.path()[1..]].clone());
    let asked: Value = serde_json::from_slice(&gzip::unpacked(body.clone(), 1 << 20)?).unwrap_or_default();
    let released = shared.gate.notified();
    shared.heard.lock().unwrap().push(Request::from_parts(head, body));
    match &line {
        Value::Array(_) => line = json!({"body": response(&line)}),
        Value::Null => line = json!({"status": 204}),
        Value::String(fault) if fault == "hang" => std::future::pending().await,
        Value::String(_) => anyhow::bail!("reset"),
        _ if line["held"] == true => released.await,
        _ => {}
    }
    let text =
        line.get("body").map(|body| body.as_str().map_or_else(|| body.to_string(), String::from)).unwrap_or_default();
    let text = text.replace("$ID", asked["id"].as_str().unwrap_or_default()).replace("$OWN", &own);
    let reply = Response::builder()
        .status(line["status"].as_u64().unwrap_or(200) as u16)
        .header("location", line["location"].as_str().unwrap_or_default());
    Ok(reply.body(if line["gzip"] == true { gzip::packed(text.as_bytes()).into() } else { text.into() })?)
}

impl Bidder {
    pub(crate) fn start(script: Value, tls: Option<rustls::ServerConfig>) -> Bidder {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!(
            "{}:{}",
            if tls.is_some() { "https://localhost" } else { "http://127.0.0.1" },
            listener.local_addr().unwrap().port()
        );
        let bidder = Bidder { url: url.clone(), shared: Shared { script: script.into(), ..Shared::default() }.into() };
        let (shared, tls) = (bidder.shared.clone(), tls.map(|config| TlsAcceptor::from(Arc::new(config))));
        let accept = async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            while let Ok((socket, _)) = listener.accept().await {
                shared.connections.fetch_add(1, Ordering::SeqCst);
                let (shared, url, tls) = (shared.clone(), url.clone(), tls.clone());
                let service = hyper::service::service_fn(move |request| answer(shared.clone(), url.clone(), request));
                tokio::spawn(async move {
                    let http = auto::Builder::new(TokioExecutor::new());
                    match tls {
                        Some(tls) => http.serve_connection(TokioIo::new(tls.accept(socket).await?), service).await,
                        None => http.serve_connection(TokioIo::new(socket), service).await,
                    }
                });
            }
        };
        std::thread::spawn(|| {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(accept)
        });
        bidder
    }

    pub(crate) fn set(&self, path: &str, line: Value) {
        self.shared.script.lock().unwrap()[path] = line;
    }

    pub(crate) fn release(&self) {
        self.shared.gate.notify_waiters();
    }

    pub(crate) fn connections(&self) -> usize {
        self.shared.connections.load(Ordering::SeqCst)
    }

    pub(crate) fn heard(&self, path: &str) -> Vec<Request<Bytes>> {
        self.shared.heard.lock().unwrap().iter().filter(|request| request.uri().path()[1..] == *path).cloned().collect()
    }

    /// The last bid request.
    #[track_caller]
    pub(crate) fn asked(&self, path: &str) -> Value {
        serde_json::from_slice(
            &gzip::unpacked(self.heard(path).pop().expect("it was not asked").into_body(), 1 << 20).unwrap(),
        )
        .unwrap()
    }

    /// Their queries, sorted, once there are this many.
    #[track_caller]
    pub(crate) fn notices(&self, path: &str, count: usize) -> Vec<String> {
        let heard = wait_for(|| Some(self.heard(path)).filter(|heard| heard.len() >= count));
        let mut queries =
            Vec::from_iter(heard.iter().map(|request| request.uri().query().unwrap_or_default().to_owned()));
        queries.sort();
        queries
    }
}

/// A server and its bidders.
pub(crate) struct Market {
    pub server: Server,
    pub bidder: Bidder,
}

/// DSPs and campaigns are each an ID and further YAML keys. Unless `more` has slots, there is `top`.
pub(crate) fn catalog(url: &str, dsps: &[(&str, &str)], campaigns: &[(&str, &str)], more: &str) -> String {
    let dsp = |(id, keys): &(&str, &str)| {
        format!("\n- {{<<: {{endpoint: '$OWN/{id}', slots: top, timeout_ms: 5000}}, id: {id}, {keys}}}")
    };
    let creative = format!("{{id: hero, title: Sale, landing_url: '{LANDING}'}}");
    let campaign = |(id, keys): &(&str, &str)| {
        format!("\n- {{<<: {{advertiser: acme, slots: top, creatives: {creative}}}, id: {id}, {keys}}}")
    };
    let slots = if more.contains("slots: [{") { "" } else { "slots: [{id: top, sizes: 300x250, max_ads: 3}]" };
    let (dsps, campaigns) =
        (String::from_iter(dsps.iter().map(dsp)), String::from_iter(campaigns.iter().map(campaign)));
    format!("attributes: {{os: string}}\n{slots}\n{more}\ndsps:{dsps}\ncampaigns:{campaigns}\n").replace("$OWN", url)
}

impl Market {
    pub(crate) fn open(dsps: &[(&str, &str)], campaigns: &[(&str, &str)], more: &str, script: Value) -> Market {
        let bidder = Bidder::start(script, None);
        Market {
            server: Folder::with_catalog(&catalog(&bidder.url, dsps, campaigns, more)).serve("--shards 2"),
            bidder,
        }
    }

    /// Who gets the one place in `top`.
    #[track_caller]
    pub(crate) fn winner(&self, device: &str) -> String {
        self.server.connect().ad(device).map(|ad| ad.campaign).unwrap_or_default()
    }

    /// Asks for one ad, and shows it.
    #[track_caller]
    pub(crate) fn show(&self, device: &str) -> String {
        let ad = self.server.connect().ad(device).unwrap();
        assert_eq!(self.server.connect().get(&ad.impression_url).status, 204);
        ad.campaign
    }

    /// What `explain` says of each bid for the first slot, or of a DSP that gave none.
    #[track_caller]
    pub(crate) fn bids_for(&self, request: Value, fields: &str) -> Vec<String> {
        self.server.folder.write("request.json", request.to_string());
        let explained = self.server.folder.json("explain request.json --data data");
        let line =
            |bid: &Value| Vec::from_iter(fields.split(' ').map(|field| bid[field].as_str().unwrap_or("-"))).join(" ");
        explained["slots"][0]["bids"].as_array().unwrap().iter().map(line).collect()
    }

    #[track_caller]
    pub(crate) fn bids(&self, fields: &str) -> Vec<String> {
        self.bids_for(json!({"device": {"id": "ann"}, "slots": [{"id": "top"}]}), fields)
    }

    #[track_caller]
    pub(crate) fn auction(&self, request: &Value) -> Reply {
        self.server.connect().send(&post("/openrtb2/auction", &request.to_string()))
    }

    /// Waits until the report has these rows.
    #[track_caller]
    pub(crate) fn expect_report(&self, by: &str, columns: &str, rows: Value) {
        let report = || {
            let rows = self.server.folder.json(&format!("report --data data --by {by} --columns {columns}"));
            Value::from_iter(
                rows.as_array().unwrap().iter().map(|row| Value::from_iter(row.as_object().unwrap().values().cloned())),
            )
        };
        let began = std::time::Instant::now();
        wait_for(|| (report() == rows || began.elapsed() > crate::harness::PATIENCE / 4).then_some(()));
        assert_eq!(report(), rows);
    }
}
