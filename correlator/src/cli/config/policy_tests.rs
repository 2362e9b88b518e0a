//! Levels, suppressions and memory tools from a configuration file.

use correlator_engine::{
    record::{Level, Rule},
    rules::tests::*,
};

use super::Config;

fn configured(text: &str) -> Scenario {
    Scenario::with(Config::parse(text).unwrap().rules())
}

/// Two calls of `add` and one of `sum` repeat their opener's context.
fn repeating(text: &str, connect: fn(&Process, &Process) -> Peer) -> Verdict {
    let scenario = configured(text);
    let tools = opened(pair(&scenario, connect), context(1, 1));
    ["add", "add", "sum"].into_iter().for_each(|name| tools.call(Ask::tool(name).meta(context(1, 1))));
    scenario.finish()
}

fn suspects(verdict: &Verdict) -> Vec<Level> {
    verdict.calls().filter_map(|call| Some(call.suspicion.as_ref()?.level)).collect()
}

#[test]
fn a_level_applies_to_findings_and_calls() {
    let at = |level| repeating(&format!("rules.session_scoped_context = '{level}'"), Process::stdio);
    assert_eq!(
        suspects(at("confirmed").expect(&["confirmed session_scoped_context 3"])),
        [Level::Confirmed; 3]
    );
    assert_eq!(suspects(at("notice").expect(&["notice session_scoped_context 3"])), []);
    assert_eq!(suspects(at("off").expect_quiet()), []);
    assert!(at("off").summary.suppressed.is_empty());
    repeating("rules.ghost_call = 'off'", Process::stdio).expect(&["suspected session_scoped_context 3"]);
}

#[test]
fn a_rise_that_a_set_level_hides_is_not_told() {
    let team = Team::on(configured("rules.session_scoped_context = 'suspected'"), Dialect::JsonRpc10);
    let verdict = bleed::stale(team, &[1, 2]);
    verdict.expect(&["suspected session_scoped_context 2"]);
    assert_eq!(verdict.revisions().filter(|it| it.rule == Rule::SessionScopedContext).count(), 2);
}

#[test]
fn a_suppression_takes_what_meets_all_its_keys_and_counts_it() {
    for (keys, suppressed) in [
        ("rule = 'session_scoped_context'", 3),
        ("rule = 'ghost_call'", 0),
        ("program = 'ag*'", 3),
        ("program = 'tools'", 0),
        ("server = 'tools'", 3),
        ("server = 'agent'", 0),
        ("tool = 'add'", 2),
        ("tool = 'ad'", 0),
        ("tool = 'sum', program = 'agent'", 1),
        ("tool = 'sum', program = 'other'", 0),
    ] {
        for connect in [Process::stdio, Process::session] {
            let verdict = repeating(&format!("suppress = [{{ {keys} }}]"), connect);
            let counted = verdict.summary.suppressed.get(&Rule::SessionScopedContext).copied().unwrap_or(0);
            let found = verdict.findings().map(|finding| finding.count).sum::<u64>();
            let marked = suspects(&verdict).len() as u64;
            assert_eq!([counted, found, marked], [suppressed, 3 - suppressed, 3 - suppressed], "{keys}");
        }
    }
}

#[test]
fn a_server_is_also_known_by_its_address() {
    repeating("suppress = [{ server = '127.0.0.1:*' }]", Process::session).expect_quiet();
    let elsewhere = repeating("suppress = [{ server = '127.0.0.2:*' }]", Process::session);
    elsewhere.expect(&["suspected session_scoped_context 3"]);
}

#[test]
fn a_silenced_cause_does_not_return_under_another_rule() {
    for silence in ["rules.write_after_cancel = 'off'", "suppress = [{ rule = 'write_after_cancel' }]"] {
        let team = Team::on(configured(&format!("strict = true\n{silence}")), Dialect::JsonRpc10);
        team.cancelled("t", 1);
        team.memory.call(write(context(1, 2)));
        team.finish().expect_quiet();
    }
}

#[test]
fn configured_memory_tools_are_followed_like_known_ones() {
    let play = |text| {
        let team = Team::on(configured(text), Dialect::JsonRpc10);
        team.cancelled("t", 1);
        team.memory
            .call(Ask::tool("kb__remember").arguments(entities("plan", "half done")).meta(context(1, 2)));
        let reader = team.scenario.process("reviewer").stdio(&team.scenario.process("memory"));
        let read = opened(reader, context(2, 1)).send(Ask::tool("recall").meta(context(2, 2)));
        read.reply(holding(entities("plan", "half done")));
        team.finish()
    };
    play("memory = { write = ['remember'], read = ['recall'] }")
        .expect(&["confirmed write_after_cancel 1", "confirmed tainted_read 1"]);
    play("").expect(&["suspected work_after_cancel 1"]);
}
