//! HTTP clients on the loop: one plain connection for load, pools for DSPs, and guarded fetches of bidders' URLs.

mod endpoint;
mod fetch;
mod http1;
mod http2;
mod message;
mod pool;
mod reach;
mod resolver;
mod single;

pub use endpoint::Endpoint;
pub use fetch::Fetcher;
use message::broken;
pub(crate) use message::path_of;
pub use message::{Failure, Outgoing, Received};
use pool::Pool;
pub(crate) use reach::is_public;
pub use reach::origin_name;
use reach::{Origin, Reach};
pub use resolver::Resolver;
pub use single::Client;
