//! What an event URL says about its ad: all that is needed to count the event without a catalog.

use bytes::{Buf, BufMut};

use super::{AdId, PackedLabels};
use crate::budget::Limit;
use crate::device::UserKey;
use crate::frequency::Cap;
use crate::partition::Partition;
use crate::time::{Day, Second};

/// Stands in a redirect where the click's ID goes. No URL has it.
pub const CLICK_ID_PLACE: char = ' ';

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claims<'a> {
    pub ad: AdId,
    /// The first second at which its events no longer count.
    pub expires: Second,
    pub held_until: Second,
    pub user: Option<UserKey>,
    /// Without consent, the event is not kept for conversions or passed to linked devices.
    pub is_refused: bool,
    /// Those that the event counts against.
    pub caps: &'a [Cap],
    pub labels: PackedLabels<'a>,
    /// What the event costs, in billionths.
    pub price: u64,
    /// The budgets and goals that it counts towards, as they were on the day that the ad was served.
    pub limits: &'a [Limit],
    pub served: Day,
    pub served_at: Second,
    /// For how long a conversion can be attributed to the event.
    pub window_seconds: u32,
    /// Where a click goes, or an impression's billing notice. A DSP's ad may have neither.
    pub redirect: &'a str,
}

impl<'a> Claims<'a> {
    /// When a test's ad expires, so that its events never count.
    pub const OF_A_TEST: Second = Second(0);

    #[inline]
    pub fn write(&self, bytes: &mut Vec<u8>) {
        self.ad.write(bytes);
        bytes.put_u32_le(self.expires.0);
        bytes.put_u32_le(self.held_until.0);
        bytes.put_u32_le(self.window_seconds);
        bytes.put_u64_le(self.price);
        bytes.put_u16_le(self.served.0);
        bytes.put_u32_le(self.served_at.0);
        bytes.put_slice(&[
            self.is_refused.into(),
            self.user.is_some().into(),
            self.caps.len() as u8,
            self.limits.len() as u8,
        ]);
        bytes.put_u16_le(self.labels.0.len() as u16);
        self.user.iter().for_each(|user| bytes.put_slice(&user.0));
        bytes.put_slice(bytemuck::cast_slice(self.caps));
        bytes.put_slice(bytemuck::cast_slice(self.limits));
        bytes.put_slice(self.labels.0);
        bytes.put_slice(self.redirect.as_bytes());
    }

    pub fn read(partition: Partition, mut bytes: &'a [u8]) -> Option<Claims<'a>> {
        let ad = AdId::read(partition, &mut bytes)?;
        let (expires, held_until) = (Second(bytes.try_get_u32_le().ok()?), Second(bytes.try_get_u32_le().ok()?));
        let (window_seconds, price) = (bytes.try_get_u32_le().ok()?, bytes.try_get_u64_le().ok()?);
        let (served, served_at) = (Day(bytes.try_get_u16_le().ok()?), Second(bytes.try_get_u32_le().ok()?));
        let [refusals, users, caps, limits] = <[u8; 4]>::try_from(bytes.split_off(..4)?).ok()?.map(usize::from);
        let labels = usize::from(bytes.try_get_u16_le().ok()?);
        Some(Claims {
            ad,
            expires,
            held_until,
            window_seconds,
            price,
            served,
            is_refused: refusals > 0,
            served_at,
            user: bytes.split_off(..users * UserKey::BYTES)?.try_into().ok().map(UserKey),
            caps: bytemuck::cast_slice(bytes.split_off(..caps * size_of::<Cap>())?),
            limits: bytemuck::cast_slice(bytes.split_off(..limits * size_of::<Limit>())?),
            labels: PackedLabels(bytes.split_off(..labels)?),
            redirect: str::from_utf8(bytes).ok()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::budget::{Measure, Owner, Period};
    use crate::event::{Epoch, EventKind};
    use crate::frequency::{Scope, Window};

    #[test]
    fn claims_are_read_as_they_were_written() {
        let partition = Partition::new(9).unwrap();
        for user in [None, Some(UserKey([5; 12]))] {
            let claims = Claims {
                ad: AdId { partition, epoch: Epoch(3), serial: 1 << 40 },
                expires: Second(20),
                held_until: Second(10),
                user,
                is_refused: user.is_some(),
                caps: &[Cap::new(Scope::Campaign("a"), EventKind::Click, Window::Week, 2)],
                labels: PackedLabels(b"a\nb\nc\nd"),
                price: 7,
                limits: &[Limit::of_events(Owner::campaign("a").meter(Measure::Clicks, Period::Daily), 5)],
                served: Day(3),
                served_at: Second(5),
                window_seconds: 60,
                redirect: "https://a.example/",
            };
            let mut bytes = Vec::new();
            claims.write(&mut bytes);
            assert_eq!(Claims::read(partition, &bytes), Some(claims));
        }
    }
}
