//! Runs long jobs only while their CPU has nothing else to do.
//!
//! A nice thread keeps a CPU until the next tick when a shard wakes, which puts milliseconds into p99. An idle one
//! gives way at once.

use std::io;

use tokio::sync::oneshot;

/// The thread cannot be raised again.
pub(crate) fn spawn(name: &str, job: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let lowered = move || {
        #[expect(unsafe_code)]
        // SAFETY: it only reads the parameter. If it is refused, the thread keeps the priority that it has.
        unsafe {
            libc::sched_setscheduler(0, libc::SCHED_IDLE, &libc::sched_param { sched_priority: 0 })
        };
        job();
    };
    std::thread::Builder::new().name(name.into()).spawn(lowered).map(drop)
}

pub(crate) async fn run<T: Send + 'static>(job: impl FnOnce() -> T + Send + 'static) -> anyhow::Result<T> {
    let (done, outcome) = oneshot::channel();
    spawn("spare-time", move || drop(done.send(job())))?;
    Ok(outcome.await?)
}
