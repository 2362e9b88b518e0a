//! Which pods are wanted: a `[[targets.pods]]` table, or the flags that stand for some.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};
use wildmatch::WildMatch;

use super::{pod::Pod, requirements::Requirements};

/// All its keys must hold.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "Keys")]
pub struct PodSelector {
    namespace: Option<Namespace>,
    labels: Option<Written>,
    annotations: Option<Written>,
    pub container: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, [[targets.pods]]")]
struct Keys {
    namespace: Option<Namespace>,
    labels: Option<Written>,
    annotations: Option<Written>,
    container: Option<String>,
}

impl TryFrom<Keys> for PodSelector {
    type Error = &'static str;

    fn try_from(Keys { namespace, labels, annotations, container }: Keys) -> Result<Self, Self::Error> {
        if container.as_ref().is_some_and(|name| name.is_empty() || name.trim() != name) {
            return Err("the container's name is empty, or has a space at one end");
        }
        if namespace.is_none() && labels.is_none() && annotations.is_none() && container.is_none() {
            return Err(
                "give namespace, labels, annotations or container; namespace = \"*\" selects every pod",
            );
        }
        Ok(Self { namespace, labels, annotations, container })
    }
}

impl PodSelector {
    /// Whatever `container` says.
    pub fn matches(&self, pod: &Pod) -> bool {
        self.namespace.as_ref().is_none_or(|pattern| pattern.0.matches(&pod.namespace))
            && self.labels.as_ref().is_none_or(|labels| labels.0.hold_for(&pod.labels))
            && self.annotations.as_ref().is_none_or(|annotations| annotations.0.hold_for(&pod.annotations))
    }

    /// What records call this target.
    pub fn name(&self) -> String {
        let parts = [
            self.namespace.as_ref().map(|namespace| format!("namespace={namespace}")),
            self.labels.as_ref().map(Written::to_string),
            self.annotations.as_ref().map(Written::to_string),
            self.container.as_ref().map(|container| format!("container={container}")),
        ];
        format!("pods:{}", parts.into_iter().flatten().collect::<Vec<_>>().join(","))
    }
}

#[derive(Clone, Default, clap::Args)]
pub struct PodFlags {
    /// This node's pods in a Kubernetes namespace, with * and ?; repeatable, for any of several
    #[arg(long, group = "targets", value_name = "NAME")]
    namespace: Vec<Namespace>,
    /// This node's pods with these labels, such as app=planner; repeatable, for all of several
    #[arg(long, group = "targets", value_name = "SELECTOR")]
    label: Vec<Requirements>,
    /// The same for annotations
    #[arg(long, group = "targets", value_name = "SELECTOR")]
    annotation: Vec<Requirements>,
}

impl PodFlags {
    /// None, unless one of these flags was given. `containers` narrows them.
    pub fn selectors(&self, containers: &[String]) -> Vec<PodSelector> {
        if self.namespace.is_empty() && self.label.is_empty() && self.annotation.is_empty() {
            return Vec::new();
        }
        let all = |each: &[Requirements]| (!each.is_empty()).then(|| Written(each.iter().cloned().collect()));
        let mut selectors = Vec::new();
        for namespace in each_or_any(&self.namespace) {
            selectors.extend(each_or_any(containers).map(|container| PodSelector {
                namespace: namespace.clone(),
                labels: all(&self.label),
                annotations: all(&self.annotation),
                container,
            }));
        }
        selectors
    }
}

fn each_or_any<T: Clone>(choices: &[T]) -> impl Iterator<Item = Option<T>> {
    choices.iter().cloned().map(Some).chain(choices.is_empty().then_some(None))
}

#[derive(Clone, Debug, PartialEq, DeserializeFromStr, SerializeDisplay)]
struct Namespace(WildMatch);

impl FromStr for Namespace {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_allowed = |letter| matches!(letter, 'a'..='z' | '0'..='9' | '-' | '*' | '?');
        match !text.is_empty() && text.chars().all(is_allowed) {
            true => Ok(Self(WildMatch::new(text))),
            false => {
                Err("give one namespace, in lower-case letters, digits and `-`, with `*` and `?` if need be")
            }
        }
    }
}

impl std::fmt::Display for Namespace {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

/// Requirements as a file has them.
#[derive(Clone, Debug, PartialEq, DeserializeFromStr, SerializeDisplay)]
struct Written(Requirements);

impl FromStr for Written {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse().map(Self)
    }
}

impl std::fmt::Display for Written {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.fmt(f)
    }
}
