//! Puts uprobes on the TLS libraries of target processes, and in no others, since each hit costs microseconds.
//!
//! Only the command of `run` waits for this, before its `exec`. What another process sends first is reported as a gap.

mod attacher;
mod files;
mod inspect;
mod launch;
mod multi;
mod searches;
mod sight;
mod trials;
mod uprobes;

use std::{
    ffi::OsString,
    io::{self, PipeReader, PipeWriter, Read, Write},
    os::fd::AsFd,
    sync::mpsc::{self, Receiver},
    thread::{self, JoinHandle},
};

use anyhow::Result;
use attacher::Attacher;
pub use attacher::ProbedProcesses;
use aya::maps::{MapData, RingBuf};
use correlator_ebpf::{Notice, kind};
pub use inspect::{CodeFile, code_files, try_on_ourselves};
use launch::Launch;
pub use launch::StartLine;
use nix::{
    libc,
    poll::{PollFd, PollFlags, PollTimeout, poll},
};
pub use sight::Sight;
pub use trials::{harm_of_uprobes, uprobe_support};
use uprobes::Link;
pub use uprobes::Uprobes;

use correlator_engine::wire::Pid;

/// Removing a link is mostly waiting, and waits can overlap.
const MAX_REMOVERS: usize = 32;
const MAX_BATCH: usize = 1024;
/// Beyond these, a process's unread TLS is reported later, and with no reason.
const MAX_SIGHTS: usize = 4096;

/// Dropping it removes every uprobe. So does correlator's death, since links are descriptors.
pub struct Tls {
    /// For notices of our own. Closing it stops the thread that attaches.
    orders: Option<PipeWriter>,
    threads: Vec<JoinHandle<()>>,
    /// What can be read of each process, whenever that changes.
    pub sights: Receiver<(Pid, Sight)>,
}

impl Tls {
    /// Returns once the processes that are `running` have their probes, and the files of `command` have been searched.
    pub fn start(
        uprobes: Uprobes,
        notices: RingBuf<MapData>,
        probed: ProbedProcesses,
        running: &[Pid],
        command: &[OsString],
    ) -> Result<(Self, StartLine)> {
        let ((remover, unwanted), (teller, sights)) = (mpsc::channel(), mpsc::sync_channel(MAX_SIGHTS));
        let mut attacher = Attacher::new(uprobes, probed, remover, teller)?;
        let (launch, start_line) = Launch::prepare(command, &mut attacher)?;
        running.iter().for_each(|&pid| attacher.scan(pid));
        attacher.await_searches();
        let (ordered, orders) = io::pipe()?;
        let named = |name: &str| thread::Builder::new().name(name.into());
        let threads = vec![
            named("attach").spawn(move || follow(notices, &ordered, attacher, launch))?,
            named("detach").spawn(move || remove(&unwanted))?,
        ];
        Ok((Self { orders: Some(orders), threads, sights }, start_line))
    }

    pub fn adopt(&self, pid: Pid) {
        self.order(kind::FOUND, pid);
    }

    pub fn release(&self, pid: Pid) {
        self.order(kind::EXIT, pid);
    }

    fn order(&self, kind: u16, pid: Pid) {
        if let Some(mut orders) = self.orders.as_ref() {
            let _ = orders.write_all(bytemuck::bytes_of(&Notice { kind: kind.into(), pid }));
        }
    }
}

impl Drop for Tls {
    fn drop(&mut self) {
        self.orders = None;
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

fn follow(
    mut notices: RingBuf<MapData>,
    mut orders: &PipeReader,
    mut attacher: Attacher,
    mut launch: Launch,
) {
    hurry();
    loop {
        let awaited = [orders.as_fd(), launch.as_fd(), notices.as_fd(), attacher.search_wakeups()];
        let mut awaited = awaited.map(|it| PollFd::new(it, PollFlags::POLLIN));
        let _ = poll(&mut awaited, PollTimeout::NONE);
        let [is_ordered, is_launched, ..] = awaited.map(|it| it.any() == Some(true));
        let mut order = Notice { kind: 0, pid: 0 };
        if is_ordered && orders.read_exact(bytemuck::bytes_of_mut(&mut order)).is_err() {
            return;
        }
        if is_launched {
            launch.probe_command(&mut attacher);
        }
        attacher.finish_searches();
        let next = || bytemuck::try_pod_read_unaligned::<Notice>(&notices.next()?).ok();
        // One scan answers many notices, and a process that has gone needs none.
        let mut changed: Vec<(Pid, bool)> = Vec::new();
        for Notice { kind, pid } in
            std::iter::from_fn(next).take(MAX_BATCH).chain(is_ordered.then_some(order))
        {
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

/// On a busy machine, a thread must not queue behind the program that it is racing.
#[expect(unsafe_code, reason = "nix has no call for setpriority")]
pub fn hurry() {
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
