//! Whether an ad suits a seat, whatever else is on the page: feedback, styles, traffic rules and the client's cache.

use super::admit::Refusal;
use super::page::Page;
use super::seat::Seat;
use crate::auction::Format;
use crate::inventory::rule::Sieve;
use crate::inventory::style::Shape;
use crate::marks::{self, Facet, Kind, Traits};
use crate::reason::Reason;

/// A campaign's creative, or a bid.
pub(super) struct Suitor<'a> {
    pub traits: Traits<'a>,
    pub discloses_app: bool,
    /// The one that it was made for, if it says.
    pub style: &'a str,
}

impl<'s> Page<'s, '_, '_> {
    /// Returns the best of the slot's styles that it may be shown in, if the slot has any.
    pub(super) fn suit(
        &self,
        seat: &Seat<'s>,
        suitor: &Suitor<'_>,
        shape: impl FnOnce() -> Shape,
        cache_key: impl FnOnce() -> String,
    ) -> Result<Option<u16>, Refusal<'s>> {
        if self.request.visitor.hidden.iter().any(|hidden| suitor.traits.marks.contains(hidden)) {
            return Err(Reason::Hidden.into());
        }
        if let Some(keys) = self.request.wishes().cached_in(seat.requested) {
            let key = cache_key();
            keys.iter().find(|known| **known == key).ok_or(Reason::NotCached)?;
        }
        if seat.settings().is_none_or(|settings| settings.styles.is_empty()) {
            return self.admit_in_style(seat, suitor, None).map(|()| None);
        }
        let (shape, mut misfit, mut refusal) = (shape(), None, None);
        for at in seat.styles().filter(|&at| suitor.style.is_empty() || self.snapshot.style(at).id == suitor.style) {
            match self.snapshot.style(at).fits(&shape).map(|()| self.admit_in_style(seat, suitor, Some(at))) {
                Ok(Ok(())) => return Ok(Some(at)),
                Ok(Err(refused)) => refusal = refusal.or(Some(refused)),
                // A video can be shown as a picture too, but that is not what it was made for.
                Err(cause) if shape.seconds > 0 && self.snapshot.style(at).format() == Format::Video => {
                    misfit = Some(cause)
                }
                Err(cause) if shape.has_format_of(self.snapshot.style(at)) => misfit = misfit.or(Some(cause)),
                Err(_) => {}
            }
        }
        let otherwise = "the slot has no style for it that this `sdk_version` can show";
        Err(refusal.unwrap_or(Refusal::by(Reason::NoStyle, misfit.unwrap_or(otherwise))))
    }

    #[inline]
    fn admit_in_style(&self, seat: &Seat<'s>, suitor: &Suitor<'_>, style: Option<u16>) -> Result<(), Refusal<'s>> {
        let mut rules = self.in_force.rules(self.root, seat, Sieve::of_ad(&suitor.traits));
        if let Some((rule, false)) = rules.find_map(|rule| Some((rule, rule.verdict(&suitor.traits, style)?))) {
            return Err(Refusal::by(Reason::TrafficRule, &rule.id));
        }
        if !suitor.traits.is(Kind::Download) {
            return Ok(());
        }
        let policy = self.in_force.interactions(self.root, seat, style).filter_map(|it| it.downloads.as_ref()).last();
        policy
            .map_or(Ok(()), |it| it.admit(true, suitor.discloses_app).map_err(|(reason, why)| Refusal::by(reason, why)))
    }

    /// Whether the rules would let any bid of the DSP's in. If not, it is not even told of the request.
    pub(super) fn admit_dsp(&self, seat: &Seat<'s>, dsp: &str) -> Result<(), Refusal<'s>> {
        for rule in self.in_force.rules(self.root, seat, Sieve::ANY) {
            let traits = Traits {
                marks: &[Facet::Dsp.mark(dsp), marks::any_dsp()],
                has_aliases: false,
                title: marks::NO_MARK,
                kinds: 0,
            };
            match rule.verdict(&traits, None) {
                _ if rule.allow.picks_bids && rule.block.is_empty() => break,
                _ if rule.allow.picks_bids => {}
                Some(true) => break,
                Some(false) => return Err(Refusal::by(Reason::TrafficRule, &rule.id)),
                None => {}
            }
        }
        Ok(())
    }
}
