//! Opens users' text files: UTF-8, or whatever a byte-order mark says.

use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

/// Bytes that are not UTF-8 pass through, so that reading them as text fails and nothing is silently replaced.
pub fn decoded(source: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source)
}

/// Reads at most `max_bytes` and one more, so that the caller can tell a text that is too long.
pub fn read(source: impl Read, max_bytes: usize) -> io::Result<String> {
    let mut bytes = Vec::new();
    decoded(source).take(max_bytes as u64 + 1).read_to_end(&mut bytes)?;
    String::from_utf8(bytes).map_err(|error| {
        let line = 1 + error.as_bytes()[..error.utf8_error().valid_up_to()].iter().filter(|&&b| b == b'\n').count();
        io::Error::new(io::ErrorKind::InvalidData, format!("line {line} is not UTF-8; save the file as UTF-8"))
    })
}
