//! The selectors, in the form in which paths are matched against them.

use std::{collections::HashMap, os::unix::ffi::OsStrExt, path::Path, rc::Rc};

use anyhow::{Context, Result, ensure};
use bytemuck::Zeroable;
use correlator_ebpf::selection::{
    ANY_DIRECTORIES, Keys, MAX_KEYS, MAX_PATH, MAX_PATTERN, MAX_PATTERNS, MAX_ROOTS, Matching, Pattern,
};
use wildmatch::WildMatch;

use super::{
    super::pods::{Pod, PodSelector},
    mounts::{self, Root},
    selectors::Selectors,
};

/// The other keys are for pods.
const MAX_NAMED: usize = MAX_KEYS as usize / 2;

/// What records and metrics call a selector, such as `unit:agent.service`.
pub type Target = Rc<str>;

#[derive(Default)]
pub struct Rules {
    pub roots: Vec<Root>,
    pub keys: HashMap<u64, Target>,
    pub patterns: Vec<(Pattern, Target)>,
    /// Each selector's.
    pub targets: Vec<Target>,
    containers: Vec<(WildMatch, Target)>,
    pods: Vec<(PodSelector, Option<WildMatch>, Target)>,
}

impl Rules {
    pub fn new(selectors: &Selectors) -> Result<Self> {
        let mut rules = Self::default();
        if !(selectors.units.is_empty() && selectors.containers.is_empty() && selectors.pods.is_empty()) {
            rules.add_root(mounts::of_node()?)?;
        }
        for path in &selectors.cgroups {
            let (root, rest) = mounts::split(path)?;
            let target = rules.add_target(format!("cgroup:{}", path.display()));
            rules.add_path(root.id, &rest, target)?;
            rules.add_root(root)?;
        }
        for unit in &selectors.units {
            let target = rules.add_target(format!("unit:{}", unit.0));
            rules.add_unit(&unit.0, target)?;
        }
        for name in &selectors.containers {
            let target = rules.add_target(format!("container:{name}"));
            rules.containers.push((WildMatch::new(name), target));
        }
        for selector in &selectors.pods {
            let target = rules.add_target(selector.name());
            rules.pods.push((selector.clone(), selector.container.as_deref().map(WildMatch::new), target));
        }
        ensure!(rules.keys.len() <= MAX_NAMED, "more than {MAX_NAMED} cgroups and units; use a pattern");
        ensure!(
            rules.patterns.len() <= MAX_PATTERNS as usize,
            "more than {MAX_PATTERNS} patterns; use wider ones"
        );
        Ok(rules)
    }

    fn add_target(&mut self, name: String) -> Target {
        let target = Target::from(name);
        self.targets.push(target.clone());
        target
    }

    fn add_root(&mut self, root: Root) -> Result<()> {
        if self.roots.iter().all(|known| known.id != root.id) {
            self.roots.push(root);
        }
        ensure!(self.roots.len() <= MAX_ROOTS as usize, "cgroups under more than {MAX_ROOTS} mounts");
        Ok(())
    }

    pub(super) fn add_path(&mut self, root: u64, path: &Path, target: Target) -> Result<()> {
        let path = path.as_os_str().as_bytes();
        if has_wildcard(path) {
            return self.add_pattern(root, path, target);
        }
        self.keys.entry(keys_of(root, path.strip_suffix(b"/").unwrap_or(path)).path).or_insert(target);
        Ok(())
    }

    pub(super) fn add_unit(&mut self, name: &str, target: Target) -> Result<()> {
        if has_wildcard(name.as_bytes()) {
            return self.add_pattern(0, name.as_bytes(), target);
        }
        self.keys.entry(keys_of(0, format!("/_{name}").as_bytes()).unit).or_insert(target);
        Ok(())
    }

    fn add_pattern(&mut self, root: u64, given: &[u8], target: Target) -> Result<()> {
        let mut text = Vec::new();
        for name in given.split_inclusive(|&byte| byte == b'/') {
            text.extend(if name == b"**/" { &[ANY_DIRECTORIES] } else { name });
        }
        let mut pattern = Pattern { root, ..Pattern::zeroed() };
        let room = pattern.text[..MAX_PATTERN - 1].get_mut(..text.len());
        room.with_context(|| format!("{target} is longer than {} bytes", MAX_PATTERN - 1))?
            .copy_from_slice(&text);
        self.patterns.push((pattern, target));
        Ok(())
    }

    pub fn selects_pods(&self) -> bool {
        !self.pods.is_empty()
    }

    pub fn names_containers(&self) -> bool {
        !self.containers.is_empty() || self.pods.iter().any(|(_, container, _)| container.is_some())
    }

    /// The selector that names this very path, as the probes find it.
    pub fn of_path(&self, root: u64, path: &[u8]) -> Option<&Target> {
        let keys = keys_of(root, path);
        let named = self.keys.get(&keys.path).or_else(|| self.keys.get(&keys.unit));
        if named.is_some() || self.patterns.is_empty() {
            return named;
        }
        let mut padded = [0; MAX_PATH];
        padded[..MAX_PATH - 1].get_mut(..path.len())?.copy_from_slice(path);
        let fits = |pattern: &Pattern| match pattern.root {
            0 => keys.unit != 0 && matches(pattern, &padded, keys.unit_start),
            other => other == root && matches(pattern, &padded, 0),
        };
        self.patterns.iter().find(|(pattern, _)| fits(pattern)).map(|(_, target)| target)
    }

    pub fn of_whole_pod(&self, pod: &Pod) -> Option<&Target> {
        let found =
            self.pods.iter().find(|(selector, container, _)| container.is_none() && selector.matches(pod));
        found.map(|(.., target)| target)
    }

    pub fn of_container(&self, name: &str, pod: Option<&Pod>) -> Option<&Target> {
        let in_pod = self.pods.iter().find(|(selector, container, _)| {
            container.as_ref().is_some_and(|it| it.matches(name))
                && pod.is_some_and(|pod| selector.matches(pod))
        });
        let anywhere = || self.containers.iter().find(|(pattern, _)| pattern.matches(name));
        in_pod.map(|(.., target)| target).or_else(|| anywhere().map(|(_, target)| target))
    }
}

pub fn keys_of(root: u64, path: &[u8]) -> Keys {
    let mut keys = Keys::zeroed();
    keys.begin(root);
    path.iter().for_each(|&byte| keys.push(byte));
    keys
}

pub fn key_of_pod(uid: &str) -> u64 {
    keys_of(0, format!("/pod{uid}").as_bytes()).pod
}

fn has_wildcard(text: &[u8]) -> bool {
    text.iter().any(|byte| b"*?".contains(byte))
}

fn matches(pattern: &Pattern, path: &[u8; MAX_PATH], start: u64) -> bool {
    let mut matching = Matching::zeroed();
    matching.begin(start);
    loop {
        if let Some(answer) = matching.step(&pattern.text, path) {
            return answer;
        }
    }
}
