//! What `doctor` asks about TLS. No process but correlator's own gets a probe.

use std::{collections::BTreeMap, fs::File};

use anyhow::{Context, Result};
use correlator_ebpf::function::READS;
use procfs::process::Process;

use super::{
    files,
    symbols::{FileId, Function, Symbols},
    uprobes::Uprobes,
};
use correlator_engine::wire::Pid;

/// For each file whose code the process runs: whether it has OpenSSL, if it can be opened.
pub fn code_files(pid: Pid) -> BTreeMap<String, Option<bool>> {
    let (maps, mut symbols) = (files::maps(pid), Symbols::new());
    let mut has_openssl =
        |file: File| Some(!symbols.of(FileId::from(&file.metadata().ok()?), &file).is_empty());
    let describe =
        |mapping: files::Mapping| (mapping.path.to_owned(), mapping.open(pid).and_then(&mut has_openssl));
    files::code(&maps).map(describe).collect()
}

/// Puts a uprobe on this very function, past which we are already, and takes it off again.
pub fn try_on_ourselves(uprobes: &mut Uprobes) -> Result<()> {
    let address = try_on_ourselves as *const () as u64;
    let mut maps = Process::myself()?.maps()?.into_iter();
    let code =
        maps.find(|map| (map.address.0..map.address.1).contains(&address)).context("no code is mapped")?;
    let function = Function { offset: address - code.address.0 + code.offset, cookie: READS };
    uprobes.attach(std::process::id(), &File::open("/proc/self/exe")?, &[function]).map(drop)
}
