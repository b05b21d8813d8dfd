//! A DSP to test and measure against, with set prices, latencies and faults.

mod bids;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::net::TcpListener;
use std::rc::Rc;
use std::time::Duration;

use adshard_engine::money::Money;
use adshard_net::openrtb::schema;
use adshard_net::protobuf;
use adshard_net::runtime::{self, Driver, Runtime};
use adshard_net::server::{Body, Handler, Limits, Page, Reply, Request, Server};
use clap::Parser;
use http::header::{CONTENT_TYPE, HOST};
use http::{Method, StatusCode};

use crate::input;

/// Longer than any DSP is waited for. Then it closes the connection, which would otherwise stay open for ever.
const HANG: Duration = Duration::from_millis(5500);
const PATIENCE: Duration = Duration::from_mins(2);
const HUGE_BYTES: usize = 8 << 20;
const MAX_QUERIES: usize = 1024;

/// A query may change any of these for one endpoint, as in `/?price=3&latency=20ms`.
#[derive(Clone, Parser)]
pub(crate) struct Behaviour {
    /// The CPM that it bids, or a range to draw from, such as 1-5. With 0 it gives no price
    #[arg(long, value_name = "CPM", default_value = "2", value_parser = prices)]
    price: (Money, Money),
    /// The share of imps that it bids on
    #[arg(long, value_name = "SHARE", default_value = "1", value_parser = share)]
    bid_rate: f64,
    /// How long it waits before it answers, or a range to draw from, such as 5ms-80ms
    #[arg(long, value_name = "TIME", default_value = "0ms", value_parser = latencies)]
    latency: (Duration, Duration),
    /// What goes wrong
    #[arg(long, value_enum)]
    fault: Option<Fault>,
    /// The share of requests that it goes wrong for
    #[arg(long, value_name = "SHARE", default_value = "1", value_parser = share)]
    fault_rate: f64,
    /// Whether its bids ask for win, loss and billing notices, which `GET /stats` counts
    #[arg(long, value_name = "BOOL", default_value = "true", action = clap::ArgAction::Set)]
    notices: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Fault {
    /// It does not answer
    Hang,
    /// It closes the connection
    Reset,
    /// Its reply is not OpenRTB
    Garbage,
    /// It answers 500
    Error,
    /// Its reply is 8 MiB
    Huge,
}

fn range<T: PartialOrd>(text: &str, read: impl Fn(&str) -> Result<T, String>) -> Result<(T, T), String> {
    let (least, most) = text.split_once('-').unwrap_or((text, text));
    Some((read(least)?, read(most)?)).filter(|(least, most)| least <= most).ok_or("write the lower end first".into())
}

fn prices(text: &str) -> Result<(Money, Money), String> {
    range(text, Money::parse)
}

fn latencies(text: &str) -> Result<(Duration, Duration), String> {
    range(text, |text| if text == "0ms" { Ok(Duration::ZERO) } else { input::duration(text) })
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("write a number from 0 to 1")
}

struct Mock {
    usual: Behaviour,
    by_query: RefCell<BTreeMap<String, Behaviour>>,
    /// Of bid requests, and of each kind of notice.
    counts: RefCell<BTreeMap<&'static str, u64>>,
}

/// Returns only if it cannot start.
pub(crate) fn serve(listener: TcpListener, usual: Behaviour, sockets: usize) -> anyhow::Result<()> {
    Runtime::new(Driver::TunedRing)?.block_on(async {
        let server = Server::new(Limits { connections: sockets, sockets, idle: PATIENCE, request: PATIENCE });
        server.listen(
            listener,
            None,
            Rc::new(Mock { usual, by_query: RefCell::default(), counts: RefCell::default() }),
        )?;
        std::future::pending().await
    })
}

impl Mock {
    fn behaviour(&self, query: &str) -> anyhow::Result<Behaviour> {
        let mut known = self.by_query.borrow_mut();
        if let Some(behaviour) = known.get(query) {
            return Ok(behaviour.clone());
        }
        let pairs: Vec<(String, String)> = serde_urlencoded::from_str(query)?;
        let options = pairs.iter().map(|(name, value)| format!("--{}={value}", name.replace('_', "-")));
        let command = <Behaviour as clap::CommandFactory>::command()
            .no_binary_name(true)
            .mut_args(|arg| arg.default_value(None).required(false));
        let mut behaviour = self.usual.clone();
        clap::FromArgMatches::update_from_arg_matches(&mut behaviour, &command.try_get_matches_from(options)?)?;
        if known.len() < MAX_QUERIES {
            known.insert(query.into(), behaviour.clone());
        }
        Ok(behaviour)
    }

    fn count(&self, name: &'static str) {
        *self.counts.borrow_mut().entry(name).or_default() += 1;
    }

    async fn bid(&self, request: Request) -> anyhow::Result<Reply> {
        let behaviour = self.behaviour(request.uri.query().unwrap_or_default())?;
        self.count("requests");
        let wait = rand::random_range(behaviour.latency.0..=behaviour.latency.1);
        if !wait.is_zero() {
            runtime::sleep(wait).await;
        }
        let header =
            |name| request.headers.as_ref().and_then(|headers| headers.get(name)?.to_str().ok()).unwrap_or_default();
        let json = |body| Reply::Json(StatusCode::OK, Body(body));
        Ok(match behaviour.fault.filter(|_| rand::random_bool(behaviour.fault_rate)) {
            Some(Fault::Hang) => {
                runtime::sleep(HANG).await;
                Reply::HangUp
            }
            Some(Fault::Reset) => Reply::HangUp,
            Some(Fault::Garbage) => json(std::iter::repeat_with(rand::random::<u8>).take(512).collect()),
            Some(Fault::Error) => Reply::error(StatusCode::INTERNAL_SERVER_ERROR, "it was told to fail"),
            Some(Fault::Huge) => json(vec![b' '; HUGE_BYTES]),
            None if header(CONTENT_TYPE).contains("protobuf") => {
                let asked = protobuf::decode(schema::BID_REQUEST, &request.body).unwrap_or_default();
                let bids = bids::answer(&asked, &behaviour, header(HOST))?
                    .and_then(|bids| protobuf::encode(schema::BID_RESPONSE, &bids));
                bids.map_or(Reply::NoContent, |bids| {
                    Reply::Page(Page::new(StatusCode::OK, protobuf::CONTENT_TYPE, Body(bids)))
                })
            }
            None => bids::answer(&request.body, &behaviour, header(HOST))?.map_or(Reply::NoContent, json),
        })
    }
}

impl Handler for Mock {
    async fn handle(&self, request: Request) -> Reply {
        if request.method == Method::POST {
            return self
                .bid(request)
                .await
                .unwrap_or_else(|error| Reply::error(StatusCode::BAD_REQUEST, &error.to_string()));
        }
        match ["win", "loss", "billing"].into_iter().find(|&name| request.uri.path().strip_prefix('/') == Some(name)) {
            Some(name) => self.count(name),
            None if request.uri.path() == "/stats" => return Reply::ok(&*self.counts.borrow()),
            None => return Reply::error(StatusCode::NOT_FOUND, "POST a bid request to any path, or GET /stats"),
        }
        Reply::NoContent
    }
}
