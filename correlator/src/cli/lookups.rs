//! Looking up hosts, users and groups, also from a static binary.
//!
//! A static glibc would load the modules that the host's `nsswitch.conf` names. Those are built for the host's
//! own glibc, and can crash with another. So it keeps to `/etc` and DNS, and the host's `getent` is asked
//! about the users of a directory service.

use std::{ffi::CString, path::PathBuf, process::Command};

use anyhow::Result;
use nix::unistd::{Gid, Uid, User, getgrouplist};

const IS_STATIC: bool = cfg!(target_feature = "crt-static");

#[derive(Clone)]
pub struct Account {
    pub name: String,
    pub gid: Gid,
    pub home: PathBuf,
}

/// Before any lookup, and any thread.
#[expect(unsafe_code, reason = "no crate has this call")]
pub fn keep_to_built_in_sources() {
    #[cfg(target_env = "gnu")]
    if IS_STATIC {
        use std::ffi::{c_char, c_int};
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, sources: *const c_char) -> c_int;
        }
        let local = [c"passwd", c"group", c"initgroups", c"services"].map(|database| (database, c"files"));
        for (database, sources) in local.into_iter().chain([(c"hosts", c"files dns")]) {
            // SAFETY: both are C strings.
            unsafe { __nss_configure_lookup(database.as_ptr(), sources.as_ptr()) };
        }
    }
}

pub fn account(uid: Uid) -> Option<Account> {
    if let Ok(Some(user)) = User::from_uid(uid) {
        return Some(Account { name: user.name, gid: user.gid, home: user.dir });
    }
    let entry = ask_host("passwd", &uid.to_string())?;
    let [name, _, _, gid, _, home, _] = entry.split(':').collect::<Vec<_>>()[..] else { return None };
    Some(Account { name: name.into(), gid: Gid::from_raw(gid.parse().ok()?), home: home.into() })
}

/// `gid`, and the groups that list the user as a member.
pub fn groups(name: &str, gid: Gid) -> Result<Vec<Gid>> {
    let Some(answer) = ask_host("initgroups", name) else {
        return Ok(getgrouplist(&CString::new(name)?, gid)?);
    };
    let listed = answer.strip_prefix(name).unwrap_or_default().split_whitespace();
    let others = listed.filter_map(|id| id.parse().ok()).map(Gid::from_raw).filter(|&other| other != gid);
    Ok([gid].into_iter().chain(others).collect())
}

fn ask_host(database: &str, key: &str) -> Option<String> {
    if !IS_STATIC {
        return None;
    }
    let output = Command::new("/usr/bin/getent").args(["--", database, key]).env_clear().output().ok()?;
    String::from_utf8(output.stdout).ok().filter(|_| output.status.success())
}
