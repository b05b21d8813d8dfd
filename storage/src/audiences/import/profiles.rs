//! Reads tags from the rows of a profile file.

use std::time::SystemTime;

use adshard_engine::audience::{StoredTag, WHOLE_WEIGHT, weight};
use adshard_engine::time::{Calendar, Second};
use adshard_engine::{catalog, fold};
use hashbrown::HashMap;

use super::super::file::Tags;
use super::layout::Layout;
use super::refuse;
use super::tables::Row;
use crate::error::Result;

const MAX_DISTINCT_TAGS: usize = 1_000_000;
const MAX_VALUE_BYTES: usize = 256;

#[derive(Default)]
pub(super) struct TagReader {
    pub tags: Tags,
    /// By attribute and value, as written and as folded.
    numbers: HashMap<String, u32>,
    key: String,
    /// The column that names each row's attribute, if there is one. Otherwise the header names them.
    attribute: Option<usize>,
    values: Vec<usize>,
    weight: Option<usize>,
    expires: Option<usize>,
    last_expiry: (String, Second),
    now: Option<Second>,
}

impl TagReader {
    pub(super) fn begin(&mut self, Layout { id, header, .. }: &Layout) -> Result<()> {
        let find = |names: &[&str]| header.iter().position(|name| names.contains(&name.as_str()));
        let value = find(&["value"]).filter(|_| find(&["attribute"]).is_some());
        (self.weight, self.expires) = (find(&["weight"]), find(&["expires", "expiry", "expires_at"]));
        self.attribute = value.and(find(&["attribute"]));
        let others = (0..header.len())
            .filter(|&at| !header[at].is_empty() && ![Some(*id), self.weight, self.expires].contains(&Some(at)));
        self.values = value.map_or_else(|| others.collect(), |value| vec![value]);
        let is_used = |at: usize| [Some(*id), self.attribute, value, self.weight, self.expires].contains(&Some(at));
        if let Some(at) = (0..header.len()).find(|&at| value.is_some() && !header[at].is_empty() && !is_used(at)) {
            return Err(refuse(format!(
                "column `{:.64}` would be ignored; name it `weight` or `expires`, or remove it",
                header[at]
            )));
        }
        if self.values.is_empty() {
            return Err(refuse(
                "profiles need a header: the ID's column, and then one for each attribute, or `attribute` and `value`",
            ));
        }
        Ok(())
    }

    /// The inner error is why the row is rejected.
    pub(super) fn read(
        &mut self,
        header: &[String],
        row: &Row,
        found: &mut Vec<StoredTag>,
    ) -> Result<std::result::Result<(), String>> {
        found.clear();
        if row.cells().skip(header.len()).any(|cell| !cell.is_empty()) {
            return Ok(Err("it has more cells than the header; put `|` between several values".into()));
        }
        let optional = |column: Option<usize>| column.and_then(|at| row.cell(at)).filter(|cell| !cell.is_empty());
        let Some(weight) = optional(self.weight).map_or(Some(WHOLE_WEIGHT), weight) else {
            return Ok(Err("its weight is not a number from 0 to 1".into()));
        };
        let until = match optional(self.expires).map_or(Ok(Second::NEVER), |text| self.expiry(text)) {
            Ok(until) => until,
            Err(cause) => return Ok(Err(format!("its expiry: {cause}"))),
        };
        if until <= *self.now.get_or_insert_with(|| SystemTime::now().into()) {
            return Ok(Ok(()));
        }
        for column in (0..self.values.len()).map(|at| self.values[at]).collect::<smallvec::SmallVec<[_; 16]>>() {
            let attribute = self.attribute.map_or(Some(header[column].as_str()), |at| row.cell(at));
            let Some((attribute, cell)) = attribute.filter(|name| !name.is_empty()).zip(row.cell(column)) else {
                return Ok(Err("it names no attribute, or is not UTF-8".into()));
            };
            for value in cell.split(['|', ';', ',']).map(str::trim).filter(|value| !value.is_empty()) {
                if value.len().max(attribute.len()) > MAX_VALUE_BYTES {
                    return Ok(Err(format!("a value is over {MAX_VALUE_BYTES} bytes")));
                }
                found.push(StoredTag { number: self.number(attribute, value)?, weight, until });
            }
        }
        Ok(Ok(()))
    }

    /// Unix seconds, or a date or time in UTC. A date includes its whole day.
    fn expiry(&mut self, text: &str) -> std::result::Result<Second, String> {
        if self.last_expiry.0 != text {
            let seconds = text.parse().ok().filter(|_| text.len() == 10).map(Second);
            self.last_expiry =
                (text.into(), seconds.map_or_else(|| catalog::moment(text, &Calendar::UTC).map(|(_, ends)| ends), Ok)?);
        }
        Ok(self.last_expiry.1)
    }

    fn number(&mut self, attribute: &str, value: &str) -> Result<u32> {
        self.key.clear();
        self.key.extend([attribute, "\n", value]);
        if let Some(&number) = self.numbers.get(&self.key) {
            return Ok(number);
        }
        if self.numbers.len() >= MAX_DISTINCT_TAGS {
            return Err(refuse(format!(
                "it has over {MAX_DISTINCT_TAGS} different tags; remove `{attribute:.64}` if that is a column of names or times"
            )));
        }
        let tag = (fold(attribute), fold(value));
        let number = *self.numbers.entry(format!("{}\n{}", tag.0, tag.1)).or_insert(self.tags.len() as u32);
        self.tags.extend((number as usize == self.tags.len()).then_some(tag));
        Ok(*self.numbers.entry(self.key.clone()).or_insert(number))
    }
}
