//! TCP on the loop, in the polled form that hyper wants.
//!
//! monoio-compat does the same with an allocation for each read and write, and 16 KiB for each connection.

use std::cell::Cell;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use hyper::rt::{Read, ReadBufCursor, Write};
use monoio::io::{AsyncReadRent, AsyncWriteRent, AsyncWriteRentExt, CancelHandle, Canceller, Splitable};
use monoio::net::tcp::{TcpOwnedReadHalf, TcpOwnedWriteHalf};
use monoio::net::{TcpListener, TcpStream};

const READ_BYTES: usize = 4096;
const MAX_WRITE_BYTES: usize = 32 * 1024;
/// Under epoll a read that has data never waits, so a client that always has more could keep the loop to itself.
const MAX_READS_WITHOUT_WAITING: u32 = 16;

pub(crate) struct Acceptor {
    listener: TcpListener,
    handle: CancelHandle,
    canceller: Cell<Option<Canceller>>,
}

impl Acceptor {
    pub(crate) fn new(listener: std::net::TcpListener) -> io::Result<Acceptor> {
        listener.set_nonblocking(monoio::utils::is_legacy())?;
        let canceller = Canceller::new();
        Ok(Acceptor {
            handle: canceller.handle(),
            canceller: Some(canceller).into(),
            listener: TcpListener::from_std(listener)?,
        })
    }

    /// How many `accept`s should wait together. On a ring each takes one connection in a turn of the loop, however long
    /// that is. Under epoll one takes all, and only one may wait.
    pub(crate) fn at_once() -> usize {
        if monoio::utils::is_legacy() { 1 } else { 128 }
    }

    /// Never drop this future: monoio would leak the connection. Use [`Acceptor::stop`].
    pub(crate) async fn accept(&self) -> io::Result<Socket> {
        Ok(Socket(self.listener.cancelable_accept(self.handle.clone()).await?.0, Counted::new()))
    }

    /// Makes every `accept` fail, also one that is waiting and has no connection yet. The port goes on listening.
    pub(crate) fn stop(&self) {
        drop(self.canceller.take().map(Canceller::cancel));
    }
}

pub(crate) struct Socket(TcpStream, Counted);

thread_local! {
    /// How many sockets this loop has open, and how many it may.
    static SOCKETS: (Cell<usize>, Cell<usize>) = const { (Cell::new(0), Cell::new(usize::MAX)) };
}

/// Keeps this loop's clients and calls together from using up the descriptors that the journal needs.
pub(crate) fn limit_sockets(most: usize) {
    SOCKETS.with(|(_, limit)| limit.set(most));
}

pub(crate) fn has_too_many_sockets() -> bool {
    SOCKETS.with(|(open, limit)| open.get() > limit.get())
}

struct Counted(());

impl Counted {
    fn new() -> Counted {
        SOCKETS.with(|(open, _)| open.update(|open| open + 1));
        Counted(())
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        SOCKETS.with(|(open, _)| open.update(|open| open - 1));
    }
}

impl Socket {
    pub(crate) async fn connect(address: SocketAddr) -> io::Result<Socket> {
        // The last eighth is left to clients.
        if SOCKETS.with(|(open, limit)| open.get() > limit.get() - limit.get() / 8) {
            return Err(io::Error::other("too many files are open; raise `ulimit -Hn`"));
        }
        let counted = Counted::new();
        let stream = TcpStream::connect_addr(address).await?;
        // Closing then frees its port at once. Calls to a server that hangs would otherwise use up all ports, and the
        // search for a free one stalls the loop.
        #[expect(unsafe_code)]
        // SAFETY: the stream owns the descriptor, and outlives the borrow.
        let descriptor = unsafe { BorrowedFd::borrow_raw(stream.as_raw_fd()) };
        socket2::SockRef::from(&descriptor).set_linger(Some(Duration::ZERO))?;
        Ok(Socket(stream, counted))
    }

    /// Ours, and the peer's.
    pub(crate) fn addresses(&self) -> io::Result<[SocketAddr; 2]> {
        Ok([self.0.local_addr()?, self.0.peer_addr()?])
    }

    /// `on_data` is called whenever bytes arrive.
    pub(crate) fn into_io<D: Fn() + Unpin>(self, on_data: D) -> io::Result<impl Read + Write + Unpin + use<D>> {
        self.0.set_nodelay(true)?;
        let (reading, writing) = self.0.into_split();
        let reader = Reader { half: reading, buffer: Vec::with_capacity(READ_BYTES), taken: 0, streak: 0 };
        let writer = Writer { half: writing, buffer: Vec::new() };
        Ok(Io {
            reading: Operation::new(reader, receive),
            writing: Operation::new(writer, send),
            on_data,
            _counted: self.1,
        })
    }
}

struct Reader {
    half: TcpOwnedReadHalf,
    buffer: Vec<u8>,
    taken: usize,
    /// Reads in a row that did not wait.
    streak: u32,
}

struct Writer {
    half: TcpOwnedWriteHalf,
    buffer: Vec<u8>,
}

async fn receive(mut reader: Reader) -> (Reader, io::Result<usize>) {
    if reader.streak > MAX_READS_WITHOUT_WAITING {
        super::sleep(Duration::from_millis(1)).await;
    }
    reader.buffer.clear();
    let (result, buffer) = reader.half.read(reader.buffer).await;
    (Reader { buffer, taken: 0, ..reader }, result)
}

async fn send(mut writer: Writer) -> (Writer, io::Result<usize>) {
    let (result, buffer) = writer.half.write_all(writer.buffer).await;
    (Writer { buffer, ..writer }, result)
}

/// One direction of a socket: either at rest, or owned by an operation that the kernel is working on.
struct Operation<S, F> {
    resting: Option<S>,
    running: Pin<Box<Option<F>>>,
    begin: fn(S) -> F,
}

impl<S, F: Future<Output = (S, io::Result<usize>)>> Operation<S, F> {
    fn new(state: S, begin: fn(S) -> F) -> Self {
        Operation { resting: Some(state), running: Box::pin(None), begin }
    }

    fn start(&mut self) {
        self.running.set(self.resting.take().map(self.begin));
    }

    /// Ready once no operation is running.
    fn poll_rest(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<&mut S>> {
        if let Some(running) = self.running.as_mut().as_pin_mut() {
            let (state, result) = ready!(running.poll(cx));
            self.running.set(None);
            self.resting = Some(state);
            result?;
        }
        Poll::Ready(Ok(self.resting.as_mut().expect("it rests unless it runs")))
    }
}

struct Io<R, W, D> {
    reading: Operation<Reader, R>,
    writing: Operation<Writer, W>,
    on_data: D,
    _counted: Counted,
}

impl<R: Future<Output = (Reader, io::Result<usize>)>, W, D: Fn() + Unpin> Read for Io<R, W, D> {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, mut into: ReadBufCursor<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        let is_new = this.reading.resting.as_ref().is_some_and(|reader| reader.taken == reader.buffer.len());
        if is_new {
            this.reading.start();
        }
        let reader = ready!(this.reading.poll_rest(cx))?;
        if reader.taken == 0 {
            reader.streak = if is_new { reader.streak + 1 } else { 0 };
            (this.on_data)();
        }
        let unread = &reader.buffer[reader.taken..];
        let count = unread.len().min(into.remaining());
        into.put_slice(&unread[..count]);
        reader.taken += count;
        Poll::Ready(Ok(()))
    }
}

impl<R, W: Future<Output = (Writer, io::Result<usize>)>, D: Unpin> Write for Io<R, W, D> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    /// Takes nothing until the last write is done, which is what holds back a client that does not read.
    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let writing = &mut self.get_mut().writing;
        let buffer = &mut ready!(writing.poll_rest(cx))?.buffer;
        buffer.clear();
        for part in parts {
            buffer.extend_from_slice(&part[..part.len().min(MAX_WRITE_BYTES - buffer.len())]);
        }
        let count = buffer.len();
        writing.start();
        let _submitted = writing.poll_rest(cx)?;
        Poll::Ready(Ok(count))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.get_mut().writing.poll_rest(cx).map_ok(|_| ())
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        // monoio shuts a socket down with a plain system call, so this is ready at once.
        pin!(ready!(self.get_mut().writing.poll_rest(cx))?.half.shutdown()).poll(cx)
    }
}
