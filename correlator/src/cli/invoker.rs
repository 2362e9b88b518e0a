//! The user who called `sudo`.

use std::{process::Command, sync::OnceLock};

use anyhow::{Context, Result};
use nix::unistd::{Gid, Uid, getgroups, setfsgid, setfsuid, setgroups, setresgid, setresuid};

use super::lookups::{self, Account};

/// Set if correlator called `sudo` itself, and so has the user's own environment.
static CALLER: OnceLock<Invoker> = OnceLock::new();

#[derive(Clone)]
pub struct Invoker {
    pub uid: Uid,
    pub gid: Gid,
    groups: Vec<Gid>,
    /// Absent if the user database has no entry, or if no variable needs restoring.
    user: Option<Account>,
}

impl Invoker {
    pub fn of_sudo() -> Result<Option<Self>> {
        if let Some(caller) = CALLER.get() {
            return Ok(Some(caller.clone()));
        }
        let id = |name| {
            let id = std::env::var_os(name).map(|value| value.to_string_lossy().parse()).transpose();
            id.with_context(|| format!("{name} is not a number, so whom to act for is unknown; unset it"))
        };
        let Some(uid) =
            id("SUDO_UID")?.map(Uid::from_raw).filter(|uid| !uid.is_root() && Uid::effective().is_root())
        else {
            return Ok(None);
        };
        let user = lookups::account(uid);
        let gid = id("SUDO_GID")?.map(Gid::from_raw).or(user.as_ref().map(|user| user.gid));
        let gid = gid.context("SUDO_UID is set without SUDO_GID; set both or neither")?;
        let groups = match &user {
            Some(user) => lookups::groups(&user.name, gid)?,
            None => vec![gid],
        };
        Ok(Some(Self { uid, gid, groups, user }))
    }

    /// From now on it is the invoker whatever the variables say, with the groups that its own process has.
    pub fn stands_as(self, gid: Gid, groups: Option<Vec<Gid>>) {
        CALLER.get_or_init(|| Self { gid, groups: groups.unwrap_or(self.groups), user: None, ..self });
    }

    /// Someone who did not type `sudo` expects files to be written with their own rights, and no more.
    pub fn with_callers_file_rights<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
        let Some(caller) = CALLER.get() else { return work() };
        let own_groups = getgroups()?;
        let act_as = |uid, gid, groups: &[Gid]| {
            // All three hold for this thread alone.
            let groups: Vec<_> = groups.iter().map(|it| rustix::thread::Gid::from_raw(it.as_raw())).collect();
            rustix::thread::set_thread_groups(&groups).map(|()| (setfsgid(gid), setfsuid(uid)))
        };
        act_as(caller.uid, caller.gid, &caller.groups)?;
        let result = work();
        act_as(Uid::effective(), Gid::effective(), &own_groups)?;
        result
    }

    /// `sudo` has pointed these variables at root.
    pub fn restore_environment(&self, command: &mut Command) {
        if let Some(user) = &self.user {
            command.env("USER", &user.name).env("LOGNAME", &user.name);
            let roots_home = lookups::account(Uid::from_raw(0)).map(|root| root.home);
            if std::env::var_os("HOME").is_none_or(|home| Some(home.into()) == roots_home) {
                command.env("HOME", &user.home);
            }
        }
    }

    /// Makes system calls only, so it may run between `fork` and `exec`.
    pub fn assume(&self) -> nix::Result<()> {
        setgroups(&self.groups)?;
        setresgid(self.gid, self.gid, self.gid)?;
        setresuid(self.uid, self.uid, self.uid)
    }
}
