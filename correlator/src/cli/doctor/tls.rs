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
    judge(&files, harm_of_uprobes())
}

fn judge(files: &[CodeFile], harm: Option<&str>) -> Vec<Check> {
    if files.is_empty() {
        let remedy = "grant CAP_CHECKPOINT_RESTORE, CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH, or run as root";
        return vec![Check::failed(SUBJECT, "its libraries cannot be opened", remedy)];
    }
    let language = files.iter().find_map(|file| file.language.as_deref());
    let mut checks =
        vec![Check::ok("runtime", language.unwrap_or("native code, or one that correlator cannot name"))];
    for CodeFile { path, libraries, .. } in files {
        checks.extend(libraries.iter().map(|(name, obstacle)| match (obstacle, harm) {
            (Some(obstacle), _) => {
                Check::warning(SUBJECT, format!("not read: {name} in {path}: {obstacle}"), ELSEWHERE)
            }
            (None, Some(harm)) => Check::of_error(SUBJECT, &anyhow::anyhow!("not read: {path}: {harm}")),
            (None, None) => Check::ok(SUBJECT, format!("read: {name} in {path}")),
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
        let statuses = |obstacles: &[Option<&'static str>], harm| {
            let libraries = obstacles.iter().map(|&obstacle| ("a library".into(), obstacle)).collect();
            let file = CodeFile { path: "/bin/agent".into(), language: None, libraries };
            judge(&[file], harm)[1..].iter().map(|check| check.status).collect::<Vec<_>>()
        };
        assert_eq!(statuses(&[Some("why"), None], None), [Status::Warning, Status::Ok]);
        assert_eq!(statuses(&[None], Some("harm; remedy")), [Status::Failed]);
        assert_eq!(statuses(&[], None), [Status::Warning]);
        assert_eq!(judge(&[], None)[0].status, Status::Failed);
    }
}
