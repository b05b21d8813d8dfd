//! Whether a request allows what is known about its user to be used.

mod strings;

use std::borrow::Cow;

use strings::{GPP_TCF_EU, gpp_opts_out, gpp_sections, tcf_consents, us_privacy_opts_out};

/// What a request says. A string that is absent is empty.
#[derive(Debug, Default)]
pub struct Signals<'a> {
    /// Limited ad tracking, personalisation switched off, a minor or a child, or a signal that could not be read.
    pub refuses: bool,
    /// Three of those, which bidders are told of.
    pub has_gpc: bool,
    pub limits_tracking: bool,
    pub is_child: bool,
    /// Personalisation was switched on.
    pub grants: bool,
    pub gdpr_applies: Option<bool>,
    pub tcf: Cow<'a, str>,
    pub gpp: Cow<'a, str>,
    /// The sections of `gpp` that apply. All do if none is named.
    pub gpp_sections: Vec<u32>,
    pub us_privacy: Cow<'a, str>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Consent {
    #[default]
    Unstated,
    Given,
    Refused,
    /// It counts as refused.
    Unreadable,
}

#[derive(Clone, Copy, Debug, rkyv::Archive, rkyv::Serialize)]
pub struct Policy {
    pub requires_consent: bool,
    /// The publisher's own ID in the TCF's vendor list.
    pub tcf_vendor: Option<u16>,
    /// For lists, profiles, notes and links.
    pub retention_seconds: u32,
}

impl ArchivedPolicy {
    pub(crate) fn consent(&self, signals: &Signals<'_>) -> Consent {
        signals.consent(self.tcf_vendor.as_ref().map(|vendor| vendor.to_native()))
    }

    pub fn admits(&self, signals: &Signals<'_>) -> bool {
        self.allows(self.consent(signals))
    }

    pub(crate) fn allows(&self, consent: Consent) -> bool {
        consent == Consent::Given || consent == Consent::Unstated && !self.requires_consent
    }
}

impl Signals<'_> {
    /// Whether a DSP may be told who the user is, given that we may know. Under the TCF it needs its own consent.
    pub fn allow_vendor(&self, tcf_vendor: Option<u16>) -> bool {
        self.consent(Some(tcf_vendor.unwrap_or(0))) <= Consent::Given
    }

    /// Any refusal outweighs any consent.
    pub fn consent(&self, tcf_vendor: Option<u16>) -> Consent {
        let of_opt_out = |opts_out: Option<bool>| {
            opts_out.map_or(Consent::Unreadable, |opts_out| if opts_out { Consent::Refused } else { Consent::Unstated })
        };
        let of_tcf = |text: &str| match tcf_consents(text, tcf_vendor) {
            _ if self.gdpr_applies == Some(false) => Consent::Unstated,
            Some(true) => Consent::Given,
            Some(false) => Consent::Refused,
            None => Consent::Unreadable,
        };
        let mut european = if self.tcf.is_empty() { Consent::Unstated } else { of_tcf(&self.tcf) };
        let mut other = if self.us_privacy.is_empty() {
            Consent::Unstated
        } else {
            of_opt_out(us_privacy_opts_out(&self.us_privacy))
        };
        if !self.gpp.is_empty() {
            let Some(sections) = gpp_sections(&self.gpp) else { return Consent::Unreadable };
            let is_absent = |id: &u32| sections.iter().all(|(known, _)| known != id);
            if self.gpp_sections.iter().filter(|&&id| id > 0).any(is_absent) {
                return Consent::Unreadable;
            }
            for (id, text) in
                sections.into_iter().filter(|(id, _)| self.gpp_sections.is_empty() || self.gpp_sections.contains(id))
            {
                match id {
                    GPP_TCF_EU => european = european.max(of_tcf(text)),
                    _ => other = other.max(of_opt_out(gpp_opts_out(id, text))),
                }
            }
        }
        let is_european = self.gdpr_applies.unwrap_or(self.gpp_sections.contains(&GPP_TCF_EU));
        let stated = match (self.refuses, self.grants) {
            (true, _) => Consent::Refused,
            (false, true) => Consent::Given,
            // Where the GDPR applies, silence is refusal.
            (false, false) if is_european && european == Consent::Unstated => Consent::Refused,
            (false, false) => Consent::Unstated,
        };
        stated.max(european).max(other)
    }
}
