//! `tainted_read`.

use super::*;

const WRITE: &str = "confirmed write_after_cancel 1";

fn plan() -> Value {
    entities("plan", "half done")
}

/// A team whose cancelled task has stored its plan.
fn tainted() -> Team {
    let team = Team::new();
    team.cancelled("t", 1);
    team.memory.send(write(context(1, 2))).reply(holding(plan()));
    team
}

/// Another process reads through a server of its own.
fn read(team: &Team, tool: &str, entries: Value) -> Verdict {
    let reader = team.scenario.process("reviewer");
    let memory = opened(reader.libuv(&reader.spawn("memory", None)), None);
    memory.send(Ask::tool(tool).meta(context(2, 1))).reply(holding(entries));
    team.finish()
}

pub fn reading(content: &str) -> Verdict {
    read(&tainted(), "read_graph", entities("plan", content))
}

#[test]
fn a_read_is_confirmed_by_content_and_suspected_by_name() {
    reading("half done").expect(&[WRITE, "confirmed tainted_read 1"]);
    reading("older").expect(&[WRITE, "suspected tainted_read 1"]);
    read(&tainted(), "read_graph", entities("other", "half done")).expect(&[WRITE]);
}

#[test]
fn a_read_is_no_surer_than_its_write() {
    let team = Team::new();
    team.begin(context(1, 9)).task("sibling", "completed");
    team.cancelled("t", 1);
    team.memory.send(write(context(1, 2))).reply(holding(plan()));
    read(&team, "read_graph", plan()).expect(&["suspected write_after_cancel 1", "suspected tainted_read 1"]);
}

#[test]
fn a_write_that_stored_nothing_taints_nothing() {
    let answers: [fn(Pending); 3] = [
        Pending::fail,
        |write| write.reply(json!({"isError": true, "content": []})),
        |write| write.reply(holding(json!([]))),
    ];
    for answer in answers {
        let team = Team::new();
        team.cancelled("t", 1);
        answer(team.memory.send(write(context(1, 2))));
        read(&team, "read_graph", plan()).expect(&[WRITE]);
    }
}

#[test]
fn a_read_after_a_rewrite_or_a_deletion_is_quiet() {
    let delete = || Ask::tool("delete_entities").arguments(json!({"entityNames": ["plan"]}));
    let rewrite = |content| Ask::tool("create_entities").arguments(entities("plan", content));
    for (repair, content) in
        [(rewrite("half done"), "half done"), (rewrite("done"), "done"), (delete(), "new")]
    {
        let team = tainted();
        team.memory.call(repair.meta(context(3, 1)));
        read(&team, "read_graph", entities("plan", content)).expect(&[WRITE]);
    }
}

#[test]
fn an_addition_to_the_entry_does_not_clear_it() {
    let team = tainted();
    let more = json!({"observations": [{"entityName": "plan", "contents": ["checked"]}]});
    team.memory.call(Ask::tool("add_observations").arguments(more).meta(context(3, 1)));
    read(&team, "read_graph", plan()).expect(&[WRITE, "confirmed tainted_read 1"]);
}

#[test]
fn a_read_of_a_tagged_write_is_quiet() {
    let team = Team::new();
    team.cancelled("t", 1);
    team.memory.send(write(context(1, 2)).tag("task_status", "cancelled")).reply(holding(plan()));
    read(&team, "read_graph", plan()).expect_quiet();
}

#[test]
fn a_generic_name_means_memory_only_on_a_memory_server() {
    read(&tainted(), "search", plan()).expect(&[WRITE]);
    read(&tainted(), "memory__search", plan()).expect(&[WRITE, "confirmed tainted_read 1"]);
    let team = tainted();
    team.memory.send(Ask::tool("search").meta(context(2, 1))).reply(holding(plan()));
    team.finish().expect(&[WRITE, "confirmed tainted_read 1"]);
}

#[test]
fn behind_a_gateways_prefix_the_callers_are_blamed_and_the_gateway_is_not() {
    let team = Team::new();
    let gateway = team.worker.spawn("gateway", None);
    let upstream = opened(gateway.stdio(&gateway.spawn("memory", None)), None);
    let through_gateway = |client: &Process, name: &str, arguments: Value, context: Context| {
        let ask = |name: &str| Ask::tool(name).arguments(arguments.clone()).meta(context.clone());
        let inbound = client.http(&gateway).send(ask(&format!("kb__{name}")));
        upstream.send(ask(name)).reply(holding(plan()));
        inbound.reply(holding(plan()));
    };
    team.cancelled("t", 1);
    through_gateway(&team.worker, "create_entities", plan(), context(1, 2));
    through_gateway(&team.planner, "read_graph", json!({}), context(2, 1));
    let verdict = team.finish();
    let blamed: Vec<_> =
        verdict.expect(&[WRITE, "confirmed tainted_read 1"]).findings().map(|it| it.pid).collect();
    assert_eq!(blamed, [Some(team.worker.pid), Some(team.planner.pid)]);
}
