//! What a fault harms and what it leaves alone, so that its reader can tell how urgent it is.

use correlator_engine::{
    record::{Finding, Rule},
    wire::{Context, Request},
};

pub fn of(finding: &Finding) -> Option<String> {
    let request = finding.sample.as_ref().map(|sample| &*sample.request);
    let by_carrier = request.and_then(|request| match finding.rule {
        Rule::MisparentedSpan => ignored_carrier(request),
        rule if rule.is_of_placement() => one_wrong_carrier(finding, request),
        _ => None,
    });
    by_carrier.or_else(|| by_rule(finding.rule).map(String::from))
}

fn one_wrong_carrier(finding: &Finding, request: &Request) -> Option<String> {
    let (meta, header) = (request.meta.as_ref()?.trace()?, request.header.as_ref()?.trace()?);
    let (wrong, name) = (finding.context.as_ref()?.trace()?, request.meta_name());
    let may_be_right = |trace| trace != wrong && finding.intended.is_none_or(|it| it.trace == trace);
    if wrong == header && may_be_right(meta) {
        Some(format!(
            "only the HTTP header is wrong. Spans that follow `{name}` are not affected; those of HTTP \
             clients, proxies and middleware, and of a server that reads only the header, are"
        ))
    } else {
        (wrong == meta && may_be_right(header)).then(|| {
            format!(
                "only `{name}` is wrong. Spans that follow the HTTP header are not affected; those of a \
                 server that reads `{name}` are"
            )
        })
    }
}

fn ignored_carrier(request: &Request) -> Option<String> {
    let has = |carrier: Option<&Context>| carrier.is_some_and(|context| context.trace().is_some());
    let name = request.meta_name();
    let ignored = match (has(request.meta.as_deref()), has(request.header.as_deref())) {
        (true, true) => format!("both `{name}` and the HTTP header"),
        (true, false) => format!("`{name}`, the only carrier of this call's context"),
        (false, true) => "the HTTP header, the only carrier of this call's context".into(),
        (false, false) => return None,
    };
    Some(format!("the server ignores {ignored}, so its spans are cut off from the caller's"))
}

fn by_rule(rule: Rule) -> Option<&'static str> {
    use Rule::*;
    Some(match rule {
        CrossedIdentity => "more than traces: the server acts for the wrong user",
        WriteAfterCancel | TaintedRead => {
            "more than traces: the memory holds the result of work that was called off"
        }
        WorkAfterCancel => "more than traces: work goes on that its caller takes to be over",
        RequestIdReused => "more than traces: a reply can go to the wrong caller",
        ContextIdChanged => "more than traces: the follow-up runs without its conversation",
        CrossedContext | TaskScopedContext | ProcessScopedContext | SessionScopedContext => {
            "only traces: the calls work, and appear in another trace than their job's"
        }
        ContextDropped | NoContext | InvalidContext => {
            "only traces: the calls work, and what they cause is missing from their job's trace"
        }
        TracestateLostOnRespawn | TracestateDropped | ContextMutated => {
            "the trace stays connected, but its later part may be sampled or routed differently"
        }
        BaggageDropped => "the trace stays connected, but the services after this one lack its baggage",
        _ => return None,
    })
}
