//! Lays out ranked campaigns and their creatives.

use std::cmp::Reverse;

use super::layout;
use crate::budget::PackedLimit;
use crate::catalog::{Campaign, Creative, Price, Tier};
use crate::creative::{Action, Content, DISCLOSED, Trackers};
use crate::event::{EventKind, PackedLabels};
use crate::frequency::Cap;
use crate::marks::Facet;
use crate::money::Money;

/// Lower is better. A fallback comes last. A share goes before its equals, or they would take half of it.
pub(super) fn rank(campaign: &Campaign<'_>) -> (Tier, bool, Reverse<Money>, bool) {
    let is_fallback = campaign.arrangement.as_ref().is_some_and(|arrangement| arrangement.is_fallback);
    (campaign.tier, is_fallback, Reverse(campaign.price.effective_cpm()), campaign.share.is_none())
}

pub(super) fn lay_out(ranked: &[&Campaign<'_>]) -> Vec<layout::Campaign> {
    let mut compiled = Vec::with_capacity(ranked.len());
    for ties in ranked.chunk_by(|a, b| rank(a) == rank(b)) {
        let end_of_ties = (compiled.len() + ties.len()) as u32;
        compiled.extend(ties.iter().map(|each| campaign(each, end_of_ties)));
    }
    compiled
}

fn campaign(campaign: &Campaign<'_>, end_of_ties: u32) -> layout::Campaign {
    let [live, drafts] = [true, false].map(|is| campaign.creatives.iter().filter(move |it| (it.weight > 0) == is));
    layout::Campaign {
        effective_cpm: campaign.price.effective_cpm(),
        schedule: campaign.schedule.clone(),
        end_of_ties,
        live_creatives: live.clone().count() as u16,
        exclusive: campaign.exclusive,
        paused: campaign.paused,
        is_draft: campaign.is_draft,
        tier: campaign.tier,
        guard: campaign.guard.clone(),
        arrangement: campaign.arrangement.clone(),
        caps: Cap::pack(&campaign.caps),
        limits: limits(campaign),
        price: campaign.price.each,
        pacing: campaign.pacing,
        share: campaign.share,
        is_billed_by_click: campaign.price.billed == EventKind::Click,
        window_seconds: campaign.window_seconds,
        id: campaign.id.into(),
        creatives: live.chain(drafts).map(|each| creative(campaign, each)).collect(),
        marks: campaign.marks(),
    }
}

fn limits(campaign: &Campaign<'_>) -> Vec<PackedLimit> {
    let Price { billed, each, clicks_per_million } = campaign.price;
    campaign.limits.iter().map(|limit| bytemuck::cast(limit.for_ads(billed, each, clicks_per_million))).collect()
}

pub(super) fn source(campaign: &Campaign<'_>) -> layout::CampaignSource {
    layout::CampaignSource {
        category: campaign.category.unwrap_or_default().into(),
        targeting: campaign.targeting_text.into(),
        slots: campaign.slots.clone(),
    }
}

fn creative(campaign: &Campaign<'_>, creative: &Creative<'_>) -> layout::Creative {
    #[derive(serde::Serialize)]
    struct Rendered<'a> {
        campaign: &'a str,
        creative: &'a str,
        content: &'a Content<'a>,
        #[serde(skip_serializing_if = "Trackers::is_empty")]
        trackers: &'a Trackers,
    }
    let (content, trackers) = (&creative.content, &creative.trackers);
    let rendered = Rendered { campaign: campaign.id, creative: creative.id, content, trackers };
    let mut rendered = serde_json::to_string(&rendered).expect("strings always serialise");
    rendered.pop();
    layout::Creative {
        weight: creative.weight,
        kinds: campaign.kinds_of(creative),
        discloses_app: creative
            .actions()
            .all(|it| !matches!(it, Action::Download { app, .. } if app.len() < DISCLOSED.len())),
        variant: creative.variant.clone(),
        rendered,
        labels: PackedLabels::of_creative(campaign.id, campaign.advertiser, creative.id),
        redirect: creative.redirect.to_string(),
        caps: Cap::pack(&creative.caps),
        id: creative.id.into(),
        title: Facet::Title.mark(&content.title),
        shape: creative.shape(),
        video_mime: content.video.as_ref().map(|video| video.mime.clone()).unwrap_or_default(),
    }
}
