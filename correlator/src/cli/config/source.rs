//! Where a configuration came from, and what sets one text of it apart from another.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

const MAX_FILE: u64 = 1 << 20;

#[derive(Clone)]
pub struct Source {
    pub path: PathBuf,
    /// Where the path's links led.
    pub location: Option<String>,
    pub text: String,
}

impl Source {
    pub fn read(path: &Path) -> Result<Self, String> {
        Ok(Self { path: path.into(), location: locate(path).ok(), text: read(path)? })
    }
}

pub fn locate(path: &Path) -> io::Result<String> {
    Ok(fs::canonicalize(path)?.to_string_lossy().into_owned())
}

pub fn read(path: &Path) -> Result<String, String> {
    let mut text = String::new();
    let read = File::open(path).and_then(|file| file.take(MAX_FILE + 1).read_to_string(&mut text));
    if read.map_err(|cause| format!("cannot read it: {cause}"))? as u64 > MAX_FILE {
        return Err("it is larger than 1 MiB".into());
    }
    Ok(text)
}

/// Such as `strict` and `output.json`, for two texts that both load.
pub fn changed_keys(one: &str, other: &str) -> Vec<String> {
    let (one, other) = (values(one), values(other));
    let keys = one.keys().chain(other.keys().filter(|&key| !one.contains_key(key)));
    keys.filter(|&key| one.get(key) != other.get(key)).cloned().collect()
}

fn values(text: &str) -> BTreeMap<String, toml::Value> {
    let mut values = BTreeMap::new();
    for (key, value) in toml::from_str::<toml::Table>(text).unwrap_or_default() {
        match value {
            toml::Value::Table(table) => {
                values.extend(table.into_iter().map(|(inner, value)| (format!("{key}.{inner}"), value)));
            }
            value => _ = values.insert(key, value),
        }
    }
    values
}
