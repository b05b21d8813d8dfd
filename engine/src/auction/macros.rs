//! OpenRTB's substitution macros, loss codes, and the encryption of prices.

use std::borrow::Cow;

use base64_simd::URL_SAFE_NO_PAD;
use hmac::{Hmac, KeyInit, Mac};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rand::{Rng, RngExt};
use sha1::Sha1;

use super::Candidate;
use crate::catalog::Tier;
use crate::exchange::{ArchivedDsp, ArchivedPriceDetail};
use crate::money::Money;
use crate::reason::Reason;
use crate::time::Second;

/// What is left is plain text in a URL, in HTML, in XML and in JSON.
pub const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const MAX_NAME_BYTES: usize = 40;
const IMPRESSION_TIME: &str = "AUCTION_IMP_TS";

/// Replaces each `${NAME}` that `value` knows, in any letter case and also percent-encoded. `${NAME:B64}` is in base64url.
pub fn expand<'t>(text: &'t str, mut value: impl FnMut(&str) -> Option<String>) -> Cow<'t, str> {
    let (mut out, mut done) = (String::new(), 0);
    for start in memchr::memchr2_iter(b'$', b'%', text.as_bytes()) {
        let Some((name, length)) = macro_at(&text[start..]).filter(|_| start >= done) else { continue };
        let name = name.to_ascii_uppercase().replace("%3A", ":");
        let (name, encoding) = name.split_once(':').unwrap_or((&name, ""));
        let Some(value) = value(name) else { continue };
        out += &text[done..start];
        match encoding {
            "B64" => URL_SAFE_NO_PAD.encode_append(value, &mut out),
            _ => out.extend(utf8_percent_encode(&value, ESCAPED)),
        }
        done = start + length;
    }
    if done == 0 { text.into() } else { (out + &text[done..]).into() }
}

/// The name of the macro that the text begins with, and the macro's length.
pub(crate) fn macro_at(text: &str) -> Option<(&str, usize)> {
    let strip = |text: &'_ str, plain: char, encoded: &str| match text.get(..3) {
        Some(start) if start.eq_ignore_ascii_case(encoded) => Some(3),
        _ => text.starts_with(plain).then_some(1),
    };
    let dollar = strip(text, '$', "%24")?;
    let start = dollar + strip(&text[dollar..], '{', "%7B")?;
    let (end, closer) =
        (start..start + MAX_NAME_BYTES).find_map(|at| Some((at, strip(text.get(at..)?, '}', "%7D")?)))?;
    Some((&text[start..end], end + closer))
}

/// Google's scheme: the IV, the price in millionths under a pad, and a signature.
pub fn encrypt(millionths: u64, [encryption, integrity]: [&[u8]; 2], iv: [u8; 16]) -> String {
    let sign = |key: &[u8], parts: [&[u8]; 2]| {
        let keyed = Hmac::<Sha1>::new_from_slice(key).expect("a key may have any length");
        keyed.chain_update(parts[0]).chain_update(parts[1]).finalize().into_bytes()
    };
    let (price, pad) = (millionths.to_be_bytes(), sign(encryption, [&iv, &[]]));
    let hidden: [u8; 8] = std::array::from_fn(|at| price[at] ^ pad[at]);
    URL_SAFE_NO_PAD.encode_to_string([&iv[..], &hidden, &sign(integrity, [&price, &iv])[..4]].concat())
}

/// What one bid's macros stand for.
pub struct Macros<'m> {
    pub auction: &'m str,
    pub dsp: &'m ArchivedDsp,
    pub candidate: &'m Candidate<'m>,
    pub now: Second,
}

impl Macros<'_> {
    /// With the time of the impression left in, for [`fill_impression_time`].
    pub fn fill_for_later<'t>(&self, text: &'t str, rng: &mut impl Rng) -> Cow<'t, str> {
        expand(text, |name| self.value(name, rng).filter(|_| name != IMPRESSION_TIME))
    }

    pub fn fill<'t>(&self, text: &'t str, rng: &mut impl Rng) -> Cow<'t, str> {
        expand(text, |name| self.value(name, rng))
    }

    fn value(&self, name: &str, rng: &mut impl Rng) -> Option<String> {
        let Candidate { bid, refusal, clearing_price, min_to_win, .. } = self.candidate;
        let paid = clearing_price.filter(|_| refusal.is_none());
        Some(match name.strip_prefix("AUCTION_")? {
            "ID" => self.auction.into(),
            "BID_ID" => bid.id.to_string(),
            "IMP_ID" => bid.imp.to_string(),
            "SEAT_ID" => bid.seat.to_string(),
            "AD_ID" => bid.ad_id.to_string(),
            "CURRENCY" => bid.currency.to_ascii_uppercase(),
            "PRICE" => self.price(paid.or_else(|| self.revealed(*clearing_price)), rng),
            "MIN_TO_WIN" => self.price(self.revealed(*min_to_win), rng),
            "MBR" => paid
                .zip(bid.price)
                .map(|(paid, price)| (paid.decimal() / price.decimal()).round_dp(6).normalize().to_string())
                .unwrap_or_default(),
            "LOSS" => refusal.as_ref().map_or(0, |refusal| self.loss_code(refusal.reason)).to_string(),
            "MULTIPLIER" if refusal.is_none() => "1".into(),
            "DISCOUNT_PCT" | "DISCOUNT_CPM" if refusal.is_none() => "0".into(),
            // The spec has any other replaced by nothing.
            _ => String::new(),
        })
    }

    /// Another bidder's price, in as much detail as was agreed.
    fn revealed(&self, price: Option<Money>) -> Option<Money> {
        let nanos = price?.nanos();
        match self.dsp.price_detail {
            ArchivedPriceDetail::None => None,
            ArchivedPriceDetail::Range => Some(Money::from_nanos(nanos - nanos % 10_u128.pow(nanos.max(1).ilog10()))),
            ArchivedPriceDetail::Exact => price,
        }
    }

    fn price(&self, price: Option<Money>, rng: &mut impl Rng) -> String {
        match (price, self.dsp.price_keys.as_ref()) {
            (None, _) => String::new(),
            (Some(price), None) => price.decimal().normalize().to_string(),
            (Some(price), Some([encryption, integrity])) => {
                // It begins with the time, so that a DSP can tell a stale one.
                let iv = u128::from(self.now.0) << 96
                    | u128::from(rng.random_range(0..1_000_000_u32)) << 64
                    | u128::from(rng.random::<u64>());
                encrypt((price.nanos() / 1000) as u64, [encryption, integrity], iv.to_be_bytes())
            }
        }
    }

    fn loss_code(&self, reason: Reason) -> u32 {
        match reason {
            Reason::InvalidBid | Reason::UnknownCurrency => 3,
            Reason::UnknownDeal => 4,
            Reason::WrongAuction => 5,
            Reason::NoMarkup => 7,
            Reason::NoPrice => 9,
            Reason::BelowFloor if self.candidate.deal.is_some() => 101,
            Reason::BelowFloor => 100,
            Reason::Outranked if self.candidate.lost_to < Tier::Standard => 103,
            Reason::Outranked => 102,
            Reason::BlockedSeat => 104,
            Reason::Unreviewed => 201,
            Reason::BlockedCreative | Reason::SensitiveWord | Reason::Undisclosed => 202,
            Reason::WrongSize | Reason::NoStyle => 203,
            Reason::WrongFormat => 204,
            Reason::BlockedAdvertiser | Reason::Competitor => 205,
            Reason::BlockedApp => 206,
            Reason::BlockedCategory => 209,
            Reason::BlockedAttribute => 210,
            Reason::JournalFailing | Reason::UserStateFull => 1,
            _ => 200,
        }
    }
}

pub fn fill_impression_time(url: &str, at: Second) -> Cow<'_, str> {
    expand(url, |name| (name == IMPRESSION_TIME).then(|| format!("{}000", at.0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_macro_is_filled_however_it_is_written_and_its_value_stays_text() {
        let fill = |text| expand(text, |name| (name == "A").then(|| "1.5 \"&${A}".into()));
        let value = "1.5%20%22%26%24%7BA%7D";
        for text in ["${A}", "${a}", "%24%7BA%7D", "$%7ba%7d"] {
            assert_eq!(fill(text), value);
        }
        assert_eq!(fill("é${A}%20${B}${A:B64}${A$"), format!("é{value}%20${{B}}MS41ICImJHtBfQ${{A$"));
    }
}
