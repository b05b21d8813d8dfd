//! Fetches a list over HTTP or HTTPS, and goes on from where it was if the connection breaks.

use std::io::Read;
use std::sync::LazyLock;
use std::time::Duration;

use adshard_storage::audiences::Scratch;
use anyhow::{Error, Result, anyhow};
use http::StatusCode;
use http::header::{CONTENT_RANGE, ETAG, HeaderName, IF_NONE_MATCH, IF_RANGE, LAST_MODIFIED, RANGE};
use ureq::tls::{RootCerts, TlsConfig};

use super::Change;

const SILENCE: Option<Duration> = Some(Duration::from_secs(30));
/// Between attempts that get no further.
const PAUSES: [Duration; 3] = [Duration::from_millis(100), Duration::from_millis(400), Duration::from_millis(1000)];
const BUFFER_BYTES: usize = 256 * 1024;

static AGENT: LazyLock<ureq::Agent> = LazyLock::new(|| {
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
    let config =
        ureq::Agent::config_builder().tls_config(tls.build()).http_status_as_error(false).user_agent("adshard");
    config
        .timeout_connect(SILENCE)
        .timeout_recv_response(SILENCE)
        .timeout_per_read(SILENCE)
        .max_idle_connections(0)
        .build()
        .into()
});

pub(super) enum Downloaded {
    Unchanged,
    New { etag: Option<String> },
}

enum Failed {
    ForNow(Error),
    ForGood(Error),
}

struct Download<'a> {
    url: &'a str,
    known_etag: Option<&'a str>,
    out: &'a mut Scratch,
    change: &'a Change,
    /// Of what `out` has the start of. Without one, the rest could be of another version, so it starts again.
    validator: Option<String>,
    etag: Option<String>,
}

/// No error has the URL, which may hold a secret.
pub(super) fn download(url: &str, known_etag: Option<&str>, out: &mut Scratch, change: &Change) -> Result<Downloaded> {
    let mut download = Download { url, known_etag, out, change, validator: None, etag: None };
    let (mut furthest, mut failures) = (0, 0);
    loop {
        change.progress().advance(0)?;
        let error = match download.attempt() {
            Ok(outcome) => return Ok(outcome),
            Err(Failed::ForGood(error)) => return Err(error.context("the download failed")),
            Err(Failed::ForNow(error)) => error,
        };
        if download.out.size() > furthest {
            (furthest, failures) = (download.out.size(), 0);
        }
        std::thread::sleep(*PAUSES.get(failures).ok_or_else(|| error.context("the download failed"))?);
        failures += 1;
    }
}

impl Download<'_> {
    fn attempt(&mut self) -> Result<Downloaded, Failed> {
        let (request, offset, for_good) =
            (AGENT.get(self.url), self.out.size(), |error: std::io::Error| Failed::ForGood(error.into()));
        let resumes = self.validator.take().filter(|_| offset > 0);
        let request = match (&resumes, self.known_etag) {
            (Some(validator), _) => request.header(RANGE, format!("bytes={offset}-")).header(IF_RANGE, validator),
            (None, Some(etag)) => request.header(IF_NONE_MATCH, etag),
            (None, None) => request,
        };
        self.validator.clone_from(&resumes);
        let response = request.call().map_err(|error| Failed::ForNow(error.into()))?;
        let header = |name: HeaderName| Some(response.headers().get(name)?.to_str().ok()?.to_owned());
        let (status, refused) = (response.status(), anyhow!("its server answered {}", response.status()));
        let mut total = response.body().content_length();
        match status {
            StatusCode::NOT_MODIFIED if resumes.is_none() && self.known_etag.is_some() => {
                return Ok(Downloaded::Unchanged);
            }
            StatusCode::OK => {
                self.out.clear().map_err(for_good)?;
                self.change.progress().begin(total);
                self.etag = header(ETAG);
                // A range may be asked for only under a strong one.
                self.validator = self
                    .etag
                    .clone()
                    .map_or_else(|| header(LAST_MODIFIED), |etag| Some(etag).filter(|etag| !etag.starts_with("W/")));
            }
            StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE if resumes.is_some() => {
                let is_same = header(ETAG).is_none_or(|etag| Some(etag) == self.etag);
                let range =
                    header(CONTENT_RANGE).filter(|range| is_same && range.starts_with(&format!("bytes {offset}-")));
                total = range.and_then(|range| range.rsplit('/').next()?.parse().ok());
                if total.is_none() {
                    self.validator = None;
                    return Err(Failed::ForNow(refused));
                }
            }
            StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS => return Err(Failed::ForNow(refused)),
            _ => return Err(if status.is_server_error() { Failed::ForNow(refused) } else { Failed::ForGood(refused) }),
        }
        let (mut body, mut buffer) = (response.into_body().into_reader(), vec![0; BUFFER_BYTES]);
        while let count @ 1.. = body.read(&mut buffer).map_err(|error| Failed::ForNow(error.into()))? {
            self.change.receive(&buffer[..count], self.out).map_err(for_good)?;
        }
        match total {
            Some(total) if total != self.out.size() => Err(Failed::ForNow(anyhow!("it ended early"))),
            _ => Ok(Downloaded::New { etag: self.etag.take() }),
        }
    }
}
