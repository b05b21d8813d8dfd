//! Asks for whole pages in a few words.

use serde_json::{Value, json};

use crate::bidder::Market;
use crate::harness::{LANDING, Reply};

/// From words such as `a*2 b os=ios @ann`: slots with their counts, attributes, and a device.
pub(crate) fn request(words: &str) -> Value {
    let (mut request, mut slots) = (json!({"device": {"id": "ann"}}), Vec::new());
    for word in words.split_whitespace() {
        if let Some((name, value)) = word.split_once('=') {
            request["attributes"][name] = value.into();
        } else if let Some(device) = word.strip_prefix('@') {
            request["device"]["id"] = device.into();
        } else {
            let (id, count) = word.split_once('*').unwrap_or((word, "1"));
            slots.push(json!({"id": id, "count": count}));
        }
    }
    request["slots"] = slots.into();
    request
}

/// The request of `words`, with these keys too.
pub(crate) fn with(words: &str, keys: Value) -> Value {
    let mut request = request(words);
    request.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    request
}

/// A campaign's keys: its CPM, and one creative with these keys.
pub(crate) fn creative(cpm: u32, keys: &str) -> String {
    format!("price: {{cpm: {cpm}}}, creatives: {{<<: {{id: hero, landing_url: '{LANDING}'}}, {keys}}}")
}

/// A native bid.
pub(crate) fn native(price: u32, title: &str, [width, height]: [u32; 2]) -> Value {
    let image = json!({"type": 3, "url": "https://cdn.example/p.png", "w": width, "h": height});
    let assets = json!([{"id": 1, "title": {"text": title}}, {"id": 2, "img": image}]);
    json!({"price": price, "mtype": 4, "adm": {"link": {"url": "https://bid.example/"}, "assets": assets}})
}

/// Its campaigns and DSPs, with `|` between slots.
pub(crate) fn names(page: &Value) -> String {
    let name = |ad: &Value| ad["campaign"].as_str().or(ad["dsp"].as_str()).unwrap().to_owned();
    let slot = |slot: &Value| Vec::from_iter(slot["ads"].as_array().unwrap().iter().map(name)).join(" ");
    Vec::from_iter(page["slots"].as_array().unwrap().iter().map(slot)).join("|")
}

impl Market {
    /// With no DSP.
    pub(crate) fn direct(campaigns: &[(&str, &str)], more: &str) -> Market {
        Market::open(&[], campaigns, more, json!({}))
    }

    #[track_caller]
    pub(crate) fn page(&self, request: &Value) -> Value {
        let reply = self.server.connect().ask(&request.to_string());
        assert_eq!(reply.status, 200, "{reply:?}");
        reply.json()
    }

    #[track_caller]
    pub(crate) fn fills(&self, words: &str) -> String {
        names(&self.page(&request(words)))
    }

    #[track_caller]
    pub(crate) fn first_ad(&self, request: &Value) -> Value {
        self.page(request)["slots"][0]["ads"][0].clone()
    }

    /// Calls one of an ad's URLs, with `more` after it.
    #[track_caller]
    pub(crate) fn call(&self, ad: &Value, kind: &str, more: &str) -> Reply {
        let url = ad[format!("{kind}_url")].as_str().unwrap_or_else(|| panic!("no {kind}_url in {ad}"));
        self.server.connect().get(&format!("{url}{more}"))
    }

    /// What `explain` says of a campaign, or of a DSP's first bid, in the last slot.
    #[track_caller]
    pub(crate) fn why_of(&self, request: &Value, name: &str) -> String {
        self.server.folder.write("request.json", request.to_string());
        let explained = self.server.folder.json("explain request.json --data data");
        let slot = explained["slots"].as_array().unwrap().last().unwrap();
        let mut all = ["campaigns", "bids"].into_iter().flat_map(|key| slot[key].as_array().unwrap());
        let line = all.find(|line| line["campaign"] == name || line["dsp"] == name).unwrap();
        format!("{}: {}", line["reason"].as_str().unwrap_or("served"), line["detail"].as_str().unwrap())
    }

    #[track_caller]
    pub(crate) fn why(&self, words: &str, name: &str) -> String {
        self.why_of(&request(words), name)
    }

    /// Publishes the catalog with one text in place of another.
    #[track_caller]
    pub(crate) fn change(&self, from: &str, to: &str) {
        let (folder, old) = (&self.server.folder, self.server.folder.read("catalog.yaml"));
        assert!(old.contains(from), "{old}");
        folder.write("catalog.yaml", old.replace(from, to));
        folder.run("publish catalog.yaml --data data");
    }

    /// After SIGKILL.
    pub(crate) fn restart(self, options: &str) -> Market {
        Market { server: self.server.crash().serve(options), bidder: self.bidder }
    }
}
