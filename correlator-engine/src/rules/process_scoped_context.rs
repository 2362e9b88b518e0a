//! The evidence is weighed in [`super::bleed`].

use super::text::Text;

pub const TEXT: Text = Text {
    summary: "calls keep the context that their process was started with",
    help: "use TRACEPARENT for start-up only, and take each call's context from the request being served",
    example: "",
    finds: "What `session_scoped_context` finds, with the same causes, levels and witnesses, where the stale trace is that \
        of the `TRACEPARENT` in the process's environment.",
    matters: "`TRACEPARENT` is fixed for the life of a process. A server that keeps using it files every request's \
        work under whatever started the server.",
    fix: "Extract the context of each request, and make it current while serving that request. Do not attach the \
        environment's context for the whole process, and do not pass `TRACEPARENT` to a long-lived server that \
        falls back on it.",
    legitimate: "A batch job that works under the context that it was started with serves nothing, and is not \
        reported. A server with a background job of its own in that trace stays suspected.",
};
