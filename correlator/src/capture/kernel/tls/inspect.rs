//! What `doctor` asks about TLS. No process but correlator's own gets a probe.

use std::{collections::BTreeMap, fs::File};

use anyhow::Result;
use correlator_ebpf::function::READS;

use super::{files, sight, trials::offset_in_executable, uprobes::Uprobes};
use correlator_engine::wire::Pid;
use correlator_runtimes::{Probe, language, libraries};

/// A file whose code a process runs.
pub struct CodeFile {
    pub path: String,
    pub language: Option<String>,
    /// Each TLS library's name, and why it is not read.
    pub libraries: Vec<(String, Option<&'static str>)>,
}

/// Those that can be opened.
pub fn code_files(pid: Pid) -> Vec<CodeFile> {
    let maps = files::maps(pid);
    let opened: BTreeMap<_, _> = files::code(&maps).filter_map(|it| Some((it.path, it.open(pid)?))).collect();
    let describe = |(path, mut file): (&str, File)| CodeFile {
        path: path.into(),
        language: language(&mut file),
        libraries: libraries(&mut file)
            .into_iter()
            .map(|it| (it.name, sight::obstacle(&it.access, pid)))
            .collect(),
    };
    opened.into_iter().map(describe).collect()
}

/// Puts a uprobe on this very function, past which we are already, and takes it off again.
pub fn try_on_ourselves(uprobes: &mut Uprobes) -> Result<()> {
    let probe = Probe { offset: offset_in_executable(try_on_ourselves as *const ())?, cookie: READS };
    uprobes.attach(std::process::id(), &File::open("/proc/self/exe")?, &[probe]).map(drop)
}
