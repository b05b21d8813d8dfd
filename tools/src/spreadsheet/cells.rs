//! Amounts, counts and dates as they are typed into a cell.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use jiff::civil::{Date, Time};
use serde_json::Value;

const ERRORS: [&str; 8] = ["#REF!", "#N/A", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!", "#DATA!"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cell {
    Text,
    /// With commas, semicolons or bars between its items.
    List,
    Money,
    Count,
    Date,
    /// It becomes `paused`.
    Status,
}

/// How a table writes what could be read in two ways, where all its cells that show it agree.
#[derive(Default)]
pub(super) struct Habits {
    decimal: Option<char>,
    is_day_first: Option<bool>,
}

pub(super) fn plain(name: &str) -> String {
    name.chars().filter(|&c| c.is_alphanumeric() || c == '%').flat_map(char::to_lowercase).collect()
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
    let (bare, mark) = (digits(text), decimal_mark(text).or(decimal));
    ensure!(
        mark.is_some() || !bare.contains([',', '.']),
        "`{text}` could be thousands or have decimals; leave the separator out, or add a 0 to the decimals"
    );
    let mark = mark.unwrap_or('.');
    let (whole, fraction) = bare.split_once(mark).unwrap_or((&bare, ""));
    let groups = Vec::from_iter(whole.split(if mark == '.' { ',' } else { '.' }));
    let is_digits = groups.iter().chain([&fraction]).all(|part| part.bytes().all(|byte| byte.is_ascii_digit()));
    ensure!(
        is_digits && !bare.is_empty() && groups[1..].iter().all(|group| group.len() == 3),
        "`{text}` is not a number"
    );
    Ok(groups.concat() + if fraction.is_empty() { "" } else { "." } + fraction)
}

/// The numbers of a date such as `3/14/27`, and what follows it.
fn slashed(text: &str) -> Option<([i16; 3], &str)> {
    let (date, time) = text.split_once(' ').unwrap_or((text, ""));
    let parts: [i16; 3] = date.split('/').map(|part| part.parse().ok()).collect::<Option<Vec<_>>>()?.try_into().ok()?;
    (parts[0] <= 31 && parts[1] <= 31).then_some((parts, time.trim()))
}

fn is_day_first(text: &str) -> Option<bool> {
    slashed(text).filter(|([a, b, _], _)| *a.max(b) > 12).map(|([a, b, _], _)| a > b)
}

impl Habits {
    pub(super) fn of(cells: &[(Cell, &str)]) -> Habits {
        fn agreed<T: Ord>(cells: &[(Cell, &str)], kind: Cell, shows: fn(&str) -> Option<T>) -> Option<T> {
            let mut all =
                BTreeSet::from_iter(cells.iter().filter(|(cell, _)| *cell == kind).filter_map(|(_, text)| shows(text)));
            all.pop_first().filter(|_| all.is_empty())
        }
        Habits {
            decimal: agreed(cells, Cell::Money, decimal_mark),
            is_day_first: agreed(cells, Cell::Date, is_day_first),
        }
    }

    /// The catalog reads all other spellings.
    fn date(&self, text: &str) -> Result<String> {
        let Some(([a, b, year], time)) = slashed(text) else { return Ok(text.into()) };
        let is_day_first = is_day_first(text).or(self.is_day_first).or((a == b).then_some(true));
        let (day, month) =
            if is_day_first.with_context(|| format!("`{text}` could be two dates; write it as 2027-01-31"))? {
                (a, b)
            } else {
                (b, a)
            };
        let date = Date::new(if year < 100 { year + 2000 } else { year }, month as i8, day as i8)
            .with_context(|| format!("`{text}` is not a date"))?;
        let clock = ["%I:%M %p", "%I:%M:%S %p"].iter().find_map(|spelling| Time::strptime(spelling, time).ok());
        Ok(format!("{date} {}", clock.map_or(time.into(), |clock| clock.to_string())).trim().into())
    }

    /// `is_number` is that a workbook has it as one.
    pub(super) fn read(&self, cell: Cell, text: &str, is_number: bool) -> Result<Value> {
        ensure!(!ERRORS.contains(&text), "`{text}` is an error of a formula; mend that");
        let is_number = is_number || text.contains("E+") && text.parse::<f64>().is_ok();
        Ok(match cell {
            Cell::Text => text.into(),
            Cell::List => text.split([',', ';', '|', '\n']).map(str::trim).filter(|item| !item.is_empty()).collect(),
            // A sum such as 0.1 + 0.2 is not exact there.
            Cell::Money if is_number => {
                format!("{:.6}", text.parse::<f64>()?).trim_end_matches('0').trim_end_matches('.').into()
            }
            Cell::Money => number(text, self.decimal)?.into(),
            Cell::Count => {
                let text = &if is_number { text.parse::<f64>()?.to_string() } else { text.into() };
                let count = number(text, Some(if is_number || text.contains(',') { '.' } else { ',' }))?;
                let (whole, fraction) = count.split_once('.').unwrap_or((&count, ""));
                let whole = whole.parse::<u64>().ok().filter(|_| fraction.bytes().all(|digit| digit == b'0'));
                whole.with_context(|| format!("`{text}` is not a whole number"))?.into()
            }
            Cell::Date => self.date(text)?.into(),
            Cell::Status => match plain(text).as_str() {
                "active" | "running" | "delivering" | "ready" | "enabled" | "live" => false.into(),
                "paused" | "inactive" | "disabled" | "draft" | "completed" | "archived" => true.into(),
                _ => bail!("`{text}` is not a status; write `active` or `paused`"),
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first of these, in a table with the others.
    fn read(cell: Cell, texts: &[&str]) -> Option<Value> {
        Habits::of(&Vec::from_iter(texts.iter().map(|&text| (cell, text)))).read(cell, texts[0], false).ok()
    }

    #[test]
    fn numbers_are_read_as_they_are_written_or_refused() {
        for text in ["$1,234.50", "1.234,50 €", "1 234,50", "1'234.50", "1234.50"] {
            assert_eq!(read(Cell::Money, &[text]), Some("1234.50".into()), "{text}");
        }
        assert_eq!(
            ["7", "2.5", "2,5"].map(|other| read(Cell::Money, &["1,500", other])),
            [None, Some("1500".into()), Some("1.500".into())]
        );
        assert_eq!(
            ["0.125", "1.000.000"].map(|text| read(Cell::Money, &[text])),
            [Some("0.125".into()), Some("1000000".into())]
        );
        assert_eq!(
            ["4.2.0", "1,00,0", "NaN", "about 4", "$"].map(|text| read(Cell::Money, &[text])),
            [const { None }; 5]
        );
        assert_eq!(
            Habits { decimal: Some(','), ..Habits::default() }.read(Cell::Money, "2.125", true).unwrap(),
            "2.125"
        );
        for text in ["20,000", "20.000", "20 000", "20000.0", "2.00E+04", "20,000.00", "20.000,00"] {
            assert_eq!(read(Cell::Count, &[text]), Some(20_000.into()), "{text}");
        }
        assert_eq!(read(Cell::Count, &["2.5"]), None);
    }

    #[test]
    fn a_date_takes_its_order_from_the_others() {
        assert_eq!(
            ["4/5/27", "3/14/27", "14/3/2027"].map(|other| read(Cell::Date, &["4/5/27", other])),
            [None, Some("2027-04-05".into()), Some("2027-05-04".into())]
        );
        assert_eq!(read(Cell::Date, &["3/14/2027 12:30 AM"]), Some("2027-03-14 00:30:00".into()));
    }
}
