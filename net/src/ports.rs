//! Binds the shared port and each shard's own.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::time::{Duration, Instant};

use socket2::{Domain, Socket, Type};

const BACKLOG: i32 = 4096;
/// The ring of a process that was killed can hold its ports for a moment.
const PATIENCE: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_millis(20);

#[derive(Debug, thiserror::Error)]
pub enum BindError {
    #[error("{0} is in use; stop the server that has it, or choose another port")]
    InUse(SocketAddr),
    #[error("cannot listen on {0}: {1}")]
    Refused(SocketAddr, io::Error),
    #[error("shard i listens on port {0} + 1 + i, which is past 65535; choose a lower port")]
    OutOfRange(u16),
}

pub struct ShardListeners {
    pub shared: TcpListener,
    pub own: TcpListener,
    pub secure: Option<TcpListener>,
}

impl ShardListeners {
    pub fn iter(&self) -> impl Iterator<Item = &TcpListener> {
        [&self.shared, &self.own].into_iter().chain(&self.secure)
    }

    pub fn try_clone(&self) -> io::Result<ShardListeners> {
        let secure = self.secure.as_ref().map(TcpListener::try_clone).transpose()?;
        Ok(ShardListeners { shared: self.shared.try_clone()?, own: self.own.try_clone()?, secure })
    }

    /// Connections are then refused, on every clone.
    pub fn close(&self) {
        self.iter().for_each(|listener| drop(socket2::SockRef::from(listener).shutdown(std::net::Shutdown::Both)));
    }
}

pub fn shard_address(shared: SocketAddr, shard: usize) -> Option<SocketAddr> {
    Some(SocketAddr::new(shared.ip(), u16::try_from(usize::from(shared.port()) + 1 + shard).ok()?))
}

/// Port 0 stands for any run of free ports. `secure` is a further shared port.
pub fn bind_shards(
    shared: SocketAddr,
    secure: Option<SocketAddr>,
    shards: usize,
) -> Result<Vec<ShardListeners>, BindError> {
    // Binding it alone first fails if another server has it, where `SO_REUSEPORT` would share its traffic.
    let claim = |address| {
        let alone = bind(address, Sharing::Exclusive)?;
        alone.local_addr().map(|address| (address, alone)).map_err(|error| BindError::Refused(address, error))
    };
    patiently(|| {
        let (shared, alone) = claim(shared)?;
        let own =
            |shard| bind(shard_address(shared, shard).ok_or(BindError::OutOfRange(shared.port()))?, Sharing::Exclusive);
        let own: Vec<_> = (0..shards).map(own).collect::<Result<_, _>>()?;
        let secure = secure.map(claim).transpose()?.map(|(address, _)| address);
        drop(alone);
        let of_shard = |own| {
            let secure = secure.map(|address| bind(address, Sharing::Shared)).transpose()?;
            Ok(ShardListeners { shared: bind(shared, Sharing::Shared)?, own, secure })
        };
        own.into_iter().map(of_shard).collect()
    })
}

pub fn bind_exclusive(address: SocketAddr) -> Result<TcpListener, BindError> {
    patiently(|| bind(address, Sharing::Exclusive))
}

fn patiently<T>(attempt: impl Fn() -> Result<T, BindError>) -> Result<T, BindError> {
    let began = Instant::now();
    loop {
        match attempt() {
            Err(BindError::InUse(_)) if began.elapsed() < PATIENCE => std::thread::sleep(RETRY_AFTER),
            outcome => return outcome,
        }
    }
}

#[derive(PartialEq)]
enum Sharing {
    Exclusive,
    Shared,
}

fn bind(address: SocketAddr, sharing: Sharing) -> Result<TcpListener, BindError> {
    let listen = || {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        socket.set_reuse_port(sharing == Sharing::Shared)?;
        socket.bind(&address.into())?;
        socket.listen(BACKLOG)?;
        Ok(socket.into())
    };
    listen().map_err(|error: io::Error| match error.kind() {
        io::ErrorKind::AddrInUse => BindError::InUse(address),
        _ => BindError::Refused(address, error),
    })
}
