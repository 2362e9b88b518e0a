//! Puts uprobes on OpenSSL in target processes, and in no others, since each hit costs microseconds.
//!
//! A process is never held while this happens. What it sends before is reported as a gap.

mod attacher;
mod files;
mod inspect;
mod multi;
mod symbols;
mod uprobes;

use std::{
    io::{self, PipeReader, PipeWriter},
    os::fd::AsFd,
    sync::mpsc::{self, Receiver},
    thread::{self, JoinHandle},
};

use anyhow::Result;
use attacher::Attacher;
pub use attacher::ProbedSince;
use aya::maps::{MapData, RingBuf};
use correlator_ebpf::{Notice, kind};
pub use inspect::{code_files, try_on_ourselves};
use nix::{
    libc,
    poll::{PollFd, PollFlags, PollTimeout, poll},
};
use uprobes::Link;
pub use uprobes::{MULTI_LINKS, Uprobes, harm_of_uprobes};

use correlator_engine::wire::Pid;

/// Removing a link is mostly waiting, and waits can overlap.
const MAX_REMOVERS: usize = 32;
const MAX_BATCH: usize = 1024;

/// Dropping it removes every uprobe. So does correlator's death, since links are descriptors.
pub struct Tls {
    stop: Option<PipeWriter>,
    threads: Vec<JoinHandle<()>>,
}

impl Tls {
    /// Returns once the processes that are `running` have their probes.
    pub fn start(
        uprobes: Uprobes,
        notices: RingBuf<MapData>,
        since: ProbedSince,
        running: &[Pid],
    ) -> Result<Self> {
        let (remover, unwanted) = mpsc::channel();
        let mut attacher = Attacher::new(uprobes, since, remover)?;
        running.iter().for_each(|&pid| attacher.scan(pid));
        let (stopped, stop) = io::pipe()?;
        let named = |name: &str| thread::Builder::new().name(name.into());
        let threads = vec![
            named("attach").spawn(move || follow(notices, &stopped, attacher))?,
            named("detach").spawn(move || remove(&unwanted))?,
        ];
        Ok(Self { stop: Some(stop), threads })
    }
}

impl Drop for Tls {
    fn drop(&mut self) {
        self.stop = None;
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

fn follow(mut notices: RingBuf<MapData>, stopped: &PipeReader, mut attacher: Attacher) {
    hurry();
    loop {
        let mut awaited = [notices.as_fd(), stopped.as_fd()].map(|it| PollFd::new(it, PollFlags::POLLIN));
        if poll(&mut awaited, PollTimeout::NONE).is_ok() && awaited[1].any() == Some(true) {
            return;
        }
        let next = || bytemuck::try_pod_read_unaligned::<Notice>(&notices.next()?).ok();
        // One scan answers many notices, and a process that has gone needs none.
        let mut changed: Vec<(Pid, bool)> = Vec::new();
        for Notice { kind, pid } in std::iter::from_fn(next).take(MAX_BATCH) {
            let kind = kind as u16;
            // A fork may have the number of a process whose exit went unnoticed.
            if matches!(kind, kind::EXIT | kind::FORK | kind::NEW_LEADER) {
                attacher.forget(pid);
            }
            match changed.iter_mut().find(|(known, _)| *known == pid) {
                _ if kind == kind::EXIT => changed.retain(|(known, _)| *known != pid),
                Some((_, is_new)) => *is_new |= kind == kind::EXEC,
                None => changed.push((pid, kind == kind::EXEC)),
            }
        }
        for (pid, is_new_program) in changed {
            if is_new_program {
                attacher.anticipate(pid);
            }
            attacher.scan(pid);
        }
    }
}

/// On a busy machine, this thread must not queue behind the program that it is racing.
#[expect(unsafe_code, reason = "nix has no call for setpriority")]
fn hurry() {
    // SAFETY: it takes no pointer. On Linux it changes the calling thread alone; a refusal is harmless.
    unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, -15) };
}

fn remove(unwanted: &Receiver<Vec<Link>>) {
    while let Ok(mut links) = unwanted.recv() {
        links.extend(unwanted.try_iter().flatten());
        let share = links.len().div_ceil(MAX_REMOVERS);
        thread::scope(|scope| {
            while !links.is_empty() {
                let some = links.split_off(links.len().saturating_sub(share));
                // If no thread can be had, they are dropped here.
                let _ = thread::Builder::new().spawn_scoped(scope, || drop(some));
            }
        });
    }
}
