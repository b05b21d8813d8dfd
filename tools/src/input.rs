//! The files and values that commands are given.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::Path;
use std::time::{Duration, SystemTime};

use adshard_engine::catalog::{self, Catalog, Checked, FileUse, MAX_CATALOG_BYTES, Surroundings};
use adshard_engine::snapshot::{self, Snapshot};
use adshard_engine::time::Second;
use adshard_net::server::MAX_BODY_BYTES;
use adshard_storage::{CatalogSource, CatalogStore, DataFolder, text};
use anyhow::{Context, Result, bail};

use crate::audiences::sources;

/// `-` is standard input.
pub(crate) fn open(path: &Path) -> Result<Box<dyn Read>> {
    if path == "-" {
        return Ok(Box::new(io::stdin()));
    }
    Ok(Box::new(File::open(path).with_context(|| format!("cannot open {}", path.display()))?))
}

pub(crate) fn read_text(path: &Path, max_bytes: usize) -> Result<String> {
    text::read(open(path)?, max_bytes).with_context(|| format!("cannot read {}", path.display()))
}

pub(crate) fn read_catalog(path: &Path) -> Result<CatalogSource> {
    let text = read_text(path, MAX_CATALOG_BYTES)?;
    Ok(CatalogSource { name: std::path::absolute(path)?.to_string_lossy().into_owned(), text })
}

/// With the files that it names.
pub(crate) fn check<T>(source: &CatalogSource, then: impl FnOnce(Catalog<'_>) -> T) -> Checked<T> {
    check_at(source, SystemTime::now().into(), then)
}

pub(crate) fn check_at<T>(source: &CatalogSource, now: Second, then: impl FnOnce(Catalog<'_>) -> T) -> Checked<T> {
    let probe = |file_use: FileUse<'_>, path: &str| sources::probe(&source.name, file_use, path);
    catalog::check_in(
        &source.text,
        source.format(),
        now,
        Surroundings { probe: &probe, ..Surroundings::default() },
        then,
    )
}

pub(crate) fn compile(catalog: Catalog<'_>) -> Snapshot {
    snapshot::compile(catalog).into()
}

/// A version that was live. Its files and its secrets are not read.
pub(crate) fn stored_snapshot(folder: &DataFolder, number: u32) -> Result<Snapshot> {
    let (store, gone) = (CatalogStore::open(folder)?, || format!("the text of catalog version {number} is not kept"));
    let source = store
        .source(&store.version(number)?.with_context(|| format!("there is no version {number}"))?)
        .with_context(gone)?;
    catalog::check(&source.text, source.format(), Second(0), compile).value.with_context(gone)
}

/// Calls `each` with every line of a request file that is not blank, and its number.
pub(crate) fn for_each_request(path: &Path, mut each: impl FnMut(usize, &[u8]) -> Result<()>) -> Result<()> {
    let mut file = BufReader::new(text::decoded(open(path)?));
    let (mut line, mut is_first) = (Vec::new(), true);
    for number in 1.. {
        line.clear();
        let read = (&mut file).take(MAX_BODY_BYTES as u64 + 2).read_until(b'\n', &mut line);
        if read.with_context(|| format!("cannot read {}", path.display()))? == 0 {
            break;
        }
        if line.len() > MAX_BODY_BYTES && !line.ends_with(b"\n") {
            bail!(
                "{}:{number}: the line is over {MAX_BODY_BYTES} bytes; write one request on each line",
                path.display()
            );
        }
        if std::mem::replace(&mut is_first, false) && (line.trim_ascii().starts_with(b"[") || line.trim_ascii() == b"{")
        {
            bail!("{} is one JSON document; write one request on each line, as `jq -c` does", path.display());
        }
        if !line.trim_ascii().is_empty() {
            each(number, line.trim_ascii())?;
        }
    }
    Ok(())
}

/// `HOST:PORT`, with or without `http://`.
pub(crate) fn address(text: &str) -> Result<SocketAddr, String> {
    let found = text.trim_start_matches("http://").trim_end_matches('/').to_socket_addrs();
    // IPv4 first: `localhost` names both, and our default is 127.0.0.1.
    let first = found.map_err(|error| error.to_string()).map(|found| found.min_by_key(SocketAddr::is_ipv6));
    first.and_then(|first| first.ok_or("no address".into())).map_err(|cause| format!("{cause}; write HOST:PORT"))
}

pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    let duration = text.parse::<jiff::SignedDuration>().ok().and_then(|duration| Duration::try_from(duration).ok());
    let in_range = |duration: &Duration| !duration.is_zero() && *duration <= Duration::from_hours(365 * 24);
    duration.filter(in_range).ok_or("write a time with its unit, such as 500ms, 30s or 5m".into())
}

pub(crate) fn request_id(text: &str) -> Result<u128, &'static str> {
    let id = u128::from_str_radix(text.trim(), 16).ok().filter(|_| text.trim().len() == 32);
    id.ok_or("write the 32 hex digits of a response's `request_id`")
}

pub(crate) fn size(text: &str) -> Result<u64, String> {
    Some(text.parse::<bytesize::ByteSize>()?.as_u64())
        .filter(|&bytes| bytes >= 1_000_000)
        .ok_or("write a size with its unit, from 1MB".into())
}

/// An address, or a range of them.
pub(crate) fn network(text: &str) -> Result<ipnet::IpNet, &'static str> {
    let (text, remedy) = (text.trim(), "write addresses or ranges, such as 10.0.0.0/8");
    text.parse().or_else(|_| text.parse::<std::net::IpAddr>().map(Into::into)).map_err(|_| remedy)
}

/// From 0 to 1, or a percentage.
pub(crate) fn share(text: &str) -> Result<f64, &'static str> {
    let share = text
        .trim()
        .strip_suffix('%')
        .map_or_else(|| text.trim().parse(), |percent| percent.trim().parse().map(|it: f64| it / 100.0));
    share.ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("write a number from 0 to 1, or a percentage")
}

/// Such as `0-3,8`, each below `end`.
pub(crate) fn numbers(text: &str, end: usize) -> Result<Vec<usize>, String> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.trim().parse().ok()?..=last.trim().parse().ok()?)
            .filter(|range| !range.is_empty() && *range.end() < end)
    };
    let ranges = text.split(',').map(range).collect::<Option<Vec<_>>>();
    let all = ranges.ok_or(format!("write numbers or ranges below {end}, such as 0-3,8"))?.into_iter().flatten();
    Ok(std::collections::BTreeSet::from_iter(all).into_iter().collect())
}
