//! One call to one DSP with nothing hidden, for whoever is setting that DSP up. Nothing of it is counted.

use std::time::{Duration, Instant};

use adshard_engine::auction::Refusal;
use adshard_engine::reason::Reason;
use adshard_engine::request::AdRequest;
use adshard_net::openrtb::{self, Common};
use adshard_net::{adapter, runtime};
use http::StatusCode;

use super::Exchange;
use crate::shard::now;
use crate::state::{Asking, Job, Live, Solicited, Traffic};

/// Longer than any DSP's timeout, so that a late reply is seen too.
const PATIENCE: Duration = Duration::from_secs(6);

/// Where the DSP's reply comes from.
pub enum Echo {
    None,
    /// The DSP is called.
    Live,
    /// As text, whatever the DSP's encoding.
    Given(String),
}

pub struct Sounding {
    pub live: Live,
    /// Its one call has the reply.
    pub solicited: Solicited,
    /// Why the DSP would not be asked, if this were a real request.
    pub passed_over: Option<Refusal>,
    /// OpenRTB's, and what the DSP's mapping makes of it.
    pub requests: [String; 2],
    /// As it came, and as OpenRTB.
    pub replies: [String; 2],
    pub status: Option<u16>,
    pub time: Option<Duration>,
}

impl Exchange {
    /// The error is for the operator.
    pub(crate) async fn sound(&self, job: &Job, id: &str, echo: Echo) -> Result<Sounding, String> {
        let (live, lines, mut request) =
            (self.state.borrow().live.clone(), self.lines.borrow().clone(), AdRequest::default());
        let dsps = &live.snapshot.root().exchange.dsps;
        let position = dsps.iter().position(|dsp| dsp.id == id).ok_or(format!("there is no DSP `{id:.64}`"))?;
        let inbound = self.state.borrow_mut().read_again(&live, job, &mut request, None, now());
        let inbound = inbound.ok().and_then(Result::ok).ok_or("the user's shard could not read the request")?;
        let (asking, wire) =
            (Asking { traffic: Traffic::Test, ..inbound.asking(&live, &request) }, &dsps[position].wire);
        let mut solicited = self.state.borrow_mut().invite(asking, now());
        let passed_over = solicited.keep_only(position, &dsps[position]);
        let passed_over = passed_over.ok_or(format!("`{id}` is bound to none of the request's slots"))?;

        let (began, common) = (Instant::now(), Common::default());
        let (requests, wait, sent) =
            self.state.borrow().with_call((asking, &common), (&solicited, 0), now(), |call, wait| {
                let (outgoing, mut plain) = (adapter::request(call), Vec::new());
                call.write(&mut plain);
                let sent = matches!(echo, Echo::Live).then(|| lines[position].send(wire, &outgoing));
                ([String::from_utf8_lossy(&plain).into(), adapter::request_as_text(wire, &outgoing.body.0)], wait, sent)
            });
        let late = || Refusal::new(Reason::Timeout, format!("it had {} ms", wait.as_millis()));
        let (received, time) = match (sent, &echo) {
            (Some(sent), _) => {
                let received = runtime::until(began + PATIENCE, sent).await.ok_or_else(late).flatten();
                (received.map(|reply| (reply.status, reply.body)), Some(began.elapsed()))
            }
            (_, Echo::Given(text)) if text.len() > wire.max_reply_bytes.to_native() as usize => {
                (Err(Refusal::new(Reason::UnreadableReply, "it is over the DSP's `max_reply_bytes`")), None)
            }
            (_, Echo::Given(text)) => (Ok((StatusCode::OK, adapter::reply_from_text(wire, text))), None),
            _ => (Err(Reason::NoBid.into()), None),
        };
        let raw = received.as_ref().map(|(_, body)| adapter::reply_as_text(wire, body)).unwrap_or_default();
        let status = received.as_ref().ok().map(|(status, _)| status.as_u16()).filter(|_| time.is_some());
        let reply = received.and_then(|(status, body)| adapter::response(wire, status, body));
        let mapped = reply.as_deref().unwrap_or_default();
        let replies = [raw, String::from_utf8_lossy(mapped).into()];
        if let (Echo::Given(_), Ok(response)) = (&echo, openrtb::read_response(mapped)) {
            // It was the answer to another request.
            solicited.id = response.id.into();
        }
        solicited.calls[0].reply = reply.and_then(|json| if time > Some(wait) { Err(late()) } else { Ok(json) });
        Ok(Sounding { live: Live::clone(&live), solicited, passed_over, requests, replies, status, time })
    }
}
