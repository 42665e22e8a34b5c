//! Takes connections, within their limits.

use std::convert::Infallible;
use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Sleep, sleep, timeout};

use super::metrics::count;
use super::{Phase, Shared, route};

pub(super) async fn accept(shared: Arc<Shared>, socket: TcpListener) {
    // Dropping the set ends every connection.
    let mut connections = tokio::task::JoinSet::new();
    let taking = async {
        loop {
            let Ok((stream, _)) = socket.accept().await else {
                // Out of descriptors, most likely. Trying again at once would spin.
                sleep(Duration::from_millis(50)).await;
                continue;
            };
            while connections.try_join_next().is_some() {}
            let Ok(permit) = shared.connections.clone().try_acquire_owned() else {
                count(&shared.counters.connections_refused);
                continue;
            };
            let shared = shared.clone();
            connections.spawn(async move {
                secure(&shared, stream).await;
                drop(permit);
            });
        }
    };
    tokio::select! {
        () = taking => {}
        () = shared.reaches(Phase::Closing) => {}
    }
    drop(socket);
    shared.reaches(Phase::Stopped).await;
}

async fn secure(shared: &Arc<Shared>, stream: TcpStream) {
    let _ = stream.set_nodelay(true);
    let patience = shared.config.limits.slow_client;
    let stream = Impatient { stream, patience, stalled: None };
    let Some(identity) = &shared.config.tls else { return serve(shared, stream).await };
    if let Ok(Ok(stream)) = timeout(patience, identity.0.accept(stream)).await {
        serve(shared, stream).await;
    }
}

async fn serve(shared: &Arc<Shared>, io: impl AsyncRead + AsyncWrite + Unpin) {
    let service =
        service_fn(|request| async { Ok::<_, Infallible>(route::respond(shared, request).await) });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(shared.config.limits.slow_client)
        .serve_connection(TokioIo::new(io), service);
    let mut connection = pin!(connection);
    tokio::select! {
        biased;
        _ = connection.as_mut() => return,
        () = shared.reaches(Phase::Closing) => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}

/// Fails a write that makes no progress, so that a client cannot hold a response by not reading.
struct Impatient {
    stream: TcpStream,
    patience: Duration,
    stalled: Option<Pin<Box<Sleep>>>,
}

impl AsyncRead for Impatient {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Impatient {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if let Poll::Ready(written) = Pin::new(&mut self.stream).poll_write_vectored(cx, parts) {
            self.stalled = None;
            return Poll::Ready(written);
        }
        let patience = self.patience;
        ready!(self.stalled.get_or_insert_with(|| Box::pin(sleep(patience))).as_mut().poll(cx));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
