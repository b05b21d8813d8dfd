//! Finds a running server, and calls its admin API.

use std::io::Read;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use adshard_storage::DataFolder;
use anyhow::{Context, Result, bail, ensure};
use http::Method;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::control::api::{self, Failure, PREFIX, Routing};
use crate::input;

pub(crate) const DEFAULT_DATA: &str = "adshard-data";
const TOKEN_VARIABLE: &str = "ADSHARD_TOKEN";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Compiling the largest catalog on a busy machine takes minutes.
const CALL_TIMEOUT: Duration = Duration::from_mins(30);

#[derive(clap::Args)]
pub(crate) struct ServerArgs {
    /// The server's data folder [default: adshard-data]
    #[arg(long, value_name = "DIR", global = true)]
    data: Option<PathBuf>,
    /// The server's admin port, with its token in ADSHARD_TOKEN
    #[arg(long, value_name = "ADDRESS", value_parser = input::address, global = true)]
    admin: Option<SocketAddr>,
}

impl ServerArgs {
    pub(crate) fn is_given(&self) -> bool {
        self.data.is_some() || self.admin.is_some()
    }

    /// `None` if the server is to be asked.
    pub(crate) fn local_folder(&self) -> Option<DataFolder> {
        self.admin.is_none().then(|| self.folder())
    }

    fn folder(&self) -> DataFolder {
        DataFolder::at(self.data.clone().unwrap_or(DEFAULT_DATA.into()))
    }

    pub(crate) fn client(&self) -> Result<AdminClient> {
        let (folder, own) = (self.folder(), std::env::var(TOKEN_VARIABLE).ok().map(|token| token.trim().to_owned()));
        let (address, token) = match self.admin {
            Some(address) if self.data.is_none() => (
                address,
                own.with_context(|| {
                    format!("set {TOKEN_VARIABLE} to your token, or to the contents of the server's admin.token")
                })?,
            ),
            Some(address) => (address, own.map_or_else(|| folder.admin_token(), Ok)?),
            None => {
                // The addresses of a stopped server may be someone else's by now, who must not get its token.
                let path = folder.path().display();
                ensure!(folder.is_in_use()?, "no server is running on {path}; start one, or check --data");
                let addresses =
                    folder.read_addresses().with_context(|| format!("the server on {path} is still starting"))?;
                (addresses.admin, own.map_or_else(|| folder.admin_token(), Ok)?)
            }
        };
        let config = ureq::Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false);
        let agent = config.timeout_connect(Some(CONNECT_TIMEOUT)).timeout_global(Some(CALL_TIMEOUT)).build().into();
        Ok(AdminClient { address, token, agent })
    }
}

pub(crate) struct AdminClient {
    pub address: SocketAddr,
    pub token: String,
    agent: ureq::Agent,
}

impl AdminClient {
    pub(crate) fn get<T: DeserializeOwned>(&self, path: &str, query: &impl Serialize) -> Result<T> {
        self.call(Method::GET, path, query, "")
    }

    pub(crate) fn post<T: DeserializeOwned>(&self, path: &str, query: &impl Serialize, body: &str) -> Result<T> {
        self.call(Method::POST, path, query, body)
    }

    pub(crate) fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        query: &impl Serialize,
        body: &str,
    ) -> Result<T> {
        self.json(&self.send(method, path, query, body)?)
    }

    pub(crate) fn text(&self, method: Method, path: &str, query: &impl Serialize) -> Result<String> {
        Ok(String::from_utf8(self.send(method, path, query, "")?)?)
    }

    /// A server on another machine reports its addresses as it sees them.
    pub(crate) fn routing(&self) -> Result<Routing> {
        let mut routing: Routing = self.get(api::ROUTING, &())?;
        let unspecified =
            routing.shards.iter_mut().chain([&mut routing.shared]).filter(|port| port.ip().is_unspecified());
        unspecified.for_each(|port| port.set_ip(self.address.ip()));
        Ok(routing)
    }

    pub(crate) fn post_json<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.post(path, &(), &serde_json::to_string(body)?)
    }

    /// It takes as long as it takes.
    pub(crate) fn upload<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &impl Serialize,
        body: &mut dyn Read,
        size: Option<u64>,
    ) -> Result<T> {
        let request = size
            .into_iter()
            .fold(self.head(Method::POST, path, query, true)?, |request, size| request.header("content-length", size));
        let request =
            self.agent.configure_request(request.body(ureq::SendBody::from_reader(body))?).timeout_global(None).build();
        self.json(&self.read(self.agent.run(request))?)
    }

    fn head(
        &self,
        method: Method,
        path: &str,
        query: &impl Serialize,
        has_body: bool,
    ) -> Result<http::request::Builder> {
        let url = format!("http://{}{PREFIX}{path}?{}", self.address, serde_urlencoded::to_string(query)?);
        let request =
            http::Request::builder().method(method).uri(url).header("authorization", format!("Bearer {}", self.token));
        // So that a refusal is heard before a large body is sent, and not as a broken pipe.
        Ok(if has_body { request.header("expect", "100-continue") } else { request })
    }

    fn send(&self, method: Method, path: &str, query: &impl Serialize, body: &str) -> Result<Vec<u8>> {
        self.read(self.agent.run(self.head(method, path, query, !body.is_empty())?.body(body)?))
    }

    fn json<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T> {
        serde_json::from_slice(body).with_context(|| format!("{} is not an adshard admin port", self.address))
    }

    /// 422 has a body of the wanted type too: it says what is wrong with a catalog.
    fn read(&self, outcome: Result<http::Response<ureq::Body>, ureq::Error>) -> Result<Vec<u8>> {
        let mut response = outcome.with_context(|| format!("cannot reach the admin port at {}", self.address))?;
        let (status, body) = (response.status(), response.body_mut().with_config().read_to_vec()?);
        if status.is_success() || status == http::StatusCode::UNPROCESSABLE_ENTITY {
            return Ok(body);
        }
        let stranger = || format!("{} answered {status}, and is not an adshard admin port", self.address);
        let failure: Failure = serde_json::from_slice(&body).with_context(stranger)?;
        ensure!(!matches!(status.as_u16(), 400 | 403 | 404 | 409), failure.error);
        bail!("{} answered {status}: {}", self.address, failure.error)
    }
}
