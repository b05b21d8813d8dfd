//! What the server tells others about itself.

mod alerts;
pub(super) mod metrics;
pub(super) mod pulse;
pub(super) mod traces;
pub(super) mod webhooks;

use std::time::Duration;

use anyhow::{Result, ensure};
use ureq::tls::{RootCerts, TlsConfig};

const TIMEOUT: Duration = Duration::from_secs(10);

/// To a URL that the operator named. It follows no redirect.
async fn post(url: String, headers: Vec<(&'static str, String)>, json: String) -> Result<()> {
    let status = tokio::task::spawn_blocking(move || {
        let config = ureq::Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_global(Some(TIMEOUT));
        let agent: ureq::Agent =
            config.tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build()).build().into();
        let request = headers.into_iter().fold(agent.post(url), |request, (name, value)| request.header(name, value));
        request.content_type("application/json").send(json).map(|reply| reply.status())
    });
    let status = status.await??;
    ensure!(status.is_success(), "it answered {status}");
    Ok(())
}
