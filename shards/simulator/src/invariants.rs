//! What must be true of the reports at every moment, given what clients were told.

use adshard_engine::event::Metric;
use adshard_engine::money::NANOS_PER_UNIT;
use adshard_storage::DataFolder;
use adshard_storage::reports::{Dimension, Group, Reports, Selection, Value};
use anyhow::{Result, ensure};

use crate::clients::{Ad, Clients, Fate, SMALL_GOAL};

/// By campaign and day.
pub(crate) struct Report(Vec<Group>);

impl Report {
    pub(crate) fn read(folder: &DataFolder) -> Result<Report> {
        Ok(Report(Reports::open(folder)?.groups(&Selection::by(&[Dimension::Campaign, Dimension::Day]))?))
    }

    fn days(&self, campaign: &str, metric: Metric) -> impl Iterator<Item = u128> {
        let groups = self.0.iter().filter(move |group| matches!(&group.values[0], Value::Label(id) if id == campaign));
        groups.map(move |group| group.totals.get(metric))
    }

    fn sum(&self, campaigns: &[&str], metric: Metric) -> u128 {
        campaigns.iter().flat_map(|campaign| self.days(campaign, metric)).sum()
    }

    pub(crate) fn billed_impressions(&self, campaign: &str) -> u128 {
        self.sum(&[campaign], Metric::Impressions) - self.sum(&[campaign], Metric::UnbilledImpressions)
    }

    pub(crate) fn check(&self, clients: &Clients) -> Result<()> {
        self.check_limits()?;
        // All that was acknowledged is there, once, and besides that only what is in doubt.
        let check = |what: &str, reported: u128, fate: usize, amount: &dyn Fn(&Ad) -> u128| {
            let [least, most] = [Fate::Acknowledged, Fate::InDoubt]
                .map(|least| clients.ads.iter().filter(|ad| ad.fates[fate] >= least).map(amount).sum::<u128>());
            ensure!((least..=most).contains(&reported), "{what}: {reported} reported, and not {least} to {most}");
            Ok(())
        };
        for campaign in ["small", "capped", "open", "clicked", "sharing", "daily"] {
            for (fate, metric) in [Metric::Impressions, Metric::Clicks].into_iter().enumerate() {
                let reported = self.sum(&[campaign], metric);
                check(&format!("{metric:?} of {campaign}"), reported, fate, &|ad| (ad.campaign == campaign).into())?;
            }
        }
        let spend = |ad: &Ad| if ad.campaign == "open" { ad.open_price } else { 0 };
        check("the spend of open", self.sum(&["open"], Metric::Spend), 0, &spend)?;
        let conversions =
            [Metric::ClickConversions, Metric::ViewConversions].map(|metric| self.sum(&["capped", "open"], metric));
        check("conversions", conversions.iter().sum(), 2, &|_| 1)
    }

    fn check_limits(&self) -> Result<()> {
        ensure!(self.billed_impressions("small") <= SMALL_GOAL, "a goal is overrun");
        ensure!(self.sum(&["clicked"], Metric::Spend) <= 3 * NANOS_PER_UNIT, "a budget for clicks is overrun");
        ensure!(
            self.days("daily", Metric::Spend).all(|spend| spend <= 4 * NANOS_PER_UNIT),
            "a daily budget is overrun"
        );
        ensure!(
            self.sum(&["daily", "sharing"], Metric::Spend) <= 12 * NANOS_PER_UNIT,
            "an advertiser's budget is overrun"
        );
        Ok(())
    }

    /// Only once the server has stopped.
    pub(crate) fn check_served(&self, clients: &Clients) -> Result<()> {
        let (reported, served) =
            (self.0.iter().map(|group| group.totals.served()).sum::<u128>(), clients.ads.len() as u128);
        ensure!(
            reported == served || reported < served && clients.has_crashed,
            "{served} ads were served, and {reported} reported"
        );
        Ok(())
    }
}
