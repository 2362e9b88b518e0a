//! The names of pods on calls and findings, and the fingerprints of what runs in them.

use wildmatch::WildMatch;

use super::{
    names::{export_as, stale_session},
    *,
};
use crate::{
    record::{Finding, Fingerprint, Revision},
    rules::{Options, Policy, Suppression},
    wire::{Place, PlaceNames},
};

/// From `NAMESPACE/WORKLOAD/POD`.
fn names(path: &str) -> PlaceNames {
    let mut parts = path.split('/').map(String::from);
    let (namespace, workload, pod) = (parts.next(), parts.next(), parts.next());
    PlaceNames { target: workload.clone(), namespace, workload, pod, ..PlaceNames::default() }
}

fn pod_of(finding: &Finding) -> Option<String> {
    finding.place.as_ref()?.names.borrow().pod.clone()
}

fn fingerprint(place: Option<&str>, service: Option<&str>, server: &str) -> Fingerprint {
    let scenario = Scenario::new();
    let agent = scenario.process_in("python main.py", place.map(names).unwrap_or_default());
    service.into_iter().for_each(|service| export_as(&agent, service, 1));
    stale_session(&agent, &scenario.unobserved("tools"), server, 1);
    scenario.finish().findings().next().unwrap().identity.fingerprint
}

#[test]
fn a_script_s_defect_is_its_workload_s_and_a_named_service_s_is_the_same_everywhere() {
    let of_script = |place| fingerprint(Some(place), None, "fares");
    assert_eq!(of_script("a/desk/desk-x7k2p"), of_script("a/desk/desk-m9wqz"));
    assert_ne!(of_script("a/desk/desk-x7k2p"), of_script("b/desk/desk-x7k2p"));
    assert_ne!(of_script("a/desk/desk-x7k2p"), of_script("a/shop/shop-x7k2p"));
    let of_service = |place, service| fingerprint(place, Some(service), "fares");
    assert_eq!(of_service(Some("a/desk/desk-x7k2p"), "desk"), of_service(None, "desk"));
    assert_eq!(of_service(Some("a/desk/desk-x7k2p"), "desk-x7k2p"), of_service(None, "desk"));
}

#[test]
fn a_server_that_goes_by_its_pod_s_name_is_the_same_after_a_rollout() {
    let of_server = |name| fingerprint(None, None, name);
    for name in ["tools-5d4f8b7c9-x7k2p", "tools-66bdw4m5vt-27456", "tools-29979360-m9wqz"] {
        assert_eq!(of_server(name), of_server("tools"), "{name}");
    }
    assert_ne!(of_server("tools-https"), of_server("tools"));
}

#[test]
fn names_that_come_late_are_told_and_give_the_same_fingerprint() {
    let scenario = Scenario::new();
    let agent = scenario.process_in("python main.py", PlaceNames::default());
    stale_session(&agent.fork(), &scenario.unobserved("tools"), "fares", 1);
    scenario.update_findings();
    agent.name_place(&names("a/desk/desk-x7k2p"));
    agent.name_place(&PlaceNames { container: Some("main".into()), ..PlaceNames::default() });
    let verdict = scenario.finish();
    let revisions: Vec<_> = verdict.finding_records().map(|it| it.revision).collect();
    assert_eq!(revisions, [Revision::First, Revision::Placed, Revision::Placed, Revision::Last]);
    let last = verdict.findings().next().unwrap();
    assert_eq!(pod_of(last).unwrap(), "desk-x7k2p");
    assert_eq!(last.identity.fingerprint, fingerprint(Some("a/desk/desk-m9wqz"), None, "fares"));
}

#[test]
fn each_end_has_its_own_place_and_a_finding_has_that_of_the_end_at_fault() {
    let scenario = Scenario::new();
    let [desk, gateway] =
        ["a/desk/desk-0", "b/gateway/gateway-0"].map(|it| scenario.process_in("app", names(it)));
    let ask = || Ask::tool("lookup").arguments(json!({"query": "rates"}));
    let serving = desk.http(&gateway).send(ask().meta(context(1, 1)));
    gateway.http(&scenario.unobserved("tools")).call(ask());
    serving.done();
    scenario.unobserved("user").http(&gateway).call(tool(context(2, 1)));
    let verdict = scenario.finish();
    verdict.expect(&["confirmed context_dropped 1"]);
    assert_eq!(verdict.findings().find_map(pod_of).unwrap(), "gateway-0");
    let pod = |place: Option<&Place>| place.and_then(|it| it.names.borrow().pod.clone()).unwrap_or_default();
    let ends = verdict.judged().into_iter().map(|call| {
        let (client, server) = (pod(call.client_place.as_deref()), pod(call.server_place.as_deref()));
        format!("{client}>{server} {}", call.target().unwrap())
    });
    assert_eq!(
        ends.collect::<Vec<_>>(),
        ["desk-0>gateway-0 desk", "gateway-0> gateway", ">gateway-0 gateway"]
    );
}

#[test]
fn a_suppression_can_name_a_namespace_and_a_workload() {
    let (namespace, workload) = (Some(WildMatch::new("test-*")), Some(WildMatch::new("desk")));
    let suppressions = vec![Suppression { namespace, workload, ..Suppression::default() }];
    let policy = Policy { suppressions, ..Policy::default() }.into();
    let scenario = Scenario::with(Options { policy, ..Options::default() });
    for (trace, place) in (1..).zip(["test-1/desk/quiet", "live/desk/one", "test-1/shop/two"]) {
        stale_session(
            &scenario.process_in("agent", names(place)),
            &scenario.unobserved("tools"),
            "fares",
            trace,
        );
    }
    assert_eq!(scenario.finish().findings().filter_map(pod_of).collect::<Vec<_>>(), ["one", "two"]);
}
