//! The keeper's loop: it holds the probes, follows the selection, and answers requests.

use std::{
    collections::BTreeSet,
    os::fd::{AsFd, BorrowedFd},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::{
    libraries::Libraries,
    load::RingSize,
    places::Places,
    probes::Probes,
    requests::{Found, Location, News, Request, Started, Status},
    selection::{Selection, Standing},
    targets::Targets,
    tls::hurry,
    trees::Trees,
};
use crate::keeper::Channel;
use correlator_engine::wire::{Pid, PlaceNames};

const STATUS_PAUSE: Duration = Duration::from_secs(1);

struct Server<'a> {
    targets: &'a Targets,
    probes: Probes,
    trees: Trees,
    selection: Option<Selection>,
    places: Places,
    libraries: Libraries,
    released: BTreeSet<Pid>,
    next_status: Instant,
    recursion_misses: u64,
    standing: Option<Standing>,
}

/// Returns when the process `observer`, at the other end, has gone.
pub fn serve(channel: &Channel, targets: &Targets, ring_size: RingSize, observer: Pid) {
    let mut server = match Server::start(channel, targets, ring_size, observer) {
        Ok(server) => server,
        Err(error) => return channel.answer::<Started>(Err(error), &[]),
    };
    // A container that is selected by its name is raced for, and capture waits for each answer.
    hurry();
    give_back_memory();
    loop {
        let awaited =
            [channel.as_fd()].into_iter().chain(server.selection.iter().flat_map(Selection::wakeups));
        let mut awaited: Vec<_> = awaited.map(|it| PollFd::new(it, PollFlags::POLLIN)).collect();
        // It fails if the limit on descriptors has been lowered below their number. Requests are then served alone.
        let has_failed = poll(&mut awaited, PollTimeout::NONE) == Err(nix::Error::EINVAL);
        let is_ready = |it: &PollFd| it.any() == Some(true);
        let (is_asked, is_behind) = (is_ready(&awaited[0]) || has_failed, awaited[1..].iter().any(is_ready));
        // First, since a request may be about a cgroup that has just been made.
        if is_behind {
            server.catch_up();
        }
        if is_asked {
            let Some(request) = channel.next_request() else { break };
            server.answer(request, channel);
        }
    }
    // The process's end removes whatever is still attached, with no wait for a thread that may be stuck on a disk.
    std::mem::forget(server);
}

/// Reading the kernel's BTF leaves much freed memory, which glibc would keep for good.
#[expect(unsafe_code, reason = "no crate in use wraps it")]
fn give_back_memory() {
    // SAFETY: it touches only memory that is free.
    #[cfg(target_env = "gnu")]
    unsafe {
        nix::libc::malloc_trim(0);
    }
}

impl<'a> Server<'a> {
    fn start(channel: &Channel, targets: &'a Targets, ring_size: RingSize, observer: Pid) -> Result<Self> {
        let (mut probes, parts) = Probes::attach(targets, ring_size, observer)?;
        let selectors = &targets.wanted.selectors;
        let mut selection =
            parts.selection.map(|maps| Selection::start(Some(maps), selectors)).transpose()?;
        let (mut trees, places) = (Trees::new(parts.processes, observer), Places::new());
        let found = trees.enrol(&targets.wanted.pids, &places)?;
        let members = selection.iter_mut().flat_map(|it| std::mem::take(&mut it.moved).into_keys());
        let mut running: Vec<_> = members.filter(|&pid| trees.follow(pid)).collect();
        running.extend(found.iter().map(|found| found.pid));
        let start_line = probes.read_tls(&running, &targets.command)?;
        let libraries = Libraries::start()?;

        let maps = parts.shared.iter().map(|map| map.fd().as_fd());
        let descriptors: Vec<BorrowedFd> = maps.chain(start_line.as_ref().map(AsFd::as_fd)).collect();
        channel.answer(Ok(Started { found }), &descriptors);
        Ok(Self {
            targets,
            probes,
            trees,
            selection,
            places,
            libraries,
            released: BTreeSet::new(),
            next_status: Instant::now(),
            recursion_misses: 0,
            standing: None,
        })
    }

    fn catch_up(&mut self) {
        let Some(selection) = &mut self.selection else { return };
        selection.catch_up();
        for (pid, is_target) in std::mem::take(&mut selection.moved) {
            if is_target && self.trees.follow(pid) {
                self.probes.adopt(pid);
            } else if !is_target && !self.trees.is_member(pid) {
                self.probes.release(pid);
                self.released.insert(pid);
            }
        }
    }

    fn answer(&mut self, request: Request, channel: &Channel) {
        match request {
            Request::News => channel.answer(Ok(self.news()), &[]),
            Request::Locate { cgroup, pid, parent } => {
                channel.answer(Ok(self.locate(cgroup, pid, parent)), &[]);
            }
            Request::FindLibraries(search) if self.trees.is_known(search.pid) => {
                self.libraries.search(search);
            }
            Request::FindLibraries(_) => {}
            Request::HasTrees => channel.answer(Ok(self.trees.has_members()), &[]),
            Request::Survivors => channel.answer(Ok(self.trees.survivors()), &[]),
            Request::IsRunning(pid) => channel.answer(Ok(self.trees.is_known(pid)), &[]),
            Request::Signal { command, signal } => self.trees.signal_command(command, signal),
            Request::Retarget => channel.answer(self.retarget(), &[]),
            Request::Detach => {
                self.next_status = Instant::now();
                let news = self.news();
                self.probes.detach();
                channel.answer(Ok(news), &[]);
            }
        }
    }

    fn news(&mut self) -> News {
        let changes = self.selection.as_mut().map(|it| std::mem::take(&mut it.changes)).unwrap_or_default();
        News {
            sights: self.probes.sights().collect(),
            installed: self.libraries.results().collect(),
            changes,
            released: std::mem::take(&mut self.released).into_iter().collect(),
            status: (self.next_status <= Instant::now()).then(|| self.status()),
        }
    }

    fn status(&mut self) -> Status {
        self.next_status = Instant::now() + STATUS_PAUSE;
        // Without a descriptor to spare it cannot be read, and the next look makes up for that.
        self.recursion_misses = self.probes.recursion_misses().unwrap_or(self.recursion_misses);
        let standing = self.selection.as_ref().map(Selection::standing);
        let has_changed = std::mem::replace(&mut self.standing, standing) != self.standing;
        Status {
            recursion_misses: self.recursion_misses,
            skipped_searches: self.libraries.skipped,
            standing: self.standing.as_ref().filter(|_| has_changed).cloned(),
        }
    }

    fn locate(&mut self, cgroup: u64, pid: Pid, parent: Pid) -> Option<Location> {
        if let Some(place) = self.selection.as_mut().and_then(|selection| selection.place(cgroup)) {
            return Some(Location { cgroup: place.cgroup.clone(), names: place.names.borrow().clone() });
        }
        Some(Location { cgroup: self.places.find(cgroup, pid, parent)?, names: PlaceNames::default() })
    }

    fn retarget(&mut self) -> Result<Vec<Found>> {
        let (reread, selection) =
            self.targets.reread.as_ref().zip(self.selection.as_mut()).context("the targets are fixed")?;
        let wanted = reread()?;
        self.trees.check(&wanted.pids)?;
        selection.replace(&wanted.selectors)?;
        let found = self.trees.enrol(&wanted.pids, &self.places)?;
        found.iter().for_each(|found| self.probes.adopt(found.pid));
        let left = self.trees.keep_only(&wanted.pids)?;
        let members = if left.is_empty() { Vec::new() } else { selection.members() };
        selection.moved.extend(left.into_iter().filter(|pid| !members.contains(pid)).map(|pid| (pid, false)));
        self.catch_up();
        self.next_status = Instant::now();
        Ok(found)
    }
}
