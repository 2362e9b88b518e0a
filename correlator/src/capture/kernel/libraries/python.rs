//! The packages that a Python process would import. Its search path is worked out as the interpreter does.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::{known, start::Start};
use crate::capture::kernel::root;
use correlator_engine::{
    table::{Limit, Table},
    wire::Software,
};

const MAX_SITES: usize = 1024;
const MAX_ENTRIES: usize = 100_000;
/// By this file, `uv run --with` joins other environments to the one that it makes.
const UV_OVERLAY: &str = "_uv_ephemeral_overlay.pth";

/// What each directory held, by its device, its inode and the time of its last change.
pub struct Sites(Table<(u64, u64, i64, i64), Software>);

impl Sites {
    pub fn new() -> Self {
        Self(Table::new(Limit::cache(MAX_SITES)))
    }

    pub fn add_libraries(&mut self, start: &Start, interpreter: &str, software: &mut Software) {
        for directory in search_path(start, interpreter).iter().filter_map(|path| start.root.find(path)) {
            let Ok(status) = directory.metadata() else { continue };
            let key = (status.dev(), status.ino(), status.ctime(), status.ctime_nsec());
            let site = self.0.touch_or_insert_with(key, || {
                let mut site = Software::default();
                root::entries(&directory)
                    .take(MAX_ENTRIES)
                    .for_each(|entry| _ = note_entry(&entry, &mut site));
                site
            });
            site.libraries.iter().for_each(|(library, version)| software.add(library, version));
        }
    }
}

/// An installed package leaves a directory such as `a2a_sdk-1.1.5.dist-info`.
fn note_entry(entry: &str, site: &mut Software) -> Option<()> {
    let stem = entry.strip_suffix(".dist-info").or_else(|| entry.strip_suffix(".egg-info"))?;
    let mut parts = stem.split('-');
    let (library, version) = (parts.next()?.to_lowercase().replace(['_', '.'], "-"), parts.next()?);
    known::is_known(&library).then(|| site.add(&library, version))
}

/// The first directory that has a package counts.
fn search_path(start: &Start, interpreter: &str) -> Vec<PathBuf> {
    let mut path = vec![start.base().to_owned()];
    path.extend_from_slice(&start.python_path);
    if let Some((prefix, settings)) = virtual_environment(start, interpreter) {
        for site in sites_under(start, &prefix, "") {
            let overlay = start.root.text(&site.join(UV_OVERLAY)).unwrap_or_default();
            path.push(site);
            path.extend(overlay.split(['"', '\'']).filter(|part| part.starts_with('/')).map(PathBuf::from));
        }
        let includes_system = |line: &str| line.replace(' ', "") == "include-system-site-packages=true";
        if !settings.to_lowercase().lines().any(includes_system) {
            return path;
        }
    }
    let name = start.executable.file_name().unwrap_or_default().to_string_lossy();
    let prefix = start.executable.ancestors().nth(2).unwrap_or(Path::new("/"));
    let user = start.home.as_ref().map(|home| home.join(".local"));
    // A distribution's interpreter also has what pip put under /usr/local.
    let local = (prefix == Path::new("/usr")).then(|| "/usr/local".into());
    for prefix in user.into_iter().chain(local).chain([prefix.to_owned()]) {
        path.extend(sites_under(start, &prefix, &name));
    }
    path
}

/// Its directory and its `pyvenv.cfg`. It goes by the path that the interpreter was started with, which is a link.
fn virtual_environment(start: &Start, interpreter: &str) -> Option<(PathBuf, String)> {
    let started = if interpreter.contains('/') {
        start.directory.join(interpreter)
    } else {
        start
            .path
            .iter()
            .map(|directory| directory.join(interpreter))
            .find(|it| start.root.find(it).is_some())?
    };
    let prefix = started.parent()?.join("..");
    start.root.text(&prefix.join("pyvenv.cfg")).map(|settings| (prefix, settings))
}

/// Those that suit an executable with this name, such as `python3.12`.
fn sites_under(start: &Start, prefix: &Path, executable: &str) -> Vec<PathBuf> {
    let suits = |version: &String| {
        let is_any =
            !executable.contains('.') && (version.starts_with("python3") || version.starts_with("pypy"));
        is_any || version == executable || version == "python3"
    };
    let mut sites = Vec::new();
    for library in ["lib", "lib64"].map(|name| prefix.join(name)) {
        let Some(directory) = start.root.find(&library) else { continue };
        for version in root::entries(&directory).take(MAX_ENTRIES).filter(suits) {
            sites.extend(["site-packages", "dist-packages"].map(|site| library.join(&version).join(site)));
        }
    }
    sites
}
