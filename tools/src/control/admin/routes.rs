//! Every route, with who may call it. The router and the OpenAPI document are both made from this.

use std::sync::Arc;

use adshard_engine::catalog::MAX_CATALOG_BYTES;
use adshard_net::server::MAX_BODY_BYTES;
use axum::extract::DefaultBodyLimit;
use axum::handler::Handler;
use axum::routing::{MethodRouter, on};
use http::Method;

use super::access::Guard;
use super::{
    MAX_DOCUMENT_BYTES, access, algebra, assets, audiences, blocks, campaigns, catalog, changes, delivery, keys,
    objects, openapi, preview, reports, secrets, server, targeting, traffic, upload, users, versions, workbench,
};
use crate::control::Control;
use crate::control::api::Role::{Admin, Manager, Monitor, Operator, Trafficker, Viewer};
use crate::control::api::{self, ChangeQuery, PageQuery, Role, Scope};

const GET: Method = Method::GET;
const POST: Method = Method::POST;
const PUT: Method = Method::PUT;
const PATCH: Method = Method::PATCH;
const DELETE: Method = Method::DELETE;
const OWN_CAMPAIGNS: &[Scope] = &[Scope::Advertiser];
const ANY_SCOPE: &[Scope] = &[Scope::Advertiser, Scope::Publisher, Scope::Dsp];
const PERSON: &str = r#"{"id": "a device ID"}"#;

pub(super) struct Route {
    pub method: Method,
    pub path: String,
    pub handler: MethodRouter<Arc<Control>>,
    pub guard: Guard,
    pub summary: &'static str,
    /// An example, which is JSON or else text.
    pub body: Option<&'static str>,
}

fn route<T: 'static>(
    method: Method,
    path: &str,
    role: Role,
    handler: impl Handler<T, Arc<Control>>,
    summary: &'static str,
) -> Route {
    let handler = on(method.clone().try_into().expect("it is a usual method"), handler);
    let guard = Guard { role, scopes: &[], is_audited: !method.is_safe(), query: clap::Command::new("") };
    let path = if path == api::METRICS { path.into() } else { [api::PREFIX, path].concat() };
    Route { method, path, handler, guard, summary, body: None }
}

impl Route {
    fn query<Q: clap::Args>(self) -> Route {
        Route { guard: Guard { query: Q::augment_args(self.guard.query), ..self.guard }, ..self }
    }

    fn body(self, example: &'static str) -> Route {
        Route { body: Some(example), ..self }
    }

    fn up_to(self, bytes: usize) -> Route {
        Route { handler: self.handler.layer(DefaultBodyLimit::max(bytes)), ..self }
    }

    fn also_for(self, scopes: &'static [Scope]) -> Route {
        Route { guard: Guard { scopes, ..self.guard }, ..self }
    }

    /// For what only reads, and for feeds that are called for every user.
    fn unaudited(self) -> Route {
        Route { guard: Guard { is_audited: false, ..self.guard }, ..self }
    }

    fn proposing(self) -> Route {
        self.query::<ChangeQuery>().up_to(MAX_DOCUMENT_BYTES)
    }
}

pub(super) fn all() -> Vec<Route> {
    [of_catalog(), of_editors(), of_changes(), of_audiences(), of_server(), of_access()].into_iter().flatten().collect()
}

#[rustfmt::skip]
fn of_catalog() -> Vec<Route> {
    vec![
        route(POST, api::CATALOG, Manager, catalog::publish, "Replace the whole catalog")
            .query::<api::PublishQuery>().query::<ChangeQuery>().body("slots: [{id: top}]").up_to(MAX_CATALOG_BYTES),
        route(GET, api::OBJECTS, Viewer, objects::list, "The objects of a kind, by ID")
            .query::<PageQuery>().query::<api::SearchQuery>().also_for(OWN_CAMPAIGNS),
        route(GET, api::OBJECT, Viewer, objects::get, "One object, with its ETag").also_for(OWN_CAMPAIGNS),
        route(PUT, api::OBJECT, Trafficker, objects::write, "Create an object, or with If-Match replace it")
            .proposing().body(r#"{"max_ads": 3}"#).also_for(OWN_CAMPAIGNS),
        route(PATCH, api::OBJECT, Trafficker, objects::write, "Change some keys, as a JSON merge patch")
            .proposing().body(r#"{"paused": true}"#).also_for(OWN_CAMPAIGNS),
        route(DELETE, api::OBJECT, Trafficker, objects::write, "Delete an object, with If-Match")
            .proposing().also_for(OWN_CAMPAIGNS),
        route(GET, api::SETTINGS, Viewer, objects::settings, "All top-level keys that are not lists of objects"),
        route(GET, api::SETTING, Viewer, objects::get, "One top-level key, with its ETag"),
        route(PUT, api::SETTING, Manager, objects::write, "Set a top-level key, or with If-Match replace it")
            .proposing().body(r#""Europe/Vienna""#),
        route(DELETE, api::SETTING, Manager, objects::write, "Remove a top-level key, with If-Match").proposing(),
        route(POST, api::EDITS, Trafficker, objects::edit, "Make several edits as one version, if each `before` holds")
            .proposing().body(r#"[{"kind": "slots", "id": "top", "before": null, "after": {"id": "top"}}]"#)
            .also_for(OWN_CAMPAIGNS),
        route(POST, api::EXPLAIN, Trafficker, catalog::explain, "Why each campaign and DSP does or does not serve")
            .query::<api::CampaignQuery>().query::<api::ExplainQuery>()
            .body(r#"{"slots": [{"id": "top"}]}"#).up_to(MAX_BODY_BYTES).unaudited(),
        route(POST, api::PREVIEW, Trafficker, preview::link, "A link that shows a campaign in place")
            .query::<api::PreviewQuery>(),
        route(GET, api::REPORT, Viewer, reports::json, "A report").query::<crate::report::Query>().also_for(ANY_SCOPE),
        route(GET, api::REPORT_CSV, Viewer, reports::csv, "A report, as CSV")
            .query::<crate::report::Query>().also_for(ANY_SCOPE),
        route(GET, api::DELIVERY, Viewer, delivery::list, "Each campaign's pace, and what holds it back")
            .query::<api::CampaignQuery>(),
    ]
}

#[rustfmt::skip]
fn of_editors() -> Vec<Route> {
    vec![
        route(GET, api::CAMPAIGNS, Viewer, campaigns::list, "Campaigns by ID, with how each stands")
            .query::<PageQuery>().query::<api::SearchQuery>().query::<api::StandQuery>().also_for(OWN_CAMPAIGNS),
        route(GET, api::PACING, Viewer, campaigns::pacing, "How a campaign stands, and what is due of it by when")
            .also_for(OWN_CAMPAIGNS),
        route(GET, api::TARGETING, Viewer, targeting::attributes, "The attributes that targeting may name")
            .also_for(OWN_CAMPAIGNS),
        route(POST, api::TARGETING, Viewer, targeting::check, "An expression's faults, or its tree")
            .body(r#"{"targeting": "os = ios"}"#).also_for(OWN_CAMPAIGNS).unaudited(),
        route(GET, api::ASSETS, Viewer, assets::list, "Uploaded pictures and videos").query::<PageQuery>(),
        route(POST, api::ASSETS, Trafficker, assets::upload, "Store a picture or a video, and serve it")
            .body("the file").also_for(OWN_CAMPAIGNS),
        route(DELETE, api::ASSET, Manager, assets::delete, "Delete a file that no creative shows"),
        route(POST, api::TRIAL, Trafficker, workbench::sound, "A DSP's bid request, and the verdict on its reply")
            .body(r#"{"request": {"slots": [{"id": "top"}]}, "send": true}"#).unaudited(),
        route(POST, api::MAPPING, Manager, workbench::map, "What each mapping rule does to a document")
            .body(r#"{"rules": [{"to": "b", "from": "a"}], "document": {"a": 1}}"#).unaudited(),
    ]
}

#[rustfmt::skip]
fn of_changes() -> Vec<Route> {
    vec![
        route(GET, api::VERSIONS, Viewer, versions::list, "Versions, newest first")
            .query::<PageQuery>().query::<api::HistoryQuery>(),
        route(GET, api::VERSION, Viewer, versions::show, "A version, with its edits"),
        route(GET, api::VERSION_TEXT, Viewer, versions::export, "A version as a catalog file"),
        route(POST, api::ROLLBACK, Manager, versions::roll_back, "Make a new version that equals this one")
            .proposing().query::<api::RollbackQuery>(),
        route(GET, api::CHANGES, Viewer, changes::list, "Changes that wait or have waited, newest first")
            .query::<PageQuery>(),
        route(GET, api::CHANGE, Viewer, changes::show, "A change, with its edits"),
        route(POST, api::APPROVE, Manager, changes::approve, "Approve another's change"),
        route(POST, api::REJECT, Trafficker, changes::reject, "Reject a change or its canary. Another's needs a manager"),
        route(POST, api::PROMOTE, Manager, changes::promote, "Put a canary on every shard now"),
        route(GET, api::POLICY, Viewer, changes::policy, "The approvals that each risk needs"),
        route(PUT, api::POLICY, Admin, changes::set_policy, "Set those approvals").query::<api::PolicyQuery>(),
        route(GET, api::BLOCKS, Viewer, blocks::list, "Emergency blocks"),
        route(PUT, api::BLOCK, Trafficker, blocks::add, "Block a campaign, creative, advertiser or domain at once")
            .query::<api::NoteQuery>(),
        route(DELETE, api::BLOCK, Manager, blocks::lift, "Lift a block"),
    ]
}

#[rustfmt::skip]
fn of_audiences() -> Vec<Route> {
    let of_list = |route: Route| route.query::<api::AudienceQuery>();
    vec![
        of_list(route(GET, api::AUDIENCES, Viewer, audiences::list, "Lists and profiles")),
        route(POST, api::UPLOAD, Trafficker, upload::receive, "Import a file as a list")
            .query::<api::UploadQuery>().body("one ID on each line"),
        of_list(route(POST, api::REFRESH, Trafficker, audiences::refresh, "Read a list's source again")),
        of_list(route(POST, api::DELETE, Trafficker, audiences::delete, "Delete a list")),
        of_list(route(POST, api::CLEAR, Trafficker, audiences::clear, "Empty a list")),
        route(POST, api::MEMBERS, Trafficker, audiences::members, "Add and remove single IDs")
            .body(r#"{"id": "buyers", "add": ["u1"], "remove": [], "ttl": "30d"}"#).unaudited(),
        route(POST, api::DERIVE, Trafficker, algebra::derive, "Make a list from others")
            .body(r#"{"id": "both", "of": ["a", "b"], "operation": "union"}"#),
        route(POST, api::OVERLAP, Viewer, algebra::overlap, "How lists overlap")
            .body(r#"{"of": ["a", "b"]}"#).unaudited(),
        route(POST, api::NOTES, Trafficker, users::set_notes, "Set users' tags and buyer IDs")
            .body(r#"[{"id": "u1", "tags": [{"attribute": "interest", "value": "running"}]}]"#).unaudited(),
        route(POST, api::INSPECT, Manager, users::inspect, "What a user's shard has about them").body(PERSON),
        route(POST, api::RESET, Manager, users::reset, "Forget a user's frequency counts").body(PERSON),
        route(POST, api::EXPORT, Manager, users::export, "All that is stored about a user").body(PERSON),
        route(POST, api::ERASE, Manager, users::erase, "Erase a user").body(PERSON),
        route(POST, api::LINK, Manager, users::link, "Link the IDs that requests have carried together"),
    ]
}

#[rustfmt::skip]
fn of_server() -> Vec<Route> {
    vec![
        route(GET, api::METRICS, Monitor, server::metrics, "Metrics for Prometheus"),
        route(GET, api::STATUS, Monitor, server::status, "The program, the version and the caller").also_for(ANY_SCOPE),
        route(GET, api::OPENAPI, Monitor, openapi::document, "This document").also_for(ANY_SCOPE),
        route(GET, api::LIVE, Monitor, server::live, "Recent traffic, alerts and DSPs' health").query::<api::LiveQuery>(),
        route(GET, api::SHARDS, Monitor, server::shards, "Each shard's counts"),
        route(GET, api::ROUTING, Monitor, server::routing, "The ports, and each partition's owner"),
        route(POST, api::DRAIN, Operator, server::drain, "Give a shard's partitions to the others"),
        route(POST, api::RESUME, Operator, server::resume, "Give a drained shard its share"),
        route(POST, api::MOVE, Operator, server::relocate, "Move partitions").query::<api::MoveQuery>(),
        route(POST, api::REBALANCE, Operator, server::rebalance, "Even out the load").query::<api::RebalanceQuery>(),
        route(POST, api::CHECKPOINT, Operator, server::checkpoint, "Write a checkpoint now"),
        route(POST, api::UPGRADE, Operator, server::upgrade, "Hand the ports to the program that is now on disk"),
        route(GET, api::REQUEST, Trafficker, traffic::look_up, "A past request, and a debug device's trace"),
        route(GET, api::EXPLAIN_REQUEST, Trafficker, traffic::explain, "A past request, explained on its own version")
            .query::<api::CampaignQuery>().query::<api::ExplainQuery>(),
        route(POST, api::CAPTURE, Operator, traffic::capture, "Live ad requests, as JSON lines")
            .query::<api::CaptureQuery>(),
        route(GET, api::SHADOW, Viewer, traffic::shadow, "Shadow decisions beside the other server's"),
    ]
}

#[rustfmt::skip]
fn of_access() -> Vec<Route> {
    vec![
        route(GET, api::KEYS, Operator, keys::list, "The keys that open event URLs"),
        route(POST, api::ROTATE_KEYS, Operator, keys::rotate, "Seal new URLs with a new key"),
        route(POST, api::REVOKE_KEY, Operator, keys::revoke, "Delete a key").query::<api::KeyQuery>(),
        route(POST, api::POSTBACK_URL, Manager, keys::postback_url, "An advertiser's URL for conversions")
            .query::<api::PostbackQuery>(),
        route(GET, api::DEVICE_KEY, Viewer, secrets::device_key, "The public key that apps seal device fields with"),
        route(GET, api::SECRETS, Manager, secrets::list, "The names of secrets"),
        route(PUT, api::SECRET, Admin, secrets::set, "Set or rotate a secret")
            .query::<api::SecretQuery>().body("the value"),
        route(DELETE, api::SECRET, Admin, secrets::delete, "Delete a secret that the catalog does not use"),
        route(GET, api::TOKENS, Admin, access::tokens, "Tokens, without their secrets"),
        route(PUT, api::TOKEN, Admin, access::issue, "Issue a token, which is shown once").query::<api::TokenQuery>(),
        route(DELETE, api::TOKEN, Admin, access::revoke, "Revoke a token"),
        route(GET, api::AUDIT, Admin, access::audit, "Who did what, newest first").query::<PageQuery>(),
    ]
}
