//! The earlier files of one output. They are kept beside it, each with the time of its last write in its name.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, Metadata},
    io,
    os::{fd::AsRawFd, unix::fs::MetadataExt},
    path::Path,
};

use jiff::{Timestamp, civil::DateTime};
use nix::{
    fcntl::AtFlags,
    sys::stat::fstatat,
    unistd::{Uid, UnlinkatFlags, unlinkat},
};

use super::path::{self, Entry};

const TIME: &str = "%Y%m%dT%H%M%SZ";

struct Kept {
    /// Its time, and its number within that second.
    age: (String, u64),
    name: OsString,
    status: Metadata,
}

/// `records.jsonl` becomes `records.20260101T120000Z.jsonl`. Call it with the file's lock, which keeps other runs from
/// choosing the same name meanwhile.
pub fn name_for(entry: &Entry, written: i64) -> OsString {
    let time = Timestamp::from_second(written).unwrap_or_default().strftime(TIME).to_string();
    // A number that has become free again would make the newest file pass for the oldest.
    let taken = list(entry).into_iter().flatten().filter(|it| it.age.0 == time).map(|it| it.age.1).max();
    let mut number = taken.unwrap_or(0).saturating_add(1);
    loop {
        let name = labelled(&entry.name, &time, number);
        if fstatat(&entry.directory, &*name, AtFlags::AT_SYMLINK_NOFOLLOW).is_err() {
            return name;
        }
        number = number.wrapping_add(1);
    }
}

/// Removes the oldest until the rest fit in `room` bytes, but never the newest, however large.
/// Another user's files are neither counted nor touched.
pub fn prune(entry: &Entry, room: u64, invoker: Option<Uid>) -> io::Result<()> {
    let is_ours = |owner| path::is_trusted(owner) || Some(owner) == invoker;
    let mut kept = list(entry)?;
    kept.retain(|it| it.status.is_file() && is_ours(Uid::from_raw(it.status.uid())));
    kept.sort_by(|one, other| other.age.cmp(&one.age));
    let mut used = 0_u64;
    for (index, Kept { name, status, .. }) in kept.into_iter().enumerate() {
        used = used.saturating_add(status.len());
        if used > room && index > 0 {
            unlinkat(&entry.directory, &*name, UnlinkatFlags::NoRemoveDir)?;
        }
    }
    Ok(())
}

fn list(entry: &Entry) -> io::Result<Vec<Kept>> {
    // The directory that was checked, whatever its path leads to now.
    let names = fs::read_dir(format!("/proc/self/fd/{}", entry.directory.as_raw_fd()))?;
    let kept = |found: fs::DirEntry| {
        let name = found.file_name();
        Some(Kept { age: age_of(&name, &entry.name)?, name, status: found.metadata().ok()? })
    };
    Ok(names.flatten().filter_map(kept).collect())
}

/// Gives `None` unless [`name_for`] could have given this very name.
fn age_of(name: &OsStr, output: &OsStr) -> Option<(String, u64)> {
    let rest = name.as_encoded_bytes().strip_prefix(Path::new(output).file_stem()?.as_encoded_bytes())?;
    let label = str::from_utf8(rest.split(|&byte| byte == b'.').nth(1)?).ok()?;
    let (time, number) = label.split_once('-').unwrap_or((label, "1"));
    let (time, number) =
        (DateTime::strptime(TIME, time).ok()?.strftime(TIME).to_string(), number.parse().ok()?);
    (labelled(output, &time, number) == name).then_some((time, number))
}

/// The extension stays last, so that a browser still opens a report.
fn labelled(output: &OsStr, time: &str, number: u64) -> OsString {
    let label = if number == 1 { time.into() } else { format!("{time}-{number}") };
    let mut name = Path::new(output).file_stem().unwrap_or_default().to_owned();
    for part in [label.as_ref()].into_iter().chain(Path::new(output).extension()) {
        name.push(".");
        name.push(part);
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_oldest_of_its_own_names_are_removed() {
        let directory = tempfile::tempdir().unwrap();
        let own = ["a.20260101T000000Z.json", "a.20260101T000000Z-9.json", "a.20260101T000000Z-10.json"];
        let others =
            ["a.json", "a.json.1", "a.2026.json", "a.20250101T000000Z.html", "ab.20250101T000000Z.json"];
        let copies =
            ["a.20250101T000000Z.json.gz", "a.20250101T000000Z-copy.json", "a.20259901T000000Z.json"];
        let path = |name: &str| directory.path().join(name);
        own.iter().chain(&others).chain(&copies).for_each(|name| fs::write(path(name), "1234").unwrap());
        let entry = path::resolve(&path("a.json"), None).unwrap();
        prune(&entry, 7, None).unwrap();
        assert_eq!(own.map(|name| path(name).exists()), [false, false, true]);
        assert!(others.iter().chain(&copies).all(|name| path(name).exists()));
        assert_eq!(name_for(&entry, 1_767_225_600), "a.20260101T000000Z-11.json");
    }

    #[test]
    fn the_newest_stays_even_if_it_alone_is_too_large() {
        for (room, left) in [(8, [true, true]), (3, [false, true])] {
            let directory = tempfile::tempdir().unwrap();
            let own =
                ["a.20260101T000000Z.json", "a.20260102T000000Z.json"].map(|it| directory.path().join(it));
            own.iter().for_each(|path| fs::write(path, "1234").unwrap());
            prune(&path::resolve(&directory.path().join("a.json"), None).unwrap(), room, None).unwrap();
            assert_eq!(own.map(|path| path.exists()), left);
        }
    }
}
