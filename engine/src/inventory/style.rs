//! The layouts that a slot can show, and whether an ad fits one.

use rkyv::rancor::{Panic, ResultExt};
use rkyv::{Archive, Deserialize, Serialize};

use crate::auction::Format;

#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub struct Style {
    pub id: String,
    /// Its position in [`Format::ALL`].
    pub(crate) format: u8,
    pub(crate) size: Option<[u16; 2]>,
    pub(crate) min_size: [u16; 2],
    /// Width over height, and the share of that by which a picture may differ.
    pub(crate) ratio: Option<f64>,
    pub(crate) tolerance: f64,
    /// The bits of the [`Parts`](crate::auction::Parts) that it needs.
    pub(crate) parts: u8,
    /// The most characters of a title and of a description.
    pub(crate) lengths: [u32; 2],
    pub(crate) seconds: [u32; 2],
    /// As a [`Value`](crate::targeting::Value). Zero if any will do.
    pub(crate) min_sdk: u128,
}

/// What styles know of an ad. A size or a duration that is not known is zero.
#[derive(Clone, Copy, Debug, Default, Archive, Serialize, Deserialize)]
pub struct Shape {
    /// A bit for each [`Format`] that it can be shown as.
    pub(crate) formats: u8,
    pub(crate) parts: u8,
    pub(crate) picture: [u16; 2],
    pub(crate) video: [u16; 2],
    pub(crate) lengths: [u32; 2],
    pub seconds: u32,
    /// A bid's texts are cut to length, and what it does not state is taken on trust.
    pub(crate) is_bid: bool,
}

impl ArchivedShape {
    pub fn get(&self) -> Shape {
        rkyv::api::low::deserialize::<Shape, Panic>(self).always_ok()
    }
}

impl Shape {
    pub(crate) fn has_format_of(&self, style: &Style) -> bool {
        self.formats & 1 << style.format != 0
    }
}

impl Style {
    /// The error says what does not fit.
    pub(crate) fn fits(&self, shape: &Shape) -> Result<(), &'static str> {
        let expect = |holds: bool, otherwise| if holds { Ok(()) } else { Err(otherwise) };
        expect(shape.has_format_of(self), "its format is another")?;
        expect(self.parts & !shape.parts == 0, "it lacks a part that is required")?;
        let is_timed = matches!(self.format(), Format::Video | Format::Audio) && shape.seconds > 0;
        expect(!is_timed || (self.seconds[0]..=self.seconds[1]).contains(&shape.seconds), "its duration is outside")?;
        expect(shape.is_bid || shape.lengths[0] <= self.lengths[0], "its title is too long")?;
        expect(shape.is_bid || shape.lengths[1] <= self.lengths[1], "its description is too long")?;
        let size = self.size_of(shape);
        if size.contains(&0) {
            let is_needed = self.size.is_some() || self.ratio.is_some() || self.min_size != [0; 2];
            return expect(shape.is_bid || !is_needed, "it has no `size`");
        }
        expect(self.size.is_none_or(|exact| exact == size), "its size is another")?;
        expect(size[0] >= self.min_size[0] && size[1] >= self.min_size[1], "it is too small")?;
        let deviation = |ratio: f64| (f64::from(size[0]) / f64::from(size[1]) / ratio - 1.0).abs();
        expect(self.ratio.is_none_or(|ratio| deviation(ratio) <= self.tolerance + 1e-9), "its ratio is too far off")
    }

    pub(crate) fn format(&self) -> Format {
        Format::ALL[usize::from(self.format)].0
    }

    fn size_of(&self, shape: &Shape) -> [u16; 2] {
        if self.format() == Format::Video { shape.video } else { shape.picture }
    }

    /// The middle of the picture that has the ratio, as left, top, width and height. `None` if that is all of it.
    pub fn crop(&self, shape: &Shape) -> Option<[u16; 4]> {
        let (ratio, size @ [width, height]) = (self.ratio?, self.size_of(shape));
        let kept = [(f64::from(height) * ratio, width), (f64::from(width) / ratio, height)]
            .map(|(wanted, whole)| whole.min(wanted.round() as u16));
        (kept != size).then(|| [(width - kept[0]) / 2, (height - kept[1]) / 2, kept[0], kept[1]])
    }

    /// A title and a description, each cut to its length with an ellipsis.
    pub fn shorten<'t>(&self, texts: [&'t str; 2]) -> [std::borrow::Cow<'t, str>; 2] {
        std::array::from_fn(|at| {
            let mut rest = texts[at].char_indices().skip(self.lengths[at] as usize - 1);
            match (rest.next(), rest.next()) {
                (Some((end, _)), Some(_)) => format!("{}…", texts[at][..end].trim_end()).into(),
                _ => texts[at].into(),
            }
        })
    }
}
