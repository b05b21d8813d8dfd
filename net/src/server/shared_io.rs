//! Lends a socket to hyper while its owner can still look at it between polls.

use std::cell::RefCell;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::rt::{Read, ReadBufCursor, Write};

/// With bytes that were read from it before, and come first.
pub(super) struct SharedIo<'a, T>(pub &'a RefCell<T>, pub Bytes);

impl<T: Read + Unpin> Read for SharedIo<'_, T> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, mut into: ReadBufCursor<'_>) -> Poll<io::Result<()>> {
        if !self.1.is_empty() {
            let count = self.1.len().min(into.remaining());
            into.put_slice(&self.1.split_to(count));
            return Poll::Ready(Ok(()));
        }
        Pin::new(self.0.borrow_mut()).as_mut().poll_read(cx, into)
    }
}

impl<T: Write + Unpin> Write for SharedIo<'_, T> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(self.0.borrow_mut()).as_mut().poll_write_vectored(cx, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.0.borrow().is_write_vectored()
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(self.0.borrow_mut()).as_mut().poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(self.0.borrow_mut()).as_mut().poll_shutdown(cx)
    }
}
