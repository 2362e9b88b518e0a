//! An HTTP/1.1 and HTTP/2 server, with a cap on connections and on their idle time.

use std::{
    convert::Infallible,
    future::ready,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use http::{HeaderValue, Request, Response, Version, header::CONNECTION};
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto::Builder,
};
use nix::sys::resource::{Resource, getrlimit};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::{Notify, Semaphore, watch},
    time::{sleep, timeout},
};

/// So many connections are kept open between requests. As many again are served once and closed, which
/// soon makes room for those that wait in the kernel's queue.
const MAX_KEPT: u64 = 512;
const IDLE: Duration = Duration::from_secs(60);
/// How long one that is not kept may take to begin its request.
const FIRST_REQUEST: Duration = Duration::from_secs(2);

/// What a listener's TLS shows in the metrics.
#[derive(Default)]
pub struct TlsCounts {
    pub refused_clients: AtomicU64,
    pub has_stale_certificates: AtomicBool,
}

/// Once `stopping` turns true, requests in progress get `grace` to end. Gives the number of connections
/// that were not kept.
pub async fn serve<B, F>(
    listener: TcpListener,
    handle: impl Fn(Request<Incoming>) -> F + Clone + Send + Sync + 'static,
    stopping: watch::Receiver<bool>,
    grace: Duration,
) -> u64
where
    B: hyper::body::Body<Data: Send, Error = Infallible> + Send + 'static,
    F: Future<Output = Result<Response<B>, Infallible>> + Send + 'static,
{
    serve_admitted(listener, |stream| ready(Some(stream)), handle, stopping, grace).await
}

/// The same, where `admit` first refuses each connection or gives the stream to speak on.
pub async fn serve_admitted<B, F, A, S>(
    listener: TcpListener,
    admit: impl Fn(TcpStream) -> A,
    handle: impl Fn(Request<Incoming>) -> F + Clone + Send + Sync + 'static,
    mut stopping: watch::Receiver<bool>,
    grace: Duration,
) -> u64
where
    B: hyper::body::Body<Data: Send, Error = Infallible> + Send + 'static,
    F: Future<Output = Result<Response<B>, Infallible>> + Send + 'static,
    A: Future<Output = Option<S>> + Send + 'static,
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    // The uprobes may take half of the descriptors, and each request to a backend takes one.
    let most_kept =
        getrlimit(Resource::RLIMIT_NOFILE).map_or(MAX_KEPT, |(limit, _)| MAX_KEPT.min(limit / 8)) as u32;
    let [kept, permits] = [most_kept, 2 * most_kept].map(|count| Arc::new(Semaphore::new(count as usize)));
    let not_kept = Arc::new(AtomicU64::new(0));
    loop {
        let accept = async { (Arc::clone(&permits).acquire_owned().await, listener.accept().await) };
        let (permit, stream) = tokio::select! {
            _ = stopping.wait_for(|&stop| stop) => break,
            accepted = accept => accepted,
        };
        let Ok((stream, _)) = stream else {
            // Out of descriptors, most likely, which passes.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let (handle, mut stopping) = (handle.clone(), stopping.clone());
        let (admission, kept, not_kept) = (admit(stream), Arc::clone(&kept), Arc::clone(&not_kept));
        tokio::spawn(async move {
            let admitted = tokio::select! {
                biased;
                admitted = admission => admitted,
                _ = stopping.wait_for(|&stop| stop) => None,
            };
            let Some(stream) = admitted else { return };
            let keep_permit = kept.try_acquire_owned().ok();
            let is_kept = keep_permit.is_some();
            not_kept.fetch_add((!is_kept).into(), Relaxed);
            let activity = Notify::new();
            let service = service_fn(|request: Request<Incoming>| {
                activity.notify_one();
                let is_last = !is_kept && request.version() < Version::HTTP_2;
                let response = handle(request);
                async move {
                    let mut response = response.await?;
                    if is_last {
                        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                    }
                    Ok::<_, Infallible>(response)
                }
            });
            let builder = Builder::new(TokioExecutor::new());
            let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
            let limit = if is_kept { IDLE } else { FIRST_REQUEST };
            let timed_out = async { while timeout(limit, activity.notified()).await.is_ok() && is_kept {} };
            tokio::select! {
                _ = &mut connection => return,
                () = timed_out => {}
                _ = stopping.wait_for(|&stop| stop) => {}
            }
            connection.as_mut().graceful_shutdown();
            let _ = timeout(IDLE + grace, connection).await;
            drop((permit, keep_permit));
        });
    }
    drop(listener);
    let _ = timeout(grace, permits.acquire_many(2 * most_kept)).await;
    not_kept.load(Relaxed)
}
