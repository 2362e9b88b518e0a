//! An HTTP/1.1 and HTTP/2 server, with a cap on connections and on their idle time.

use std::{convert::Infallible, sync::Arc, time::Duration};

use http::{Request, Response};
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto::Builder,
};
use tokio::{
    net::TcpListener,
    sync::{Notify, Semaphore, watch},
    time::{sleep, timeout},
};

/// Below the usual limit of 1,024 descriptors. Others wait in the kernel's queue.
const MAX_CONNECTIONS: u32 = 512;
const IDLE: Duration = Duration::from_secs(60);

/// Once `stopping` turns true, requests in progress get `grace` to end.
pub async fn serve<B, F>(
    listener: TcpListener,
    handle: impl Fn(Request<Incoming>) -> F + Clone + Send + Sync + 'static,
    mut stopping: watch::Receiver<bool>,
    grace: Duration,
) where
    B: hyper::body::Body<Data: Send, Error = Infallible> + Send + 'static,
    F: Future<Output = Result<Response<B>, Infallible>> + Send + 'static,
{
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS as usize));
    loop {
        let accept = async { (Arc::clone(&places).acquire_owned().await, listener.accept().await) };
        let (place, stream) = tokio::select! {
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
        tokio::spawn(async move {
            let activity = Notify::new();
            let service = service_fn(|request| {
                activity.notify_one();
                handle(request)
            });
            let builder = Builder::new(TokioExecutor::new());
            let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
            let idle = async { while timeout(IDLE, activity.notified()).await.is_ok() {} };
            tokio::select! {
                _ = &mut connection => return,
                () = idle => {}
                _ = stopping.wait_for(|&stop| stop) => {}
            }
            connection.as_mut().graceful_shutdown();
            let _ = timeout(grace, connection).await;
            drop(place);
        });
    }
    drop(listener);
    let _ = places.acquire_many(MAX_CONNECTIONS).await;
}
