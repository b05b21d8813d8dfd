//! Writes the bid request for one DSP.

mod imp;
mod person;

use std::cell::OnceCell;

use adshard_engine::auction::{Context, Invitation};
use adshard_engine::device::UserKey;
use adshard_engine::exchange::filter::ArchivedFilter;
use adshard_engine::exchange::{ArchivedDsp, ArchivedProtocol};
use adshard_engine::privacy::Signals;
use adshard_engine::request::AdRequest;
use adshard_engine::snapshot::layout::ArchivedRoot;
use rkyv::string::ArchivedString;

pub(super) use person::{DEVICE_TYPES, NETWORKS};

use crate::json::Json;

type ListOf = fn(&ArchivedFilter) -> &[ArchivedString];

/// All that one DSP is asked in one auction. Its imps are numbered from 1.
pub struct Call<'c, 'r> {
    pub root: &'c ArchivedRoot,
    pub request: &'c AdRequest<'r>,
    pub auction: &'c str,
    pub dsp: &'c ArchivedDsp,
    pub invitations: &'c [&'c Invitation],
    pub user: Option<UserKey>,
    /// See [`AdRequest::may_identify_to`].
    pub may_identify: bool,
    /// What the DSP knows the user by, as we have stored it.
    pub buyer_id: &'c str,
    pub tmax: u32,
    pub is_test: bool,
    pub common: &'c Common,
}

/// What one auction's calls share, so that it is written once: the device without consent, and with it.
#[derive(Default)]
pub struct Common([OnceCell<Vec<u8>>; 2]);

impl Call<'_, '_> {
    fn context(&self) -> Option<&Context<'_>> {
        self.request.context.as_deref()
    }

    pub(crate) fn is_old(&self) -> bool {
        matches!(self.dsp.wire.protocol, ArchivedProtocol::OpenRtb25)
    }

    fn filters(&self, invitation: &Invitation) -> impl Iterator<Item = (u32, &ArchivedFilter)> {
        let exchange = &self.root.exchange;
        exchange.placements[invitation.placement]
            .filters
            .iter()
            .map(|at| (at.to_native(), &exchange.filters[at.to_native() as usize]))
    }

    /// In 2.5, what 2.6 has in an object is in its `ext`.
    fn newer<'o>(&self, json: &mut Json<'o>, ext: impl FnOnce(&mut Json<'o>), members: impl Fn(&mut Json<'o>)) {
        (!self.is_old()).then(|| members(json));
        json.section("ext", |json| (self.is_old().then(|| members(json)), ext(json)).1);
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        let none = Context::default();
        let (context, signals) = (self.context().unwrap_or(&none), self.request.privacy.as_deref());
        Json(out).object("", |json| {
            json.text("id", self.auction).list(
                "imp",
                self.invitations.iter().zip(1..),
                |json, (invitation, number)| {
                    json.object("", |json| self.imp(json, invitation, number));
                },
            );
            self.property(json, context);
            let device = self.common.0[usize::from(self.may_identify)].get_or_init(|| {
                let mut device = Vec::with_capacity(512);
                Json(&mut device).section("device", |json| self.device(json, context, signals));
                device
            });
            (!device.is_empty()).then(|| json.key("").0.extend_from_slice(device));
            json.section("user", |json| self.user(json, context, signals));
            json.positive("test", self.is_test)
                .number("at", 1 + u32::from(self.dsp.is_second_price))
                .number("tmax", self.tmax);
            json.texts("cur", [&self.dsp.currency]);
            // These hold for the whole request, so a filter of only some of its slots is enforced and not sent.
            let is_common = |(at, _): &(u32, _)| {
                self.invitations[1..].iter().all(|other| self.filters(other).any(|filter| filter.0 == *at))
            };
            let filters = || self.filters(self.invitations[0]).filter(is_common).map(|(_, filter)| filter);
            let lists: [(_, ListOf, _); 3] = [
                ("bcat", |filter| &filter.categories, &context.blocked_categories),
                ("badv", |filter| &filter.advertisers, &context.blocked_advertisers),
                ("bapp", |filter| &filter.apps, &context.blocked_apps),
            ];
            for (key, ours, callers) in lists {
                json.texts(
                    key,
                    filters().flat_map(ours).map(|text| text.as_str()).chain(callers.iter().map(|text| &**text)),
                );
            }
            json.object("source", |json| {
                json.number("fd", u32::from(!context.id.is_empty()));
                json.text("tid", if context.transaction.is_empty() { self.auction } else { &context.transaction });
                self.newer(json, |_| (), |json| self.chain(json, context));
            });
            signals.map(|signals| json.section("regs", |json| self.regs(json, context, signals)));
        });
    }

    fn chain(&self, json: &mut Json<'_>, context: &Context<'_>) {
        let (is_complete, nodes) =
            context.chain.as_ref().map_or((true, &[][..]), |(is_complete, nodes)| (*is_complete, nodes));
        let ours = self.root.exchange.node.as_ref();
        if ours.is_some() || !nodes.is_empty() {
            json.object("schain", |json| {
                json.text("ver", "1.0").number("complete", u32::from(is_complete && ours.is_some()));
                json.list("nodes", nodes.iter().map(Ok).chain(ours.map(Err)), |json, node| match node {
                    Ok(node) => _ = json.raw("", node.json),
                    Err(ours) => {
                        _ = json.object("", |json| {
                            _ = json.text("asi", &ours.0).text("sid", &ours.1).text("rid", self.auction).number("hp", 1)
                        })
                    }
                });
            });
        }
    }

    fn regs(&self, json: &mut Json<'_>, context: &Context<'_>, signals: &Signals<'_>) {
        json.positive("coppa", signals.is_child);
        self.newer(
            json,
            |json| _ = json.members(&context.regs_ext).text("gpc", if signals.has_gpc { "1" } else { "" }),
            |json| {
                json.number("gdpr", signals.gdpr_applies.map(u32::from)).text("us_privacy", &signals.us_privacy);
                json.text("gpp", &signals.gpp).numbers("gpp_sid", signals.gpp_sections.iter().copied());
            },
        );
    }
}
