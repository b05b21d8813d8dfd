//! One thread's event loop. This is the only module that names monoio.

mod signal;
mod socket;

use std::time::{Duration, Instant};
use std::{fmt, io};

use monoio::time::TimeDriver;
use monoio::{IoUringDriver, LegacyDriver, RuntimeBuilder};

pub use signal::{Alarm, Bell, Lap, Listening};
pub(crate) use socket::{Acceptor, Socket, has_too_many_sockets, limit_sockets};

const RING_ENTRIES: u32 = 4096;

/// How a loop waits for I/O, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Driver {
    /// io_uring with single-issuer, cooperative and deferred task-run. It needs Linux 6.1.
    TunedRing,
    PlainRing,
    Epoll,
}

impl fmt::Display for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Driver::TunedRing => "io_uring",
            Driver::PlainRing => "io_uring (untuned)",
            Driver::Epoll => "epoll",
        })
    }
}

pub struct Runtime {
    inner: monoio::FusionRuntime<TimeDriver<IoUringDriver>, TimeDriver<LegacyDriver>>,
    pub driver: Driver,
    /// Why a better driver is not in use.
    pub refusal: Option<io::Error>,
}

impl Runtime {
    /// A loop for this thread on `best`, or on the next driver that the kernel allows.
    pub fn new(best: Driver) -> io::Result<Runtime> {
        let mut refusal = None;
        for driver in [Driver::TunedRing, Driver::PlainRing].into_iter().filter(|&driver| driver >= best) {
            match ring(driver) {
                Ok(ring) => return Ok(Runtime { inner: ring.into(), driver, refusal }),
                Err(error) => refusal = Some(error),
            }
        }
        let inner = RuntimeBuilder::<LegacyDriver>::new().enable_timer().build()?.into();
        Ok(Runtime { inner, driver: Driver::Epoll, refusal })
    }

    pub fn block_on<T>(&mut self, future: impl Future<Output = T>) -> T {
        self.inner.block_on(future)
    }
}

fn ring(driver: Driver) -> io::Result<monoio::Runtime<TimeDriver<IoUringDriver>>> {
    let mut builder = io_uring::IoUring::builder();
    if driver == Driver::TunedRing {
        builder.setup_single_issuer().setup_coop_taskrun().setup_defer_taskrun();
    }
    let ring = RuntimeBuilder::<IoUringDriver>::new().uring_builder(builder).with_entries(RING_ENTRIES);
    let ring = ring.enable_timer().build()?;
    if monoio::utils::detect_uring() { Ok(ring) } else { Err(io::Error::other("it lacks socket operations")) }
}

/// Runs a task on this thread's loop. Dropping the returned future leaves the task running.
pub fn spawn<T: 'static>(task: impl Future<Output = T> + 'static) -> impl Future<Output = T> {
    monoio::spawn(task)
}

/// For hyper's HTTP/2.
#[derive(Clone, Copy)]
pub(crate) struct Spawner;

impl<F: Future + 'static> hyper::rt::Executor<F> for Spawner {
    fn execute(&self, task: F) {
        drop(spawn(task));
    }
}

pub fn thread_cpu_time() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// Sleeps for at least `duration`, to the millisecond. [`Alarm`] is finer.
pub async fn sleep(duration: Duration) {
    monoio::time::sleep(duration).await;
}

/// `None` if the time ran out first. Close any socket whose read was given up, since bytes may be lost.
pub async fn within<T>(limit: Duration, future: impl Future<Output = T>) -> Option<T> {
    monoio::time::timeout(limit, future).await.ok()
}

/// Like [`within`], but it ends at the last tick before the deadline, and not the first after it.
pub async fn until<T>(deadline: Instant, future: impl Future<Output = T>) -> Option<T> {
    monoio::time::timeout_at((deadline - Duration::from_millis(1)).into(), future).await.ok()
}
