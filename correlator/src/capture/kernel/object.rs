//! The probes as they are embedded, and the forms in which their maps are read.

use anyhow::{Context, Result};
use aya::{
    Ebpf,
    maps::{HashMap, Map, MapData, MapError},
};

pub static OBJECT: &[u8] = aya::include_bytes_aligned!(concat!(env!("OUT_DIR"), "/probes.o"));

/// A map's key or value, in the form that aya takes.
pub type Words<const N: usize> = [u64; N];
pub type Processes = HashMap<MapData, u32, u32>;

pub fn take_map<M: TryFrom<Map, Error = MapError>>(object: &mut Ebpf, name: &str) -> Result<M> {
    Ok(object.take_map(name).with_context(|| format!("the probes lack {name}"))?.try_into()?)
}
