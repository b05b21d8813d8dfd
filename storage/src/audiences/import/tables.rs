//! Opens a file as people hand them over, and gives its rows: text or CSV, perhaps in gzip, zstd or zip, or XLSX.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use calamine::{DataRef, Reader, Sheet, SheetType, SheetVisible, Xlsx};
use csv_core::ReadRecordResult;

use super::ids::looks_like_id;
use super::{Progress, refuse};
use crate::error::{Result, StorageError};
use crate::text;

const BUFFER_BYTES: usize = 256 * 1024;
const MAX_ROW_BYTES: usize = 64 * 1024;
const MAX_CELLS: usize = 4096;
const MAX_TEXT_BYTES: u64 = 256 << 30;
/// A spreadsheet's strings are all read into memory.
const MAX_WORKBOOK_BYTES: u128 = 1 << 30;
const SAMPLED_LINES: usize = 200;
const SEPARATORS: [u8; 4] = *b",;\t|";

#[derive(Clone, Default)]
pub(super) struct Row {
    pub line: u64,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// The cells that a workbook has as numbers.
    pub numbers: Vec<usize>,
}

impl Row {
    /// Trimmed. `None` if it is not UTF-8.
    #[inline]
    pub(super) fn cell(&self, at: usize) -> Option<&str> {
        let Some(&end) = self.ends.get(at) else { return Some("") };
        let start = at.checked_sub(1).map_or(0, |before| self.ends[before]);
        let cell = self.bytes[start..end].trim_ascii();
        if cell.is_ascii() {
            str::from_utf8(cell).ok()
        } else {
            str::from_utf8(cell).ok().map(|text| text.trim_start_matches('\u{feff}').trim())
        }
    }

    pub(super) fn cells(&self) -> impl Iterator<Item = &str> {
        (0..self.ends.len()).map(|at| self.cell(at).unwrap_or("\u{fffd}"))
    }

    fn is_blank(&self) -> bool {
        self.bytes.iter().all(u8::is_ascii_whitespace)
    }

    fn clear(&mut self, line: u64) {
        self.line = line;
        self.bytes.clear();
        self.ends.clear();
        self.numbers.clear();
    }

    fn push(&mut self, cell: &[u8]) {
        self.bytes.extend_from_slice(cell);
        self.ends.push(self.bytes.len());
    }
}

/// Takes one table after another. No row is blank.
pub(super) trait Sink {
    /// With its name in an archive or workbook that has several.
    fn begin(&mut self, name: Option<String>);
    fn row(&mut self, row: &Row) -> Result<()>;
    fn end(&mut self) -> Result<()>;

    fn cell_text<'c>(&self, value: &'c DataRef<'_>) -> std::borrow::Cow<'c, str> {
        cell_text(value)
    }
}

fn unreadable(error: impl std::fmt::Display) -> StorageError {
    refuse(format!("it cannot be read: {error}"))
}

struct Watched<'p, R>(R, &'p Progress);

impl<R: Read> Read for Watched<'_, R> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.0.read(bytes).and_then(|count| self.1.advance(count).map(|()| count))
    }
}

impl<R: Seek> Seek for Watched<'_, R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }
}

pub enum Input {
    File(File),
    /// With its size. It must not be a zip or a workbook, which are read from their ends.
    Stream(Box<dyn Read + Send>, u64),
}

impl Input {
    pub fn size(&self) -> io::Result<u64> {
        match self {
            Input::File(file) => file.metadata().map(|metadata| metadata.len()),
            Input::Stream(_, size) => Ok(*size),
        }
    }

    pub fn is_zip(start: &[u8]) -> bool {
        start.starts_with(b"PK\x03\x04")
    }
}

pub(super) fn read(input: Input, progress: &Progress, sink: &mut impl Sink) -> Result<()> {
    progress.begin(input.size().ok());
    let mut file = match input {
        Input::Stream(stream, _) => {
            return read_text(BufReader::with_capacity(BUFFER_BYTES, Watched(stream, progress)), None, sink);
        }
        Input::File(file) => BufReader::with_capacity(BUFFER_BYTES, Watched(file, progress)),
    };
    if !Input::is_zip(file.rewind().and_then(|()| file.fill_buf()).map_err(unreadable)?) {
        return read_text(file, None, sink);
    }
    let mut archive = zip::ZipArchive::new(file).map_err(unreadable)?;
    if archive.index_for_name("xl/workbook.xml").is_some() {
        return match archive.decompressed_size() {
            Some(size) if size > MAX_WORKBOOK_BYTES => {
                Err(refuse("the workbook is over 1 GiB unpacked; save it as CSV"))
            }
            _ => read_workbook(archive.into_inner(), sink),
        };
    }
    let is_hidden = |name: &str| {
        name.ends_with('/')
            || name.split('/').any(|part| {
                part.starts_with('.') && part != "."
                    || part == "__MACOSX"
                    || part.to_ascii_lowercase().starts_with("readme")
            })
    };
    let names = archive
        .file_names()
        .map(|name| name.map(String::from))
        .collect::<std::result::Result<Vec<_>, _>>()
        .map_err(unreadable)?;
    let names = Vec::from_iter(names.into_iter().enumerate().filter(|(_, name)| !is_hidden(name)));
    for (at, name) in &names {
        let entry = BufReader::with_capacity(BUFFER_BYTES, archive.by_index(*at).map_err(unreadable)?);
        read_text(entry, (names.len() > 1).then(|| name.clone()), sink)?;
    }
    Ok(())
}

fn read_workbook(file: impl Read + Seek, sink: &mut impl Sink) -> Result<()> {
    let (mut workbook, mut row) = (Xlsx::new(file).map_err(unreadable)?, Row::default());
    let is_shown = |sheet: &&Sheet| sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible;
    let names = Vec::from_iter(workbook.sheets_metadata().iter().filter(is_shown).map(|sheet| sheet.name.clone()));
    for name in &names {
        sink.begin((names.len() > 1).then(|| name.clone()));
        let mut cells = workbook.worksheet_cells_reader(name).map_err(unreadable)?;
        loop {
            let cell = cells.next_cell().map_err(unreadable)?;
            let (line, column) = cell
                .as_ref()
                .map_or((0, 0), |cell| (u64::from(cell.get_position().0) + 1, cell.get_position().1 as usize));
            if line != row.line {
                (!row.is_blank()).then(|| sink.row(&row)).transpose()?;
                row.clear(line);
            }
            let Some(cell) = cell else { break };
            (row.ends.len()..column.min(MAX_CELLS)).for_each(|_| row.push(&[]));
            row.numbers
                .extend(matches!(cell.get_value(), DataRef::Float(_) | DataRef::Int(_)).then_some(row.ends.len()));
            row.push(sink.cell_text(cell.get_value()).as_bytes());
        }
        sink.end()?;
    }
    Ok(())
}

pub(super) fn cell_text<'c>(value: &'c DataRef<'_>) -> std::borrow::Cow<'c, str> {
    match *value {
        DataRef::SharedString(text) => text.into(),
        DataRef::String(ref text) | DataRef::DateTimeIso(ref text) => text.into(),
        // A spreadsheet keeps 15 digits, so a longer number has lost some. Written so, it is rejected as an ID.
        DataRef::Float(number) if number >= 1e15 => format!("{number:E}").replace('E', "E+").into(),
        DataRef::Float(number) => number.to_string().into(),
        DataRef::Int(number) => number.to_string().into(),
        DataRef::Bool(flag) => flag.to_string().into(),
        DataRef::DateTime(ref time) => {
            let (year, month, day, ..) = time.to_ymd_hms_milli();
            format!("{year:04}-{month:02}-{day:02}").into()
        }
        _ => "".into(),
    }
}

fn read_text(mut input: impl BufRead, name: Option<String>, sink: &mut impl Sink) -> Result<()> {
    let unpacked: Box<dyn Read + '_> = match input.fill_buf().map_err(unreadable)? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(zstd::Decoder::with_buffer(input).map_err(unreadable)?)
        }
        [b'P', b'K', 3, 4, ..] => return Err(refuse("it has a workbook or an archive inside an archive; unpack it")),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            return Err(refuse("it is an old or encrypted Excel file; save it as XLSX or CSV"));
        }
        _ => Box::new(input),
    };
    let (mut text, mut start) = (text::decoded(unpacked).take(MAX_TEXT_BYTES), Vec::new());
    (&mut text).take(MAX_ROW_BYTES as u64).read_to_end(&mut start).map_err(unreadable)?;
    if start.get(257..262) == Some(b"ustar") {
        return Err(refuse("it is a tar archive; unpack it"));
    }
    sink.begin(name);
    read_rows(BufReader::with_capacity(BUFFER_BYTES, start.chain(&mut text)), separator(&start), sink)?;
    if text.limit() == 0 {
        Err(refuse(format!("it is over {} GiB unpacked; split it", MAX_TEXT_BYTES >> 30)))
    } else {
        sink.end()
    }
}

/// The one that most lines have equally many of. A comma may be a decimal one. `None` if there is one column.
fn separator(start: &[u8]) -> Option<u8> {
    let lines = start.split(|byte| b"\r\n".contains(byte)).filter(|line| !line.trim_ascii().is_empty());
    let lines = Vec::from_iter(lines.take(SAMPLED_LINES));
    let regularity = |separator: u8| {
        let count = |line: &&[u8]| {
            line.split(|&byte| byte == b'"').step_by(2).flatten().filter(|&&byte| byte == separator).count()
        };
        let mut counts = Vec::from_iter(lines.iter().map(count).filter(|&count| count > 0));
        counts.sort_unstable();
        counts
            .chunk_by(|a, b| a == b)
            .map(|same| (same.len(), b";\t".contains(&separator), same[0]))
            .max()
            .filter(|_| counts.len() * 2 >= lines.len())
    };
    SEPARATORS
        .into_iter()
        .rev()
        .filter_map(|separator| Some((regularity(separator)?, separator)))
        .max_by_key(|&(regularity, _)| regularity)
        .map(|found| found.1)
}

/// Nearly every line is whole in the buffer and has no quote, and is split here. csv-core reads the others.
fn read_rows(mut input: impl BufRead, separator: Option<u8>, sink: &mut impl Sink) -> Result<()> {
    let mut parser = csv_core::ReaderBuilder::new().delimiter(separator.unwrap_or(0)).build();
    let (mut row, mut line, mut last) = (Row::default(), 1, 0);
    loop {
        let buffer = input.fill_buf().map_err(unreadable)?;
        let (mut used, is_done) = (0, buffer.is_empty());
        for end in memchr::memchr3_iter(b'\n', b'\r', b'"', buffer).take_while(|&end| buffer[end] != b'"') {
            row.clear(line);
            match separator {
                Some(separator) => buffer[used..end].split(|&byte| byte == separator).for_each(|cell| row.push(cell)),
                None => row.push(&buffer[used..end]),
            }
            line += u64::from(end > used || (last, buffer[end]) != (b'\r', b'\n'));
            (used, last) = (end + 1, buffer[end]);
            if !row.is_blank() {
                sink.row(&row)?;
            }
        }
        input.consume(used);
        if is_done {
            return Ok(());
        }
        if used == 0 {
            row.clear(line);
            last = read_record(&mut input, &mut parser, &mut row)?;
            if row.cells().any(|cell| has_rows(cell, separator)) {
                return Err(refuse(format!(
                    "line {line} opens a quote that takes in the rows after it; close it or remove it"
                )));
            }
            line += 1 + row.bytes.iter().filter(|&&byte| byte == b'\n').count() as u64;
            (!row.is_blank()).then(|| sink.row(&row)).transpose()?;
        }
    }
}

/// Whether the further lines of a quoted cell are rows of the table.
fn has_rows(cell: &str, separator: Option<u8>) -> bool {
    let (lines, parts) = (cell.lines().skip(1), |c: char| Some(c) == separator.map(char::from));
    lines.clone().flat_map(|line| line.split(parts)).any(|part| looks_like_id(part.trim()))
        || lines.clone().count() > 1 && lines.into_iter().all(|line| separator.is_none() || line.contains(parts))
}

/// Returns the byte that ended it.
fn read_record(input: &mut impl BufRead, parser: &mut csv_core::Reader, row: &mut Row) -> Result<u8> {
    let (mut written, mut cells) = (0, 0);
    loop {
        row.bytes.resize(row.bytes.len().max(written * 2 + 128), 0);
        row.ends.resize(row.ends.len().max(cells * 2 + 4), 0);
        let buffer = input.fill_buf().map_err(unreadable)?;
        let (outcome, read, bytes, ends) =
            parser.read_record(buffer, &mut row.bytes[written..], &mut row.ends[cells..]);
        let last = buffer[..read].last().copied().unwrap_or(0);
        input.consume(read);
        (written, cells) = (written + bytes, cells + ends);
        if written > MAX_ROW_BYTES || cells > MAX_CELLS {
            return Err(refuse(format!(
                "line {} is too long, or opens a quote that is never closed; write one ID on each line",
                row.line
            )));
        }
        if matches!(outcome, ReadRecordResult::Record | ReadRecordResult::End) {
            row.bytes.truncate(written);
            row.ends.truncate(cells);
            return Ok(last);
        }
    }
}
