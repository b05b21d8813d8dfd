//! A small table of any kind, read whole as lists of devices are read.

use super::tables::{self, Input, Row, Sink};
use super::{Progress, refuse};
use crate::error::Result;

const MAX_ROWS: usize = 1_000_000;

/// Each row that is not blank, with its line.
pub type Sheet = Vec<(u64, Vec<String>)>;

struct Sheets(Vec<Sheet>);

impl Sink for Sheets {
    fn begin(&mut self, _: Option<String>) {
        self.0.push(Sheet::new());
    }

    fn row(&mut self, row: &Row) -> Result<()> {
        let sheet = self.0.last_mut().filter(|sheet| sheet.len() < MAX_ROWS);
        let sheet = sheet.ok_or_else(|| refuse(format!("it has over {MAX_ROWS} rows; split it")))?;
        let cells = (0..row.cells().count()).map(|at| row.cell(at).map(String::from)).collect::<Option<_>>();
        sheet.push((
            row.line,
            cells.ok_or_else(|| refuse(format!("line {} is not UTF-8; save the file as UTF-8", row.line)))?,
        ));
        Ok(())
    }

    fn end(&mut self) -> Result<()> {
        Ok(())
    }
}

pub fn read_sheets(input: Input) -> Result<Vec<Sheet>> {
    let mut sheets = Sheets(Vec::new());
    tables::read(input, &Progress::default(), &mut sheets).map(|()| sheets.0)
}
