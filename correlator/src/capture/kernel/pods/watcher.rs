//! Lists this node's pods and follows their changes, on a thread of its own.
//!
//! `kube`'s own `watcher` does not tell when a broken watch is whole again, and parses all of each pod.

use std::{collections::HashSet, pin::pin, sync::mpsc, thread, time::Duration};

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, future::select};
use kube::{
    Client,
    api::{ListParams, WatchEvent, WatchParams},
    core::Request,
};
use serde::Deserialize;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep_until, timeout},
};

use super::{
    client,
    pod::{Object, Pod},
    workload::Metadata,
};

const PODS: &str = "/api/v1/pods";
const EXPIRED: u16 = 410;
/// The server ends each watch after this long, so a connection that has died in silence is noticed.
const WATCH_SECONDS: u32 = 60;
const PATIENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 30);
const CONFIGURATION_PATIENCE: Duration = Duration::from_secs(2);
const MIN_PAUSE: Duration = Duration::from_millis(250);
const MAX_PAUSE: Duration = Duration::from_secs(8);

pub enum News {
    /// A new or changed one.
    Pod(Pod),
    /// Its uid.
    Gone(String),
    /// The uids of all that there are. Each has just been told.
    Listed(HashSet<String>),
    /// The pods cannot be followed, for this reason. It is told again only if the reason changes.
    Away(String),
    Back,
}

/// Dropping it ends the thread.
pub struct Pods {
    _stop: oneshot::Sender<()>,
}

impl Pods {
    /// Fails only if there is no usable configuration. A server that does not answer is tried for ever.
    pub fn start(node: String, mut tell: impl FnMut(News) + Send + 'static) -> Result<Self> {
        let is_in_name = |letter: char| letter.is_ascii_alphanumeric() || "-.".contains(letter);
        // An empty name would select the pods that have no node yet.
        ensure!(!node.is_empty() && node.chars().all(is_in_name), "{node:?} is no node's name; give --node");
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        // The kubelet lowers the case of the host's name too.
        let fields = format!("spec.nodeName={}", node.to_ascii_lowercase());
        let ((stop, stopped), (answer, configured)) = (oneshot::channel(), mpsc::channel());
        let run = move || match runtime.block_on(client::configured()) {
            Ok(client) => {
                drop(answer);
                let watcher = Watcher { client, fields, tell, version: None, away: None };
                runtime.block_on(async { _ = select(stopped, pin!(watcher.run())).await });
            }
            Err(error) => answer.send(error).unwrap_or_else(|late| tell(News::Away(format!("{:#}", late.0)))),
        };
        thread::Builder::new().name("pods".into()).spawn(run).context("cannot start a thread")?;
        // A kubeconfig's command can take any time, and capture waits meanwhile.
        configured.recv_timeout(CONFIGURATION_PATIENCE).map_or(Ok(Self { _stop: stop }), Err)
    }
}

struct Watcher<T> {
    client: Client,
    fields: String,
    tell: T,
    /// How far the changes have been told.
    version: Option<String>,
    away: Option<String>,
}

#[derive(Deserialize)]
struct List {
    metadata: Metadata,
    items: Option<Vec<Object>>,
}

impl<T: FnMut(News)> Watcher<T> {
    async fn run(mut self) {
        let mut pause = MIN_PAUSE;
        loop {
            let began = Instant::now();
            let reason = match timeout(PATIENCE, self.follow()).await {
                Ok(Ok(())) => None,
                Ok(Err(kube::Error::Api(status))) if status.code == EXPIRED => {
                    self.version = None;
                    None
                }
                Ok(Err(error)) => Some(client::reason(&error)),
                Err(_) => Some("the API server does not answer".into()),
            };
            if let Some(reason) = reason.filter(|reason| self.away.as_ref() != Some(reason)) {
                self.away = Some(reason.clone());
                (self.tell)(News::Away(reason));
            }
            pause = if began.elapsed() > MAX_PAUSE { MIN_PAUSE } else { MAX_PAUSE.min(pause * 2) };
            // All nodes lose the server at the same moment, and must not come back so.
            sleep_until(began + pause.mul_f32(0.5 + fastrand::f32())).await;
        }
    }

    /// Until the server ends the watch.
    async fn follow(&mut self) -> kube::Result<()> {
        // After an outage the server may have been restored from a backup, where no version means what it did.
        let version = match self.version.clone().filter(|_| self.away.is_none()) {
            Some(version) => version,
            None => self.list().await?,
        };
        let parameters = WatchParams::default().fields(&self.fields).timeout(WATCH_SECONDS);
        let request = Request::new(PODS).watch(&parameters, &version).map_err(kube::Error::BuildRequest)?;
        let client = self.client.clone();
        let mut events = pin!(client.request_events::<Object>(request).await?);
        self.version = Some(version);
        if self.away.take().is_some() {
            (self.tell)(News::Back);
        }
        while let Some(event) = events.next().await {
            match event? {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                    self.version = Some(object.metadata.resource_version.clone());
                    (self.tell)(News::Pod(object.into()));
                }
                WatchEvent::Deleted(object) => {
                    self.version = Some(object.metadata.resource_version.clone());
                    (self.tell)(News::Gone(Pod::from(object).uid));
                }
                WatchEvent::Bookmark(mark) => self.version = Some(mark.metadata.resource_version),
                WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
            }
        }
        Ok(())
    }

    /// Asks the server's cache, as the kubelet does. That knows the pods by node, but gives no pages. For a list in
    /// pages, many servers would read every pod of the cluster from etcd, once for each node.
    async fn list(&mut self) -> kube::Result<String> {
        let parameters = ListParams::default().fields(&self.fields).match_any();
        let request = Request::new(PODS).list(&parameters).map_err(kube::Error::BuildRequest)?;
        // `Client::request` would log the text if it were malformed.
        let list = serde_json::from_str(&self.client.request_text(request).await?);
        let List { metadata, items } = list.map_err(kube::Error::SerdeError)?;
        let mut uids = HashSet::new();
        for pod in items.into_iter().flatten().map(Pod::from) {
            uids.insert(pod.uid.clone());
            (self.tell)(News::Pod(pod));
        }
        (self.tell)(News::Listed(uids));
        Ok(metadata.resource_version)
    }
}
