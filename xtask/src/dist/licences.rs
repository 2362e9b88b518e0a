//! The licences of the crates and of the C library that the binary holds.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::{Shell, cmd};

/// Each text once, after the names of all that it covers.
pub fn of_what_is_linked_in(sh: &Shell) -> Result<String> {
    let tree =
        cmd!(sh, "cargo tree --package correlator --edges normal,no-proc-macro --prefix none").read()?;
    let linked: BTreeSet<_> = tree.lines().map(|line| line.trim_end_matches(" (*)")).collect();
    let metadata = cmd!(sh, "cargo metadata --format-version 1 --filter-platform host-tuple").read()?;
    let metadata: Value = serde_json::from_str(&metadata)?;

    let mut covered: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for package in metadata["packages"].as_array().context("cargo lists no packages")? {
        let field = |name: &str| package[name].as_str().unwrap_or_default();
        let name = format!("{} v{}", field("name"), field("version"));
        if !linked.contains(&*name) {
            continue;
        }
        let mut files = sh.read_dir(Path::new(field("manifest_path")).with_file_name(""))?;
        files.retain(|file| is_licence(file));
        let mut texts = files.iter().map(|file| sh.read_file(file)).collect::<Result<Vec<_>, _>>()?;
        if texts.is_empty() {
            texts.push(format!("Licensed under {}.", field("license")));
        }
        for text in texts {
            covered.entry(text).or_default().insert(name.clone());
        }
    }
    let format = "--showformat=${Version}";
    let glibc = cmd!(sh, "dpkg-query --show {format} libc6-dev").quiet().read()?;
    for path in ["/usr/share/doc/libc6/copyright", "/usr/share/common-licenses/LGPL-2.1"] {
        covered.entry(sh.read_file(path)?).or_default().insert(format!("glibc {glibc}"));
    }
    let section = |(text, names): (String, BTreeSet<_>)| {
        format!("==== {}\n\n{}\n\n", Vec::from_iter(names).join(", "), text.trim_end())
    };
    Ok(covered.into_iter().map(section).collect())
}

fn is_licence(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy().to_uppercase();
    file.is_file() && ["LICEN", "COPYING", "NOTICE"].iter().any(|start| name.starts_with(start))
}
