//! The evidence is weighed in [`super::bleed`].

use super::text::Text;

pub const TEXT: Text = Text {
    summary: "calls keep the context that their process was started with",
    help: "use TRACEPARENT for start-up only, and take each call's context from the request being served",
    example: "A deployment script starts a server with `TRACEPARENT` in its environment, and the server \
        attaches that context for its whole life. Requests then arrive, each in its own trace. All the calls \
        that the server makes for them appear in the deployment's trace.",
    finds: "A process makes calls for its requests in the trace of the `TRACEPARENT` in its environment. The \
        evidence and the levels are those of `session_scoped_context`, with the environment's context in \
        place of the context that opened the session.",
    matters: "`TRACEPARENT` is fixed for the life of a process. A server that keeps using it files the work \
        of every request under whatever started the server.",
    fix: "Extract the context of each request, and make it current while you serve that request. Do not \
        attach the environment's context for the whole process. Do not pass `TRACEPARENT` to a long-lived \
        server that falls back on it.",
    legitimate: "A batch job may do all its work in the context that it was started with. It serves no \
        requests, and is not reported. A server that runs a background job of its own in that trace stays \
        suspected.",
};
