//! Works out from a table's first rows where its data begins, and which column has the IDs.

use adshard_engine::fold;

use super::refuse;
use super::tables::Row;
use crate::error::Result;

pub(super) const SAMPLED_ROWS: usize = 200;
const MAX_TITLE_ROWS: usize = 20;
/// A header of IDs is made of these words alone, and has one of the first two kinds.
const ID_WORDS: &str = "id ids uid uuid ifa idfa idfv gaid aaid adid maid maids oaid caid imei cookie cookies md5 sha256 hash \
    deviceid deviceids userid userids androidid advertisingid identifier identifiers 设备号 设备id 用户id 設備號";
const OWNER_WORDS: &str = "device devices user users";
const OTHER_WORDS: &str = "advertising ad mobile android apple google ios visitor hashed raw sha 256 lower upper";

pub(super) struct Layout {
    /// How many rows are titles or the header.
    pub skipped: usize,
    pub id: usize,
    /// Each name in lower case. Empty if there is no header.
    pub header: Vec<String>,
}

/// A UUID, a digest, an Android ID or an IMEI.
fn looks_like_id(cell: &str) -> bool {
    let digits = cell
        .bytes()
        .filter(|&byte| byte != b'-')
        .try_fold(0, |count, byte| byte.is_ascii_hexdigit().then_some(count + 1));
    digits.is_some_and(|digits| (14..=64).contains(&digits))
}

fn words(cell: &str) -> Vec<String> {
    fold(cell).split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(String::from).collect()
}

fn names_ids(cell: &str) -> bool {
    let (words, among) = (words(cell), |known: &str, word: &String| known.split(' ').any(|known| known == word));
    let is_main = |word: &String| among(ID_WORDS, word) || among(OWNER_WORDS, word);
    words.iter().any(is_main) && words.iter().all(|word| is_main(word) || among(OTHER_WORDS, word))
        || words == ["sha", "256"]
}

fn filled(row: &Row) -> usize {
    row.cells().filter(|cell| !cell.is_empty()).count()
}

/// `wanted` is a column's name, or its number from 1.
pub(super) fn find(rows: &[Row], wanted: Option<&str>) -> Result<Layout> {
    let width = rows.iter().map(|row| row.cells().count()).max().unwrap_or(0);
    let column = |at: usize| rows.iter().filter_map(move |row| row.cell(at)).filter(|cell| !cell.is_empty());
    let used = Vec::from_iter((0..width).filter(|&at| column(at).next().is_some()));
    let is_wanted =
        |cell: &str| wanted.is_some_and(|wanted| words(wanted) == words(cell) && wanted.parse::<usize>().is_err());
    let skipped =
        if used.len() == 1 { titles_of_one_column(rows, used[0], is_wanted) } else { titles(rows, is_wanted) };
    let header = skipped.checked_sub(1).map(|at| Vec::from_iter(rows[at].cells().map(fold))).unwrap_or_default();
    let data = |at: usize| rows[skipped..].iter().filter_map(move |row| row.cell(at)).filter(|cell| !cell.is_empty());
    let used = Vec::from_iter(used.into_iter().filter(|&at| data(at).next().is_some()));
    let names = |columns: &[usize]| {
        let name = |&at: &usize| {
            header.get(at).filter(|name| !name.is_empty()).map_or(format!("{}", at + 1), |name| format!("`{name:.64}`"))
        };
        Vec::from_iter(columns.iter().take(20).map(name)).join(", ")
    };
    if let Some(wanted) = wanted {
        let numbered = wanted.parse::<usize>().ok().and_then(|number| number.checked_sub(1)).filter(|&at| at < width);
        let id = header.iter().position(|name| is_wanted(name)).or(numbered);
        let id = id.ok_or_else(|| refuse(format!("it has no column `{wanted}`; it has {}", names(&used))))?;
        return Ok(Layout { skipped, id, header });
    }

    let is_shaped = |&at: &usize| data(at).filter(|cell| looks_like_id(cell)).count() * 2 >= data(at).count();
    let is_counter = |&at: &usize| data(at).all(|cell| cell.len() < 10 && cell.parse::<u32>().is_ok());
    let mut named =
        Vec::from_iter(used.iter().copied().filter(|&at| header.get(at).is_some_and(|name| names_ids(name))));
    let shaped = Vec::from_iter(used.iter().copied().filter(is_shaped));
    // An `id` of small numbers beside real IDs only numbers the rows.
    if !shaped.is_empty() || !named.iter().all(is_counter) {
        named.retain(|at| !is_counter(at));
    }
    let candidates = match (&named[..], &shaped[..]) {
        ([only], _) if shaped.contains(only) => named,
        ([], []) => used,
        _ => Vec::from_iter((0..width).filter(|at| named.contains(at) || shaped.contains(at))),
    };
    match candidates[..] {
        [] => Ok(Layout { skipped, id: 0, header }),
        [id] => Ok(Layout { skipped, id, header }),
        _ => Err(refuse(format!(
            "the IDs could be in column {}; name one with `column`, or write one ID on each line",
            names(&candidates)
        ))),
    }
}

/// Any word may be an ID, so only what cannot be one is passed over, and a lone word above IDs of a known shape.
fn titles_of_one_column(rows: &[Row], column: usize, is_wanted: impl Fn(&str) -> bool) -> usize {
    let cells = Vec::from_iter(rows.iter().map(|row| row.cell(column).unwrap_or("? ?")));
    let is_title = |cell: &&&str| {
        cell.contains(char::is_whitespace) || cell.starts_with('#') || names_ids(cell) || is_wanted(cell)
    };
    let titles = cells.iter().take(MAX_TITLE_ROWS).take_while(is_title).count();
    match &cells[titles..] {
        [first, rest @ ..]
            if !looks_like_id(first)
                && !first.contains(|c: char| c.is_ascii_digit())
                && rest.first().is_some_and(|cell| looks_like_id(cell)) =>
        {
            titles + 1
        }
        _ => titles,
    }
}

/// Up to the header, or else up to the first row that has an ID of a known shape.
fn titles(rows: &[Row], is_wanted: impl Fn(&str) -> bool) -> usize {
    let top = &rows[..rows.len().min(MAX_TITLE_ROWS)];
    let first_data = top.iter().position(|row| row.cells().any(looks_like_id));
    let above = &top[..first_data.unwrap_or(top.len())];
    let usual = rows.iter().map(filled).max().unwrap_or(0).min(2);
    let is_header = |row: &Row| row.cells().any(|cell| is_wanted(cell) || names_ids(cell));
    let header = above
        .iter()
        .position(|row| is_header(row) && filled(row) >= usual)
        .or_else(|| above.iter().rposition(is_header));
    // Of a table that we cannot read, the first full row is what an error should name the columns by.
    let guess = || {
        above
            .iter()
            .position(|row| filled(row) >= usual)
            .filter(|&at| !above[at].cells().any(|cell| cell.contains(|c: char| c.is_ascii_digit())))
    };
    header.map(|at| at + 1).or(first_data).or_else(|| guess().map(|at| at + 1)).unwrap_or(0)
}
