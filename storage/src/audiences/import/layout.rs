//! Works out from a table's first rows where its data begins, and which column has the IDs.

use adshard_engine::fold;

use super::ids::looks_like_id;
use super::tables::Row;

pub(super) const SAMPLED_ROWS: usize = 200;
const MAX_TITLE_ROWS: usize = 20;
/// A header of IDs is made of these three kinds of words alone, and has one of the first two.
const DEVICE_WORDS: &str = "ifa idfa idfv gaid aaid adid maid maids madid oaid caid imei cookie cookies deviceid deviceids \
    userid userids androidid advertisingid device devices user users visitor 设备号 设备id 用户id 設備號";
const VAGUE_WORDS: &str = "id ids uid uuid md5 sha256 hash identifier identifiers";
const OTHER_WORDS: &str = "advertising ad mobile android apple google ios hashed raw sha 256 lower upper";
/// These have IDs too.
const NOT_DEVICES: &str = "order transaction invoice session request event click campaign product";

pub(super) struct Layout {
    /// How many rows are titles or the header.
    pub skipped: usize,
    pub id: usize,
    /// Whether nearly all its IDs are of a known shape.
    pub is_shaped: bool,
    /// Each name in lower case. Empty if there is no header.
    pub header: Vec<String>,
}

pub(super) enum Unclear {
    NoColumn(String),
    Ambiguous(String),
}

fn words(cell: &str) -> Vec<String> {
    fold(cell).split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(String::from).collect()
}

fn is_among(word: &str, known: &str) -> bool {
    known.split(' ').any(|known| known == word)
}

fn has_word(cell: &str, known: &str) -> bool {
    words(cell).iter().any(|word| is_among(word, known))
}

fn names_ids(cell: &str) -> bool {
    let is_known = |word: &String| [DEVICE_WORDS, VAGUE_WORDS, OTHER_WORDS].iter().any(|known| is_among(word, known));
    (has_word(cell, DEVICE_WORDS) || has_word(cell, VAGUE_WORDS)) && words(cell).iter().all(is_known)
        || words(cell) == ["sha", "256"]
}

fn has_digit(cell: &str) -> bool {
    cell.contains(|c: char| c.is_ascii_digit())
}

fn filled(row: &Row) -> usize {
    row.cells().filter(|cell| !cell.is_empty()).count()
}

/// `wanted` is a column's name, or its number from 1.
pub(super) fn find(rows: &[Row], wanted: Option<&str>) -> Result<Layout, Unclear> {
    let width = rows.iter().map(|row| row.cells().count()).max().unwrap_or(0);
    let cells = |from: usize, at: usize| {
        rows[from..].iter().filter_map(move |row| row.cell(at)).filter(|cell| !cell.is_empty())
    };
    let used_from = |from: usize| Vec::from_iter((0..width).filter(|&at| cells(from, at).next().is_some()));
    let is_wanted =
        |cell: &str| wanted.is_some_and(|wanted| words(wanted) == words(cell) && wanted.parse::<usize>().is_err());
    let skipped = match used_from(0)[..] {
        [only] => titles_of_one_column(rows, only, is_wanted),
        _ => titles(rows, is_wanted),
    };
    let (header, used) = (
        skipped.checked_sub(1).map(|at| Vec::from_iter(rows[at].cells().map(fold))).unwrap_or_default(),
        used_from(skipped),
    );
    let name = |at: usize| header.get(at).map_or("", String::as_str);
    let names = |columns: &[usize]| {
        let shown =
            |&at: &usize| if name(at).is_empty() { (at + 1).to_string() } else { format!("`{:.64}`", name(at)) };
        Vec::from_iter(columns.iter().take(20).map(shown)).join(", ")
    };
    let shaped_tenths = |at: usize| {
        (cells(skipped, at).filter(|cell| looks_like_id(cell)).count() * 10)
            .checked_div(cells(skipped, at).count())
            .unwrap_or(0)
    };
    let layout = |id: usize| Layout { skipped, id, is_shaped: shaped_tenths(id) >= 7, header: header.clone() };
    if let Some(wanted) = wanted {
        let numbered = wanted.parse::<usize>().ok().and_then(|number| number.checked_sub(1)).filter(|&at| at < width);
        let id = header.iter().position(|name| is_wanted(name)).or(numbered);
        return id
            .map(layout)
            .ok_or_else(|| Unclear::NoColumn(format!("it has no column `{wanted}`; it has {}", names(&used))));
    }

    let is_counter = |at: &usize| {
        used.contains(at) && cells(skipped, *at).all(|cell| cell.len() < 10 && cell.parse::<u32>().is_ok())
    };
    // One that is empty so far may be filled further down.
    let mut named = Vec::from_iter(
        (0..width).filter(|at| names_ids(name(*at)) && (used.contains(at) || rows.len() == SAMPLED_ROWS)),
    );
    let shaped =
        Vec::from_iter(used.iter().copied().filter(|&at| shaped_tenths(at) >= 5 && !has_word(name(at), NOT_DEVICES)));
    // An `id` of small numbers beside real IDs only numbers the rows.
    if !shaped.is_empty() || !named.iter().all(is_counter) {
        named.retain(|at| !is_counter(at));
    }
    let could_be = |columns: &[usize]| {
        format!("the IDs could be in column {}; name one with `column`, or write one ID on each line", names(columns))
    };
    match Vec::from_iter((0..width).filter(|at| named.contains(at) || shaped.contains(at)))[..] {
        _ if matches!(named[..], [only] if shaped.contains(&only) && has_word(name(only), DEVICE_WORDS)) => {
            Ok(layout(named[0]))
        }
        [] if used.len() > 1 => Err(Unclear::NoColumn(could_be(&used))),
        [] => Ok(layout(used.first().copied().unwrap_or(0))),
        [id] => Ok(layout(id)),
        ref several => Err(Unclear::Ambiguous(could_be(several))),
    }
}

/// Any word may be an ID, so only what cannot be one is passed over, and words above IDs of a known shape.
fn titles_of_one_column(rows: &[Row], column: usize, is_wanted: impl Fn(&str) -> bool) -> usize {
    let top = Vec::from_iter(rows.iter().take(MAX_TITLE_ROWS).map(|row| row.cell(column).unwrap_or("? ?")));
    let is_header = |cell: &&str| names_ids(cell) || is_wanted(cell) || !has_digit(cell) && fold(cell).ends_with("_id");
    let first_data = top.iter().position(|cell| cell.split_whitespace().next().is_some_and(looks_like_id));
    let above = &top[..first_data.unwrap_or(top.len())];
    let is_title = |cell: &&&str| {
        cell.contains(char::is_whitespace)
            || cell.starts_with('#')
            || is_header(cell)
            || first_data.is_some() && !has_digit(cell)
    };
    let header = above.iter().rposition(is_header).filter(|_| first_data.is_some()).map_or(0, |at| at + 1);
    match header + above[header..].iter().take_while(is_title).count() {
        // These are no titles, but rows to reject with their lines.
        all if all == top.len() && !top.last().is_some_and(is_header) => 0,
        titles => titles,
    }
}

/// Up to the header, or else up to the first row that has an ID of a known shape.
fn titles(rows: &[Row], is_wanted: impl Fn(&str) -> bool) -> usize {
    let top = &rows[..rows.len().min(MAX_TITLE_ROWS)];
    let first_data = top.iter().position(|row| row.cells().any(looks_like_id));
    let above = &top[..first_data.unwrap_or(top.len())];
    let usual = rows.iter().map(filled).max().unwrap_or(0).min(2);
    let is_header = |row: &Row| row.cells().any(|cell| is_wanted(cell) || names_ids(cell));
    let is_full = |row: &Row| filled(row) >= usual;
    // Further down, a row with such a word is data.
    let before_data = above.iter().position(|row| is_full(row) && !is_header(row)).unwrap_or(above.len());
    let header = above[..before_data].iter().rposition(|row| is_full(row) && is_header(row));
    let header = header
        .or_else(|| above.iter().position(|row| is_full(row) && is_header(row)))
        .or_else(|| above.iter().rposition(is_header));
    // Of a table that we cannot read, the first full row is what an error should name the columns by.
    let guess = || above.iter().position(is_full).filter(|&at| !above[at].cells().any(has_digit));
    header.map(|at| at + 1).or(first_data).or_else(|| guess().map(|at| at + 1)).unwrap_or(0)
}
