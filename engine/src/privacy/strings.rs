//! Reads the few fields that we act on from TCF, GPP and US Privacy strings. `None` is that one is unreadable.
//!
//! Users write these strings. A general decoder expands their ranges, of which a few kilobytes can hold a hundred
//! million vendors, so here nothing is expanded.

const TCF_PURPOSES_AT: usize = 152;
const TCF_VENDORS_AT: usize = 213;
/// Storing information on a device, making an ads profile, and using it.
const TCF_PURPOSES: [usize; 3] = [1, 3, 4];
pub(super) const GPP_TCF_EU: u32 = 2;
const MAX_GPP_SECTION: u32 = 1024;

/// Base64url, read from the left.
struct Bits<'a> {
    text: &'a [u8],
    at: usize,
}

impl<'a> Bits<'a> {
    /// Of the part before any dot.
    fn new(text: &'a str) -> Bits<'a> {
        Bits { text: text.split('.').next().unwrap_or_default().as_bytes(), at: 0 }
    }

    fn seek(&mut self, at: usize) -> &mut Bits<'a> {
        self.at = at;
        self
    }

    fn flag(&mut self) -> Option<bool> {
        let sextet = match *self.text.get(self.at / 6)? {
            letter @ b'A'..=b'Z' => letter - b'A',
            letter @ b'a'..=b'z' => letter - b'a' + 26,
            digit @ b'0'..=b'9' => digit - b'0' + 52,
            b'-' | b'+' => 62,
            b'_' | b'/' => 63,
            _ => return None,
        };
        self.at += 1;
        Some(sextet >> (5 - (self.at - 1) % 6) & 1 == 1)
    }

    fn number(&mut self, bits: u32) -> Option<u32> {
        (0..bits).try_fold(0, |number, _| Some(number << 1 | u32::from(self.flag()?)))
    }

    /// Two ones in a row end it.
    fn fibonacci(&mut self) -> Option<u32> {
        let (mut sum, mut weights, mut last) = (0, (1, 2), false);
        while weights.0 <= 2 * MAX_GPP_SECTION {
            let bit = self.flag()?;
            if bit && last {
                return Some(sum);
            }
            (sum, weights, last) = (sum + weights.0 * u32::from(bit), (weights.1, weights.0 + weights.1), bit);
        }
        None
    }
}

/// Whether it consents to personalised ads, and to the vendor if there is one.
pub(super) fn tcf_consents(text: &str, vendor: Option<u16>) -> Option<bool> {
    let bits = &mut Bits::new(text);
    bits.number(6).filter(|&version| version == 2)?;
    let has_purposes = TCF_PURPOSES
        .iter()
        .try_fold(true, |all, purpose| Some(all & bits.seek(TCF_PURPOSES_AT + purpose - 1).flag()?))?;
    let (last_vendor, has_ranges) = (bits.seek(TCF_VENDORS_AT).number(16)?, bits.flag()?);
    let has_vendor = match vendor.map(u32::from) {
        None => true,
        Some(0) => false,
        Some(vendor) if has_ranges => (0..bits.number(12)?).try_fold(false, |found, _| {
            let (is_range, first) = (bits.flag()?, bits.number(16)?);
            Some(found | (first..=if is_range { bits.number(16)? } else { first }).contains(&vendor))
        })?,
        Some(vendor) => (1..=last_vendor).contains(&vendor) && bits.seek(bits.at + vendor as usize - 1).flag()?,
    };
    Some(has_purposes && has_vendor)
}

pub(super) fn us_privacy_opts_out(text: &str) -> Option<bool> {
    let [b'1', flags @ ..] = <[u8; 4]>::try_from(text.as_bytes()).ok()? else { return None };
    flags.iter().all(|flag| b"YNyn-".contains(flag)).then_some(flags[1].eq_ignore_ascii_case(&b'Y'))
}

/// Each section's ID and text.
pub(super) fn gpp_sections(text: &str) -> Option<Vec<(u32, &str)>> {
    let mut parts = text.split('~');
    let (header, mut ids, mut last) = (&mut Bits::new(parts.next()?), Vec::new(), 0);
    header.number(12).filter(|&kind_and_version| kind_and_version == 3 << 6 | 1)?;
    for _ in 0..header.number(12)? {
        let (is_range, first) = (header.flag()?, last + header.fibonacci()?);
        last = Some(first + if is_range { header.fibonacci()? } else { 0 }).filter(|&id| id <= MAX_GPP_SECTION)?;
        ids.extend(first..=last);
    }
    let sections = Vec::from_iter(parts);
    (sections.len() == ids.len()).then(|| ids.into_iter().zip(sections).collect())
}

/// Of sale, sharing or targeted advertising, by Global Privacy Control, or as a known child. A section that we do not
/// know is unreadable.
pub(super) fn gpp_opts_out(section: u32, text: &str) -> Option<bool> {
    let mut core = Bits::new(text);
    // After the version come this many notices, opt-outs, kinds of sensitive data and consents for a child.
    let [notices, opt_outs, sensitive, child] = match section {
        3 | 4 => return Some(false),
        6 => return us_privacy_opts_out(text),
        // Its first version had fewer, and its number is not to be relied on.
        7 if core.text.len() <= 11 => [6, 3, 12, 2],
        7 => [6, 3, 16, 3],
        8 => [3, 2, 9, 2],
        9 | 16 | 19 | 22 | 23 => [3, 2, 8, 1],
        10 => [3, 2, 7, 1],
        11 | 18 => [4, 2, 8, 1],
        12..=14 | 20 => [3, 2, 8, 3],
        15 => [3, 2, 11, 3],
        17 => [3, 2, 9, 5],
        21 => [3, 2, 10, 5],
        24 => [5, 2, 0, 0],
        25..=27 => [5, 2, 0, 1],
        _ => return None,
    };
    let mut any = |first: usize, count, test: fn(u32) -> bool| {
        core.seek(6 + 2 * first);
        (0..count).try_fold(false, |any, _| Some(any | test(core.number(2)?)))
    };
    let has_opted_out =
        any(notices, opt_outs, |field| field == 1)? | any(notices + opt_outs + sensitive, child, |field| field != 0)?;
    let has_gpc = section <= 24 && text.split('.').skip(1).any(|part| Bits::new(part).number(3) == Some(0b011));
    Some(has_opted_out || has_gpc)
}
