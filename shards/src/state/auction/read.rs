//! Reads a request for an auction, in whichever format its path takes.

use std::net::IpAddr;

use adshard_engine::device::User;
use adshard_engine::money::Money;
use adshard_engine::reason::Reason;
use adshard_engine::request::AdRequest;
use adshard_engine::time::Second;
use adshard_net::ads::{self, BadRequest};
use adshard_net::browser::Browser;
use adshard_net::openrtb::inbound::{self, Caller, NoBid};
use adshard_net::server::{Body, Reply};
use adshard_net::vast;
use http::StatusCode;

use crate::state::{Asking, Elsewhere, Job, Live, Route, State, Traffic, Web, door};

/// What the reply is written as.
pub(crate) enum Shape<'a> {
    Ads,
    /// With its currency, and what a unit of that is worth.
    OpenRtb(Caller<'a>, (String, Money)),
    Vast,
}

pub(crate) struct Inbound<'a> {
    pub shape: Shape<'a>,
    id: u128,
    user: Option<User>,
    local_ip: IpAddr,
}

impl Inbound<'_> {
    pub(crate) fn asking<'s, 'r>(&self, live: &'s Live, request: &'s AdRequest<'r>) -> Asking<'s, 'r> {
        let Inbound { id, user, local_ip, .. } = *self;
        Asking { live, request, id, user, local_ip, traffic: Traffic::of(request) }
    }
}

fn bad(error: BadRequest) -> Reply {
    Reply::error(StatusCode::BAD_REQUEST, &error.to_string())
}

fn no_bid(request: &AdRequest<'_>, code: NoBid, cause: &str) -> Reply {
    let body = request.context.as_ref().map(|context| inbound::write_refusal(context, code, cause));
    Reply::Json(StatusCode::OK, Body(body.unwrap_or_default()))
}

fn read_web<'a>(live: &Live, web: &'a Web, request: &mut AdRequest<'a>) -> Result<Shape<'a>, Reply> {
    let (root, browser) = (live.snapshot.root(), Browser(&web.headers));
    let rate = |currency: &str| root.exchange.rate(currency, &root.settings.currency);
    let shape = if web.route == Route::Tag {
        *request = ads::read_request(&web.body).map_err(bad)?;
        request.wishes.get_or_insert_default().lacks_player = true;
        Shape::Ads
    } else if web.route == Route::Vast {
        let is_attribute = |name: &str| root.find_attribute(name).is_some();
        vast::read_request(web.uri.query().unwrap_or_default(), is_attribute, request).map_err(bad)?;
        Shape::Vast
    } else {
        let caller = inbound::read_request(&web.body, browser.cookie(), rate, request).map_err(bad)?;
        let currency = caller.currency(&root.settings.currency, rate);
        let cause = "no currency in `cur` has a rate in the catalog";
        Shape::OpenRtb(caller, currency.ok_or_else(|| no_bid(request, NoBid::InvalidRequest, cause))?)
    };
    browser.complete(request);
    Ok(shape)
}

impl State {
    /// Fills and enriches an empty `request`, and takes it through the door. The inner error is the whole reply.
    pub(crate) fn read_auction<'a>(
        &mut self,
        live: &'a Live,
        job: &'a Job,
        request: &mut AdRequest<'a>,
        now: Second,
    ) -> Result<Result<Inbound<'a>, Reply>, Elsewhere> {
        Ok(match self.read_again(live, job, request, None, now)? {
            Ok(inbound) => {
                self.admit(live.snapshot.root(), (request, inbound.user), job.envelope(), now).map(|()| inbound)
            }
            refused => refused,
        })
    }

    /// The same without the door, and with the ID that it had if that is given.
    pub(crate) fn read_again<'a>(
        &mut self,
        live: &'a Live,
        job: &'a Job,
        request: &mut AdRequest<'a>,
        id: Option<u128>,
        now: Second,
    ) -> Result<Result<Inbound<'a>, Reply>, Elsewhere> {
        let (read, local_ip, client) = match job {
            &Job::Ads { ref body, local_ip, client, .. } => {
                (self.read(body, request)?.map(|user| (Shape::Ads, user)).map_err(bad), local_ip, client)
            }
            Job::Web(web) => {
                let shape = read_web(live, web, request);
                let user =
                    request.device_id().filter(|_| shape.is_ok()).map(|device| self.owned_user(&device)).transpose()?;
                self.expect_home(user)?;
                (shape.map(|shape| (shape, user)), web.local_ip, web.client)
            }
            _ => return Ok(Err(Reply::internal_error())),
        };
        Ok(read.map(|(shape, user)| {
            let (root, new_id) = (live.snapshot.root(), self.enrich(live, request, (user, client), now));
            let id = id.unwrap_or(new_id);
            root.inventory.entrance.has_shadow.then(|| door::mark_shadows(root, request, user, id));
            Inbound { shape, id, user, local_ip }
        }))
    }

    /// Counts a request whose seller is not accepted, and returns its reply.
    pub(crate) fn refuse_seller(
        &mut self,
        Asking { live, request, traffic, .. }: Asking<'_, '_>,
        (code, cause): (NoBid, &str),
        now: Second,
    ) -> Reply {
        let snapshot = &*live.snapshot;
        self.tally.prepare(snapshot.calendar().moment(now), &self.live.snapshot, &mut self.batches);
        let cohort = self.tally.cohorts.id(&self.decider.resolve(snapshot, request).cohort);
        for slot in request
            .slots
            .iter()
            .filter(|_| traffic == Traffic::Real)
            .filter_map(|wanted| snapshot.root().find_slot(&wanted.id))
        {
            self.tally.count_no_fill(&snapshot.root().slots[slot].label, Reason::UnauthorisedSeller, cohort);
        }
        no_bid(request, code, cause)
    }
}
