//! Chooses among a campaign's creatives: first a group, and then by weight among those that may be shown.

use rand::{Rng, RngExt};

use super::admit::Refusal;
use super::page::{Choice, Filling, Page};
use super::seat::Seat;
use super::suit::Suitor;
use crate::auction::Format;
use crate::exchange::filter::{Blocks, domain, domain_and_parents};
use crate::inventory::style::Shape;
use crate::marks::Kind;
use crate::reason::Reason;
use crate::snapshot::layout::{ArchivedCampaign, ArchivedCreative};

impl<'s> Page<'s, '_, '_> {
    /// Those of `all` that are for this slot and in this request's group, each with its position.
    #[inline]
    pub(super) fn in_group(
        &self,
        seat: &Seat<'_>,
        campaign: &'s ArchivedCampaign,
        all: &'s [ArchivedCreative],
    ) -> impl Iterator<Item = (u32, &'s ArchivedCreative)> + Clone + use<'s> {
        let (group, slot) =
            (campaign.arrangement.as_ref().and_then(|_| self.group(seat, campaign, all)), seat.position);
        (0..).zip(all).filter(move |(_, creative)| creative.group() == group && creative.is_for(slot))
    }

    /// The first that applies. If that is for a screen, the one that applies and is nearest to the device's.
    fn group(&self, seat: &Seat<'_>, campaign: &ArchivedCampaign, creatives: &[ArchivedCreative]) -> Option<u16> {
        let (first_condition, groups) = (self.root.inventory.first_condition, &campaign.arrangement.as_ref()?.groups);
        let mut applying = (0..).zip(groups.iter()).filter(|&(position, group)| {
            group.condition.as_ref().is_none_or(|at| self.root.matcher.holds(first_condition + at, self.terms))
                && creatives.iter().any(|creative| creative.group() == Some(position) && creative.is_for(seat.position))
        });
        let (first, [width, height]) = (applying.next()?, self.request.device.screen.map(f64::from));
        if first.1.screen_ratio.is_none() || width * height == 0.0 {
            return Some(first.0);
        }
        let ratios = [first]
            .into_iter()
            .chain(applying)
            .filter_map(|(at, it)| Some((at, it.screen_ratio.as_ref()?.to_native())));
        let distances = ratios.map(|(position, ratio)| (position, (ratio * height / width).ln().abs()));
        distances.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(position, _)| position)
    }

    /// The refusal is the last creative's, if all have one.
    #[inline]
    pub(super) fn admit_creatives(&self, filling: &Filling<'s>, entry: u32) -> Result<(), Refusal<'s>> {
        let campaign = self.snapshot.campaign(entry);
        let mut refusal = Reason::NoCreative.into();
        for (_, creative) in self.in_group(&filling.seat, campaign, campaign.live_creatives()) {
            let Err(refused) = self.admit_creative(filling, entry, creative) else { return Ok(()) };
            refusal = refused;
        }
        Err(refusal)
    }

    /// Returns its style.
    #[inline]
    fn admit_creative(
        &self,
        filling: &Filling<'s>,
        entry: u32,
        creative: &'s ArchivedCreative,
    ) -> Result<Option<u16>, Refusal<'s>> {
        let campaign = self.snapshot.campaign(entry);
        self.admit_caps(creative.caps())?;
        if self.blocks.is_some_and(|blocks| blocks.cover(campaign, creative)) {
            return Err(Reason::EmergencyBlock.into());
        }
        if !filling.seat.is_choosy {
            return Ok(self
                .request
                .context
                .as_ref()
                .map_or(Ok(()), |_| self.admit_upstream(filling, campaign, creative, None))
                .map(|()| None)?);
        }
        let suitor = Suitor { traits: campaign.traits(creative), discloses_app: creative.discloses_app, style: "" };
        let style =
            self.suit(&filling.seat, &suitor, || self.shape_in(&filling.seat, creative), || creative.cache_key())?;
        self.admit_upstream(filling, campaign, creative, style)?;
        self.admit_company(filling, &suitor.traits, Some(entry)).map(|()| style)
    }

    /// With only the formats that an upstream caller takes.
    fn shape_in(&self, seat: &Seat<'_>, creative: &ArchivedCreative) -> Shape {
        let (shape, imp) = (creative.shape.get(), self.imp(seat.requested));
        let taken = imp.map_or(u8::MAX, |imp| Format::possible(creative, imp).map(|format| 1 << format as u8).sum());
        Shape { formats: shape.formats & taken, ..shape }
    }

    /// What an upstream caller demands of a campaign's ad.
    fn admit_upstream(
        &self,
        filling: &Filling<'s>,
        campaign: &ArchivedCampaign,
        creative: &ArchivedCreative,
        style: Option<u16>,
    ) -> Result<(), Reason> {
        let Some((context, imp)) = self.request.context.as_deref().zip(self.imp(filling.seat.requested)) else {
            return Ok(());
        };
        if !context.blocked_advertisers.is_empty()
            && domain_and_parents(&domain(creative.landing_page())).any(|domain| (context, None).has_advertiser(domain))
        {
            return Err(Reason::BlockedAdvertiser);
        }
        let (size, style) = (creative.shape.picture.map(u16::from), style.map(|style| self.snapshot.style(style)));
        // A picture is scaled, and a tag cannot be.
        let is_misfit = campaign.traits(creative).is(Kind::Html)
            && size != [0; 2]
            && !imp.sizes.is_empty()
            && !imp.sizes.contains(&size);
        match (Format::of_creative(creative, imp, style), creative.shape.seconds.to_native()) {
            _ if imp.is_closed => Err(Reason::NoRoom),
            (None, _) => Err(Reason::WrongFormat),
            (Some(Format::Banner), _) if is_misfit => Err(Reason::WrongSize),
            (Some(format), seconds)
                if campaign.effective_cpm.get() < imp.floor_for(if format == Format::Video { seconds } else { 0 }) =>
            {
                Err(Reason::BelowFloor)
            }
            (Some(Format::Video), seconds) if !imp.takes_length(seconds) || seconds > filling.seconds_left => {
                Err(Reason::WrongSize)
            }
            _ => Ok(()),
        }
    }

    /// Of a campaign that was just admitted.
    #[inline]
    pub(super) fn draw_creative(&self, filling: &Filling<'s>, entry: u32, rng: &mut impl Rng) -> Choice {
        let campaign = self.snapshot.campaign(entry);
        let has_styles = || filling.seat.settings().is_some_and(|settings| !settings.styles.is_empty());
        if campaign.live_creatives == 1 && !has_styles() {
            return (0, None);
        }
        let (mut drawn, mut sum) = (None, 0);
        for (position, creative) in self.in_group(&filling.seat, campaign, campaign.live_creatives()) {
            let Ok(style) = self.admit_creative(filling, entry, creative) else { continue };
            let weight = creative.weight.to_native();
            sum += weight;
            if sum == weight || rng.random_range(0..sum) < weight {
                drawn = Some((position, style));
            }
        }
        drawn.expect("a campaign is admitted only with a creative")
    }

    /// Shows the campaigns of a preview wherever they are booked. No rule keeps them out.
    #[cold]
    pub(super) fn place_previews(&mut self, filling: &mut Filling<'s>) {
        for previewed in &self.request.visitor.previews {
            let (seat, entry) = (filling.seat, previewed.campaign);
            let (campaign, is_placed) = (
                self.snapshot.campaign(entry),
                self.ads.iter().any(|ad| ad.requested == seat.requested && ad.place.campaign == entry),
            );
            let is_companion =
                campaign.arrangement.as_ref().is_some_and(|it| it.companions.contains(&seat.position.into()));
            if filling.vacancies == 0 || is_placed || !self.root.is_booked(entry, seat.position) && !is_companion {
                continue;
            }
            let is_taken = |it: &ArchivedCreative| {
                self.imp(seat.requested).is_none_or(|imp| Format::possible(it, imp).next().is_some())
            };
            let all = (0..).zip(campaign.creatives.iter()).filter(|(_, creative)| creative.is_for(seat.position));
            let named = all.clone().filter(|&(position, _)| previewed.creative == Some(position));
            let mut in_turn = named
                .chain(self.in_group(&seat, campaign, &campaign.creatives))
                .chain(all)
                .filter(|(_, it)| is_taken(it));
            let style = |creative: &ArchivedCreative| {
                seat.styles().find(|&at| self.snapshot.style(at).fits(&self.shape_in(&seat, creative)).is_ok())
            };
            let fitting =
                in_turn.clone().find(|&(position, it)| previewed.creative == Some(position) || style(it).is_some());
            if let Some((position, creative)) = fitting.or_else(|| in_turn.next()) {
                self.push(filling, entry, (position, style(creative)));
            }
        }
    }
}
