//! The parameters of `/v1/conversion`, in its query or in a form body.

use std::borrow::Cow;

use adshard_engine::device::{DeviceId, MAX_DEVICE_ID_BYTES};
use adshard_engine::money::Money;
use adshard_engine::partition::Partition;
use serde::Serialize;

pub const PATH: &str = "/v1/conversion";
const MAX_ID_BYTES: usize = 256;

/// What is absent is empty.
#[derive(Default)]
pub struct Postback<'a> {
    pub key: Cow<'a, str>,
    pub id: Cow<'a, str>,
    pub value: Money,
    click_id: Cow<'a, str>,
    device_id: Cow<'a, str>,
}

/// What the conversion is traced by.
pub enum Trace<'a> {
    /// With its token.
    Click(Partition, &'a str),
    Device(DeviceId<'a>),
    /// A device ID that names no one, or parameters that the advertiser had no values for.
    Nothing,
}

#[derive(Default, Serialize)]
pub struct Receipt<'a> {
    /// `click` or `view`.
    pub attributed_to: Option<&'static str>,
    pub campaign: Option<&'a str>,
    pub repeat: bool,
}

/// Appends all of a click's ID but its token.
pub fn write_click_id_up_to_token(out: &mut Vec<u8>, partition: Partition) {
    out.extend_from_slice(itoa::Buffer::new().format(partition.number()).as_bytes());
    out.push(b'.');
}

impl<'a> Postback<'a> {
    /// Other parameters are ignored.
    pub fn read(query: Option<&'a str>, body: &'a [u8]) -> Result<Postback<'a>, String> {
        let (mut postback, mut value, mut has_trace) = (Postback::default(), Cow::default(), false);
        for (name, text) in [query.unwrap_or_default().as_bytes(), body].into_iter().flat_map(form_urlencoded::parse) {
            has_trace |= matches!(&*name, "click_id" | "device_id");
            let field = match &*name {
                "key" => &mut postback.key,
                "id" => &mut postback.id,
                "value" => &mut value,
                "click_id" => &mut postback.click_id,
                "device_id" => &mut postback.device_id,
                _ => continue,
            };
            if !field.is_empty() && field != text.trim() {
                return Err(format!("`{name}` is given twice"));
            }
            *field = if text.trim() == text { text } else { text.trim().to_owned().into() };
        }
        if !has_trace {
            return Err("give `click_id` or `device_id`, in the query or as a form".into());
        }
        if postback.id.len() > MAX_ID_BYTES || postback.device_id.len() > MAX_DEVICE_ID_BYTES {
            return Err(format!("`id` may have {MAX_ID_BYTES} bytes, and `device_id` {MAX_DEVICE_ID_BYTES}"));
        }
        if !value.is_empty() {
            postback.value = Money::parse_rounded(&value).map_err(|cause| format!("`value`: {cause}"))?;
        }
        Ok(postback)
    }

    /// `None` if there is only a click's ID, and that is not shaped as ours are.
    pub fn trace(&self) -> Option<Trace<'_>> {
        let click = self.click_id.split_once('.');
        let click = click.and_then(|(number, token)| Some(Trace::Click(Partition::new(number.parse().ok()?)?, token)));
        // A tracker that has no click sends nothing, or its macro as it stands.
        let device = DeviceId::new(&self.device_id).map(Trace::Device);
        click.or(device).or(self.click_id.is_empty().then_some(Trace::Nothing))
    }
}
