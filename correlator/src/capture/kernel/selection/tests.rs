use std::{fs, path::Path};

use super::{
    containers,
    rules::{Rules, key_of_pod, keys_of},
    selectors::Unit,
};

const ROOT: u64 = 1;

fn path_selects(selector: &str, path: &str) -> bool {
    let mut rules = Rules::default();
    rules.add_path(ROOT, Path::new(selector), "target".into()).unwrap();
    assert!(rules.of_path(ROOT + 1, path.as_bytes()).is_none(), "{selector} holds under another mount");
    rules.of_path(ROOT, path.as_bytes()).is_some()
}

fn unit_selects(name: &str, path: &str) -> bool {
    let mut rules = Rules::default();
    rules.add_unit(&name.parse::<Unit>().unwrap().0, "target".into()).unwrap();
    rules.of_path(ROOT, path.as_bytes()).is_some()
}

#[test]
fn a_path_is_matched_whole_and_a_star_stays_within_one_name() {
    for (selector, path, expected) in [
        ("/a/b", "/a/b", true),
        ("/a/b", "/a/b2", false),
        ("/a/b", "/x/a/b", false),
        ("/", "", true),
        ("/a/docker-*.scope", "/a/docker-1.2.scope", true),
        ("/a/*", "/a/b/c", false),
        ("/a/b?", "/a/b", false),
        ("/a?b", "/a/b", false),
        ("/**/b", "/b", true),
        ("/**/b", "/a/b/c/b", true),
        ("/**/b", "/a/ab", false),
        ("/**/a*/b", "/ax/c/ay/b", true),
        (r"/a\x2db/*", r"/a\x2db/c", true),
    ] {
        assert_eq!(path_selects(selector, path), expected, "{selector} on {path}");
    }
}

/// Tries every way, where the probes' matcher goes back to two places only.
fn matches_slowly(pattern: &[u8], path: &[u8]) -> bool {
    let name = path.iter().take_while(|&&byte| byte != b'/').count();
    match pattern {
        [] => path.is_empty(),
        [b'/', b'*', b'*', rest @ ..] if rest.starts_with(b"/") => {
            path.starts_with(b"/")
                && (0..path.len()).any(|at| path[at] == b'/' && matches_slowly(rest, &path[at..]))
        }
        [b'*', rest @ ..] => (0..=name).any(|at| matches_slowly(rest, &path[at..])),
        [b'?', rest @ ..] => name > 0 && matches_slowly(rest, &path[1..]),
        [byte, rest @ ..] => path.first() == Some(byte) && matches_slowly(rest, &path[1..]),
    }
}

#[test]
fn patterns_agree_with_an_exhaustive_search() {
    let mut dice = fastrand::Rng::with_seed(1);
    let mut path_of = |names: &[&str]| -> String {
        (0..dice.usize(1..5)).map(|_| format!("/{}", names[dice.usize(..names.len())])).collect()
    };
    let mut matched = 0;
    for _ in 0..20_000 {
        let pattern = path_of(&["a", "ab", "*", "**", "**", "a*", "*b", "?", "*a*b", "a**"]);
        let path = path_of(&["a", "b", "ab", "aab", "ba", "abab"]);
        let expected = matches_slowly(pattern.as_bytes(), path.as_bytes());
        assert_eq!(path_selects(&pattern, &path), expected, "{pattern} on {path}");
        matched += u32::from(expected);
    }
    assert!(matched > 2000, "only {matched} pairs matched");
}

#[test]
fn a_unit_is_the_system_managers_in_any_slice() {
    for (name, path, expected) in [
        ("agent", "/system.slice/agent.service", true),
        ("agent.service", "/a.slice/a-b.slice/agent.service", true),
        ("agents.slice", "/agents.slice", true),
        ("agent@*", "/system.slice/system-agent.slice/agent@1.service", true),
        ("memory", "/system.slice/_memory.service", true),
        ("mem*", "/system.slice/_memory.service", true),
        ("agent", "/system.slice/my-agent.service", false),
        ("agent", "/user.slice/user-1000.slice/user@1000.service/app.slice/agent.service", false),
        ("agent*", "/system.slice/docker-1.scope/system.slice/agent.service", false),
    ] {
        assert_eq!(unit_selects(name, path), expected, "{name} on {path}");
    }
    for wrong in ["", "a/b.service", "agent.timer", "two words"] {
        assert!(wrong.parse::<Unit>().is_err(), "{wrong:?}");
    }
}

#[test]
fn a_pod_has_one_key_under_either_driver() {
    const UID: &str = "0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0";
    let escaped = UID.replace('-', "_");
    for (path, expected) in [
        (format!("/kubepods/burstable/pod{UID}"), true),
        (format!("/kubepods.slice/kubepods-pod{escaped}.slice"), true),
        (format!("/kubelet.slice/kubelet-kubepods-besteffort-pod{escaped}.slice"), true),
        (format!("/system.slice/containerd.service/kubepods-pod{escaped}.slice:cri-containerd:ab"), true),
        (format!("/kubepods/pod{UID}/ab"), false),
        (format!("/kubepods/pod{UID}0"), false),
    ] {
        assert_eq!(keys_of(ROOT, path.as_bytes()).pod == key_of_pod(UID), expected, "{path}");
    }
}

#[test]
fn each_runtimes_files_name_its_container() {
    let task = "run/containerd/io.containerd.runtime.v2.task";
    let (storage, docker) =
        ("containers/storage/overlay-containers", "var/lib/docker/containers/ab/config.v2.json");
    let bundle = |key: &str| format!(r#"{{"process":{{"env":["A=b"]}},"annotations":{{"{key}":"web"}}}}"#);
    for (path, json, expected) in [
        (format!("{task}/k8s.io/ab/config.json"), bundle("io.kubernetes.cri.container-name"), Some("web")),
        (format!("{task}/k8s.io/ab/config.json"), bundle("io.kubernetes.cri.sandbox-name"), Some("")),
        (format!("{task}/default/ab/config.json"), bundle("nerdctl/name"), Some("web")),
        (
            format!("run/{storage}/ab/userdata/config.json"),
            bundle("io.kubernetes.container.name"),
            Some("web"),
        ),
        (docker.into(), r#"{"Name":"/web","Config":{"Labels":null}}"#.into(), Some("web")),
        (
            docker.into(),
            r#"{"Name":"/k8s_web_1","Config":{"Labels":{"io.kubernetes.container.name":"web"}}}"#.into(),
            Some("web"),
        ),
        (
            format!("var/lib/{storage}/containers.json"),
            r#"[{"id":"cd"},{"id":"ab","names":["web"]}]"#.into(),
            Some("web"),
        ),
        (docker.into(), r#"{"Name":"/we"#.into(), None),
    ] {
        let root = tempfile::TempDir::new().unwrap();
        let file = root.path().join(&path);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, json).unwrap();
        assert_eq!(containers::name_of(root.path(), "ab").as_deref(), expected, "{path}");
    }
}
