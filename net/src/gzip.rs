//! Bodies in gzip, which are known by their first bytes, whatever their headers say.

use std::io::{Read, Write};
use std::ops::Deref;

use flate2::Compression;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;

#[derive(Debug, thiserror::Error)]
pub enum Unpacking {
    #[error("it is over {0} bytes unpacked")]
    TooLarge(usize),
    #[error("its gzip cannot be read: {0}")]
    Damaged(#[from] std::io::Error),
}

/// Any other body is returned as it is.
#[inline]
pub fn unpacked<B: Deref<Target = [u8]> + From<Vec<u8>>>(body: B, max_bytes: usize) -> Result<B, Unpacking> {
    if body.starts_with(&[0x1f, 0x8b]) { unpack(&body, max_bytes).map(B::from) } else { Ok(body) }
}

fn unpack(body: &[u8], max_bytes: usize) -> Result<Vec<u8>, Unpacking> {
    let mut bytes = Vec::new();
    MultiGzDecoder::new(body).take(max_bytes as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > max_bytes { Err(Unpacking::TooLarge(max_bytes)) } else { Ok(bytes) }
}

pub fn packed(body: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::with_capacity(body.len()), Compression::fast());
    encoder.write_all(body).and_then(|()| encoder.finish()).expect("memory takes every write")
}
