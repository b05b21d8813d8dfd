//! Takes a list as it is uploaded. Unless it is a zip or has no length, it is read as it arrives, and never stored.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use adshard_storage::audiences::import::Input;
use axum::Json;
use axum::body::{Body, HttpBody};
use axum::extract::State;
use bytes::{Buf, Bytes};
use futures_util::StreamExt;
use tokio::sync::mpsc::{self, Receiver};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::audiences::{served, target};
use super::{Params, Refusal};
use crate::audiences::status::Status;
use crate::control::api::UploadQuery;
use crate::control::{Control, Mistake};
use crate::spare_time;

const SILENCE: Duration = Duration::from_mins(1);
const CHUNKS_AHEAD: usize = 8;

/// The body, for a thread that may block. An empty chunk is its end.
struct Chunks(Bytes, Option<Receiver<Bytes>>);

impl Chunks {
    fn next(&mut self) -> io::Result<Bytes> {
        let Some(rest) = self.1.as_mut().filter(|_| self.0.is_empty()) else { return Ok(std::mem::take(&mut self.0)) };
        let chunk = rest.blocking_recv().ok_or_else(|| io::Error::other("the upload broke off"))?;
        self.1.take_if(|_| chunk.is_empty());
        Ok(chunk)
    }
}

impl Read for Chunks {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.0 = self.next()?;
        (&mut self.0).reader().read(into)
    }
}

pub(super) async fn receive(
    State(control): State<Arc<Control>>,
    Params(query): Params<UploadQuery>,
    body: Body,
) -> Result<Json<Status>, Refusal> {
    let (id, kind) = target(&control, &query.id, query.kind)?;
    let (change, size, (sender, mut rest)) =
        (control.keeper.begin(&id, kind), body.size_hint().exact(), mpsc::channel(CHUNKS_AHEAD));
    change.progress().begin(size);
    // It reads to the end even if the file is refused, or the client would hear a broken pipe and not why.
    let pump = tokio::spawn(async move {
        let mut chunks = body.into_data_stream();
        while let Some(chunk) = timeout(SILENCE, chunks.next()).await.ok()?.transpose().ok()? {
            let _is_refused = if chunk.is_empty() { Ok(()) } else { sender.send(chunk).await };
        }
        sender.send(Bytes::new()).await.ok()
    });
    let outcome = async move {
        let first = rest.recv().await.ok_or_else(|| Mistake::new("the upload broke off"))?;
        let (is_plain, rest) = (first.len() >= 4 && !Input::is_zip(&first), Some(rest).filter(|_| !first.is_empty()));
        let (mut chunks, receiving) = (Chunks(first, rest), change.clone());
        let input = if let Some(size) = size.filter(|_| is_plain) {
            Input::Stream(Box::new(chunks), size)
        } else {
            let mut scratch = control.keeper.store.scratch()?;
            let store = move || {
                while let chunk @ [_, ..] = &chunks.next()?[..] {
                    receiving.receive(chunk, &mut scratch)?;
                }
                io::Result::Ok(Input::File(scratch.file))
            };
            spare_time::apart(store).await?.map_err(Mistake::new)?
        };
        let column = query.column.or_else(|| control.keeper.declared().lists.get(&id)?.column.clone());
        let (file, report) = change.import(input, column).await?;
        tracing::info!("`{id}` is uploaded: {report}");
        spawn_blocking(move || change.replace(Some(file), report)).await??;
        served(&control, &id).await
    };
    tokio::join!(outcome, pump).0
}
