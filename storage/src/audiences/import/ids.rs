//! What in a cell is an ID, and what could never match one.

use adshard_engine::device::{DeviceId, MAX_DEVICE_ID_BYTES};

pub(super) const NO_ID: &str = "it has no ID";
pub(super) const NO_ONE: &str = "this ID names no one";

/// A UUID, a digest, an Android ID or an IMEI, and not a timestamp.
pub(super) fn looks_like_id(cell: &str) -> bool {
    let digits = || bare(cell).bytes().filter(|&byte| byte != b'-');
    let is_decimal = digits().all(|byte| byte.is_ascii_digit());
    digits().all(|byte| byte.is_ascii_hexdigit())
        && matches!((digits().count(), is_decimal), (15 | 32, _) | (14..=64, false))
}

/// Without what spreadsheets, databases and data frames put around an ID.
fn bare(cell: &str) -> &str {
    let within = |open, close| cell.strip_prefix(open)?.strip_suffix(close);
    let quoted = within("=\"", "\"").or_else(|| cell.strip_prefix('\'').map(|rest| rest.trim_end_matches('\'')));
    let digest = cell.strip_prefix("0x").filter(|hex| matches!(hex.len(), 32 | 64));
    let whole = cell.strip_suffix(".0").filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()));
    quoted.or(within("{", "}").filter(|uuid| uuid.len() == 36)).or(digest).or(whole).unwrap_or(cell)
}

/// The error is why it is rejected. Among IDs of a known shape, a word is a footer or a placeholder.
#[inline]
pub(super) fn device_id(cell: Option<&str>, is_shaped: bool) -> Result<DeviceId<'_>, &'static str> {
    let mut cell = cell.ok_or("it is not UTF-8")?;
    // `fold` has no early exit, so it vectorises.
    if cell.len() < 14 || !cell.bytes().fold(true, |all, byte| all & (byte.is_ascii_hexdigit() | (byte == b'-'))) {
        cell = bare(cell);
        if cell.contains('+') && cell.replace(',', ".").parse::<f64>().is_ok() && !cell.starts_with('+') {
            return Err("a spreadsheet has rounded this ID; format its column as text");
        }
        if cell.starts_with('#') || matches!(cell, "\\N" | "NA") {
            return Err(NO_ONE);
        }
        if cell.bytes().any(|byte| byte <= b' ' || b"<>{}[]\"',;".contains(&byte)) {
            return Err("an ID has no spaces, quotes, commas, semicolons or brackets");
        }
        if is_shaped && !cell.contains(|c: char| c.is_ascii_digit()) && DeviceId::linkable(cell).is_some() {
            return Err("it is a word among IDs");
        }
    }
    match cell.len() {
        0 => Err(NO_ID),
        1..=MAX_DEVICE_ID_BYTES => DeviceId::linkable(cell).ok_or(NO_ONE),
        _ => Err("the ID is over 256 bytes"),
    }
}
