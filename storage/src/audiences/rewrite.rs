//! Replaces dictionaries by others: merges lists so that a request has few to look in, erases users, and links IDs.

use std::io;

use adshard_engine::device::{User, UserKey};
use adshard_engine::dictionary::{merge, numbers, write_number};
use adshard_engine::identity::{Graph, LinkReport};
use adshard_engine::time::Second;

use super::{Audiences, DictionaryFile, FileRecord, Kind};
use crate::error::Result;

/// A file joins a merge if it is at most this many times as large as the smaller ones together. So there are few
/// files, and a small list that is often refreshed does not have a large one written again.
const SIZE_RATIO: usize = 4;
const SMALL_BYTES: usize = 4 << 20;
/// While lists are loading, merging waits for this many files. Otherwise each would be written many times over.
const MIN_FILES_WHILE_LOADING: usize = 16;
/// Versions that are no longer in force are removed from a file once it is this old, or once they are a quarter of it.
const MAX_STALE_MICROSECONDS: u64 = 24 * 3600 * 1_000_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Load {
    Loading,
    Quiet,
}

type Input = (FileRecord, DictionaryFile);

impl Audiences {
    fn files(&self) -> Vec<Input> {
        let contents = self.contents();
        contents.manifest.files.iter().map(|record| (record.clone(), contents.files[&record.number].clone())).collect()
    }

    /// Does one merge if one is due, and returns whether it did.
    pub fn merge_if_due(&self, load: Load) -> Result<bool> {
        let _turn = self.rewriting.lock();
        let (mut files, live, now) = (self.files(), self.contents().manifest.live_versions(), self.next_version().0);
        files.retain(|(record, _)| record.kind == Some(Kind::List));
        files.sort_by_key(|(_, file)| file.dictionary.size());
        let sizes = Vec::from_iter(files.iter().map(|(_, file)| file.dictionary.size()));
        let least = if load == Load::Loading { MIN_FILES_WHILE_LOADING } else { 2 };
        let ratio = if load == Load::Loading { 0 } else { SIZE_RATIO };
        // While loading, only files of about the smallest size that there are enough of.
        let joins = |first: usize, at: usize| {
            sizes[at]
                <= (sizes[first..at].iter().sum::<usize>() * ratio).max(sizes[first] * SIZE_RATIO).max(SMALL_BYTES)
        };
        let run = |first: usize| first..(first..sizes.len()).find(|&at| !joins(first, at)).unwrap_or(sizes.len());
        let is_stale = |at: &usize| {
            let FileRecord { number, columns, .. } = &files[*at].0;
            let dead: u64 =
                columns.iter().filter(|column| live.binary_search(&column.0).is_err()).map(|column| column.1).sum();
            dead > 0
                && (dead * 4 >= columns.iter().map(|column| column.1).sum() || number + MAX_STALE_MICROSECONDS < now)
        };
        let due = (0..sizes.len())
            .map(run)
            .find(|run| run.len() >= least)
            .or_else(|| (0..sizes.len()).find(is_stale).map(|at| at..at + 1));
        due.map(|run| self.rewrite(&files[run], &[])).transpose().map(|done| done.is_some())
    }

    /// Removes these keys from every list and profile, and from the links.
    pub fn erase(&self, keys: &[UserKey]) -> Result<()> {
        let turn = self.rewriting.lock();
        let mut files = self.files();
        files.retain(|(_, file)| keys.iter().any(|key| file.dictionary.get(key).is_some()));
        let is_linked = files.extract_if(.., |(record, _)| record.kind.is_none()).count() > 0;
        files.chunks(1).try_for_each(|file| self.rewrite(file, keys))?;
        drop(turn);
        if is_linked { self.link(|user, _| !keys.contains(&user.key), |_| Ok(())).map(drop) } else { Ok(()) }
    }

    /// Links anew: the IDs that `add` joins, and those of the old links that `keeps` accepts.
    pub fn link(
        &self,
        keeps: impl Fn(User, Second) -> bool,
        add: impl FnOnce(&mut Graph) -> Result<()>,
    ) -> Result<LinkReport> {
        let (_turn, mut graph, mut report) = (self.rewriting.lock(), Graph::default(), LinkReport::default());
        add(&mut graph)?;
        self.library().links.iter().for_each(|links| graph.inherit(links, &keeps));
        let file = self.write(graph.ids(), |writer| {
            graph.cluster(|key, payload| writer.push(key, payload)).map(|done| report = done)
        })?;
        let mut added = Some((FileRecord { number: file.number, kind: None, columns: Vec::new() }, file));
        // No links then cost a request nothing.
        added.take_if(|_| report.clusters == 0).into_iter().for_each(|(_, file)| self.discard(file));
        self.change(added, |manifest| manifest.files.retain(|file| file.kind.is_some())).map(|()| report)
    }

    /// Several inputs must all be lists.
    fn rewrite(&self, inputs: &[Input], without: &[UserKey]) -> Result<()> {
        let (live, mut columns) = (self.contents().manifest.live_versions(), Vec::new());
        let mut renumber = |column: &(_, u64)| {
            live.binary_search(&column.0).ok().map(|_| (columns.push(*column), columns.len() as u32 - 1).1)
        };
        let renumbered =
            Vec::from_iter(inputs.iter().map(|(record, _)| Vec::from_iter(record.columns.iter().map(&mut renumber))));
        let (kind, most) = (
            inputs[0].0.kind,
            inputs.iter().map(|(_, file)| file.count()).sum::<u64>().min(columns.iter().map(|column| column.1).sum()),
        );
        let file = DictionaryFile::write(&self.folder, self.next_version().0, most, &inputs[0].1.tags, |writer| {
            let mut payload = Vec::new();
            merge(inputs.iter().map(|(_, file)| file.dictionary.iter()), |key, found| -> io::Result<()> {
                payload.clear();
                for &(input, old) in found.iter().filter(|_| !without.contains(&key)) {
                    match kind {
                        Some(Kind::List) => numbers(old)
                            .filter_map(|column| *renumbered[input].get(column as usize)?)
                            .for_each(|column| write_number(column, &mut payload)),
                        _ => payload.extend_from_slice(old),
                    }
                }
                writer.push(key, &payload)
            })
        })?;
        self.change(Some((FileRecord { number: file.number, kind, columns }, file)), |manifest| {
            manifest.files.retain(|file| inputs.iter().all(|input| input.0.number != file.number))
        })
    }
}
