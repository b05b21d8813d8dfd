//! The limit on open files.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

const PREPARED_FILES: usize = 1 << 18;

/// Raises the limit on open files as far as it goes, and returns it.
pub fn raise_open_files() -> usize {
    let maximum = getrlimit(Resource::Nofile).maximum;
    // If this is refused the old limit stands.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    let limit = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |files| files as usize);
    // Growing the table of descriptors later would stop a thread for milliseconds, each time that it doubles.
    let _grown = rustix::io::fcntl_dupfd_cloexec(std::io::stderr(), limit.min(PREPARED_FILES) as i32 - 1);
    limit
}
