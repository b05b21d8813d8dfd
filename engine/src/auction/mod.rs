//! One auction: who is invited, which bids are let in, and what the winners pay.
//!
//! [`Decider::invite`](crate::decision::Decider::invite) comes first, and [`Gate`] lets calls through. Once the bids
//! are in, [`Auction::enter`] judges each, and a decision ranks them with the campaigns.

mod bid;
mod context;
mod gate;
pub(crate) mod judge;
pub mod macros;
pub mod notices;
mod price;
pub mod sellers;
mod traits;

use smallvec::SmallVec;

pub use bid::{Bid, Content, Extras, Format};
pub use context::{Context, Imp, Members, Node, OUR_SEAT, Part, Parts};
pub use gate::Gate;
pub use price::Conversion;

use crate::budget::Ledger;
use crate::catalog::Tier;
use crate::event::PackedLabels;
use crate::exchange::ArchivedDeal;
use crate::frequency::Cap;
use crate::inventory::checks::Verdicts;
use crate::log::{LoggedBid, LoggedOffer};
use crate::marks::Mark;
use crate::money::Money;
use crate::reason::Reason;
use crate::request::AdRequest;
use crate::snapshot::layout::ArchivedRoot;

/// Lower is better.
pub type Rank = (Tier, std::cmp::Reverse<Money>);

/// One placement's part in one requested slot.
#[derive(Clone, Debug)]
pub struct Invitation {
    /// The slot's position in the request.
    pub requested: usize,
    pub placement: usize,
    pub dsp: usize,
    /// What a bid must be worth.
    pub floor: Money,
    pub floor_source: FloorSource,
    /// From a price in the DSP's own currency to its worth.
    pub conversion: Conversion,
    /// The least price that meets the floor, and the DSP's own minimum.
    pub least_price: Money,
    /// Whether it may bid outside its deals.
    pub is_open: bool,
    pub deals: SmallVec<[usize; 2]>,
    /// Why it was not asked, or gave no bid.
    pub refusal: Option<Refusal>,
    pub was_asked: bool,
}

impl Invitation {
    /// Its fixed price, or its floor, which is never below an upstream caller's.
    pub fn deal_price(&self, deal: &ArchivedDeal, request: &AdRequest<'_>) -> Money {
        let upstream = request.imp(self.requested).filter(|_| !deal.is_fixed_price());
        upstream.map_or(Money::default(), |imp| self.conversion.price_for(imp.floor)).max(deal.price.get())
    }

    /// Its slot's label, its DSP and placement, and the deal if there is one.
    pub fn names<'s>(&self, root: &'s ArchivedRoot, deal: Option<usize>) -> [&'s str; 4] {
        let (exchange, placement) = (&root.exchange, &root.exchange.placements[self.placement]);
        let deal = deal.map_or("", |deal| &exchange.deals[deal].id);
        [&root.slots[placement.slot.to_native() as usize].label, &exchange.dsps[self.dsp].id, &placement.id, deal]
    }
}

#[derive(Clone, Copy, Debug)]
pub enum FloorSource {
    Catalog,
    Slot,
    Rule(usize),
    Placement,
    Request,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub reason: Reason,
    pub detail: String,
}

impl Refusal {
    pub fn new(reason: Reason, detail: impl ToString) -> Refusal {
        Refusal { reason, detail: detail.to_string() }
    }
}

impl From<Reason> for Refusal {
    fn from(reason: Reason) -> Refusal {
        Refusal { reason, detail: String::new() }
    }
}

pub struct Candidate<'a> {
    pub invitation: usize,
    pub bid: Bid<'a>,
    pub deal: Option<usize>,
    pub rank: Rank,
    /// Which way it goes when it ranks equal with another.
    pub(crate) draw: u32,
    /// From its own currency.
    pub conversion: Conversion,
    /// In its own currency: the least that it could have bid, and what it pays or the winner did.
    pub least_price: Money,
    pub clearing_price: Option<Money>,
    pub min_to_win: Option<Money>,
    /// `None` if it has won.
    pub refusal: Option<Refusal>,
    /// The tier of the last winner in its slot.
    pub(crate) lost_to: Tier,
    pub(crate) caps: SmallVec<[Cap; 2]>,
    /// Empty if nothing looks at them.
    pub(crate) marks: Vec<Mark>,
    pub style: Option<u16>,
}

pub struct Auction<'a> {
    pub invitations: Vec<Invitation>,
    pub candidates: Vec<Candidate<'a>>,
    pub verdicts: Verdicts,
    /// Inviting and deciding draw the same numbers, so that a share that was taken in one is taken in the other.
    pub(crate) seed: u64,
    pub(crate) ledger: &'a Ledger,
}

impl<'a> Auction<'a> {
    pub fn new(seed: u64, ledger: &'a Ledger) -> Auction<'a> {
        Auction { invitations: Vec::new(), candidates: Vec::new(), verdicts: Verdicts::Unasked, seed, ledger }
    }

    /// Those of a candidate's ad. It packs them in `buffer`.
    pub fn labels<'b>(
        &self,
        root: &ArchivedRoot,
        candidate: usize,
        cohort: &[u8],
        buffer: &'b mut Vec<u8>,
    ) -> PackedLabels<'b> {
        let Candidate { invitation, deal, style, .. } = self.candidates[candidate];
        PackedLabels::of_bid(
            self.invitations[invitation].names(root, deal),
            root.inventory.style_id(style),
            cohort,
            buffer,
        )
    }

    /// One for each bid in the requested slot, best first, and then one for each placement that gave none.
    pub fn outcomes<'s>(&'s self, root: &'s ArchivedRoot, requested: usize) -> Vec<LoggedBid<'s>> {
        let outcome =
            |invitation: &Invitation, refusal: &'s Option<Refusal>, candidate: Option<&'s Candidate<'_>>| LoggedBid {
                dsp: &root.exchange.dsps[invitation.dsp].id,
                placement: &root.exchange.placements[invitation.placement].id,
                floor: invitation.floor,
                floor_source: match (candidate.and_then(|candidate| candidate.deal), invitation.floor_source) {
                    (Some(_), _) => "deal",
                    (_, FloorSource::Catalog) => "catalog",
                    (_, FloorSource::Slot) => "slot",
                    (_, FloorSource::Rule(rule)) => &root.exchange.floors[rule].id,
                    (_, FloorSource::Placement) => "placement",
                    (_, FloorSource::Request) => "request",
                },
                creative: candidate.map_or("", |candidate| clip(&candidate.bid.creative)),
                deal: candidate.map_or("", |candidate| clip(&candidate.bid.deal)),
                worth: candidate.map(|candidate| candidate.rank.1.0),
                paid: candidate.filter(|_| refusal.is_none()).map(|candidate| candidate.paid()),
                reason: refusal.as_ref().map(|refusal| refusal.reason),
                detail: refusal.as_ref().map_or("", |refusal| clip(&refusal.detail)),
                offer: candidate.map(|Candidate { bid, .. }| LoggedOffer {
                    price: bid.price,
                    currency: clip(&bid.currency),
                    advertiser: bid.advertisers.first().map_or("", |name| clip(name)),
                    category: bid.categories.first().map_or("", |name| clip(name)),
                    format: bid.format.unwrap_or_default() as u8,
                    size: bid.size,
                    seconds: bid.seconds,
                }),
            };
        let mut bids: SmallVec<[_; 8]> =
            self.candidates.iter().filter(|bid| self.invitations[bid.invitation].requested == requested).collect();
        bids.sort_unstable_by_key(|bid| (bid.refusal.is_some(), bid.rank, bid.draw));
        let silent = self
            .invitations
            .iter()
            .filter(|invitation| invitation.requested == requested && invitation.refusal.is_some());
        let bids = bids.into_iter().map(|bid| outcome(&self.invitations[bid.invitation], &bid.refusal, Some(bid)));
        bids.chain(silent.map(|invitation| outcome(invitation, &invitation.refusal, None))).collect()
    }
}

fn clip(text: &str) -> &str {
    &text[..text.floor_char_boundary(128)]
}

impl Candidate<'_> {
    /// In the catalog's currency, for a thousand impressions or for a click.
    pub fn paid(&self) -> Money {
        self.clearing_price.map_or(self.rank.1.0, |price| self.conversion.at_home(price))
    }

    /// Its effective CPM at what it pays.
    pub fn settled_worth(&self) -> Money {
        self.clearing_price.map_or(self.rank.1.0, |price| self.conversion.worth(price))
    }

    pub fn caps(&self) -> &[Cap] {
        &self.caps
    }
}
