//! A catalog, one user and a clock.

use std::sync::Arc;

use adshard_engine::budget::{Charge, Ledger, Limit, RetiredLimits, Wallet};
use adshard_engine::catalog::{Format, check};
use adshard_engine::decision::{Billing, Circumstances, Decider, Outcome, Standing, explain};
use adshard_engine::device::{User, UserKey};
use adshard_engine::event::{EventKind, Labels};
use adshard_engine::frequency::{Cap, Confirmation, Record, Users};
use adshard_engine::partition::Partition;
use adshard_engine::reason::Reason;
use adshard_engine::request::{AdRequest, RequestAttribute, SlotRequest};
use adshard_engine::snapshot::{Snapshot, compile};
use adshard_engine::time::{Day, Second};
use rand::SeedableRng;
use rand::rngs::StdRng;

fn user() -> User {
    User { partition: Partition::new(0).unwrap(), key: UserKey([1; 12]) }
}

pub(crate) fn at(time: &str) -> Second {
    time.parse::<jiff::Timestamp>().unwrap().into()
}

pub(crate) fn snapshot(text: &str, format: Format) -> Snapshot {
    let checked = check(text, format, Second(0), compile);
    checked.value.unwrap_or_else(|| panic!("{:#?}", checked.faults)).into()
}

/// Slots `a` and `b`, and campaigns written as an ID and further YAML keys. `top` adds to the top level.
pub(crate) fn catalog(top: &str, campaigns: &[(&str, &str)]) -> String {
    let top = if top.contains("slots: [{") {
        top.into()
    } else {
        format!("{top}\nslots: [{{id: a, max_ads: 9}}, {{id: b}}]")
    };
    let defaults =
        "advertiser: acme, slots: [a, b], price: {cpm: 1}, creatives: [{id: only, landing_url: 'https://x.example/'}]";
    let campaigns: String =
        campaigns.iter().map(|(id, keys)| format!("\n- {{<<: {{{defaults}}}, id: {id}, {keys}}}")).collect();
    format!("attributes: {{os: string, tag: string, age: integer, app: version}}\n{top}\ncampaigns:{campaigns}")
}

/// From words such as `a*2 b os=ios tag=x,y`: slots with their counts, and attributes with their values.
pub(crate) fn request(words: &str) -> AdRequest<'_> {
    let mut request = AdRequest::default();
    for word in words.split_whitespace() {
        if let Some((name, values)) = word.split_once('=') {
            let start = request.values.len();
            request.values.extend(values.split(',').map(Into::into));
            request.attributes.push(RequestAttribute {
                name: name.into(),
                values: Some(start..request.values.len()),
                is_derived: false,
            });
        } else {
            let (id, count) = word.split_once('*').unwrap_or((word, "1"));
            request.slots.push(SlotRequest { id: id.into(), count: count.parse().unwrap() });
        }
    }
    request
}

pub(crate) struct Served {
    pub campaign: String,
    pub creative: String,
    caps: Vec<Cap>,
    held_until: Second,
    advertiser: String,
    /// For the impression and for the click.
    bills: [(u64, Vec<Limit>); 2],
    day: Day,
}

pub(crate) struct World {
    pub snapshot: Snapshot,
    pub now: Second,
    pub has_device_id: bool,
    pub users: Users,
    pub ledger: Arc<Ledger>,
    /// Two shards, of which `shard` gets the traffic.
    pub wallets: [Wallet; 2],
    pub shard: usize,
    pub billing: Billing,
    /// Why each slot of the last request got no ad.
    pub no_fills: Vec<Option<Reason>>,
    retired: RetiredLimits,
    pub decider: Decider,
    rng: StdRng,
}

impl World {
    pub(crate) fn new(top: &str, campaigns: &[(&str, &str)]) -> World {
        let ledger = Arc::<Ledger>::default();
        World {
            wallets: [(); 2].map(|()| Wallet::new(ledger.clone(), 2)),
            ledger,
            shard: 0,
            billing: Billing::Open,
            snapshot: snapshot(&catalog(top, campaigns), Format::Yaml),
            now: at("2027-01-06T12:00:00Z"),
            has_device_id: true,
            users: Users::new(1 << 20),
            no_fills: Vec::new(),
            retired: RetiredLimits::default(),
            decider: Decider::default(),
            rng: StdRng::seed_from_u64(1),
        }
    }

    fn record(&self) -> Record {
        let mut record = Record::default();
        self.users.load(user(), self.now, &mut record);
        record
    }

    pub(crate) fn serve(&mut self, words: &str) -> Vec<Served> {
        let mut record = self.record();
        let request = request(words);
        let resolved = self.decider.resolve(&self.snapshot, &request);
        let (funds, now) = (&mut self.wallets[self.shard], self.snapshot.calendar().moment(self.now));
        let circumstances =
            Circumstances { user: self.has_device_id.then_some(&mut record), funds, billing: self.billing, now };
        let decision = self.decider.decide(resolved, circumstances, None, &mut self.rng);
        self.users.store(user(), &record);
        self.no_fills = decision.slots.iter().map(|slot| slot.no_fill).collect();
        let served = decision.ads.iter().map(|ad| Served {
            campaign: self.snapshot.root().campaigns[ad.place.campaign as usize].id.to_string(),
            creative: ad.creative.id.to_string(),
            caps: EventKind::ALL.into_iter().flat_map(|kind| ad.caps_on(kind)).collect(),
            held_until: decision.held_until,
            advertiser: ad.place.labels(&self.snapshot, &[], &mut Vec::new()).unpack().advertiser.into(),
            bills: [EventKind::Impression, EventKind::Click]
                .map(|kind| (ad.price_of(kind), ad.limits_on(kind).to_vec())),
            day: now.day(),
        });
        served.collect()
    }

    pub(crate) fn fire(&mut self, ad: &Served, kind: EventKind) -> Confirmation {
        let caps: Vec<_> = ad.caps.iter().copied().filter(|cap| cap.kind() == kind).collect();
        let mut record = self.record();
        let confirmation = record.confirm(&caps, ad.held_until, self.now, self.snapshot.calendar());
        assert!(self.users.store_if_room(user(), &record));
        confirmation
    }

    /// Returns whether the event was billed.
    pub(crate) fn bill(&mut self, ad: &Served, kind: EventKind) -> bool {
        let (wallet, (price, limits)) = (&mut self.wallets[self.shard], &ad.bills[kind as usize]);
        let labels =
            Labels { campaign: &ad.campaign, advertiser: &ad.advertiser, creative: &ad.creative, ..Labels::default() };
        let charge = Charge::new(labels, kind, *price, self.snapshot.calendar().moment(self.now));
        let is_billed =
            wallet.bill(&charge, self.now, |owner, meter| self.retired.in_force(&self.snapshot, owner, meter, limits));
        wallet.release(limits, ad.day, ad.held_until, self.now);
        is_billed
    }

    pub(crate) fn publish(&mut self, top: &str, campaigns: &[(&str, &str)]) {
        let old = std::mem::replace(&mut self.snapshot, snapshot(&catalog(top, campaigns), Format::Yaml));
        self.retired = RetiredLimits::between(&old, &self.snapshot).into_iter().collect();
        self.wallets.iter_mut().for_each(Wallet::return_leases);
    }

    /// Serves and fires the impressions. Returns the campaigns, with spaces between.
    pub(crate) fn show(&mut self, words: &str) -> String {
        let served = self.serve(words);
        served.iter().for_each(|ad| assert_eq!(self.fire(ad, EventKind::Impression), Confirmation::WithinCaps));
        served.iter().for_each(|ad| assert!(self.bill(ad, EventKind::Impression)));
        served.into_iter().map(|ad| ad.campaign).collect::<Vec<_>>().join(" ")
    }

    pub(crate) fn show_at(&mut self, time: &str) -> String {
        self.now = at(time);
        self.show("a")
    }

    /// For each slot.
    pub(crate) fn explain(&mut self, words: &str) -> Vec<Vec<Outcome>> {
        let user = self.has_device_id.then(|| self.record());
        let standing = Standing { user, ledger: &self.ledger, billing: self.billing, now: self.now };
        let explanation =
            explain(&self.snapshot, &request(words), standing, Default::default(), None, &mut self.rng).unwrap();
        explanation.slots.into_iter().map(|slot| slot.campaigns).collect()
    }
}
