//! A process's runtime, and which of its TLS libraries can be read.

use procfs::process::Process;

use super::check::Check;
use crate::capture::{CodeFile, code_files, harm_of_uprobes};
use correlator_engine::wire::Pid;

const SUBJECT: &str = "tls";
const ELSEWHERE: &str = "observe the other end, or the plain side of a proxy that ends the TLS";

pub fn checks(process: &Process) -> Vec<Check> {
    let mut files = code_files(process.pid as Pid);
    // Python's extensions are often written in Rust, which is then not the process's runtime.
    let program = process.exe().unwrap_or_default();
    for file in files.iter_mut().filter(|file| program != file.path) {
        file.language.take_if(|language| language == "Rust");
    }
    judge(&files, harm_of_uprobes().is_some())
}

fn judge(files: &[CodeFile], is_spared: bool) -> Vec<Check> {
    if files.is_empty() {
        let remedy = "grant CAP_CHECKPOINT_RESTORE, CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH, or run as root";
        return vec![Check::failed(SUBJECT, "its libraries cannot be opened", remedy)];
    }
    let language = files.iter().find_map(|file| file.language.as_deref());
    let mut checks =
        vec![Check::ok("runtime", language.unwrap_or("native code, or one that correlator cannot name"))];
    for CodeFile { path, libraries, .. } in files {
        checks.extend(libraries.iter().map(|(name, obstacle)| match obstacle {
            Some(obstacle) => {
                Check::warning(SUBJECT, format!("not read: {name} in {path}: {obstacle}"), ELSEWHERE)
            }
            None if is_spared => Check::failed(
                SUBJECT,
                format!("not read: {path}, since on this kernel a probe can make a seccomp filter kill it"),
                "use Linux 6.12.14, 6.13.3 or later",
            ),
            None => Check::ok(SUBJECT, format!("read: {name} in {path}")),
        }));
    }
    if files.iter().all(|file| file.libraries.is_empty()) {
        let remedy = format!("one that it loads later is read; if it has TLS of its own, {ELSEWHERE}");
        checks.push(Check::warning(
            SUBJECT,
            "it has no known TLS library now, so only its plain traffic is read",
            remedy,
        ));
    }
    checks
}

#[cfg(test)]
mod tests {
    use super::{super::check::Status, *};

    #[test]
    fn each_library_gets_its_own_verdict() {
        let statuses = |obstacles: &[Option<&'static str>], is_spared| {
            let libraries = obstacles.iter().map(|&obstacle| ("a library".into(), obstacle)).collect();
            let file = CodeFile { path: "/bin/agent".into(), language: None, libraries };
            judge(&[file], is_spared)[1..].iter().map(|check| check.status).collect::<Vec<_>>()
        };
        assert_eq!(statuses(&[Some("why"), None], false), [Status::Warning, Status::Ok]);
        assert_eq!(statuses(&[None], true), [Status::Failed]);
        assert_eq!(statuses(&[], false), [Status::Warning]);
        assert_eq!(judge(&[], false)[0].status, Status::Failed);
    }
}
