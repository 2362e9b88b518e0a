//! Checks that no files import each other in a circle, and that no stage of the engine imports a later one.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use anyhow::{Result, bail, ensure};
use syn::{Item, UseTree};
use xshell::Shell;

/// Each may import only itself and those before it.
const STAGES: [&str; 11] = [
    "wire",
    "table",
    "record",
    "decode",
    "junction",
    "model",
    "rules",
    "recording",
    "wall_clock",
    "engine",
    "replay",
];

type Module = Vec<String>;
/// What each file of a crate imports from that crate.
type Imports = BTreeMap<Module, Vec<Module>>;

pub fn check(sh: &Shell) -> Result<()> {
    for root in ["correlator-engine/src/lib.rs", "correlator-runtimes/src/lib.rs", "correlator/src/main.rs"] {
        let mut imports = Imports::new();
        read(sh, Path::new(root), &Module::new(), &mut imports)?;
        judge(&imports)?;
    }
    Ok(())
}

/// Modules under a `cfg` are tests or their helpers, and are left out.
fn read(sh: &Shell, file: &Path, module: &Module, imports: &mut Imports) -> Result<()> {
    let mut paths = Vec::new();
    for item in syn::parse_file(&sh.read_file(file)?)?.items {
        match item {
            Item::Use(item) if item.attrs.is_empty() => collect(&item.tree, module.clone(), &mut paths),
            Item::Mod(item) if item.attrs.is_empty() && item.content.is_none() => {
                let name = item.ident.to_string();
                let flat = file.with_file_name(format!("{name}.rs"));
                let child =
                    if sh.path_exists(&flat) { flat } else { file.with_file_name(&name).join("mod.rs") };
                read(sh, &child, &[module, &[name][..]].concat(), imports)?;
            }
            _ => {}
        }
    }
    imports.insert(module.clone(), paths);
    Ok(())
}

/// A path into another crate comes out as one below the importing module, where it names no file.
fn collect(tree: &UseTree, mut path: Module, paths: &mut Vec<Module>) {
    match tree {
        UseTree::Path(step) => {
            match step.ident.to_string() {
                name if name == "crate" => path.clear(),
                name if name == "super" => _ = path.pop(),
                name => path.push(name),
            }
            collect(&step.tree, path, paths);
        }
        UseTree::Group(group) => group.items.iter().for_each(|tree| collect(tree, path.clone(), paths)),
        UseTree::Name(syn::UseName { ident }) | UseTree::Rename(syn::UseRename { ident, .. }) => {
            paths.push([path, vec![ident.to_string()]].concat());
        }
        UseTree::Glob(_) => paths.push(path),
    }
}

fn judge(imports: &Imports) -> Result<()> {
    let file_of =
        |path: &Module| (0..=path.len()).rev().find_map(|length| imports.get_key_value(&path[..length]));
    let stage =
        |module: &Module| STAGES.iter().position(|stage| module.first().is_some_and(|it| it == stage));
    let mut graph = BTreeMap::<&Module, BTreeSet<&Module>>::new();
    for (module, paths) in imports {
        for (imported, _) in paths.iter().filter_map(file_of).filter(|(imported, _)| *imported != module) {
            let is_backwards = stage(module).is_some_and(|own| stage(imported) > Some(own));
            ensure!(!is_backwards, "{} imports {}, a later stage", module.join("::"), imported.join("::"));
            graph.entry(module).or_default().insert(imported);
        }
    }
    // What is left after taking away all that leads nowhere leads into a circle.
    while let Some(done) =
        graph.keys().copied().find(|module| graph[module].iter().all(|it| !graph.contains_key(it)))
    {
        graph.remove(done);
    }
    let mut trail: Vec<_> = graph.keys().next().into_iter().copied().collect();
    while let Some(&next) =
        trail.last().and_then(|last| graph[last].iter().find(|it| graph.contains_key(*it)))
    {
        if let Some(start) = trail.iter().position(|&module| module == next) {
            let names: Vec<_> = trail[start..].iter().map(|module| module.join("::")).collect();
            bail!("these import each other in a circle: {}", names.join(", "));
        }
        trail.push(next);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(files: &[(&str, &str)]) -> String {
        let imports = files.iter().map(|(name, import)| {
            let (module, mut paths): (Module, _) = (name.split("::").map(String::from).collect(), Vec::new());
            collect(&syn::parse_str(import).unwrap(), module.clone(), &mut paths);
            (module, paths)
        });
        judge(&imports.collect()).map_or_else(|error| error.to_string(), |()| "fine".into())
    }

    #[test]
    fn finds_a_circle_and_a_later_stage() {
        let files = |last| [("a", "b::B"), ("a::b", "{std::fmt, super::c::{C, D}}"), ("a::c", last)];
        assert_eq!(verdict(&files("std::fmt")), "fine");
        assert_eq!(verdict(&files("super::B")), "these import each other in a circle: a, a::b, a::c");
        assert_eq!(verdict(&[("model", "std::fmt"), ("rules", "crate::model::World")]), "fine");
        assert_eq!(
            verdict(&[("model", "crate::rules::Rule"), ("rules", "std::fmt")]),
            "model imports rules, a later stage"
        );
    }
}
