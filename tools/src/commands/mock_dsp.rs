//! `adshard mock-dsp`

use std::net::SocketAddr;

use adshard_net::ports;

use crate::mock_dsp::{self, Behaviour};
use crate::raise_open_files;
use crate::{input, output};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8090", value_parser = input::address)]
    listen: SocketAddr,
    #[command(flatten)]
    behaviour: Behaviour,
}

pub(super) fn run(Args { listen, behaviour }: Args) -> anyhow::Result<()> {
    let listener = ports::bind_exclusive(listen)?;
    output::print(&format!("bidding on http://{}/", listener.local_addr()?))?;
    mock_dsp::serve(listener, behaviour, raise_open_files())
}
