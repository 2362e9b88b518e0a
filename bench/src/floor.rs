//! Loads the copy-only probe, and empties its ring as correlator does.

use std::path::Path;

use anyhow::{Context, Result};
use aya::{
    Btf, Ebpf,
    maps::{HashMap, RingBuf},
    programs::BtfTracePoint,
};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};

/// Writes to `ready` once the probe is live, and runs until it is signalled.
pub fn run(object: &Path, ready: &Path, pids: &[u32]) -> Result<()> {
    let mut object = Ebpf::load_file(object)?;
    let mut targets: HashMap<_, u32, u32> = object.map_mut("TARGETS").context("no targets")?.try_into()?;
    pids.iter().try_for_each(|pid| targets.insert(pid, 1, 0))?;
    let program: &mut BtfTracePoint = object.program_mut("sys_exit").context("no program")?.try_into()?;
    program.load("sys_exit", &Btf::from_sys_fs()?)?;
    program.attach()?;
    let mut ring = RingBuf::try_from(object.take_map("RING").context("no ring")?)?;
    let epoll = Epoll::new(EpollCreateFlags::empty())?;
    epoll.add(&ring, EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, 0))?;
    std::fs::write(ready, "ready\n")?;
    loop {
        epoll.wait(&mut [EpollEvent::empty()], 25u16)?;
        while let Some(record) = ring.next() {
            // The reader's touch of each cache line is part of what a copy costs the writer.
            std::hint::black_box(record.iter().step_by(64).fold(0, |sum: u8, byte| sum ^ byte));
        }
    }
}
