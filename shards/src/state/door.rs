//! What an ad request must pass before it is decided: overload, signatures and rate limits. Events pass none of them.

use adshard_engine::device::User;
use adshard_engine::inventory::door::ArchivedDoor;
use adshard_engine::partition::{PARTITIONS, Partition};
use adshard_engine::request::AdRequest;
use adshard_engine::sample::Sample;
use adshard_engine::snapshot::layout::ArchivedRoot;
use adshard_engine::time::Second;
use adshard_net::envelope::{Envelope, MAX_SKEW_SECONDS, Signed};
use adshard_net::server::Reply;
use hashbrown::{HashMap, HashSet};
use http::StatusCode;
use smallvec::SmallVec;
use std::collections::BTreeMap;

use super::{Elsewhere, State};

/// Of each. A signature beyond this is refused, and a device beyond it is not limited.
const MAX_SIGNATURES: usize = 32 << 20;
const MAX_WINDOWS: usize = 4 << 20;

#[derive(Default)]
pub(super) struct Door {
    /// The fingerprints that have been seen, by the time that they were signed at.
    signatures: BTreeMap<Second, HashSet<u64>>,
    signature_count: usize,
    /// Requests in this second and in this minute, each with its number, by limit and perhaps device.
    windows: [(u32, HashMap<u64, u32>); 2],
}

/// The shard that remembers a signature is the owner of its user, or without one of this.
fn partition_of(fingerprint: u64) -> Partition {
    Partition::of_hash(fingerprint as u32)
}

impl Door {
    fn remember(&mut self, fingerprint: u64, at: Second) -> bool {
        let is_new = self.signatures.entry(at).or_default().insert(fingerprint);
        self.signature_count += usize::from(is_new);
        is_new
    }

    pub(super) fn sweep(&mut self, now: Second) {
        if let Some(oldest) = self.signatures.first_entry().filter(|oldest| oldest.key().plus(MAX_SKEW_SECONDS) < now) {
            self.signature_count -= oldest.remove().len();
        }
    }

    pub(super) fn take_signatures(&mut self, is_leaving: impl Fn(Partition) -> bool) -> Vec<(u64, Second)> {
        let mut taken = Vec::new();
        for (&at, all) in &mut self.signatures {
            taken.extend(all.extract_if(|&it| is_leaving(partition_of(it))).map(|it| (it, at)));
        }
        self.signature_count -= taken.len();
        taken
    }

    pub(super) fn restore_signatures(&mut self, signatures: Vec<(u64, Second)>) {
        signatures.into_iter().for_each(|(fingerprint, at)| _ = self.remember(fingerprint, at));
    }

    /// `None` if there is no room to count it.
    fn window(&mut self, key: u64, seconds: u32, now: Second) -> Option<&mut u32> {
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
    /// The inner error is the whole reply.
    #[inline]
    pub(super) fn admit(
        &mut self,
        root: &ArchivedRoot,
        (request, user): (&AdRequest<'_>, Option<User>),
        envelope: Option<&Envelope>,
        now: Second,
    ) -> Result<Result<(), Reply>, Elsewhere> {
        if self.shedder.sheds(request, &mut self.rng) {
            self.counters.overloaded += 1;
            return Ok(Err(Reply::error(StatusCode::SERVICE_UNAVAILABLE, "the server is overloaded")));
        }
        if !root.inventory.entrance.is_guarded {
            return Ok(Ok(()));
        }
        let doors = doors(root, request);
        let signed = match verify(&doors, envelope, now) {
            Ok(signed) => signed,
            Err(cause) => return Ok(Err(self.refuse_signature(&cause))),
        };
        if let Some(Signed { fingerprint, at }) = signed {
            let partition = user.map_or(partition_of(fingerprint), |user| user.partition);
            self.expect_owned(partition)?;
            if self.door.signature_count >= MAX_SIGNATURES {
                return Ok(Err(Reply::error(StatusCode::SERVICE_UNAVAILABLE, "there are too many signed requests")));
            }
            if !self.door.remember(fingerprint - fingerprint % PARTITIONS as u64 + u64::from(partition.number()), at) {
                return Ok(Err(self.refuse_signature("this request was sent before; sign each with a new nonce")));
            }
        }
        Ok(self.limit_rate(&doors, user, now))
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
            let (key, most) = match user {
                _ if !limit.is_per_device => {
                    (0, (u64::from(requests) * self.owned.len() as u64).div_ceil(PARTITIONS as u64) as u32)
                }
                Some(user) => (hash_of(user), requests),
                None => continue,
            };
            let key = key ^ limit.key.to_native();
            if self.door.window(key, seconds, now).is_some_and(|count| *count >= most) {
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
            .for_each(|(key, seconds)| self.door.window(key, seconds, now).into_iter().for_each(|count| *count += 1));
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
