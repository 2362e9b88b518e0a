use clap::Parser;
use serde_json::{Value, json};

use super::{
    Pod, PodFlags, PodSelector,
    pod::Object,
    requirements::{MAX_VALUE, Requirements},
};

fn pod(object: Value) -> Pod {
    serde_json::from_value::<Object>(object).unwrap().into()
}

fn planner() -> Pod {
    let labels = json!({"app": "planner", "example.com/tier": "a", "bare": ""});
    pod(json!({"metadata": {"namespace": "agents-1", "labels": labels, "annotations": {"watch": "true"}}}))
}

#[test]
fn requirements_mean_what_they_do_to_kubernetes() {
    let holds = |text: &str| text.parse::<Requirements>().unwrap().hold_for(&planner().labels);
    let true_ones = "app=planner; app == planner; app!=x; no!=x; app; !no; bare=; app in (x, planner); \
                     app notin(x,y); no notin (x); example.com/tier in (a,b) , app";
    let false_ones =
        "app=x; app=; no=; app!=planner; no; ! app; app in (x); no in (x); app notin (planner); app,no";
    true_ones.split(';').for_each(|text| assert!(holds(text), "{text}"));
    false_ones.split(';').for_each(|text| assert!(!holds(text), "{text}"));
    let bad_ones =
        "; a,; =b; a b; a: b; a=b=c; a=\"b\"; a=b*; a in (); a in (b; a in b; ain (b); !a=b; a/b/c; a>1";
    bad_ones.split(';').for_each(|text| assert!(text.parse::<Requirements>().is_err(), "{text}"));
}

#[test]
fn all_keys_of_a_table_must_hold() {
    let read = |text: &str| toml::from_str::<PodSelector>(text);
    let whole =
        "namespace = 'agents-*'\nlabels = 'app=planner'\nannotations = 'watch=true'\ncontainer = 'main'";
    let selector = read(whole).unwrap();
    assert!(selector.matches(&planner()));
    assert_eq!(selector.name(), "pods:namespace=agents-*,app=planner,watch=true,container=main");
    assert_eq!(serde_json::from_value::<PodSelector>(json!(selector)).unwrap(), selector);
    for (right, wrong) in [("agents-*", "agents"), ("=planner", "=worker"), ("true", "false")] {
        assert!(!read(&whole.replace(right, wrong)).unwrap().matches(&planner()), "{wrong}");
    }
    for bad in ["", "label = 'a'", "labels = ''", "namespace = 'a,b'", "container = ''"] {
        assert!(read(bad).is_err(), "{bad}");
    }
}

#[test]
fn flags_take_any_namespace_and_all_labels() {
    #[derive(Parser)]
    #[command(group = clap::ArgGroup::new("targets").multiple(true))]
    struct Line {
        #[command(flatten)]
        flags: PodFlags,
    }
    let names = |line: &str, containers: &[String]| -> Vec<_> {
        Line::parse_from(line.split(' ')).flags.selectors(containers).iter().map(PodSelector::name).collect()
    };
    assert_eq!(
        names("watch --namespace a --namespace b --label x=1 --label !y", &[]),
        ["pods:namespace=a,x=1,!y", "pods:namespace=b,x=1,!y"]
    );
    assert_eq!(names("watch --annotation z", &["main".into()]), ["pods:z,container=main"]);
    assert!(names("watch", &["main".into()]).is_empty());
}

#[test]
fn the_workload_is_what_outlasts_a_rollout() {
    for (kind, owner, label, expected) in [
        ("ReplicaSet", "my-app-5d4f8", "pod-template-hash", "Deployment my-app"),
        ("ReplicaSet", "my-app-5d4f8", "rollouts-pod-template-hash", "Rollout my-app"),
        ("ReplicaSet", "my-app-5d4f8", "other", "ReplicaSet my-app-5d4f8"),
        ("Job", "nightly-29979360", "other", "CronJob nightly"),
        ("Job", "migrate-20270101", "other", "Job migrate-20270101"),
        ("StatefulSet", "memory", "other", "StatefulSet memory"),
        ("Node", "node-1", "other", "Pod agent"),
    ] {
        let Pod { workload_kind, workload, .. } = pod(json!({"metadata": {
            "name": "agent-node-1",
            "creationTimestamp": "2027-01-01T00:00:03Z",
            "labels": {label: "5d4f8"},
            "ownerReferences": [{"kind": "Secret", "name": "s"}, {"kind": kind, "name": owner, "controller": true}],
        }}));
        assert_eq!(format!("{workload_kind} {workload}"), expected);
    }
    assert_eq!(pod(json!({"metadata": {"name": "box-x7k2p", "generateName": "box-"}})).workload, "box");
    assert_eq!(pod(json!({"metadata": {"name": "box"}})).workload, "box");
}

#[test]
fn a_static_pod_has_the_uid_of_its_cgroup_and_no_pod_has_another_s() {
    let uid = |claimed: &str| {
        pod(json!({"metadata": {"uid": "own", "annotations": {"kubernetes.io/config.mirror": claimed}}})).uid
    };
    assert_eq!(uid(&"0f".repeat(16)), "0f".repeat(16));
    assert_eq!(uid("0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0"), "own");
}

#[test]
fn every_container_is_kept_and_no_secret() {
    let ended = json!({"terminated": {"containerID": "cri-o://2"}});
    let pod = pod(json!({
        "metadata": {"annotations": {
            "kubectl.kubernetes.io/last-applied-configuration": "secret",
            "long": "secret".repeat(MAX_VALUE),
        }},
        "status": {
            "initContainerStatuses": [{"name": "init", "containerID": "containerd://1"}],
            "containerStatuses": [{"name": "main", "containerID": "cri-o://3", "lastState": ended}, {"name": "late"}],
            "ephemeralContainerStatuses": [{"name": "debug", "containerID": "docker://4", "lastState": {}}],
        },
    }));
    let containers: Vec<_> = pod.containers.iter().map(|(id, name)| format!("{id} {name}")).collect();
    assert_eq!(containers, ["1 init", "3 main", "2 main", "4 debug"]);
    assert_eq!(pod.annotations.into_values().collect::<String>(), "……");
}
