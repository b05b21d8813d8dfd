//! An ad request, whatever wire format it came in.

use std::borrow::Cow;
use std::net::{IpAddr, SocketAddr};
use std::ops::Range;

use smallvec::SmallVec;

use crate::auction::{Context, Imp};
use crate::device::DeviceId;
use crate::exchange::ArchivedDsp;
use crate::identity::Identity;
use crate::marks::Mark;
use crate::preview::Previewed;
use crate::privacy::Signals;
use crate::screen::Position;

/// A usual one fits inline: the allocator hands out memory in rotation, so what it gives is seldom in the cache.
#[derive(Debug, Default)]
pub struct AdRequest<'a> {
    pub device: Device<'a>,
    /// Who sent it, or on whose behalf a trusted proxy did.
    pub client: Option<IpAddr>,
    pub privacy: Option<Box<Signals<'a>>>,
    pub attributes: SmallVec<[RequestAttribute<'a>; 16]>,
    /// The values of all attributes, as written.
    pub values: SmallVec<[Cow<'a, str>; 48]>,
    pub slots: SmallVec<[SlotRequest<'a>; 4]>,
    pub context: Option<Box<Context<'a>>>,
    pub wishes: Option<Box<Wishes<'a>>>,
    /// What was passed over, for the response's warnings.
    pub faults: Vec<&'static str>,
    /// Enriching fills this in.
    pub visitor: Visitor<'a>,
}

/// As written. What is absent is empty.
#[derive(Debug, Default)]
pub struct Device<'a> {
    pub id: Cow<'a, str>,
    pub other_ids: Vec<Cow<'a, str>>,
    /// IPv4 first, which geo databases know better.
    pub addresses: [Cow<'a, str>; 2],
    pub agent: Cow<'a, str>,
    pub position: Option<Position>,
    /// Its width and its height.
    pub screen: [u16; 2],
}

/// What few requests ask for. What is absent is empty.
#[derive(Debug, Default)]
pub struct Wishes<'a> {
    /// A preview link's token.
    pub preview: Cow<'a, str>,
    pub is_preload: bool,
    /// For each slot that can show only what the client has stored: its position, and the keys of those ads.
    pub cached: Vec<(usize, Vec<Cow<'a, str>>)>,
    /// Whom a reward is for, and what else its callback is to say.
    pub reward: [Cow<'a, str>; 2],
    /// The client cannot play VAST.
    pub lacks_player: bool,
    /// For slots in shadow: the position of each, and what the other server chose there.
    pub incumbents: Vec<(usize, Cow<'a, str>)>,
}

static NO_WISHES: Wishes<'_> = Wishes {
    preview: Cow::Borrowed(""),
    is_preload: false,
    cached: Vec::new(),
    reward: [Cow::Borrowed(""), Cow::Borrowed("")],
    lacks_player: false,
    incumbents: Vec::new(),
};

impl<'a> Wishes<'a> {
    pub fn cached_in(&self, requested: usize) -> Option<&[Cow<'a, str>]> {
        self.cached.iter().find(|(slot, _)| *slot == requested).map(|(_, keys)| &keys[..])
    }
}

/// What rules other than targeting need to know about a request.
#[derive(Debug, Default)]
pub struct Visitor<'a> {
    /// Consent was refused, or is required and was not given.
    pub is_refused: bool,
    /// It holds, bills and reports nothing. The caller may say so too.
    pub is_test: bool,
    /// Its whole decision is kept for a while.
    pub is_debug: bool,
    /// The positions of the requested slots that are only compared with another server.
    pub shadowed: Vec<usize>,
    pub previews: Vec<Previewed>,
    /// What the user has asked not to see again.
    pub(crate) hidden: Vec<Mark>,
    /// All its IDs, if it has several and there is consent to link them.
    pub identities: Vec<Identity>,
    /// Positions among the catalog's audiences: those that it is on, and by position those that are not loaded.
    pub lists: SmallVec<[u32; 8]>,
    pub(crate) unavailable: &'a [bool],
    /// Whether what follows is filled in. The log does not keep it, so a replay passes every block and allow list.
    pub(crate) is_screened: bool,
    pub(crate) devices: Vec<u128>,
    pub(crate) channels: Vec<u128>,
    pub addresses: [Option<IpAddr>; 2],
    pub(crate) position: Option<Position>,
}

impl Visitor<'_> {
    /// Whether it is unknown if the user is on one of these lists.
    pub(crate) fn is_unsure_of(&self, lists: &[rkyv::rend::u32_le]) -> bool {
        self.is_refused || lists.iter().any(|list| self.unavailable.get(list.to_native() as usize) == Some(&true))
    }
}

#[derive(Debug)]
pub struct RequestAttribute<'a> {
    pub name: Cow<'a, str>,
    /// Its part of [`AdRequest::values`], or `None` if it was neither a value nor a list of values.
    pub values: Option<Range<usize>>,
    /// We added it, and the caller did not.
    pub is_derived: bool,
}

#[derive(Debug)]
pub struct SlotRequest<'a> {
    pub id: Cow<'a, str>,
    pub count: u32,
}

/// As callers and proxies write one, perhaps with a port.
pub fn address(text: &str) -> Option<IpAddr> {
    let text = text.trim();
    let address =
        text.trim_matches(['[', ']']).parse().or_else(|_| text.parse().map(|with_port: SocketAddr| with_port.ip()));
    address.ok().map(|address: IpAddr| address.to_canonical())
}

impl<'a> AdRequest<'a> {
    #[inline]
    pub fn values_of(&self, attribute: &RequestAttribute<'_>) -> &[Cow<'a, str>] {
        &self.values[attribute.values.clone().unwrap_or_default()]
    }

    #[inline]
    pub fn wishes(&self) -> &Wishes<'a> {
        self.wishes.as_deref().unwrap_or(&NO_WISHES)
    }

    /// What the caller says about the slot at this position.
    pub fn imp(&self, requested: usize) -> Option<&Imp<'a>> {
        self.context.as_ref()?.imps.get(requested)
    }

    /// The first value of an attribute, whether it was given or derived.
    pub fn value_of(&self, name: &str) -> Option<&str> {
        let given = self.attributes.iter().filter(|given| given.name.eq_ignore_ascii_case(name));
        given.flat_map(|given| self.values_of(given)).map(|value| value.trim()).find(|value| !value.is_empty())
    }

    /// Adds an attribute that a wire format has in a place of its own. No caller can give `audience`.
    pub fn state(&mut self, name: Cow<'a, str>, values: impl IntoIterator<Item = Cow<'a, str>>) {
        if !name.trim().eq_ignore_ascii_case(crate::targeting::AUDIENCE) {
            self.add(name, values);
        }
    }

    /// Whether the DSP may be told who the user is. It reads the consent strings.
    pub fn may_identify_to(&self, dsp: &ArchivedDsp) -> bool {
        !self.visitor.is_refused && self.privacy.as_ref().is_none_or(|signals| signals.allow_vendor(dsp.vendor()))
    }

    pub fn device_id(&self) -> Option<DeviceId<'_>> {
        DeviceId::new(&self.device.id)
    }

    /// Adds an attribute, unless the request has a value for it. Only we can give one for `audience`.
    pub(crate) fn derive(&mut self, name: &'a str, values: impl IntoIterator<Item = Cow<'a, str>>) {
        let has_value =
            |given: &RequestAttribute<'_>| self.values_of(given).iter().any(|value| !value.trim().is_empty());
        if name == crate::targeting::AUDIENCE
            || !self.attributes.iter().any(|given| given.name.eq_ignore_ascii_case(name) && has_value(given))
        {
            self.add(name, values);
        }
    }

    pub(crate) fn add(&mut self, name: impl Into<Cow<'a, str>>, values: impl IntoIterator<Item = Cow<'a, str>>) {
        let first = self.values.len();
        self.values.extend(values.into_iter().filter(|value| !value.is_empty()));
        if self.values.len() > first {
            self.attributes.push(RequestAttribute {
                name: name.into(),
                values: Some(first..self.values.len()),
                is_derived: true,
            });
        }
    }
}
