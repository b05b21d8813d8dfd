//! Says why each campaign did or did not serve for one request. It runs the real decision, on a copy of the user.

use std::sync::Arc;

use rand::Rng;
use serde::{Deserialize, Serialize};

use super::admit::{Cause, Refusal};
use super::page::{Filling, Page};
use super::{Ad, Billing, Circumstances, Decider};
use crate::auction::Auction;
use crate::blocks::Blocks;
use crate::budget::{Ledger, Shortfall, Trial};
use crate::frequency::Record;
use crate::inventory::rule::Sieve;
use crate::log::LoggedBid;
use crate::reason::Reason;
use crate::request::{AdRequest, SlotRequest};
use crate::snapshot::Snapshot;
use crate::snapshot::layout::{ArchivedRoot, ArchivedSlot};
use crate::spelling::suggest;
use crate::targeting::{self, Condition, Fact, Schema};
use crate::time::Second;

const MAX_OUTCOMES: usize = 4_000_000;

#[derive(Debug, thiserror::Error)]
pub enum Unexplainable {
    #[error("unknown campaign `{id}`; {remedy}")]
    UnknownCampaign { id: String, remedy: String },
    #[error("slots times campaigns is over {MAX_OUTCOMES}; ask about one campaign, or fewer slots")]
    TooLarge,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Explanation {
    pub slots: Vec<SlotExplanation>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SlotExplanation {
    pub id: String,
    /// The traffic rules that are in force, by priority.
    pub rules: Vec<String>,
    /// Best-ranked first.
    pub campaigns: Vec<Outcome>,
    pub bids: Vec<BidOutcome>,
}

/// A [`LoggedBid`], as people read it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BidOutcome {
    pub dsp: String,
    pub placement: String,
    pub floor: String,
    pub floor_source: String,
    pub creative: Option<String>,
    pub deal: Option<String>,
    pub worth: Option<String>,
    pub paid: Option<String>,
    /// `None` if it won.
    pub reason: Option<Reason>,
    pub detail: String,
}

impl From<&LoggedBid<'_>> for BidOutcome {
    fn from(bid: &LoggedBid<'_>) -> BidOutcome {
        let [creative, deal] = [bid.creative, bid.deal].map(|text| (!text.is_empty()).then(|| text.into()));
        let [worth, paid] = [bid.worth, bid.paid].map(|amount| amount.map(|amount| amount.to_string()));
        let [dsp, placement, floor_source, detail] =
            [bid.dsp, bid.placement, bid.floor_source, bid.detail].map(String::from);
        BidOutcome {
            dsp,
            placement,
            floor: bid.floor.to_string(),
            floor_source,
            creative,
            deal,
            worth,
            paid,
            reason: bid.reason,
            detail,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    pub campaign: String,
    /// `None` if it served.
    pub reason: Option<Reason>,
    pub detail: String,
}

/// How things stand for the request. Explaining changes none of it.
#[derive(Clone)]
pub struct Standing<'a> {
    /// `None` without a device ID.
    pub user: Option<Record>,
    pub ledger: &'a Ledger,
    pub billing: Billing,
    pub now: Second,
}

/// The positions of all campaigns, or of just the one named `only`.
pub fn entries(root: &ArchivedRoot, only: Option<&str>) -> Result<Vec<u32>, Unexplainable> {
    let is_covered = |&entry: &u32| only.is_none_or(|id| root.campaigns[entry as usize].id == id);
    let entries: Vec<_> = (0..root.campaigns.len() as u32).filter(is_covered).collect();
    if let Some(id) = only.filter(|_| entries.is_empty()) {
        let remedy = suggest(id, root.campaigns.iter().map(|campaign| campaign.id.as_str()), "check its ID");
        return Err(Unexplainable::UnknownCampaign { id: id.into(), remedy });
    }
    Ok(entries)
}

/// What an explanation covers.
#[derive(Clone, Default)]
pub struct Focus<'a> {
    /// Otherwise all.
    pub campaign: Option<&'a str>,
    /// Of more campaigns than this, only so many of the best that match.
    pub most: Option<usize>,
    pub blocks: Option<Arc<Blocks>>,
}

pub fn explain(
    snapshot: &Snapshot,
    request: &AdRequest<'_>,
    Standing { mut user, ledger, billing, now }: Standing<'_>,
    Focus { campaign: only, most, blocks }: Focus<'_>,
    mut auction: Option<&mut Auction<'_>>,
    rng: &mut impl Rng,
) -> Result<Explanation, Unexplainable> {
    let root = snapshot.root();
    let mut decider = Decider::default();
    decider.block(blocks);
    let entries = match most.filter(|&most| only.is_none() && root.campaigns.len() > most) {
        Some(most) => decider.matching(snapshot, request).0.into_iter().take(most).collect(),
        None => entries(root, only)?,
    };
    let mut warnings = decider.resolve(snapshot, request).warnings;
    let explainer = Explainer { snapshot, schema: root.schema(), request, facts: decider.facts.clone(), now };
    if entries.len() * request.slots.len() > MAX_OUTCOMES {
        return Err(Unexplainable::TooLarge);
    }
    let funds = &mut Trial::of(ledger);
    let circumstances = Circumstances { user: user.as_mut(), funds, billing, now: snapshot.calendar().moment(now) };
    let mut page = Page::new(snapshot, (request, &decider.reading), circumstances);
    page.survey(&mut decider.filler.search, &mut warnings);
    auction.iter().for_each(|auction| page.hear(auction));
    let blank = |wanted: &SlotRequest<'_>| SlotExplanation { id: wanted.id.to_string(), ..SlotExplanation::default() };
    let mut slots = Vec::from_iter(request.slots.iter().map(blank));
    for seat in page.seats.clone() {
        let (slot, requested, mut before) = (&mut slots[seat.requested], seat.requested, None);
        slot.rules.extend(page.in_force.rules(root, &seat, Sieve::ANY).map(|rule| rule.id.to_string()));
        slot.rules.dedup();
        decider.filler.fill(&mut page, seat, auction.as_deref_mut(), rng, |page, filling| match before.take() {
            None => {
                before = Some(Vec::from_iter(entries.iter().map(|&entry| explainer.obstacle(page, filling, entry))))
            }
            Some(obstacles) => slot.campaigns.extend(entries.iter().zip(obstacles).map(|(&entry, obstacle)| {
                let (reason, detail) = explainer.fate(page, filling, entry, obstacle);
                Outcome { campaign: root.campaigns[entry as usize].id.to_string(), reason, detail }
            })),
        });
        let bids = auction.iter().flat_map(|auction| auction.outcomes(root, requested)).map(|bid| {
            let mut outcome = BidOutcome::from(&bid);
            let dsp = root
                .exchange
                .dsps
                .iter()
                .find(|dsp| dsp.id == bid.dsp)
                .filter(|_| bid.reason == Some(Reason::Targeting));
            outcome.detail.extend(
                dsp.map(|dsp| explainer.mismatch(&dsp.terms.targeting).unwrap_or("none of its deals applies".into())),
            );
            outcome
        });
        slot.bids = bids.collect();
    }
    Ok(Explanation { slots, warnings: warnings.0 })
}

struct Explainer<'a, 'r> {
    snapshot: &'a Snapshot,
    schema: Schema,
    request: &'a AdRequest<'r>,
    facts: Vec<Fact>,
    now: Second,
}

impl Explainer<'_, '_> {
    /// What keeps the campaign from competing for a slot that is about to be filled.
    fn obstacle<'s>(&self, page: &mut Page<'s, '_, '_>, filling: &Filling<'s>, entry: u32) -> Option<(Reason, String)> {
        let (slot, source) = (filling.seat.slot, &page.root.sources[entry as usize]);
        let arrangement = page.root.campaigns[entry as usize].arrangement.as_ref();
        if arrangement.is_some_and(|it| it.companions.contains(&filling.seat.position.into())) {
            return Some((Reason::NotBooked, "it shows here only as a companion of its ad in another slot".into()));
        }
        if !page.root.is_booked(entry, filling.seat.position) {
            return Some((Reason::NotBooked, format!("its `slots` do not include `{}`", slot.id)));
        }
        if let Some(detail) = self.mismatch(&source.targeting) {
            return Some((Reason::Targeting, detail));
        }
        if let Err(refusal) = page.admit(filling, entry).and(page.admit_slot(filling)) {
            return Some((refusal.reason, self.detail(page, slot, entry, refusal)));
        }
        let shortfall = page.could_fund(entry).err()?;
        let detail = match shortfall {
            Shortfall::Reached(limit) => format!("the {limit} is used up, or held by ads whose events are awaited"),
            Shortfall::AheadOfPace(limit) => format!("the {limit} is being spread out, and is not behind"),
        };
        Some((shortfall.reason(), detail))
    }

    /// The conditions that keep the targeting from being true.
    fn mismatch(&self, targeting: &str) -> Option<String> {
        let expr = targeting::parse(targeting, &self.schema).expect("a snapshot's targeting was checked");
        let failures =
            || expr.obstacles(&self.facts, true).into_iter().map(|condition| self.failure(targeting, condition));
        (!expr.holds(&self.facts)).then(|| Vec::from_iter(failures()).join("; "))
    }

    /// What became of a campaign. A preview or a roadblock may have placed it in spite of its obstacle.
    fn fate<'s>(
        &self,
        page: &Page<'s, '_, '_>,
        filling: &Filling<'s>,
        entry: u32,
        obstacle: Option<(Reason, String)>,
    ) -> (Option<Reason>, String) {
        let (slot, requested) = (filling.seat.slot, filling.seat.requested);
        let winners = || page.ads.iter().filter(|ad| ad.requested == requested);
        if let Some(ad) = winners().find(|ad| ad.place.campaign == entry) {
            let (cpm, currency) = (ad.campaign.effective_cpm.get(), &page.root.settings.currency);
            let style = ad.place.style.map(|style| format!(" in style `{}`", self.snapshot.style(style).id));
            return (
                None,
                format!(
                    "creative `{}`{}, at an effective CPM of {cpm} {currency}",
                    ad.creative.id,
                    style.unwrap_or_default()
                ),
            );
        }
        if let Some((reason, detail)) = obstacle {
            return (Some(reason), detail);
        }
        // A winner may have shut it out, by its category or by using up a cap that they share.
        let passed_over = filling.passed_over.iter().find(|(other, _)| *other == entry).map_or(Ok(()), |it| Err(it.1));
        let of_slot = if filling.vacancies > 0 { page.admit_slot(filling) } else { Ok(()) };
        if let Err(refusal) = passed_over.and(page.admit(filling, entry)).and(of_slot) {
            return (Some(refusal.reason), self.detail(page, slot, entry, refusal));
        }
        let bids = page.winners.iter().filter(|winner| winner.requested == requested).count();
        let id = |ad: &Ad<'_>| ad.campaign.id.to_string();
        let detail = match winners().next_back() {
            _ if bids > 0 => "a bid ranks higher, by tier and then by effective CPM".into(),
            Some(last)
                if last.place.campaign > entry
                    && last.campaign.end_of_ties != page.root.campaigns[entry as usize].end_of_ties =>
            {
                format!("`{}` goes first, by a rotation, a roadblock or a preview", id(last))
            }
            Some(last) if last.campaign.end_of_ties > entry => format!("`{}` ranks equal, and won the draw", id(last)),
            Some(last) => format!("`{}` ranks higher, by tier and then by effective CPM", id(last)),
            None => "the slot had no room for another ad".into(),
        };
        (Some(Reason::Outranked), detail)
    }

    fn failure(&self, targeting: &str, condition: &Condition) -> String {
        let text = &targeting[condition.span.start as usize..condition.span.end as usize];
        let verdict = if condition.holds(&self.facts) { "true, under `not`" } else { "false" };
        let name = &self.schema[condition.attribute].name;
        if !self.facts.iter().any(|fact| fact.attribute == condition.attribute) {
            return format!("`{text}` is {verdict} ({name} is missing)");
        }
        let given =
            self.request.attributes.iter().filter(|given| self.schema.find(&given.name) == Some(condition.attribute));
        let values = given.flat_map(|given| self.request.values_of(given));
        let values: Vec<_> = values.map(AsRef::as_ref).collect();
        format!("`{text}` is {verdict} ({name} is {})", values.join(", "))
    }

    fn detail(&self, page: &Page<'_, '_, '_>, slot: &ArchivedSlot, entry: u32, refusal: Refusal<'_>) -> String {
        let (campaign, calendar) = (&page.root.campaigns[entry as usize], self.snapshot.calendar());
        let local = |at: Second| format!("{} in {}", calendar.local(at).strftime("%a %F %R"), calendar.name());
        match (refusal.reason, refusal.cause) {
            (Reason::NotStarted, _) => format!("it starts on {}", local(campaign.schedule.start.get())),
            (Reason::Ended, _) => format!("it ended on {}", local(campaign.schedule.end.get())),
            (Reason::OutsideDaypart, _) => format!("no daypart covers {}", local(self.now)),
            (Reason::BelowFloor, _) => {
                format!("its effective CPM is {}, and the floor {}", campaign.effective_cpm.get(), slot.floor_cpm.get())
            }
            (Reason::FrequencyCap, Cause::Cap(cap)) => {
                format!(
                    "the {cap} is reached, with {} counted or held",
                    page.user.as_ref().map_or(0, |user| user.used(cap))
                )
            }
            (Reason::NoDeviceId, Cause::Cap(cap)) => format!("the {cap} needs a usable `device.id`"),
            (Reason::UserStateFull, Cause::Cap(cap)) => format!("there is no room left to count the {cap}"),
            (Reason::AlreadyInResponse, _) => "it serves in an earlier slot of this request".into(),
            (Reason::NoCreative, _) if campaign.live_creatives == 0 => "no creative has a weight above 0".into(),
            (Reason::NoCreative, _) => "no creative is for this slot, in a group that applies or in none".into(),
            (Reason::OutsideShare, _) => "the draw for this request fell outside its `share`".into(),
            (Reason::Draft, _) => "it has `draft: true`, and shows only in a preview".into(),
            (Reason::CheckFailed, Cause::Named(id)) => {
                let failure = page
                    .root
                    .inventory
                    .checks
                    .iter()
                    .position(|check| check.id == id)
                    .and_then(|at| page.verdicts.failure_of(at));
                format!("{}: {}", refusal.detail(), failure.unwrap_or("too many of its campaigns match"))
            }
            (Reason::JournalFailing, _) => "its events could not be recorded; the server's log says why".into(),
            (Reason::Blocked, _) => "the request is on a `block` list, the campaign's or the catalog's".into(),
            (Reason::NotAllowed, _) => "the request is not on an `allow` list, the campaign's or the catalog's".into(),
            (Reason::NoConsent, _) => "it excludes an audience, and there is no consent to look the user up".into(),
            (Reason::AudienceUnavailable, _) => {
                "an audience that it must keep out is not loaded; see `audience list`".into()
            }
            (Reason::Paused, Cause::None) => "it has `paused: true`".into(),
            _ => refusal.detail(),
        }
    }
}
