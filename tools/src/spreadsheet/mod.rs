//! Campaigns from a spreadsheet, as another ad server exports them or people keep them.

mod cells;

use std::collections::HashMap;

use adshard_storage::audiences::import::{Sheet, SheetRow};
use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use cells::{Cell, Habits, plain};

const TOTALS: [&str; 5] = ["total", "totals", "grandtotal", "subtotal", "sum"];
const HEADER: &str = "a header with `campaign` and such columns as `advertiser`, `slots`, `cpm` and `landing url`";

/// Where its value goes, and its names without spaces or signs. The first is the one in the docs.
type Column = (&'static str, Cell, &'static [&'static str]);

const COLUMNS: [Column; 26] = [
    ("id", Cell::Text, &["campaign", "id", "campaignid", "campaignname", "name", "lineitem", "lineitemname", "flight"]),
    ("advertiser", Cell::Text, &["advertiser", "advertisername", "client"]),
    ("slots", Cell::List, &["slots", "slot", "adunits", "adunit", "zones", "zone"]),
    ("price/cpm", Cell::Money, &["cpm", "cpmrate"]),
    ("price/cpc", Cell::Money, &["cpc", "cpcrate"]),
    ("start", Cell::Date, &["start", "startdate", "starttime", "from"]),
    ("end", Cell::Date, &["end", "enddate", "endtime", "to"]),
    ("budget/total", Cell::Money, &["budget", "totalbudget", "budgettotal", "lifetimebudget"]),
    ("budget/daily", Cell::Money, &["dailybudget", "budgetdaily", "budgetperday"]),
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

/// A currency in brackets is left out. Any other remark could change the meaning.
fn column(name: &str) -> Option<&'static Column> {
    let is_code = |text: &str| text.len() == 3 && text != "DAY" && text.bytes().all(|byte| byte.is_ascii_uppercase());
    let is_currency = |(_, remark): &(&str, &str)| {
        let remark = remark.trim_matches([')', ']', ' ']);
        is_code(remark) || ["$", "€", "£", "¥"].contains(&remark)
    };
    let name = plain(name.split_once(['(', '[']).filter(is_currency).map_or(name, |(name, _)| name));
    COLUMNS.iter().find(|(_, _, names)| names.contains(&name.as_str()))
}

/// A campaign may have several rows, one for each creative. Put each through [`merged`].
pub(crate) fn campaigns(sheets: &[Sheet], ignored: &[String]) -> Result<Vec<Value>> {
    let places =
        |row: &SheetRow| Vec::from_iter(row.cells.iter().filter_map(|name| column(name)).map(|(place, ..)| *place));
    let mut all = Campaigns::default();
    for (sheet, nth) in sheets.iter().zip(1..) {
        match sheet.iter().position(|row| places(row).contains(&"id") && places(row).len() > 1) {
            Some(header) => all.add_table(&sheet[header].cells, &sheet[header + 1..], ignored)?,
            None => ensure!(
                sheet.iter().all(|row| places(row).len() < 3),
                "sheet {nth} has no column `campaign`; name one so"
            ),
        }
    }
    ensure!(!all.list.is_empty(), "it has no campaigns; it needs {HEADER}");
    Ok(all.list)
}

/// Those that have values, by position.
fn columns(names: &[String], rows: &[SheetRow], ignored: &[String]) -> Result<Vec<(usize, &'static Column)>> {
    let (mut columns, width) =
        (Vec::<(usize, &Column)>::new(), rows.iter().map(|row| row.cells.len()).max().unwrap_or(0));
    for at in (0..width).filter(|&at| rows.iter().any(|row| text(row, at).is_some())) {
        let name = names
            .get(at)
            .filter(|name| !name.is_empty())
            .with_context(|| format!("column {} has values but no name", at + 1))?;
        if ignored.iter().any(|it| plain(it) == plain(name)) {
            continue;
        }
        let known = || Vec::from_iter(COLUMNS.iter().map(|(_, _, names)| names[0])).join(", ");
        let found = column(name).with_context(|| {
            format!("the column `{name}` is unknown; leave it out with --ignore, or name it one of: {}", known())
        })?;
        if let Some((first, _)) = columns.iter().find(|(_, other)| other.0 == found.0) {
            bail!("the columns `{}` and `{name}` mean the same; leave one out with --ignore", names[*first]);
        }
        columns.push((at, found));
    }
    Ok(columns)
}

fn text(row: &SheetRow, at: usize) -> Option<&str> {
    row.cells.get(at).map(String::as_str).filter(|cell| !cell.is_empty())
}

#[derive(Default)]
struct Campaigns {
    list: Vec<Value>,
    by_id: HashMap<String, usize>,
    last: Option<usize>,
}

impl Campaigns {
    fn add_table(&mut self, names: &[String], rows: &[SheetRow], ignored: &[String]) -> Result<()> {
        let columns = columns(names, rows, ignored)?;
        let typed = |&(at, &(_, cell, _)): &(usize, &Column)| {
            rows.iter()
                .filter(move |row| !row.numbers.contains(&at))
                .filter_map(move |row| Some((cell, text(row, at)?)))
        };
        let habits = Habits::of(&Vec::from_iter(columns.iter().flat_map(typed)));
        let is_total = |row: &SheetRow| {
            let mut words = row.cells.iter().filter(|cell| cell.contains(char::is_alphabetic));
            words.next().is_some_and(|first| TOTALS.contains(&plain(first).as_str())) && words.next().is_none()
        };
        for row in rows.iter().filter(|row| row.cells != names && !is_total(row)) {
            let value = |&(at, &(place, cell, _)): &(usize, &Column)| {
                let value = habits.read(cell, text(row, at)?, row.numbers.contains(&at));
                Some(value.map(|value| (place, value)).with_context(|| format!("`{}`", names[at])))
            };
            let values = columns.iter().filter_map(value).collect::<Result<_>>();
            values.and_then(|values| self.add(values)).with_context(|| format!("line {}", row.line))?;
        }
        Ok(())
    }

    /// A row that names no campaign is a further creative of the one above.
    fn add(&mut self, values: Vec<(&str, Value)>) -> Result<()> {
        let id = values.iter().find(|(place, _)| *place == "id").map(|(_, id)| id.clone());
        if let Some(id) = &id {
            let at = *self.by_id.entry(id.to_string()).or_insert(self.list.len());
            self.list.extend((at == self.list.len()).then(|| json!({ "id": id })));
            self.last = Some(at);
        } else if values.is_empty() {
            return Ok(());
        }
        let (campaign, mut creative) = (&mut self.list[self.last.context("it names no campaign")?], Value::Null);
        for (place, value) in values {
            let own = place.strip_prefix("creatives/");
            let (owner, rest) = own.map_or((&mut *campaign, place), |rest| (&mut creative, rest));
            let (field, name) = (rest.split('/').fold(owner, |object, key| &mut object[key]), rest.replace('/', " "));
            ensure!(
                id.is_some() || own.is_some() || *field == value,
                "it has a `{name}` but no campaign; remove it if it is a row of totals"
            );
            ensure!(field.is_null() || *field == value, "`{name}` is {value} here, but {field} above");
            *field = value;
        }
        if !creative.is_null() {
            campaign["creatives"] = [items(campaign["creatives"].take()), vec![creative]].concat().into();
        }
        Ok(())
    }
}

/// A lone value stands for a list of one.
fn items(value: Value) -> Vec<Value> {
    match value {
        Value::Array(items) => items,
        Value::Null => Vec::new(),
        lone => vec![lone],
    }
}

/// A campaign as it is, or null, with all that the file says of it.
pub(crate) fn merged(mut campaign: Value, mut given: Value) -> Result<Value> {
    let [new_creatives, cap] =
        ["creatives", "caps"].map(|key| given.as_object_mut().and_then(|it| it.shift_remove(key)));
    // A price is one of its kinds.
    for (kind, other) in [("cpm", "cpc"), ("cpc", "cpm")] {
        if !given["price"][kind].is_null() && !campaign["price"][other].is_null() {
            campaign["price"] = Value::Null;
        }
    }
    json_patch::merge(&mut campaign, &given);
    if let Some(mut cap) = cap {
        let mut caps = items(campaign["caps"].take());
        caps.retain(|old| old["per"] != "day" || old["impressions"].is_null());
        cap["per"] = "day".into();
        campaign["caps"] = [caps, vec![cap]].concat().into();
    }
    if let Some(new) = new_creatives.map(items) {
        let mut creatives = items(campaign["creatives"].take());
        let (had, is_alone, id) = (creatives.len(), new.len() == 1, |it: &Value| it["id"].to_string().replace('"', ""));
        for creative in new {
            let known = match creative["id"].is_null() {
                true if had > 0 && !(had == 1 && is_alone) => {
                    bail!("{} has creatives already; name each in a column `creative`", campaign["id"])
                }
                true => (had == 1).then_some(0),
                false => creatives[..had].iter().position(|old| id(old) == id(&creative)),
            };
            creatives.extend(known.is_none().then(|| json!({ "id": format!("creative_{}", creatives.len() + 1) })));
            let at = known.unwrap_or(creatives.len() - 1);
            json_patch::merge(&mut creatives[at], &creative);
        }
        campaign["creatives"] = creatives.into();
    }
    Ok(campaign)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Value, String> {
        let row = |(cells, line): (&str, u64)| SheetRow {
            line,
            cells: cells.split(';').map(String::from).collect(),
            numbers: Vec::new(),
        };
        campaigns(&[text.lines().zip(1..).map(row).collect()], &[])
            .map(|mut all| all.remove(0))
            .map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn remarks_totals_and_errors_never_change_a_limit() {
        assert_eq!(
            read("campaign;Budget (daily);CPM (EUR)\na;50;2\nTotal;50;"),
            Ok(json!({"id": "a", "budget": {"daily": "50"}, "price": {"cpm": "2"}}))
        );
        for (text, cause) in [
            ("campaign;cpm;Goal (%)\na;1;20", "`Goal (%)` is unknown"),
            ("campaign;budget\na;\n;9000", "line 3: it has a `budget total` but no campaign"),
            ("campaign;budget\na;#REF!", "line 2: `budget`: `#REF!` is an error"),
            ("Kampagne;cpm;slots;advertiser\na;1;b;c", "sheet 1 has no column `campaign`"),
        ] {
            assert!(read(text).unwrap_err().contains(cause), "{:?}", read(text));
        }
    }

    #[test]
    fn an_update_keeps_what_the_file_does_not_say() {
        let old = json!({"id": "a", "caps": [{"impressions": 3, "per": "day"}, {"min_gap": "1h"}], "creatives": [{"id": "x", "title": "X", "weight": 2}, {"id": "y"}]});
        let new = merged(old.clone(), read("campaign;daily cap;creative;title\na;5;x;New\n;;z;Z").unwrap()).unwrap();
        assert_eq!(new["caps"], json!([{"min_gap": "1h"}, {"impressions": 5, "per": "day"}]));
        assert_eq!(
            new["creatives"],
            json!([{"id": "x", "title": "New", "weight": 2}, {"id": "y"}, {"id": "z", "title": "Z"}])
        );
        assert!(merged(old, read("campaign;title\na;Which?").unwrap()).is_err());
    }
}
