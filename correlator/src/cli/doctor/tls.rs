//! Which of a process's TLS libraries can be read.

use std::collections::BTreeMap;

use procfs::process::Process;

use super::check::Check;
use crate::capture::{code_files, harm_of_uprobes};
use correlator_engine::wire::Pid;

const SUBJECT: &str = "tls";
const OTHER_LIBRARIES: [&str; 5] = ["libgnutls.", "libssl3.", "libwolfssl.", "libmbedtls.", "libjvm."];
const ELSEWHERE: &str = "observe the other end, or the plain side of a proxy that ends the TLS";

pub fn checks(process: &Process) -> Vec<Check> {
    judge(&code_files(process.pid as Pid), harm_of_uprobes().is_some())
}

fn judge(files: &BTreeMap<String, Option<bool>>, is_spared: bool) -> Vec<Check> {
    if files.values().all(Option::is_none) {
        let remedy = "grant CAP_CHECKPOINT_RESTORE, CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH, or run as root";
        return vec![Check::failed(SUBJECT, "its libraries cannot be opened", remedy)];
    }
    let judge_file = |(path, has_openssl): (&String, &Option<bool>)| match has_openssl {
        Some(true) if is_spared => Some(Check::failed(
            SUBJECT,
            format!("not read: {path}, since on this kernel a probe can make a seccomp filter kill it"),
            "use Linux 6.12.14, 6.13.3 or later",
        )),
        Some(true) => Some(Check::ok(SUBJECT, format!("read: OpenSSL in {path}"))),
        _ if OTHER_LIBRARIES.iter().any(|name| path.contains(name)) => {
            Some(Check::warning(SUBJECT, format!("not read: TLS made by {path}"), ELSEWHERE))
        }
        _ => None,
    };
    let checks: Vec<_> = files.iter().filter_map(judge_file).collect();
    if !checks.is_empty() {
        return checks;
    }
    let remedy =
        format!("if it loads OpenSSL later, that is read; for TLS made by Go or rustls, {ELSEWHERE}");
    vec![Check::warning(SUBJECT, "it has no OpenSSL now, so only its plain traffic is read", remedy)]
}

#[cfg(test)]
mod tests {
    use super::{super::check::Status, *};

    #[test]
    fn each_library_gets_its_own_verdict() {
        let statuses = |files: &[(&str, Option<bool>)], is_spared| {
            let files = files.iter().map(|&(path, has_openssl)| (path.to_owned(), has_openssl)).collect();
            judge(&files, is_spared).iter().map(|check| check.status).collect::<Vec<_>>()
        };
        let (libc, gnutls) = (("/lib/libc.so.6", Some(false)), ("/lib/libgnutls.so.30", Some(false)));
        let openssl = ("/lib/libssl.so.3", Some(true));
        assert_eq!(statuses(&[libc, gnutls, openssl], false), [Status::Warning, Status::Ok]);
        assert_eq!(statuses(&[libc, openssl], true), [Status::Failed]);
        assert_eq!(statuses(&[libc], false), [Status::Warning]);
        assert_eq!(statuses(&[("/lib/libssl.so.3", None)], false), [Status::Failed]);
    }
}
