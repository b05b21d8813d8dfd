//! Campaigns from a spreadsheet, as another ad server exports them or people keep them.

use adshard_storage::audiences::import::Sheet;
use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq)]
enum Cell {
    Text,
    /// With commas, semicolons or bars between its items.
    List,
    Money,
    Count,
    /// It becomes `paused`.
    Status,
}

/// Where its value goes, and its names without spaces or signs. The first is the one in the docs.
type Column = (&'static str, Cell, &'static [&'static str]);

const COLUMNS: [Column; 26] = [
    ("id", Cell::Text, &["campaign", "id", "campaignid", "campaignname", "name", "lineitem", "lineitemname", "flight"]),
    ("advertiser", Cell::Text, &["advertiser", "advertisername", "client"]),
    ("slots", Cell::List, &["slots", "slot", "adunits", "adunit", "zones", "zone"]),
    ("price/cpm", Cell::Money, &["cpm", "cpmrate"]),
    ("price/cpc", Cell::Money, &["cpc", "cpcrate"]),
    ("start", Cell::Text, &["start", "startdate", "starttime", "from"]),
    ("end", Cell::Text, &["end", "enddate", "endtime", "to"]),
    ("budget/total", Cell::Money, &["budget", "totalbudget", "lifetimebudget"]),
    ("budget/daily", Cell::Money, &["dailybudget"]),
    ("goal/impressions", Cell::Count, &["impressions", "goal", "impressiongoal", "impressionsgoal"]),
    ("goal/clicks", Cell::Count, &["clicks", "clickgoal", "clicksgoal"]),
    ("caps/impressions", Cell::Count, &["dailycap", "capperday", "frequencycapperday"]),
    ("targeting", Cell::Text, &["targeting"]),
    ("tier", Cell::Text, &["tier", "type"]),
    ("pacing", Cell::Text, &["pacing"]),
    ("category", Cell::Text, &["category"]),
    ("product", Cell::Text, &["product"]),
    ("paused", Cell::Status, &["status"]),
    ("creatives/id", Cell::Text, &["creative", "creativeid", "creativename"]),
    ("creatives/title", Cell::Text, &["title", "headline"]),
    ("creatives/description", Cell::Text, &["description", "body"]),
    ("creatives/image_url", Cell::Text, &["imageurl", "image"]),
    ("creatives/landing_url", Cell::Text, &["landingurl", "clickurl", "clickthroughurl", "destinationurl", "url"]),
    ("creatives/size", Cell::Text, &["size", "creativesize"]),
    ("creatives/html", Cell::Text, &["html", "tag"]),
    ("creatives/weight", Cell::Count, &["weight"]),
];

/// Without a remark in brackets, such as a currency.
fn plain(name: &str) -> String {
    name.split(['(', '['])
        .next()
        .unwrap_or_default()
        .chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

fn column(name: &str) -> Option<&'static Column> {
    COLUMNS.iter().find(|(_, _, names)| names.contains(&plain(name).as_str()))
}

fn digits(text: &str) -> String {
    text.chars().filter(|&c| !c.is_whitespace() && !"'’$€£¥".contains(c)).collect()
}

/// The decimal mark, if a number shows which it is. `1,000` alone does not.
fn decimal_mark(text: &str) -> Option<char> {
    let text = digits(text);
    let (at, mark) = text.char_indices().rfind(|(_, c)| ",.".contains(*c))?;
    let (whole, other) = (&text[..at], if mark == '.' { ',' } else { '.' });
    let could_group = text.len() - at == 4 && (1..=3).contains(&whole.len()) && !whole.starts_with('0');
    if whole.contains(mark) { Some(other) } else { (!could_group).then_some(mark) }
}

fn number(text: &str, decimal: Option<char>) -> Result<String> {
    let bare = digits(text);
    let Some(mark) = decimal_mark(text).or(decimal) else {
        ensure!(
            !bare.contains([',', '.']),
            "`{text}` could be thousands or have decimals; write it without a separator, or with two decimals"
        );
        return Ok(bare);
    };
    Ok(bare.replace(if mark == '.' { ',' } else { '.' }, "").replace(mark, "."))
}

fn value(cell: Cell, text: &str, decimal: Option<char>) -> Result<Value> {
    Ok(match cell {
        Cell::Text => text.into(),
        Cell::List => text.split([',', ';', '|', '\n']).map(str::trim).filter(|item| !item.is_empty()).collect(),
        Cell::Money => number(text, decimal)?.into(),
        Cell::Count => {
            let count = number(text, Some(if text.contains(',') { '.' } else { ',' }))?;
            let whole = count
                .split_once('.')
                .filter(|(_, rest)| rest.bytes().all(|digit| digit == b'0'))
                .map_or(&*count, |(whole, _)| whole);
            whole.parse::<u64>().map_err(|_| anyhow!("`{text}` is not a whole number"))?.into()
        }
        Cell::Status => match plain(text).as_str() {
            "active" | "running" | "delivering" | "ready" | "enabled" | "live" => false.into(),
            "paused" | "inactive" | "disabled" | "draft" | "completed" | "archived" => true.into(),
            _ => bail!("`{text}` is not a status; write `active` or `paused`"),
        },
    })
}

/// A campaign may have several rows, one for each creative. A row with no campaign belongs to the one above.
pub(crate) fn campaigns(sheets: &[Sheet], ignored: &[String]) -> Result<Vec<Value>> {
    let is_ignored = |name: &str| ignored.iter().any(|it| plain(it) == plain(name));
    let is_header = |cells: &[String]| {
        let places = Vec::from_iter(cells.iter().filter_map(|name| column(name)).map(|(place, ..)| *place));
        places.contains(&"id") && places.len() > 1
    };
    let mut all = Campaigns::default();
    for rows in sheets.iter().filter_map(|sheet| Some(&sheet[sheet.iter().position(|(_, cells)| is_header(cells))?..]))
    {
        let ((_, names), rows) = (&rows[0], &rows[1..]);
        let cells_at = |at: usize| {
            rows.iter()
                .filter_map(move |(_, cells)| cells.get(at).map(|cell| cell.trim()).filter(|cell| !cell.is_empty()))
        };
        let mut columns = Vec::<(usize, &Column)>::new();
        for at in (0..rows.iter().map(|(_, cells)| cells.len()).max().unwrap_or(0))
            .filter(|&at| cells_at(at).next().is_some())
        {
            let name = names
                .get(at)
                .map(|name| name.trim())
                .filter(|name| !name.is_empty())
                .with_context(|| format!("column {} has values but no name", at + 1))?;
            if !is_ignored(name) {
                let known = || Vec::from_iter(COLUMNS.iter().map(|(_, _, names)| names[0])).join(", ");
                let found = column(name).with_context(|| {
                    format!(
                        "the column `{name}` is unknown; leave it out with --ignore, or name it one of: {}",
                        known()
                    )
                })?;
                if let Some((first, _)) = columns.iter().find(|(_, other)| other.0 == found.0) {
                    bail!(
                        "the columns `{}` and `{name}` mean the same; leave one out with --ignore",
                        names[*first].trim()
                    );
                }
                columns.push((at, found));
            }
        }
        let money = columns.iter().filter(|(_, (_, cell, _))| *cell == Cell::Money).flat_map(|&(at, _)| cells_at(at));
        let marks = std::collections::BTreeSet::from_iter(money.filter_map(decimal_mark));
        let decimal = marks.first().copied().filter(|_| marks.len() == 1);
        for (line, cells) in rows.iter().filter(|(_, cells)| cells != names) {
            let filled = columns.iter().filter_map(|&(at, column)| {
                Some((at, column, cells.get(at).map(|cell| cell.trim()).filter(|cell| !cell.is_empty())?))
            });
            let values = filled.map(|(at, &(place, cell, _), text)| {
                Ok((place, value(cell, text, decimal).with_context(|| format!("`{}`", names[at].trim()))?))
            });
            values.collect::<Result<_>>().and_then(|values| all.add(values)).with_context(|| format!("line {line}"))?;
        }
    }
    ensure!(
        !all.list.is_empty(),
        "it has no campaigns; it needs a header with `campaign` and such columns as `advertiser`, `slots`, `cpm` and `landing url`"
    );
    Ok(all.list)
}

#[derive(Default)]
struct Campaigns {
    list: Vec<Value>,
    by_id: std::collections::HashMap<String, usize>,
    last: Option<usize>,
}

impl Campaigns {
    fn add(&mut self, values: Vec<(&str, Value)>) -> Result<()> {
        if let Some((_, id)) = values.iter().find(|(place, _)| *place == "id") {
            let at = *self.by_id.entry(id.to_string()).or_insert(self.list.len());
            self.list.extend((at == self.list.len()).then(|| json!({ "id": id })));
            self.last = Some(at);
        } else if values.is_empty() {
            return Ok(());
        }
        let (campaign, mut creative) = (&mut self.list[self.last.context("it names no campaign")?], Value::Null);
        for (place, value) in values {
            let (owner, rest) =
                place.strip_prefix("creatives/").map_or((&mut *campaign, place), |rest| (&mut creative, rest));
            let field = rest.split('/').fold(owner, |object, key| &mut object[key]);
            ensure!(
                field.is_null() || *field == value,
                "`{}` is {value} here, but {field} above",
                rest.replace('/', " ")
            );
            *field = value;
        }
        if let Some(cap) = campaign.get_mut("caps") {
            cap["per"] = "day".into();
        }
        if !creative.is_null() {
            let creatives = campaign
                .as_object_mut()
                .and_then(|it| it.entry("creatives").or_insert(json!([])).as_array_mut())
                .expect("it was made so");
            if creative["id"].is_null() {
                creative["id"] = format!("creative_{}", creatives.len() + 1).into();
            }
            creatives.push(creative);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_as_they_are_written_or_refused() {
        let money = |text, decimal| value(Cell::Money, text, decimal).ok();
        for text in ["$1,234.50", "1.234,50 €", "1 234,50", "1'234.50", "1234.50"] {
            assert_eq!(money(text, None), Some("1234.50".into()), "{text}");
        }
        assert_eq!(
            [None, Some('.'), Some(',')].map(|mark| money("1,500", mark)),
            [None, Some("1500".into()), Some("1.500".into())]
        );
        assert_eq!([money("0.125", None), money("1.000.000", None)], [Some("0.125".into()), Some("1000000".into())]);
        for text in ["20,000", "20.000", "20 000", "20000.0", "20,000.00", "20.000,00"] {
            assert_eq!(value(Cell::Count, text, None).ok(), Some(20_000.into()), "{text}");
        }
        assert!(value(Cell::Count, "2.5", None).is_err());
    }
}
