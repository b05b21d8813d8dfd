//! Campaigns that a link or a test device shows in place, whatever would keep them out.

use rand::Rng;
use serde::{Deserialize, Serialize};

use crate::event::{Keyring, Purpose, Token};
use crate::request::AdRequest;
use crate::snapshot::layout::ArchivedRoot;
use crate::spelling::suggest;
use crate::time::Second;

/// What a preview link holds.
#[derive(Serialize, Deserialize)]
pub struct Preview<'a> {
    pub expires: Second,
    pub campaign: &'a str,
    pub creative: Option<&'a str>,
}

/// As positions in a snapshot.
#[derive(Clone, Copy, Debug)]
pub struct Previewed {
    pub campaign: u32,
    pub creative: Option<u32>,
}

impl Preview<'_> {
    pub fn seal(&self, keys: &Keyring, rng: &mut impl Rng) -> String {
        let (bytes, mut text) = (postcard::to_stdvec(self).expect("a preview always serialises"), Vec::new());
        Token::default().seal(keys, Purpose::Preview, |out| out.extend(bytes), rng, &mut text);
        String::from_utf8(text).expect("a token is ASCII")
    }

    /// The error has the remedy.
    pub fn find(&self, root: &ArchivedRoot) -> Result<Previewed, String> {
        let campaign = root.find_campaign(self.campaign).ok_or_else(|| {
            let remedy = suggest(self.campaign, root.campaigns.iter().map(|it| it.id.as_str()), "publish it first");
            format!("unknown campaign `{}`; {remedy}", self.campaign)
        })?;
        let ids = || root.campaigns[campaign as usize].creatives.iter().map(|creative| creative.id.as_str());
        let creative = self.creative.map(|id| {
            let unknown = || format!("unknown creative `{id}`; {}", suggest(id, ids(), "check its ID"));
            ids().position(|known| known == id).map(|at| at as u32).ok_or_else(unknown)
        });
        Ok(Previewed { campaign, creative: creative.transpose()? })
    }

    /// Makes a request with a preview's token a test that shows it, or else adds a warning.
    #[cold]
    pub fn apply(keys: &Keyring, root: &ArchivedRoot, request: &mut AdRequest<'_>, now: Second) {
        let mut token = Token::default();
        let opened = token.open(keys, Purpose::Preview, request.wishes().preview.trim());
        match opened.and_then(|bytes| postcard::from_bytes::<Preview<'_>>(bytes).ok()) {
            None => request.faults.push("`preview` was altered, and is ignored"),
            Some(preview) if preview.expires <= now => request.faults.push("`preview` has expired, and is ignored"),
            Some(preview) => {
                let found = root.find_campaign(preview.campaign).and_then(|_| preview.find(root).ok());
                request.faults.extend(found.is_none().then_some("what `preview` names is no longer in the catalog"));
                request.visitor.previews.splice(..0, found);
                request.visitor.is_test = true;
            }
        }
    }
}
