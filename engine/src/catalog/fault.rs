//! What is wrong with a catalog, and where.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A byte position in a catalog's text.
pub(super) type Offset = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    pub severity: Severity,
    /// Zero if it is about an edit, and no text.
    pub line: usize,
    pub column: usize,
    /// The cause and the remedy.
    pub message: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = match self.severity {
            Severity::Error => "error",
            Severity::Warning => "warning",
        };
        if self.line > 0 {
            write!(f, "{}:{}:", self.line, self.column)?;
        }
        write!(f, " {severity}: {}", self.message)
    }
}

#[derive(Default)]
pub(super) struct Faults {
    found: Vec<(Offset, Severity, String)>,
    errors: usize,
}

impl Faults {
    pub(super) fn error(&mut self, at: Offset, message: String) {
        self.errors += 1;
        self.found.push((at, Severity::Error, message));
    }

    pub(super) fn warning(&mut self, at: Offset, message: String) {
        self.found.push((at, Severity::Warning, message));
    }

    pub(super) fn errors(&self) -> usize {
        self.errors
    }

    pub(super) fn len(&self) -> usize {
        self.found.len()
    }

    /// Says whose the faults after the first `known` are.
    pub(super) fn attribute(&mut self, known: usize, kind: &str, id: &str) {
        for (_, _, message) in &mut self.found[known..] {
            *message = format!("{kind} `{id}`: {message}");
        }
    }

    /// In the order of the text, with lines and columns worked out in one pass over it.
    pub(super) fn locate(mut self, text: &str) -> Vec<Fault> {
        self.found.sort_by_key(|&(at, ..)| at);
        let mut characters = text.char_indices().peekable();
        let (mut line, mut column) = (1, 1);
        let locate = |(at, severity, message): (Offset, Severity, String)| {
            while let Some((offset, character)) = characters.next_if(|&(offset, _)| offset < at as usize) {
                let ends_line = character == '\n' || character == '\r' && !text[offset..].starts_with("\r\n");
                (line, column) = if ends_line { (line + 1, 1) } else { (line, column + 1) };
            }
            Fault { severity, line, column, message: printable(message) }
        };
        self.found.into_iter().map(locate).collect()
    }
}

/// Messages quote the catalog, whose text must not steer a terminal or forge further lines.
fn printable(message: String) -> String {
    if !message.contains(char::is_control) {
        return message;
    }
    message.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}
