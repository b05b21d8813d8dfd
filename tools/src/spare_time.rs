//! Runs long jobs only while their CPU has nothing else to do.
//!
//! A nice thread keeps a CPU until the next tick when a shard wakes, which puts milliseconds into p99. An idle one
//! gives way at once.

use tokio::sync::oneshot;

/// It cannot be raised again.
pub(crate) fn lower_this_thread() {
    #[expect(unsafe_code)]
    // SAFETY: it only reads the parameter. If it is refused, the thread keeps the priority that it has.
    unsafe {
        libc::sched_setscheduler(0, libc::SCHED_IDLE, &libc::sched_param { sched_priority: 0 })
    };
}

/// On a thread of its own, which the job may lower once it turns out long.
pub(crate) async fn apart<T: Send + 'static>(job: impl FnOnce() -> T + Send + 'static) -> anyhow::Result<T> {
    let (done, outcome) = oneshot::channel();
    std::thread::Builder::new().name("background".into()).spawn(move || drop(done.send(job())))?;
    Ok(outcome.await?)
}

pub(crate) async fn run<T: Send + 'static>(job: impl FnOnce() -> T + Send + 'static) -> anyhow::Result<T> {
    apart(move || (lower_this_thread(), job()).1).await
}
