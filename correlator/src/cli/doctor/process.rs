//! What can be read of one process. It is looked at through `/proc`, and gets no probe.

use std::{fs::File, io::Read};

use procfs::{ProcError, process::Process};

use super::{check::Check, host::cgroup_mount, streams, tls};
use correlator_engine::wire::Pid;

pub fn checks(pid: Pid) -> Vec<Check> {
    examine(pid).unwrap_or_else(|error| {
        vec![match error {
            ProcError::NotFound(_) => {
                Check::failed("process", format!("no process has pid {pid}"), "look it up with `pgrep`")
            }
            ProcError::PermissionDenied(_) => Check::failed(
                "process",
                format!("not permitted to look at pid {pid}"),
                "grant CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH, or run as root",
            ),
            other => Check::of_error("process", &other.into()),
        }]
    })
}

fn examine(pid: Pid) -> Result<Vec<Check>, ProcError> {
    let process = Process::new(pid as i32)?;
    let name = format!("{} (pid {pid})", process.stat()?.comm);
    let mut header = [0; 5];
    File::open(format!("/proc/{pid}/exe"))?.read_exact(&mut header)?;
    if header == *b"\x7fELF\x01" {
        let finding = format!("{name} is a 32-bit program, whose system calls are not read");
        return Ok(vec![Check::failed("process", finding, "use a 64-bit build, or observe the other end")]);
    }
    let mut checks = vec![Check::ok("process", name)];
    let group = process.cgroups()?.into_iter().find(|group| group.hierarchy == 0);
    if let Some((mount, group)) = cgroup_mount().zip(group) {
        checks.push(Check::ok(
            "cgroup",
            format!("{}{}", mount.display(), group.pathname.trim_end_matches('/')),
        ));
    }
    checks.extend(streams::checks(&process)?);
    checks.extend(tls::checks(&process));
    Ok(checks)
}
