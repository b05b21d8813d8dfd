//! The compiled catalog on disk: a header, then the snapshot's bytes, which are mapped and read in place.

use std::fs::File;

use adshard_engine::snapshot::{ALIGNMENT, Compiled, FORMAT_VERSION, Snapshot};
use bytes::BufMut;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::error::{About, Result, StorageError};
use crate::folder::DataFolder;
use crate::format::FileFormat;
use crate::mapping;

const NAME: &str = "snapshot.bin";
const FORMAT: FileFormat = FileFormat { magic: b"adshard-snap", version: FORMAT_VERSION };
/// The magic, the format version and the checksum, padded so that what follows is aligned.
const HEADER_BYTES: usize = ALIGNMENT;

/// The checksum is seeded with the digest of the catalog, so a snapshot of any other catalog fails it too.
fn header(payload: &[u8], catalog_digest: u64) -> Vec<u8> {
    let mut header = FORMAT.header();
    header.put_u128_le(xxh3_128_with_seed(payload, catalog_digest));
    header.resize(HEADER_BYTES, 0);
    header
}

/// Replaces the file. Mappings of the old one stay valid.
pub fn write(folder: &DataFolder, compiled: &Compiled, catalog_digest: u64) -> Result<()> {
    folder.write(NAME, &[&header(compiled.as_ref(), catalog_digest), compiled.as_ref()])
}

/// Maps the file, if it is whole and was compiled from this catalog.
pub fn open(folder: &DataFolder, catalog_digest: u64) -> Result<Snapshot> {
    let path = folder.join(NAME);
    let mut payload = File::open(&path).and_then(|file| mapping::map(&file)).about(&path)?;
    let stored = payload.split_to(HEADER_BYTES.min(payload.len()));
    FORMAT.check(&path, &stored)?;
    // This also reads every page in, so that no request has to.
    if stored != header(&payload, catalog_digest) {
        return Err(StorageError::damaged(&path, "its checksum does not match the catalog's"));
    }
    Snapshot::new(payload).map_err(|error| StorageError::damaged(&path, error))
}

/// In memory of this thread's node, in huge pages if the kernel has them.
pub fn copy(bytes: &[u8]) -> std::io::Result<bytes::Bytes> {
    let mut map = memmap2::MmapMut::map_anon(bytes.len())?;
    let _is_only_a_hint = map.advise(memmap2::Advice::HugePage);
    map.copy_from_slice(bytes);
    Ok(bytes::Bytes::from_owner(map))
}

#[cfg(test)]
mod tests {
    use adshard_engine::catalog::{Format, check};
    use adshard_engine::snapshot::compile;
    use adshard_engine::time::Second;

    use super::*;

    const CATALOG: &str = "
        slots: [{id: top}]
        campaigns: [{id: a, advertiser: x, slots: top, price: {cpm: 1}, creatives: {id: b, landing_url: 'http://a.example'}}]";

    #[test]
    fn a_damaged_file_is_refused_wherever_the_damage_is() {
        let directory = tempfile::tempdir().unwrap();
        let folder = DataFolder::at(directory.path());
        write(&folder, &check(CATALOG, Format::Yaml, Second(0), compile).value.unwrap(), 7).unwrap();
        assert_eq!(open(&folder, 7).unwrap().root().campaigns[0].id, "a");
        assert!(open(&folder, 8).is_err(), "it belongs to another catalog");

        let whole = std::fs::read(folder.join(NAME)).unwrap();
        for at in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[at] ^= 1;
            for damaged in [&flipped, &whole[..at]] {
                std::fs::write(folder.join(NAME), damaged).unwrap();
                assert!(open(&folder, 7).is_err(), "byte {at}");
            }
        }
    }

    #[test]
    fn a_right_checksum_over_wrong_contents_is_refused() {
        let directory = tempfile::tempdir().unwrap();
        let folder = DataFolder::at(directory.path());
        let payload = [0xab; 4096];
        folder.write(NAME, &[&header(&payload, 7), &payload]).unwrap();
        assert!(open(&folder, 7).is_err_and(|error| error.to_string().contains("not laid out as a snapshot")));
    }
}
