//! The maps that the keeper hands over. None of them says who is a target.

use std::{
    ops::Deref,
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
};

use anyhow::{Context, Result};
use aya::{
    Pod,
    maps::{Array, HashMap, IterableMap, Map, MapData, MapError, RingBuf},
};
use bytemuck::{must_cast, must_cast_ref};
use correlator_ebpf::{Half, Missed, Signalled, Skip, Transfer, counter};
use nix::{libc, sys::signal::Signal};

use super::kernel::Words;
use correlator_engine::wire::Pid;

pub struct Maps {
    ring: RingBuf<MapData>,
    counters: Array<MapData, counter::All>,
    skips: Array<MapData, Words<4>>,
    signals: Array<MapData, Words<2>>,
    losses: HashMap<MapData, Words<2>, Words<{ size_of::<Transfer>() / 8 }>>,
    misses: HashMap<MapData, Pid, Words<3>>,
}

impl Maps {
    /// They come in the order of `SHARED_MAPS`.
    pub fn open(descriptors: &mut impl Iterator<Item = OwnedFd>) -> Result<Self> {
        Ok(Self {
            ring: open(descriptors)?,
            counters: open(descriptors)?,
            skips: open(descriptors)?,
            signals: open(descriptors)?,
            losses: open(descriptors)?,
            misses: open(descriptors)?,
        })
    }

    /// Its room in the ring is given back when it is dropped.
    pub fn next_record(&mut self) -> Option<impl Deref<Target = [u8]>> {
        self.ring.next()
    }

    /// Readable each time the ring has filled by another step.
    pub fn ring_wakeups(&self) -> BorrowedFd<'_> {
        self.ring.as_fd()
    }

    pub fn signalled(&self, signal: Signal) -> Result<Signalled> {
        Ok(must_cast(self.signals.get(&(signal as u32), 0)?))
    }

    pub fn skip(&mut self, half: Half, skip: &Skip) -> Result<()> {
        Ok(self.skips.set(half.skip_slot(), must_cast_ref::<_, Words<4>>(skip), 0)?)
    }

    pub fn counters(&self) -> Result<counter::All> {
        Ok(self.counters.get(&0, 0)?)
    }

    pub fn take_losses(&mut self) -> Result<impl Iterator<Item = Transfer>> {
        Ok(take_all(&self.losses)?.into_iter().map(|(_, words)| must_cast(words)))
    }

    pub fn take_misses(&mut self) -> Result<impl Iterator<Item = (Pid, Missed)>> {
        Ok(take_all(&self.misses)?.into_iter().map(|(pid, words)| (pid, must_cast(words))))
    }
}

fn open<M: TryFrom<Map, Error = MapError>>(descriptors: &mut impl Iterator<Item = OwnedFd>) -> Result<M> {
    let descriptor = descriptors.next().context("too few descriptors are allowed; raise `ulimit -Hn`")?;
    Ok(Map::from_map_data(MapData::from_fd(descriptor)?)?.try_into()?)
}

/// Each entry is read and deleted in one step, so none written meanwhile is lost.
#[expect(unsafe_code, reason = "aya has no call for BPF_MAP_LOOKUP_AND_DELETE_ELEM on a hash map")]
fn take_all<K: Pod, const N: usize>(map: &HashMap<MapData, K, Words<N>>) -> Result<Vec<(K, Words<N>)>> {
    const LOOKUP_AND_DELETE: libc::c_int = 21;
    let descriptor = map.map().fd().as_fd().as_raw_fd() as u64;
    let mut taken = Vec::new();
    for key in map.keys().collect::<Result<Vec<_>, _>>()? {
        let mut value = [0; N];
        let request = [descriptor, (&raw const key) as u64, value.as_mut_ptr() as u64, 0];
        // SAFETY: `request` is a `bpf_attr` that points to a key and a value of the map's sizes.
        if unsafe { libc::syscall(libc::SYS_bpf, LOOKUP_AND_DELETE, &request, size_of_val(&request)) } == 0 {
            taken.push((key, value));
        }
    }
    Ok(taken)
}
