//! How work reaches a shard from other threads: bounded queues, and a bell that is rung once for a batch.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Poll, Waker};

use adshard_engine::partition::ShardId;
use adshard_net::runtime::Bell;
use adshard_net::server::Reply;
use crossbeam_queue::ArrayQueue;
use slab::Slab;

use crate::orders::Command;
use crate::state::Job;

/// The most jobs that may wait for a shard, and the most replies that it may wait for.
const MAX_HOPS: usize = 16_384;
const MAX_COMMANDS: usize = 64;

pub(crate) struct Mailbox {
    jobs: ArrayQueue<(Ticket, Job)>,
    replies: ArrayQueue<(usize, Reply)>,
    commands: ArrayQueue<Command>,
    pub bell: Bell,
    /// Set from a ring until the shard begins to read its queues, so that further senders need not ring.
    is_rung: AtomicBool,
}

/// Where a job's reply goes.
pub(crate) struct Ticket {
    sender: ShardId,
    key: usize,
}

impl Mailbox {
    pub(crate) fn new() -> io::Result<Mailbox> {
        let (jobs, replies, commands) =
            (ArrayQueue::new(MAX_HOPS), ArrayQueue::new(MAX_HOPS), ArrayQueue::new(MAX_COMMANDS));
        Ok(Mailbox { jobs, replies, commands, bell: Bell::new()?, is_rung: AtomicBool::new(false) })
    }

    /// Gives the command back if too many are waiting.
    pub(crate) fn command(&self, command: Command) -> Result<(), Command> {
        self.commands.push(command).map(|()| self.ring())
    }

    fn ring(&self) {
        // A swap here and in `collect`: whichever comes second sees all that was done before the first.
        if !self.is_rung.swap(true, Ordering::AcqRel) {
            self.bell.ring();
        }
    }
}

enum Awaited {
    Waiting(Option<Waker>),
    Arrived(Reply),
    /// Its connection timed out.
    Abandoned,
}

/// One shard's end of all the mailboxes.
pub(crate) struct Post {
    id: ShardId,
    mailboxes: Arc<[Mailbox]>,
    /// A place is kept until its reply comes, so the queue of replies cannot overflow.
    awaited: RefCell<Slab<Awaited>>,
    /// The shards that have been sent something since their bells were rung.
    unrung: RefCell<Vec<ShardId>>,
    ringer: Cell<Option<Waker>>,
    /// The jobs of partitions that are on their way to this shard.
    parked: RefCell<Vec<(Ticket, Job)>>,
}

impl Post {
    pub(crate) fn new(id: ShardId, mailboxes: Arc<[Mailbox]>) -> Post {
        Post {
            id,
            mailboxes,
            awaited: RefCell::default(),
            unrung: RefCell::default(),
            ringer: Cell::new(None),
            parked: RefCell::default(),
        }
    }

    pub(crate) fn mailbox(&self) -> &Mailbox {
        &self.mailboxes[self.id.index()]
    }

    /// Sends the job to its owner, and returns its reply to come. `None` if either end has too many hops waiting.
    pub(crate) fn forward(&self, owner: ShardId, job: Job) -> Option<impl Future<Output = Reply>> {
        let mut awaited = self.awaited.borrow_mut();
        let ticket =
            Some(Ticket { sender: self.id, key: awaited.vacant_key() }).filter(|_| awaited.len() < MAX_HOPS)?;
        self.pass_on(owner, ticket, job).ok()?;
        let mut claim = Claim { post: self, key: Some(awaited.insert(Awaited::Waiting(None))) };
        Some(poll_fn(move |cx| claim.poll(cx.waker())))
    }

    /// Its reply goes to whoever sent it first. The ticket comes back if too many jobs wait there.
    pub(crate) fn pass_on(&self, owner: ShardId, ticket: Ticket, job: Job) -> Result<(), Ticket> {
        if owner == ShardId::ARRIVING {
            let mut parked = self.parked.borrow_mut();
            if parked.len() >= MAX_HOPS {
                return Err(ticket);
            }
            parked.push((ticket, job));
            return Ok(());
        }
        self.mailboxes[owner.index()]
            .jobs
            .push((ticket, job))
            .map(|()| self.ring_soon(owner))
            .map_err(|(ticket, _)| ticket)
    }

    pub(crate) fn take_parked(&self) -> Vec<(Ticket, Job)> {
        self.parked.take()
    }

    pub(crate) fn reply(&self, ticket: Ticket, reply: Reply) {
        let pushed = self.mailboxes[ticket.sender.index()].replies.push((ticket.key, reply));
        assert!(pushed.is_ok(), "a shard awaits no more replies than its queue holds");
        self.ring_soon(ticket.sender);
    }

    /// Takes what has arrived: replies go to their requests, and the rest to the caller.
    pub(crate) fn collect(&self, mut on_job: impl FnMut(Ticket, Job), on_command: impl FnMut(Command)) {
        let mailbox = self.mailbox();
        mailbox.is_rung.swap(false, Ordering::AcqRel);
        waiting(&mailbox.jobs).for_each(|(ticket, job)| on_job(ticket, job));
        waiting(&mailbox.replies).for_each(|(key, reply)| self.deliver(key, reply));
        waiting(&mailbox.commands).for_each(on_command);
    }

    fn deliver(&self, key: usize, reply: Reply) {
        let mut awaited = self.awaited.borrow_mut();
        match std::mem::replace(&mut awaited[key], Awaited::Arrived(reply)) {
            Awaited::Waiting(request) => request.into_iter().for_each(Waker::wake),
            Awaited::Arrived(_) | Awaited::Abandoned => drop(awaited.remove(key)),
        }
    }

    fn ring_soon(&self, shard: ShardId) {
        let mut unrung = self.unrung.borrow_mut();
        if !unrung.contains(&shard) {
            unrung.push(shard);
            self.ringer.take().into_iter().for_each(Waker::wake);
        }
    }

    /// Runs as a task of its own. Waking puts it behind every task that is ready, so one ring covers them all.
    pub(crate) async fn ring_bells(&self) {
        poll_fn(|cx| {
            self.unrung.borrow_mut().drain(..).for_each(|shard| self.mailboxes[shard.index()].ring());
            self.ringer.set(Some(cx.waker().clone()));
            Poll::Pending
        })
        .await
    }
}

/// Only what is in the queue now, so that busy senders cannot keep a shard from its own connections.
/// Whoever adds more rings again.
fn waiting<T>(queue: &ArrayQueue<T>) -> impl Iterator<Item = T> {
    (0..queue.len()).map_while(|_| queue.pop())
}

/// A request's place among the awaited replies.
struct Claim<'p> {
    post: &'p Post,
    key: Option<usize>,
}

impl Claim<'_> {
    fn poll(&mut self, waker: &Waker) -> Poll<Reply> {
        let mut awaited = self.post.awaited.borrow_mut();
        if let Some(Awaited::Waiting(request)) = self.key.map(|key| &mut awaited[key]) {
            request.get_or_insert_with(|| waker.clone());
            return Poll::Pending;
        }
        match self.key.take().map(|key| awaited.remove(key)) {
            Some(Awaited::Arrived(reply)) => Poll::Ready(reply),
            _ => Poll::Pending,
        }
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let Some(key) = self.key else { return };
        let mut awaited = self.post.awaited.borrow_mut();
        if let Awaited::Arrived(_) = std::mem::replace(&mut awaited[key], Awaited::Abandoned) {
            awaited.remove(key);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::task::Context;

    use super::*;

    fn pair() -> [Post; 2] {
        let mailboxes: Arc<[_]> = (0..2).map(|_| Mailbox::new().unwrap()).collect();
        [0, 1].map(|id| Post::new(ShardId(id), mailboxes.clone()))
    }

    fn job() -> Job {
        Job::Ready
    }

    fn exchange(sender: &Post, owner: &Post) {
        owner.collect(|ticket, _| owner.reply(ticket, Reply::NoContent), drop);
        sender.collect(|_, _| (), drop);
    }

    #[test]
    fn a_full_mailbox_sheds_until_its_shard_catches_up() {
        let [sender, owner] = pair();
        // These are dropped at once, as when a connection times out.
        assert!((0..MAX_HOPS).all(|_| sender.forward(owner.id, job()).is_some()));
        assert!(sender.forward(owner.id, job()).is_none());
        exchange(&sender, &owner);
        assert!(sender.awaited.borrow().is_empty());

        let mut reply = pin!(sender.forward(owner.id, job()).unwrap());
        let cx = &mut Context::from_waker(Waker::noop());
        assert_eq!(reply.as_mut().poll(cx), Poll::Pending);
        exchange(&sender, &owner);
        assert_eq!(reply.poll(cx), Poll::Ready(Reply::NoContent));
    }
}
