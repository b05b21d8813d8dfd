//! Maps files that are read in place.

use std::fs::File;
use std::io;

use bytes::Bytes;
use memmap2::{Advice, Mmap};

/// The file must be one of the data folder's that are only ever replaced.
pub(crate) fn map(file: &File) -> io::Result<Bytes> {
    #[expect(unsafe_code)]
    // SAFETY: the file is in a folder that this process has locked, and is never written to once it is whole.
    let map = unsafe { Mmap::map(file) }?;
    // Only a hint: not every file system has huge pages.
    let _ = map.advise(Advice::HugePage);
    Ok(Bytes::from_owner(map))
}
