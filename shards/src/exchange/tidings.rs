//! Win and loss notices. Each is tried once, and each DSP has a queue of its own.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use adshard_net::runtime;

use super::Exchange;
use super::lines::Line;

const MAX_WAITING: usize = 8192;
const MAX_AT_ONCE: usize = 512;

#[derive(Default)]
pub(super) struct Tidings {
    waiting: RefCell<VecDeque<String>>,
    senders: Cell<usize>,
}

impl Exchange {
    /// False if too many are waiting.
    pub(super) fn notify(self: &Rc<Self>, line: &Rc<Line>, url: String) -> bool {
        let Tidings { waiting, senders } = &line.tidings;
        if senders.get() < MAX_AT_ONCE {
            senders.update(|count| count + 1);
            drop(runtime::spawn(self.clone().send_all(line.clone(), url)));
        } else if waiting.borrow().len() < MAX_WAITING {
            waiting.borrow_mut().push_back(url);
        } else {
            return false;
        }
        true
    }

    async fn send_all(self: Rc<Self>, line: Rc<Line>, first: String) {
        for mut url in [first].into_iter().chain(std::iter::from_fn(|| line.tidings.waiting.borrow_mut().pop_front())) {
            let is_sent = self.fetcher.visit(&mut url, &line.origin).await.is_ok_and(|status| status.is_success());
            let counters = &mut self.state.borrow_mut().counters;
            *if is_sent { &mut counters.notices } else { &mut counters.lost_notices } += 1;
        }
        line.tidings.senders.update(|count| count - 1);
    }
}
