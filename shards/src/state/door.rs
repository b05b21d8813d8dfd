//! What an ad request must pass before it is decided: overload, signatures and rate limits. Events pass none of them.

use adshard_engine::device::User;
use adshard_engine::inventory::door::ArchivedDoor;
use adshard_engine::request::AdRequest;
use adshard_engine::sample::Sample;
use adshard_engine::snapshot::layout::ArchivedRoot;
use adshard_engine::time::Second;
use adshard_net::envelope::{Envelope, Signed};
use adshard_net::server::Reply;
use hashbrown::HashMap;
use http::StatusCode;
use smallvec::SmallVec;

use super::State;

/// A device beyond this is not limited.
const MAX_WINDOWS: usize = 4 << 20;

#[derive(Default)]
pub(super) struct Door {
    /// For this second and for this minute, each with its number: how many more requests may come, by limit and perhaps device.
    windows: [(u32, HashMap<u64, Allowance>); 2],
}

#[derive(Default)]
struct Allowance {
    left: u32,
    /// No more will be added in its window.
    is_last: bool,
}

impl Door {
    /// `None` if there is no room to count it.
    fn window(&mut self, key: u64, seconds: u32, now: Second) -> Option<&mut Allowance> {
        let (number, counts) = &mut self.windows[usize::from(seconds > 1)];
        if std::mem::replace(number, now.0 / seconds) != now.0 / seconds {
            *counts = HashMap::with_capacity(counts.len());
        }
        (counts.len() < MAX_WINDOWS || counts.contains_key(&key)).then(|| counts.entry(key).or_default())
    }
}

fn doors<'s>(root: &'s ArchivedRoot, request: &AdRequest<'_>) -> SmallVec<[(usize, &'s ArchivedDoor); 4]> {
    let door = |id| Some(&root.slots[root.find_slot(id)?].settings.as_ref()?.door);
    request.slots.iter().enumerate().filter_map(|(at, wanted)| Some((at, door(&wanted.id)?))).collect()
}

fn hash_of(user: User) -> u64 {
    u64::from_le_bytes(std::array::from_fn(|at| user.key.0[at]))
}

/// A device is in shadow for as long as the share is not lowered past it.
pub(super) fn mark_shadows(root: &ArchivedRoot, request: &mut AdRequest<'_>, user: Option<User>, id: u128) {
    let draw = user.map_or(id as u64, hash_of) >> 32;
    let shadowed = doors(root, request)
        .into_iter()
        .filter(|(_, door)| Sample::of_millionths(door.shadow.to_native()).keeps(draw as u32));
    request.visitor.shadowed.extend(shadowed.map(|(at, _)| at));
}

impl State {
    /// The error is the whole reply.
    #[inline]
    pub(super) fn admit(
        &mut self,
        root: &ArchivedRoot,
        (request, user): (&AdRequest<'_>, Option<User>),
        envelope: Option<&Envelope>,
        now: Second,
    ) -> Result<(), Reply> {
        if self.shedder.sheds(request, &mut self.rng) {
            self.counters.overloaded += 1;
            return Err(Reply::error(StatusCode::SERVICE_UNAVAILABLE, "the server is overloaded"));
        }
        if !root.inventory.entrance.is_guarded {
            return Ok(());
        }
        let doors = doors(root, request);
        let signed = verify(&doors, envelope, now).map_err(|cause| self.refuse_signature(&cause))?;
        match signed.map_or(Some(true), |signed| self.setup.turnstile.remember(signed, now)) {
            Some(true) => self.limit_rate(&doors, user, now),
            Some(false) => Err(self.refuse_signature("this request was sent before; sign each with a new nonce")),
            None => Err(Reply::error(StatusCode::SERVICE_UNAVAILABLE, "there are too many signed requests")),
        }
    }

    fn refuse_signature(&mut self, cause: &str) -> Reply {
        self.counters.badly_signed += 1;
        Reply::error(StatusCode::UNAUTHORIZED, cause)
    }

    /// A request counts once against each limit, and against none if one refuses it.
    fn limit_rate(&mut self, doors: &[(usize, &ArchivedDoor)], user: Option<User>, now: Second) -> Result<(), Reply> {
        let mut counted = SmallVec::<[(u64, u32); 8]>::new();
        for limit in doors.iter().flat_map(|(_, door)| door.limits.iter()) {
            let (requests, seconds) = (limit.requests.to_native(), limit.seconds.to_native());
            let Some(whose) = (if limit.is_per_device { user.map(hash_of) } else { Some(0) }) else { continue };
            let key = whose ^ limit.key.to_native();
            let Some(allowance) = self.door.window(key, seconds, now) else { continue };
            if allowance.left == 0 && !allowance.is_last {
                let lease =
                    || self.setup.turnstile.lease(key, (now.0 / seconds + 1) * seconds, requests, self.setup.shards);
                allowance.left = if limit.is_per_device { requests } else { lease() };
                allowance.is_last = limit.is_per_device || allowance.left == 0;
            }
            if allowance.left == 0 {
                self.counters.rate_limited += 1;
                let (whose, per) =
                    (if limit.is_per_device { "device_" } else { "" }, if seconds > 1 { "min" } else { "s" });
                return Err(Reply::error(
                    StatusCode::TOO_MANY_REQUESTS,
                    &format!("this is over a `{whose}rate_limit` of {requests}/{per}"),
                ));
            }
            counted.extend((!counted.contains(&(key, seconds))).then_some((key, seconds)));
        }
        counted
            .into_iter()
            .for_each(|(key, seconds)| self.door.window(key, seconds, now).into_iter().for_each(|it| it.left -= 1));
        Ok(())
    }
}

/// `None` if no slot asks for a signature.
fn verify(
    doors: &[(usize, &ArchivedDoor)],
    envelope: Option<&Envelope>,
    now: Second,
) -> Result<Option<Signed>, String> {
    let mut wanted =
        SmallVec::<[_; 2]>::from_iter(doors.iter().map(|(_, door)| &door.signing_secrets).filter(|it| !it.is_empty()));
    wanted.dedup();
    wanted.into_iter().try_fold(None, |_, secrets| {
        envelope.unwrap_or(&Envelope::default()).verify(secrets.iter().map(|secret| secret.as_str()), now).map(Some)
    })
}
