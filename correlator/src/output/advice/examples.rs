//! A few lines of faulty and of fixed code for each rule, cut from programs that the live tests run.

use serde::Serialize;

use correlator_engine::{record::Rule, wire::Language};

#[derive(Serialize)]
pub struct Example {
    pub faulty: String,
    pub fixed: String,
}

pub fn of(rule: Rule, language: Language) -> Example {
    let [python, typescript] = programs(rule);
    let program = if language == Language::Python { python } else { typescript };
    Example { faulty: region(program, "faulty"), fixed: region(program, "fixed") }
}

/// The lines between the comments `begin NAME` and `end NAME`.
fn region(program: &str, name: &str) -> String {
    let (begin, end) = (format!(" begin {name}"), format!(" end {name}"));
    let lines = program.lines().skip_while(|line| !line.ends_with(&begin)).skip(1);
    let lines: Vec<_> = lines.take_while(|line| !line.ends_with(&end)).collect();
    textwrap::dedent(&lines.join("\n")).trim_matches('\n').into()
}

macro_rules! both {
    ($name:literal) => {
        [
            include_str!(concat!("../../../../tests/programs/examples/python/", $name, ".py")),
            include_str!(concat!("../../../../tests/programs/examples/typescript/", $name, ".ts")),
        ]
    };
}

fn programs(rule: Rule) -> [&'static str; 2] {
    match rule {
        Rule::WriteAfterCancel => both!("write_after_cancel"),
        Rule::TaintedRead => both!("tainted_read"),
        Rule::WorkAfterCancel => both!("work_after_cancel"),
        Rule::GhostCall => both!("ghost_call"),
        Rule::GhostSpan => both!("ghost_span"),
        Rule::TaskStatusMissing => both!("task_status_missing"),
        Rule::CrossedIdentity => both!("crossed_identity"),
        Rule::CrossedContext => both!("crossed_context"),
        Rule::TaskScopedContext => both!("task_scoped_context"),
        Rule::ResumeWithoutChildId => both!("resume_without_child_id"),
        Rule::ProcessScopedContext => both!("process_scoped_context"),
        Rule::SessionScopedContext => both!("session_scoped_context"),
        Rule::TracestateLostOnRespawn => both!("tracestate_lost_on_respawn"),
        Rule::TracestateDropped => both!("tracestate_dropped"),
        Rule::ContextMutated => both!("context_mutated"),
        Rule::ContextDropped => both!("context_dropped"),
        Rule::NoContext => both!("no_context"),
        Rule::BaggageDropped => both!("baggage_dropped"),
        Rule::InvalidContext => both!("invalid_context"),
        Rule::RequestIdReused => both!("request_id_reused"),
        Rule::ContextIdChanged => both!("context_id_changed"),
        Rule::CarrierConflict => both!("carrier_conflict"),
        Rule::MisparentedSpan => both!("misparented_span"),
        Rule::CallIdentityMismatch => both!("call_identity_mismatch"),
        Rule::FanoutMismatch => both!("fanout_mismatch"),
        Rule::MultipleRoots => both!("multiple_roots"),
        Rule::MisshapenTrace => both!("misshapen_trace"),
        Rule::ReorderedFanout => both!("reordered_fanout"),
        Rule::CallIdentityMissing => both!("call_identity_missing"),
    }
}
