//! One runner over the folders in `adapters/`. Each has a catalog with one DSP, a request and that DSP's reply.
//!
//! `expected.json` is what is sent and how the bids are judged. `UPDATE_GOLDEN=1 cargo test` writes it anew.

use std::fs;
use std::path::Path;

use adshard_engine::auction::Auction;
use adshard_engine::budget::{Ledger, Trial};
use adshard_engine::catalog::{self, Format};
use adshard_engine::decision::{BidOutcome, Billing, Circumstances, Decider, Standing};
use adshard_engine::request::{AdRequest, address};
use adshard_engine::snapshot::{self, Snapshot};
use adshard_engine::time::Second;
use adshard_net::openrtb::{self, Call, Common, inbound, schema};
use adshard_net::protobuf;
use adshard_net::{adapter, ads};
use http::StatusCode;
use serde_json::{Map, Value, json};

const NOW: Second = Second(1_800_000_000);

fn run(folder: &Path) -> Value {
    let read = |name| fs::read(folder.join(name)).unwrap();
    let checked = catalog::check(str::from_utf8(&read("catalog.yaml")).unwrap(), Format::Yaml, NOW, snapshot::compile);
    let snapshot = Snapshot::from(checked.value.unwrap_or_else(|| panic!("{:?}", checked.faults)));
    let (root, body, ledger) = (snapshot.root(), read("request.json"), Ledger::default());
    let request = &mut ads::read_request(&body).unwrap_or_else(|_| {
        let mut request = AdRequest::default();
        inbound::read_request(&body, "", |code| root.exchange.rate(code, &root.settings.currency), &mut request)
            .unwrap();
        request
    });
    request.visitor.addresses = request.device.addresses.each_ref().map(|text| address(text));
    let (dsp, mut decider) = (&root.exchange.dsps[0], Decider::default());
    let reply = adapter::response(&dsp.wire, StatusCode::OK, read("reply"));
    let (resolved, mut auction) = (decider.resolve(&snapshot, request), Auction::new(1, &ledger));
    decider.invite(&resolved, Standing { user: None, ledger: &ledger, billing: Billing::Open, now: NOW }, &mut auction);

    let (invited, common) = (auction.invitations.clone(), &Common::default());
    let invitations = &Vec::from_iter(&invited);
    let sent = adapter::request(&Call {
        root,
        request,
        auction: "a1",
        dsp,
        invitations,
        user: None,
        may_identify: request.may_identify_to(dsp),
        buyer_id: "",
        tmax: 100,
        is_test: false,
        common,
    });
    let all = Vec::from_iter(0..invitations.len());
    openrtb::enter_bids(&mut auction, &snapshot, request, "a1", &all, &reply);
    let circumstances = Circumstances {
        user: None,
        funds: &mut Trial::of(&ledger),
        billing: Billing::Open,
        now: snapshot.calendar().moment(NOW),
    };
    decider.decide(resolved, circumstances, Some(&mut auction), &mut rand::rng());
    let headers = Map::from_iter(sent.headers().map(|(name, value)| (name.into(), value.into())));
    let json = if dsp.wire.is_protobuf {
        protobuf::decode(schema::BID_REQUEST, &sent.body.0).unwrap()
    } else {
        sent.body.0.clone()
    };
    let bids = (0..request.slots.len()).flat_map(|slot| auction.outcomes(root, slot));
    let bids = Vec::from_iter(bids.map(|bid| BidOutcome::from(&bid)));
    json!({"method": sent.method.as_str(), "path": sent.path, "headers": headers, "body": serde_json::from_slice::<Value>(&json).ok(), "bids": bids})
}

#[test]
fn each_adapter_sends_and_reads_what_its_golden_files_say() {
    let folders = Vec::from_iter(
        fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/wire/adapters"))
            .unwrap()
            .map(|entry| entry.unwrap().path()),
    );
    assert!(!folders.is_empty());
    for folder in folders {
        let (found, path) = (run(&folder), folder.join("expected.json"));
        if std::env::var_os("UPDATE_GOLDEN").is_some() {
            fs::write(&path, format!("{found:#}\n")).unwrap();
        }
        assert_eq!(found, serde_json::from_slice::<Value>(&fs::read(&path).unwrap()).unwrap(), "{}", folder.display());
    }
}
