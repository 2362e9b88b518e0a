//! Whom calls and findings name, and the fingerprints that come of that.

use serde_json::json;
use wildmatch::WildMatch;

use super::*;
use crate::{
    record::{Finding, Fingerprint, Revision, Rule},
    rules::{Options, Policy, Suppression},
    scenario::Link,
    wire::Language,
};

fn introduced(peer: Peer, name: &str, trace: u64) -> Peer {
    let opener = peer.send(Ask::initialize().meta(context(trace, 1)));
    opener.reply(json!({"serverInfo": {"name": name, "version": "1"}}));
    peer
}

/// One session whose call repeats the context of its opener.
pub fn stale_session(client: &Process, server: &Process, name: &str, trace: u64) {
    introduced(client.session(server), name, trace).call(tool(context(trace, 1)));
}

pub fn export_as(process: &Process, service: &str, span: u64) {
    let resource = json!({"attributes": [{"key": "service.name", "value": {"stringValue": service}}]});
    let spans = json!([{"traceId": "ab".repeat(16), "spanId": format!("{span:016x}")}]);
    let body = json!({"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]});
    let export = Ask::http("POST", "/v1/traces", body.to_string()).field("content-type", "application/json");
    process.http(&process.scenario().unobserved("collector")).send(export).status(200);
}

fn parties(finding: &Finding) -> String {
    let servers = Some(finding.identity.servers.join("+")).filter(|it| !it.is_empty());
    format!("{} > {}", finding.identity.service.as_deref().unwrap_or("-"), servers.as_deref().unwrap_or("-"))
}

fn all_parties(scenario: &Scenario) -> Vec<String> {
    scenario.finish().findings().map(parties).collect()
}

#[test]
fn a_server_goes_by_its_own_name_and_else_by_its_process() {
    let scenario = Scenario::new();
    let (agent, tools) = (scenario.process("python agent.py"), scenario.process("node tools.js"));
    stale_session(&agent, &tools, "fares", 1);
    stale_session(&agent, &tools, "FastMCP-3f9a", 2);
    stale_session(&agent, &scenario.unobserved("remote"), "hotels", 3);
    stale_session(&agent, &scenario.unobserved("remote"), "", 4);
    let verdict = scenario.finish();
    let expected = ["agent.py > fares", "agent.py > tools.js", "agent.py > hotels", "agent.py > -"];
    assert_eq!(verdict.findings().map(parties).collect::<Vec<_>>(), expected);
    let call = verdict.calls().next().unwrap();
    let names = [&call.client_program, &call.client_service, &call.server_program, &call.server_service];
    assert_eq!(names.map(|name| name.as_deref().unwrap()), ["python", "agent.py", "node", "fares"]);
}

#[test]
fn agents_at_one_address_go_by_their_own_cards() {
    let scenario = Scenario::new();
    let (planner, host) = (scenario.process("planner"), scenario.process("host"));
    for (base, name) in [("/billing", "Billing"), ("/stock", "Stock")] {
        let card = Ask::http("GET", &format!("{base}/.well-known/agent-card.json"), "");
        let body = json!({"name": name, "supportedInterfaces": [{"url": format!("http://host{base}/")}]})
            .to_string();
        let head =
            format!("HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {}", body.len());
        planner.http(&host).send(card).raw(&format!("{head}\r\n\r\n{body}"));
    }
    for dialect in [Dialect::JsonRpc10, Dialect::Rest10] {
        for base in ["/billing", "/stock", "/other"] {
            planner.a2a(&host, dialect).under(base).call(Ask::message().header(context(1, 1)));
        }
    }
    let verdict = scenario.finish();
    let names: Vec<_> = verdict.calls().map(|call| call.server_service.as_deref().unwrap()).collect();
    assert_eq!(names, ["Billing", "Stock", "host"].repeat(2));
}

#[test]
fn spans_rename_a_process_its_forks_and_its_respawns_but_not_a_namesake_that_differs() {
    let scenario = Scenario::new();
    let (shell, tools) = (scenario.process("sh"), scenario.unobserved("tools"));
    let [first, second] = [(); 2].map(|()| shell.spawn("python main.py", None));
    stale_session(&second, &tools, "fares", 1);
    second.exit();
    export_as(&first, "unknown_service:python", 1);
    export_as(&first, "desk", 2);
    stale_session(&first.fork(), &tools, "fares", 2);
    let other_fork = first.fork();
    export_as(&other_fork, "mailer", 3);
    stale_session(&other_fork, &tools, "fares", 3);
    stale_session(&scenario.process("python main.py"), &tools, "fares", 4);
    let verdict = scenario.finish();
    let expected = ["desk > fares", "desk > fares", "mailer > fares", "main.py > fares"];
    assert_eq!(verdict.findings().map(parties).collect::<Vec<_>>(), expected);

    // The new name is told before any new finding has it.
    let told: Vec<_> = verdict.finding_records().take(3).map(|it| (it.revision, parties(it))).collect();
    let expected = [(Revision::First, "main.py"), (Revision::Update, "desk"), (Revision::First, "desk")];
    assert_eq!(told, expected.map(|(revision, service)| (revision, format!("{service} > fares"))));
}

#[test]
fn a_silent_fork_goes_by_the_name_of_its_siblings() {
    let scenario = Scenario::new();
    let (master, tools) = (scenario.process("python serve.py"), scenario.unobserved("tools"));
    stale_session(&master.fork(), &tools, "fares", 1);
    export_as(&master.fork(), "desk", 1);
    assert_eq!(all_parties(&scenario), ["desk > fares"]);
}

#[test]
fn a_process_that_exports_two_names_goes_by_neither() {
    for names in [["desk", "mailer"], ["mailer", "desk"]] {
        let scenario = Scenario::new();
        let runner = scenario.process("python both.py");
        stale_session(&runner, &scenario.unobserved("tools"), "fares", 1);
        (1..).zip(names).for_each(|(span, name)| export_as(&runner, name, span));
        assert_eq!(all_parties(&scenario), ["both.py > fares"]);
    }
}

#[test]
fn a_suppression_matches_the_names_that_a_finding_shows() {
    let pattern = |text: &str| Some(WildMatch::new(text)).filter(|_| !text.is_empty());
    for (service, server, left) in [
        ("agent.py", "", &["desk > fares"][..]),
        ("de*", "", &["agent.py > fares", "agent.py > hotels"]),
        ("main.py", "", &["agent.py > fares", "agent.py > hotels"]),
        ("agent.py", "fares", &["agent.py > hotels", "desk > fares"]),
        ("python", "", &["agent.py > fares", "agent.py > hotels", "desk > fares"]),
    ] {
        let suppression =
            Suppression { service: pattern(service), server_service: pattern(server), ..Default::default() };
        let policy = Policy { suppressions: vec![suppression], ..Policy::default() }.into();
        let scenario = Scenario::with(Options { policy, ..Options::default() });
        let [agent, desk] = ["python agent.py", "python main.py"].map(|it| scenario.process(it));
        export_as(&desk, "desk", 1);
        for (trace, (client, name)) in (1..).zip([(&agent, "fares"), (&agent, "hotels"), (&desk, "fares")]) {
            stale_session(client, &scenario.unobserved("tools"), name, trace);
        }
        assert_eq!(all_parties(&scenario), left, "{service} {server}");
    }
}

#[test]
fn a_client_that_is_not_observed_is_known_by_its_opener() {
    let scenario = Scenario::new();
    let tools = scenario.unobserved("client").session(&scenario.process("tools"));
    let info = json!({"name": "claude-code", "version": "2.1.0"});
    tools.call(
        Ask::initialize()
            .param("clientInfo", info)
            .field("user-agent", "node")
            .field("accept", "text/event-stream"),
    );
    tools.call(tool(None));
    let verdict = scenario.finish();
    let finding = verdict.findings().next().unwrap();
    assert_eq!(parties(finding), "claude-code > tools");
    let software = &finding.identity.software;
    assert_eq!(
        (software.language, software.libraries["claude-code"].as_str()),
        (Some(Language::Node), "2.1.0")
    );
}

#[test]
fn what_is_on_disk_counts_before_what_requests_say() {
    let scenario = Scenario::new();
    let agent = scenario.process("python agent.py");
    let tools = agent.http(&scenario.process("tools"));
    tools.call(tool(None).field("user-agent", "Agents/Python 0.1.0 python-httpx/0.29.0"));
    agent.install(&[("mcp", "1.30.0"), ("openai-agents", "0.28.0")]);
    let verdict = scenario.finish();
    let libraries = &verdict.findings().next().unwrap().identity.software.libraries;
    assert_eq!(json!(libraries), json!({"httpx": "0.29.0", "mcp": "1.30.0", "openai-agents": "0.28.0"}));
}

#[test]
fn a_proxy_does_not_get_the_libraries_of_its_client() {
    let scenario = Scenario::new();
    let (proxy, ask) =
        (scenario.process("gateway"), |it| tool(it).field("user-agent", "Agents/Python 0.1.0"));
    let _served = scenario.unobserved("client").http(&proxy).send(ask(Some(context(1, 1))));
    proxy.http(&scenario.unobserved("tools")).call(ask(None));
    let verdict = scenario.finish();
    let finding = verdict.findings().find(|it| it.identity.service.as_deref() == Some("gateway")).unwrap();
    assert_eq!(*finding.identity.software, Default::default());
}

#[test]
fn a_finding_on_a_process_names_each_of_its_servers_once() {
    for (servers, expected) in
        [(["fares", "fares"], "agent > fares"), (["hotels", "fares"], "agent > fares+hotels")]
    {
        let scenario = Scenario::new();
        let agent = scenario.process("agent");
        for (trace, name) in (1..).zip(servers) {
            introduced(agent.stdio(&agent.spawn("tools", None)), name, trace)
                .call(tool(Context::raw("00-bad")));
        }
        assert_eq!(all_parties(&scenario), [expected]);
    }
}

#[test]
fn a_fingerprint_is_fixed_and_holds_no_id() {
    let of = |service, server| {
        Fingerprint::of(Rule::SessionScopedContext, Some(service), Some(server)).to_string()
    };
    assert_eq!(of("agent.py", "tools"), "3f0e4286e13b796c");
    let with_ids = [
        "tools-8102",
        "tools:3",
        "tools_3f9a0c",
        "tools 0f1e2d3c-beef-face-8796-a5b4c3d2e1f0",
        "tools/1.2.3",
    ];
    assert_eq!(with_ids.map(|server| of("agent.py", server)), ["3f0e4286e13b796c"; 5]);
    for (service, server) in
        [("agent.js", "tools"), ("agent.py", "s3-tools"), ("agent.py", "feed-tools"), ("tools", "agent.py")]
    {
        assert_ne!(of(service, server), "3f0e4286e13b796c");
    }
    assert_ne!(of("agent.py", "tier-1-support"), of("agent.py", "tier-2-support"));
    assert_eq!(of("agent-1.jar", "tools-8102-main"), of("agent-2.jar", "tools-8103-main"));
}

fn mark(runner: &Process, test: Option<&str>) {
    let marker = json!({"jsonrpc": "2.0", "method": "correlator/test", "params": {"name": test}});
    Link::pipe(runner, &runner.scenario().unobserved("nobody")).send(format!("{marker}\n").as_bytes());
}

#[test]
fn a_finding_names_the_test_of_its_own_runner() {
    let scenario = Scenario::new();
    let (tools, shell) = (scenario.unobserved("tools"), scenario.process("sh"));
    let [one, other] = [(); 2].map(|()| shell.spawn("pytest", None));
    let outsider = scenario.process("service");
    mark(&one, Some("first"));
    stale_session(&outsider, &tools, "", 1);
    mark(&other, Some("second"));
    stale_session(&one.spawn("agent", None), &tools, "", 2);
    stale_session(&other, &tools, "", 3);
    stale_session(&outsider, &tools, "", 4);
    mark(&one, None);
    stale_session(&one, &tools, "", 5);

    let echo = shell.fork();
    mark(&echo, Some("third"));
    echo.exit();
    stale_session(&shell.spawn("agent", None), &tools, "", 6);
    let verdict = scenario.finish();
    let tests: Vec<_> = verdict.findings().map(|finding| finding.tests.join("+")).collect();
    assert_eq!(tests, ["first", "first", "second", "", "", "third"]);
}

#[test]
fn an_update_is_only_for_a_count_that_has_grown() {
    let scenario = Scenario::new();
    let tools = opened(pair(&scenario, Process::stdio), context(1, 1));
    for calls in [1, 2, 0] {
        (0..calls).for_each(|_| tools.call(tool(context(1, 1))));
        scenario.update_findings();
    }
    let told: Vec<_> = scenario.finish().finding_records().map(|it| (it.revision, it.count)).collect();
    assert_eq!(told, [(Revision::First, 1), (Revision::Update, 3), (Revision::Last, 3)]);
}

#[test]
fn all_calls_are_listed_on_request() {
    for (lists_calls, listed) in [(true, 30), (false, 0)] {
        let scenario = Scenario::with(Options { lists_calls, ..Options::default() });
        let tools = pair(&scenario, Process::stdio);
        (0..30).for_each(|_| tools.call(tool(None)));
        let verdict = scenario.finish();
        let finding = verdict.expect(&["notice no_context 30"]).findings().next().unwrap();
        assert_eq!((finding.calls.len(), finding.all_calls.len()), (8, listed));
    }
}
