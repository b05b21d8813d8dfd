//! Wakes a loop through a file descriptor: from another thread, or at an exact time.
//!
//! monoio's own cross-thread wakers use an unbounded channel and have a race, and its timers tick in milliseconds.

use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::event::{EventfdFlags, eventfd};
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime};

/// Any thread may ring it.
pub struct Bell(OwnedFd);

impl Bell {
    pub fn new() -> io::Result<Bell> {
        Ok(Bell(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?))
    }

    pub fn ring(&self) {
        // This fails only if the counter is full, and then the bell is ringing already.
        let _ = rustix::io::write(&self.0, &1_u64.to_ne_bytes());
    }

    /// Lets this thread's loop wait for it.
    pub fn listen(&self) -> io::Result<Listening> {
        Listening::to(self.0.try_clone()?)
    }
}

/// A counter descriptor that a loop can wait on.
pub struct Listening {
    counter: OwnedFd,
    /// monoio polls only sockets, but it never checks that one is.
    polled: monoio::net::UnixStream,
}

impl Listening {
    fn to(counter: OwnedFd) -> io::Result<Listening> {
        Ok(Listening { polled: monoio::net::UnixStream::from_std(counter.try_clone()?.into())?, counter })
    }

    /// Returns when it has gone off since the last call.
    pub async fn wait(&self) {
        loop {
            // An error can only be an interruption, and the read below finds out whether there is news.
            let _ = self.polled.readable(false).await;
            if rustix::io::read(&self.counter, &mut [0; 8]).is_ok() {
                return;
            }
        }
    }
}

/// Setting a kernel timer and being woken by it takes about this long, so shorter waits are spun.
const SHORTEST_SLEEP: Duration = Duration::from_micros(40);

/// A timer that is exact to microseconds, for pacing load. It may spin, so it has no place on a shard.
pub struct Alarm {
    timer: Listening,
    /// Polling this for room to write goes once round the ring, and so lets other tasks run.
    always_ready: Listening,
}

impl Alarm {
    pub fn new() -> io::Result<Alarm> {
        let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK)?;
        Ok(Alarm { timer: Listening::to(timer)?, always_ready: Bell::new()?.listen()? })
    }

    pub async fn sleep_until(&self, due: Instant) -> io::Result<()> {
        while let Some(rest) = due.checked_duration_since(Instant::now()).filter(|rest| !rest.is_zero()) {
            if rest < SHORTEST_SLEEP && !monoio::utils::is_legacy() {
                self.always_ready.polled.writable(false).await?;
            } else {
                let once = Itimerspec {
                    it_interval: Default::default(),
                    it_value: rest.try_into().map_err(io::Error::other)?,
                };
                timerfd_settime(&self.timer.counter, TimerfdTimerFlags::empty(), &once)?;
                self.timer.wait().await;
            }
        }
        Ok(())
    }
}

/// Waits behind all that the loop has to do. A timer alone would not: the kernel hands a ring its completions a few at a
/// time, and timers fire in between.
pub struct Lap(Bell, Listening);

impl Lap {
    pub fn new() -> io::Result<Lap> {
        let bell = Bell::new()?;
        bell.listen().map(|listening| Lap(bell, listening))
    }

    /// It joins the queue when `time` has passed.
    pub async fn after(&self, time: Duration) {
        // A bell that had rung before it was listened for would be heard at once.
        futures_util::future::join(self.1.wait(), async { (super::sleep(time).await, self.0.ring()) }).await;
    }
}
