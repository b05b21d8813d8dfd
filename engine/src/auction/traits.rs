//! A bid as rules and styles see it, and what a click on it does.

use super::judge::fingerprint;
use super::{Bid, Format, Part, Parts};
use crate::creative::Action;
use crate::exchange::filter::{domain, domain_and_parents};
use crate::inventory::ArchivedInventory;
use crate::inventory::style::Shape;
use crate::marks::{self, Facet, Kind, Mark};

/// Of a bid's domains, and of its categories.
const MAX_NAMES: usize = 32;

impl Bid<'_> {
    /// What names its creative among all DSPs'. No campaign's ID has a control character.
    pub fn name(&self, dsp: &str) -> String {
        format!("{dsp}\t{}", self.creative_key())
    }

    /// Its own ID for its creative, if it gives one.
    pub fn creative_key(&self) -> String {
        let is_usable = (1..=128).contains(&self.creative.len()) && !self.creative.contains(char::is_control);
        if is_usable { self.creative.to_string() } else { format!("{:016x}", fingerprint(self) as u64) }
    }

    fn domains(&self) -> impl Iterator<Item = String> {
        let landing = Some(&self.content.landing_url).filter(|url| url.starts_with("http"));
        self.advertisers.iter().take(MAX_NAMES).chain(landing).map(|text| domain(text)).filter(|it| it.len() <= 253)
    }

    /// One of the catalog's, or else a domain. It may be empty.
    pub fn advertiser(&self, inventory: &ArchivedInventory) -> String {
        let declared = self.domains().find(|domain| inventory.advertiser_of(domain) != domain);
        declared.or_else(|| self.domains().next()).map(|it| inventory.advertiser_of(&it).into()).unwrap_or_default()
    }

    /// In the order of [`Traits::marks`](marks::Traits::marks).
    pub(crate) fn marks(&self, dsp: &str, inventory: &ArchivedInventory) -> Vec<Mark> {
        let mut all = Vec::with_capacity(12);
        all.extend([Facet::Advertiser.mark(&self.advertiser(inventory)), Facet::Product.mark(&self.bundle)]);
        all.extend([Facet::Ad.mark(&self.name(dsp)), Facet::Dsp.mark(dsp), marks::any_dsp()]);
        for domain in self.domains() {
            let names = domain_and_parents(&domain).filter(|name| name.contains('.'));
            all.extend(names.chain([inventory.advertiser_of(&domain)]).map(|name| Facet::Advertiser.mark(name)));
        }
        all.extend(self.categories.iter().take(MAX_NAMES).flat_map(|category| marks::of_category(category)));
        all
    }

    pub(crate) fn is_download(&self) -> bool {
        !self.bundle.is_empty() || self.extras.as_ref().is_some_and(|extras| !extras.download_url.is_empty())
    }

    fn leads_into_app(&self) -> bool {
        let scheme = self.content.landing_url.split_once(':').map(|(scheme, _)| scheme.to_ascii_lowercase());
        scheme.is_some_and(|scheme| !scheme.starts_with("http"))
    }

    pub(crate) fn kinds(&self) -> u8 {
        let (format, extras) = (self.format.unwrap_or_default(), self.extras.as_deref());
        Kind::bits([
            (Kind::Html, format == Format::Banner),
            (Kind::Video, format == Format::Video),
            (Kind::Audio, format == Format::Audio),
            (Kind::Download, self.is_download()),
            (Kind::DeepLink, self.leads_into_app() || extras.is_some_and(|it| !it.deep_link.is_empty())),
            (Kind::MiniProgram, extras.is_some_and(|it| !it.mini_program[0].is_empty())),
        ])
    }

    pub fn shape(&self) -> Shape {
        let (format, content) = (self.format.unwrap_or_default(), &self.content);
        let parts = [
            (Part::Title, &content.title),
            (Part::Image, &content.image_url),
            (Part::Description, &content.description),
        ];
        let size = if content.size.contains(&0) && format != Format::Native { self.size } else { content.size };
        Shape {
            formats: 1 << format as u8,
            // Markup has its own layout.
            parts: Parts::from_iter(
                parts
                    .into_iter()
                    .filter(|(_, text)| format != Format::Native || !text.is_empty())
                    .map(|(part, _)| part),
            )
            .0,
            picture: size,
            video: size,
            lengths: [0; 2],
            seconds: self.seconds,
            is_bid: true,
        }
    }

    /// Where the click's own URL leads: its landing page, or what stands in for one that leads into an app.
    pub fn landing_page(&self) -> &str {
        let content = &self.content;
        if self.leads_into_app() && !content.fallback_url.is_empty() {
            &content.fallback_url
        } else {
            &content.landing_url
        }
    }

    /// To be tried in turn, each with its URL as `fill` makes it. Empty if it has only a landing page.
    pub fn actions(&self, mut fill: impl FnMut(&str) -> String) -> Vec<Action> {
        let mut given = |url: &str| (!url.is_empty()).then(|| fill(url));
        let mut all = Vec::new();
        let own_link = Some(&*self.content.landing_url).filter(|_| self.leads_into_app());
        let links = self.extras.iter().map(|extras| &*extras.deep_link).chain(own_link);
        all.extend(links.filter_map(&mut given).map(|url| Action::DeepLink { url }));
        if let Some(extras) = &self.extras {
            let [id, path] = extras.mini_program.clone();
            all.extend((!id.is_empty()).then_some(Action::MiniProgram { id, path }));
            let (bundle, app) = (self.bundle.to_string(), extras.app.clone());
            all.extend(given(&extras.download_url).map(|url| Action::Download { url, bundle, app }));
        }
        let landing = Some(self.landing_page()).filter(|&url| !all.is_empty() && Some(url) != own_link);
        all.extend(landing.and_then(given).map(|url| Action::Landing { url }));
        all
    }
}
