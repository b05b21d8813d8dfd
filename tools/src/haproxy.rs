//! An HAProxy configuration that sends each request to the shard that owns it.

use std::fmt::Write;
use std::net::SocketAddr;

use adshard_engine::partition::{PARTITIONS, ShardId};

use crate::control::api::Routing;

/// HAProxy takes at most 64 words on a line.
const RANGES_ON_A_LINE: usize = 32;

/// Where a device's ID may be, best first, each with its condition.
const IDS: [(&str, &str); 9] = [
    ("req.fhdr(x-device-id)", ""),
    ("req.body,json_query('$.device.id')", "{ path /v1/ads /web/ads }"),
    ("req.body,json_query('$.device.ifa')", "{ path /openrtb2/auction }"),
    ("url_param(device_id),url_dec(1)", "{ path /vast /v1/conversion }"),
    ("req.body_param(device_id),url_dec(1)", "{ path /v1/conversion }"),
    ("req.cook(adshard_id)", "{ path /web/ads /openrtb2/auction /vast /setuid /cookie_sync }"),
    ("req.body,json_query('$.user.id')", "{ path /openrtb2/auction }"),
    (
        "req.body,json_query('$.user.eids[0].uids[0].id')",
        "{ req.body,json_query('$.user.eids[0].source') -m str pubcid.org }",
    ),
    (
        "req.body,json_query('$.user.ext.eids[0].uids[0].id')",
        "{ req.body,json_query('$.user.ext.eids[0].source') -m str pubcid.org }",
    ),
];

const HEAD: &str = r#"# Written by `adshard haproxy`. Write it again and reload after partitions move; until then shards forward.
# Serve with --public-url set to this proxy, and --trusted-proxies set to its address.
global
    maxconn {connections}

defaults
    mode http
    timeout connect 5s
    timeout client 75s
    timeout http-request 10s
    timeout server 30s
    http-reuse safe
    # A request on a connection that a shard closed while it was idle has not been read.
    retry-on conn-failure empty-response
    retries 3

frontend adshard
    bind {bind}
    option forwardfor
    option http-buffer-request
    acl has_id var(txn.id) -m found
    # Nothing, zeros, or a macro that a player left in.
    acl names_no_one var(txn.id) -m reg '^\s*([0:-]*|-1|\[.*\])\s*$'
{ids}    http-request set-var(txn.partition) 'var(txn.id),regsub("^\s+|\s+$",,g),lower,crc32,mod({partitions})' if has_id
    http-request set-var(txn.click) url_param(click_id) if { path /v1/conversion }
    http-request set-var(txn.click) req.body_param(click_id) if { path /v1/conversion }
    http-request set-var(txn.partition) var(txn.click),field(1,.) if { var(txn.click) -m reg '^[0-9]+\.' }
    http-request set-var(txn.partition) path,field(4,/) if { path_reg '^/v1/[a-z_]+/[0-9]+$' }
"#;

pub(crate) fn configuration(Routing { shards, owners, .. }: &Routing, bind: SocketAddr, connections: usize) -> String {
    let take = |(place, condition): (&str, &str)| {
        let take = format!("    http-request set-var(txn.id) {place} if !has_id {condition}");
        format!("{}\n    http-request unset-var(txn.id) if names_no_one\n", take.trim_end())
    };
    let mut out = HEAD
        .replace("{ids}", &IDS.map(take).concat())
        .replace("{bind}", &bind.to_string())
        .replace("{connections}", &connections.to_string())
        .replace("{partitions}", &PARTITIONS.to_string());
    let (mut ranges, mut first) = (vec![Vec::new(); shards.len()], 0);
    for run in owners.chunk_by(ShardId::eq) {
        ranges[run[0].index()].push(format!("{first}:{}", first + run.len() - 1));
        first += run.len();
    }
    let working = Vec::from_iter(shards.iter().zip(ranges).enumerate().filter(|(_, (_, ranges))| !ranges.is_empty()));
    let (mut own, mut any) = (String::new(), String::new());
    for (shard, (address, ranges)) in working {
        for some in ranges.chunks(RANGES_ON_A_LINE) {
            let _ = writeln!(out, "    acl of_shard{shard} var(txn.partition) -m int {}", some.join(" "));
        }
        let _ = writeln!(out, "    use_backend shard{shard} if of_shard{shard}");
        let _ = writeln!(own, "\nbackend shard{shard}\n    server shard{shard} {address}");
        let _ = writeln!(any, "    server shard{shard} {address}");
    }
    format!("{out}    default_backend any\n{own}\nbackend any\n    balance roundrobin\n{}", any.trim_end())
}
