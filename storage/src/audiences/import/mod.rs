//! Turns a file of IDs or of profiles into a dictionary, and says what it made of each row.

mod ids;
mod layout;
mod profiles;
mod sheet;
mod sorter;
mod tables;

use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use adshard_engine::audience::{Forms, StoredTag};
use adshard_engine::device::{Salt, UserKey};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::file::Tags;
use super::{Audiences, DictionaryFile, Kind};
use crate::error::{Result, StorageError};
use ids::{NO_ID, NO_ONE, device_id};
use layout::{Layout, SAMPLED_ROWS, Unclear};
use profiles::TagReader;
use sorter::{Sorter, TagRecord};
use tables::{Row, Sink};

pub use sheet::{Sheet, SheetRow, read_sheets};
pub use tables::Input;

const MAX_ROWS: u64 = 2_000_000_000;
const SHOWN_REJECTS: usize = 20;
/// A probe reads no more than this.
const PROBED_ROWS: u64 = 2000;
const MAX_NAMED_ATTRIBUTES: usize = 100;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ImportReport {
    /// Without titles, headers and blank lines.
    pub rows: u64,
    pub ids: u64,
    /// Rows of a list with an ID that an earlier row had.
    pub duplicates: u64,
    pub rejected: u64,
    pub first_rejects: Vec<Reject>,
    pub forms: Forms,
    /// Without those that under 5% have. Raw IDs may look like digests, and a footer like a raw ID.
    pub main_forms: Forms,
    /// The whole file is one word, as an error message may be.
    #[serde(skip)]
    pub is_one_word: bool,
    /// Those that profiles have tags for.
    pub attributes: Vec<String>,
}

impl std::fmt::Display for ImportReport {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let ImportReport { rows, ids, duplicates, rejected, forms, .. } = self;
        write!(f, "rows read {rows}, IDs {ids}, duplicates {duplicates}, rejected {rejected}")?;
        if *forms == Forms::default() { Ok(()) } else { write!(f, "; {forms} IDs") }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reject {
    /// The file or sheet, where there are several.
    pub table: Option<String>,
    pub line: u64,
    pub cause: String,
}

impl std::fmt::Display for Reject {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.table.iter().try_for_each(|table| write!(f, "{}, ", table.escape_debug()))?;
        write!(f, "line {}: {}", self.line, self.cause)
    }
}

/// How far a download or a reading has got, and the means to end it.
#[derive(Default)]
pub struct Progress {
    done: AtomicU64,
    /// Zero if it is not known.
    total: AtomicU64,
    is_cancelled: AtomicBool,
}

impl Progress {
    pub fn begin(&self, total: Option<u64>) {
        self.done.store(0, Relaxed);
        self.total.store(total.unwrap_or(0), Relaxed);
    }

    /// It fails once the work is cancelled.
    pub fn advance(&self, bytes: usize) -> io::Result<()> {
        self.done.fetch_add(bytes as u64, Relaxed);
        if self.is_cancelled() { Err(io::Error::other("a later change took its place")) } else { Ok(()) }
    }

    /// Those done, and of how many.
    pub fn bytes(&self) -> (u64, Option<u64>) {
        (self.done.load(Relaxed), Some(self.total.load(Relaxed)).filter(|&total| total > 0))
    }

    pub fn cancel(&self) {
        self.is_cancelled.store(true, Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Relaxed)
    }
}

#[derive(Clone, Copy)]
pub struct Import<'a> {
    pub kind: Kind,
    /// The name of the IDs' column, or its number from 1.
    pub column: Option<&'a str>,
    pub salt: &'a Salt,
    pub progress: &'a Progress,
}

fn refuse(cause: impl Into<String>) -> StorageError {
    StorageError::Import(cause.into())
}

struct Importer<'a, F> {
    import: Import<'a>,
    /// It takes each usable row.
    keep: F,
    most_rows: u64,
    /// For profiles.
    tag_reader: Option<Box<TagReader>>,
    tags: Vec<StoredTag>,
    report: ImportReport,
    /// Rejected rows that are well formed, but have no ID or one that names no one.
    anonymous: u64,
    /// Usable rows with raw IDs, MD5 and SHA-256.
    by_form: [u64; 3],
    /// The rows of this table are passed over.
    is_skipping: bool,
    table: Option<String>,
    /// The table's first rows, until its layout is known.
    sample: Vec<Row>,
    layout: Option<Layout>,
}

impl Audiences {
    /// The file is in force only once it has been committed.
    pub fn import(&self, file: Input, import: Import<'_>) -> Result<(DictionaryFile, ImportReport)> {
        let too_many = || refuse(format!("it has over {MAX_ROWS} rows; split it"));
        let (file, mut report) = if import.kind == Kind::List {
            let mut sorter = Sorter::new(self);
            let (report, tags) = read(file, import, MAX_ROWS, |key, _| sorter.push(key))?.ok_or_else(too_many)?;
            (sorter.finish(&tags)?, report)
        } else {
            let mut sorter = Sorter::new(self);
            let keep = |key, tags: &[StoredTag]| tags.iter().try_for_each(|&tag| sorter.push(TagRecord::new(key, tag)));
            let (mut report, tags) = read(file, import, MAX_ROWS, keep)?.ok_or_else(too_many)?;
            report.attributes =
                tags.iter().map(|(attribute, _)| attribute).unique().take(MAX_NAMED_ATTRIBUTES).cloned().collect();
            (sorter.finish(&tags)?, report)
        };
        report.ids = file.count();
        report.duplicates = if import.kind == Kind::List { report.rows - report.rejected - report.ids } else { 0 };
        Ok((file, report))
    }
}

/// Finds what would fail an import, as far as the first rows show that.
pub fn probe(file: Input, kind: Kind, column: Option<&str>) -> Result<()> {
    read(
        file,
        Import { kind, column, salt: &Salt([0; 16]), progress: &Progress::default() },
        PROBED_ROWS,
        |_, _| Ok(()),
    )
    .map(drop)
}

/// `None` if the file has more rows than `most_rows`.
fn read(
    file: Input,
    import: Import<'_>,
    most_rows: u64,
    keep: impl FnMut(UserKey, &[StoredTag]) -> Result<()>,
) -> Result<Option<(ImportReport, Tags)>> {
    let (tag_reader, report) = ((import.kind == Kind::Profiles).then(Box::default), ImportReport::default());
    let mut importer = Importer {
        import,
        keep,
        most_rows,
        tag_reader,
        tags: Vec::new(),
        report,
        anonymous: 0,
        by_form: [0; 3],
        is_skipping: false,
        table: None,
        sample: Vec::new(),
        layout: None,
    };
    let outcome = tables::read(file, import.progress, &mut importer);
    let Importer { mut report, anonymous, by_form, table, tag_reader, .. } = importer;
    let (is_whole, usable) = (report.rows <= most_rows, by_form.iter().sum::<u64>());
    match (outcome, table) {
        _ if !is_whole => {}
        (Err(StorageError::Import(cause)), Some(table)) => {
            return Err(refuse(format!("{}: {cause}", table.escape_debug())));
        }
        (outcome, _) => outcome?,
    }
    let forms = |least: u64| {
        let [raw, md5, sha256] = by_form.map(|count| count > least);
        Forms { raw, md5, sha256 }
    };
    (report.forms, report.main_forms) = (forms(0), forms(usable / 20));
    report.is_one_word &= report.rows == 1;
    // An error page or a file of something else must not take the place of a good list.
    let share = match usable {
        0 if is_whole || anonymous == 0 => "it has no usable ID".into(),
        _ if usable < report.rejected - anonymous => {
            format!("only {usable} of {} rows are usable", usable + report.rejected)
        }
        _ if is_whole && tag_reader.as_ref().is_some_and(|reader| reader.tags.is_empty()) => {
            "it has no tag that is still valid".into()
        }
        _ => return Ok(is_whole.then(|| (report, tag_reader.map(|reader| reader.tags).unwrap_or_default()))),
    };
    Err(refuse(report.first_rejects.first().map_or(share.clone(), |first| format!("{share}; {first}"))))
}

impl<F: FnMut(UserKey, &[StoredTag]) -> Result<()>> Importer<'_, F> {
    fn reject(&mut self, line: u64, cause: String) {
        self.report.rejected += 1;
        if self.report.first_rejects.len() < SHOWN_REJECTS {
            self.report.first_rejects.push(Reject { table: self.table.clone(), line, cause });
        }
    }

    fn settle_layout(&mut self) -> Result<()> {
        let sample = std::mem::take(&mut self.sample);
        let layout = match layout::find(&sample, self.import.column) {
            Ok(layout) => layout,
            // A sheet of notes beside the IDs.
            Err(Unclear::NoColumn(cause)) if self.table.is_some() => {
                (self.is_skipping, self.report.rows, self.anonymous) = (true, self.report.rows + 1, self.anonymous + 1);
                self.reject(sample[0].line, format!("all of it is passed over: {cause}"));
                return Ok(());
            }
            Err(Unclear::NoColumn(cause) | Unclear::Ambiguous(cause)) => return Err(refuse(cause)),
        };
        self.report.is_one_word =
            matches!(&sample[..], [only] if !only.cells().any(|cell| cell.contains(|c: char| c.is_ascii_digit())));
        self.tag_reader.iter_mut().try_for_each(|reader| reader.begin(&layout))?;
        sample[self.layout.insert(layout).skipped..].iter().try_for_each(|row| self.row(row))
    }
}

impl<F: FnMut(UserKey, &[StoredTag]) -> Result<()>> Sink for Importer<'_, F> {
    fn begin(&mut self, name: Option<String>) {
        (self.table, self.layout, self.is_skipping) = (name, None, false);
    }

    #[inline]
    fn row(&mut self, row: &Row) -> Result<()> {
        let Some(layout) = &self.layout else {
            self.sample.extend((!self.is_skipping).then(|| row.clone()));
            return if self.sample.len() == SAMPLED_ROWS { self.settle_layout() } else { Ok(()) };
        };
        self.report.rows += 1;
        if self.report.rows > self.most_rows {
            return Err(refuse("it has too many rows"));
        }
        let cause = match device_id(row.cell(layout.id), layout.is_shaped) {
            Err(cause) => cause.into(),
            Ok(id) => match self
                .tag_reader
                .as_mut()
                .map(|reader| reader.read(&layout.header, row, &mut self.tags))
                .transpose()?
            {
                Some(Err(cause)) => cause,
                _ => {
                    let Forms { md5, sha256, .. } = Forms::of(id.as_str());
                    self.by_form[usize::from(md5) + 2 * usize::from(sha256)] += 1;
                    return (self.keep)(id.key(self.import.salt), &self.tags);
                }
            },
        };
        self.anonymous += u64::from([NO_ID, NO_ONE].contains(&cause.as_str()));
        self.reject(row.line, cause);
        Ok(())
    }

    fn end(&mut self) -> Result<()> {
        if self.sample.is_empty() { Ok(()) } else { self.settle_layout() }
    }
}
