//! A small table of any kind, read whole as lists of devices are read.

use calamine::DataRef;

use super::tables::{self, Input, Row, Sink};
use super::{Progress, refuse};
use crate::error::Result;

const MAX_ROWS: usize = 1_000_000;

/// Its rows that are not blank.
pub type Sheet = Vec<SheetRow>;

pub struct SheetRow {
    pub line: u64,
    /// Trimmed.
    pub cells: Vec<String>,
    /// Those that a workbook has as numbers. They have a decimal point and no separator.
    pub numbers: Vec<usize>,
}

struct Sheets(Vec<Sheet>);

impl Sink for Sheets {
    fn begin(&mut self, _: Option<String>) {
        self.0.push(Sheet::new());
    }

    fn row(&mut self, row: &Row) -> Result<()> {
        let sheet = self.0.last_mut().filter(|sheet| sheet.len() < MAX_ROWS);
        let sheet = sheet.ok_or_else(|| refuse(format!("it has over {MAX_ROWS} rows; split it")))?;
        let cells = (0..row.cells().count()).map(|at| row.cell(at).map(String::from)).collect::<Option<_>>();
        let cells = cells.ok_or_else(|| refuse(format!("line {} is not UTF-8; save the file as UTF-8", row.line)))?;
        sheet.push(SheetRow { line: row.line, cells, numbers: row.numbers.clone() });
        Ok(())
    }

    fn cell_text<'c>(&self, value: &'c DataRef<'_>) -> std::borrow::Cow<'c, str> {
        match value {
            DataRef::Error(error) => error.to_string().into(),
            DataRef::DateTime(time)
                if let (.., hour, minute, _, _) = time.to_ymd_hms_milli()
                    && hour + minute > 0 =>
            {
                format!("{} {hour:02}:{minute:02}", tables::cell_text(value)).into()
            }
            _ => tables::cell_text(value),
        }
    }

    fn end(&mut self) -> Result<()> {
        Ok(())
    }
}

pub fn read_sheets(input: Input) -> Result<Vec<Sheet>> {
    let mut sheets = Sheets(Vec::new());
    tables::read(input, &Progress::default(), &mut sheets).map(|()| sheets.0)
}
