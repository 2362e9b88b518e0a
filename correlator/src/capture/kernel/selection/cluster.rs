//! This node's pods, as the API server last told them. They stay as they were while it is away.

use std::{
    collections::{HashMap, HashSet},
    os::fd::{AsFd, BorrowedFd},
    sync::{
        Arc,
        mpsc::{self, Receiver},
    },
    time::Duration,
};

use anyhow::Result;
use nix::sys::eventfd::{EfdFlags, EventFd};

use super::{
    super::pods::{News, Pod, Pods},
    changes::{Changes, Overflow},
    rules::key_of_pod,
};

/// The watcher waits while so many are.
const MAX_WAITING: usize = 256;
/// Far above what a kubelet runs, and within the probes' map of keys.
const MAX_PODS: usize = 8192;

pub struct Cluster {
    /// By the key of their cgroup's name.
    pub pods: HashMap<u64, Pod>,
    /// The API server has deleted these. A pod that was deleted by force runs on for a while.
    pub deleted: HashSet<u64>,
    pub is_listed: bool,
    is_away: bool,
    node: String,
    /// Dropped before the watcher, which may be waiting for room in it.
    news: Receiver<News>,
    wakeups: Arc<EventFd>,
    _watcher: Pods,
}

impl Cluster {
    pub fn start(node: Option<&str>) -> Result<Self> {
        let node = match node {
            Some(node) => node.into(),
            None => nix::unistd::gethostname()?.to_string_lossy().to_lowercase(),
        };
        let wakeups = Arc::new(EventFd::from_flags(EfdFlags::EFD_NONBLOCK | EfdFlags::EFD_CLOEXEC)?);
        let ((sender, news), waker) = (mpsc::sync_channel(MAX_WAITING), wakeups.clone());
        let mut told = Told::default();
        let watcher = Pods::start(node.clone(), move |news| {
            if told.is_news(&news) {
                let _ = (sender.send(news), waker.write(1));
            }
        })?;
        let (pods, deleted) = Default::default();
        Ok(Self { pods, deleted, is_listed: false, is_away: false, node, news, wakeups, _watcher: watcher })
    }

    pub fn is_connected(&self) -> bool {
        self.is_listed && !self.is_away
    }

    pub fn wakeups(&self) -> BorrowedFd<'_> {
        self.wakeups.as_fd()
    }

    /// Waits for the first list, or the first failure.
    pub fn await_list(&mut self, patience: Duration, changes: &mut Changes) {
        while !(self.is_listed || self.is_away)
            && let Ok(news) = self.news.recv_timeout(patience)
        {
            self.take(news, &mut HashSet::new(), changes);
        }
    }

    /// Gives the keys of the pods that have changed.
    pub fn catch_up(&mut self, changes: &mut Changes) -> HashSet<u64> {
        let _ = self.wakeups.read();
        let mut changed = HashSet::new();
        while let Ok(news) = self.news.try_recv() {
            self.take(news, &mut changed, changes);
        }
        changed
    }

    fn take(&mut self, news: News, changed: &mut HashSet<u64>, changes: &mut Changes) {
        match news {
            News::Pod(pod) => {
                let key = key_of_pod(&pod.uid);
                if self.pods.len() >= MAX_PODS && !self.pods.contains_key(&key) {
                    return changes.overflow(Overflow::Pods);
                }
                self.deleted.remove(&key);
                self.pods.insert(key, pod);
                changed.insert(key);
            }
            News::Gone(uid) => {
                self.deleted.insert(key_of_pod(&uid));
                changed.insert(key_of_pod(&uid));
            }
            News::Listed(uids) => {
                if uids.is_empty() && !self.is_listed {
                    changes.warn(format!("the API server has no pod on a node {}; check --node", self.node));
                }
                let gone = self.pods.iter().filter(|(_, pod)| !uids.contains(&pod.uid)).map(|(&key, _)| key);
                self.deleted.extend(gone.inspect(|&key| _ = changed.insert(key)));
                self.is_listed = true;
            }
            News::Away(reason) => {
                changes
                    .warn(format!("{reason}; capture goes on, but new pods are not seen until it answers"));
                self.is_away = true;
            }
            News::Back => {
                changes.say("the API server answers again".into());
                self.is_away = false;
            }
        }
    }
}

/// Most changes of a pod are to what is not kept of it, and need not wake the keeper.
#[derive(Default)]
struct Told {
    hashes: HashMap<String, u64>,
    hasher: ahash::RandomState,
}

impl Told {
    fn is_news(&mut self, news: &News) -> bool {
        match news {
            News::Pod(pod) if self.hashes.len() < MAX_PODS => {
                let hash = self.hasher.hash_one(pod);
                return self.hashes.insert(pod.uid.clone(), hash) != Some(hash);
            }
            News::Pod(Pod { uid, .. }) | News::Gone(uid) => _ = self.hashes.remove(uid),
            News::Listed(uids) => self.hashes.retain(|uid, _| uids.contains(uid)),
            News::Away(_) | News::Back => {}
        }
        true
    }
}
