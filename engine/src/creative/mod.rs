//! What a creative shows and does, as responses have it.

pub mod client_macros;
pub mod macros;

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Comes after a click's landing page, and before the domains that a third-party tag may send it on to.
pub const BEFORE_CLICK_DOMAINS: char = '\n';

/// With a campaign's IDs, it is what a snapshot keeps as JSON.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Content<'a> {
    #[serde(skip_serializing_if = "str::is_empty")]
    pub title: Cow<'a, str>,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub description: Cow<'a, str>,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub image_url: Cow<'a, str>,
    pub landing_url: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub video: Option<Box<Video>>,
    #[serde(flatten)]
    pub rich: Option<Box<Rich>>,
}

/// What few creatives have.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rich {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub width: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub height: Option<u16>,
    /// A third party's tag.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub markup: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub fields: BTreeMap<String, String>,
    /// To be tried in turn. The last is the landing page.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub actions: Vec<Action>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Video {
    pub url: String,
    pub mime: String,
    pub seconds: u32,
    pub width: u16,
    pub height: u16,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Action {
    DeepLink { url: String },
    MiniProgram { id: String, path: String },
    Download { url: String, bundle: String, app: BTreeMap<String, String> },
    Landing { url: String },
}

/// What an app must say of itself before it is downloaded.
pub const DISCLOSED: [&str; 6] = ["name", "developer", "version", "privacy_url", "permissions_url", "description"];

/// Third parties' URLs, by the event that they are to be told of.
pub type Trackers = BTreeMap<String, Vec<String>>;

/// Whether a client can open it without running what it says.
pub fn is_harmless_scheme(scheme: &str) -> bool {
    !matches!(scheme, "javascript" | "data" | "vbscript" | "blob" | "file" | "about")
}

/// An uploaded file is served at this and its name, and a creative names it so.
pub const ASSET_PATH: &str = "/assets/";
