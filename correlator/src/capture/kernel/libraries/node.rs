//! The packages that a Node script would import: the nearest `node_modules` that has each one counts.

use std::path::PathBuf;

use serde::Deserialize;

use super::{known, start::Start};
use correlator_engine::wire::Software;

#[derive(Deserialize)]
struct Package {
    version: String,
}

pub fn add_libraries(start: &Start, software: &mut Software) {
    // pnpm keeps the dependencies of dependencies apart.
    let places = ["node_modules", "node_modules/.pnpm/node_modules"];
    let upwards = start.base().ancestors().flat_map(|directory| places.map(|place| directory.join(place)));
    let candidates = upwards.chain(start.node_path.iter().cloned());
    let directories: Vec<PathBuf> = candidates.filter(|it| start.root.find(it).is_some()).collect();
    for library in known::NODE {
        let text = directories.iter().find_map(|it| start.root.text(&it.join(library).join("package.json")));
        if let Some(Ok(Package { version })) = text.as_deref().map(serde_json::from_str) {
            software.add(library, &version);
        }
    }
}
