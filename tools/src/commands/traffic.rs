//! `adshard request`, `adshard capture` and `adshard shadow`

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use http::Method;
use serde_json::Value;

use crate::admin_client::ServerArgs;
use crate::control::api::{self, CaptureQuery};
use crate::output::{self, Format};

pub(super) fn request(id: u128, server: &ServerArgs) -> Result<()> {
    output::print(&format!(
        "{:#}",
        server.client()?.get::<Value>(&api::path(api::REQUEST, &[&format!("{id:032x}")]), &())?
    ))
}

pub(super) fn capture(query: &CaptureQuery, server: &ServerArgs) -> Result<()> {
    let lines = server.client()?.text(Method::POST, api::CAPTURE, query)?;
    ensure!(!lines.is_empty(), "no ad request came meanwhile");
    output::print(lines.trim_end())
}

pub(super) fn shadow(format: Format, server: &ServerArgs) -> Result<()> {
    format.print(&server.client()?.get::<Vec<Value>>(api::SHADOW, &())?, |rows| {
        let mut slots = BTreeMap::<_, [u64; 2]>::new();
        for row in rows {
            let ([same, all], count) = (
                slots.entry(row["slot"].as_str().unwrap_or_default()).or_default(),
                row["requests"].as_u64().unwrap_or(0),
            );
            (*same, *all) = (*same + count * u64::from(row["incumbent"] == row["adshard"]), *all + count);
        }
        let agreement = |(slot, [same, all]): (&str, [u64; 2])| {
            format!("\n{slot}: {:.1}% of {all} were the same", same as f64 * 100.0 / all as f64)
        };
        format!(
            "{}\n{}",
            output::records(&["slot", "incumbent", "adshard", "requests"], rows),
            String::from_iter(slots.into_iter().map(agreement))
        )
    })
}
