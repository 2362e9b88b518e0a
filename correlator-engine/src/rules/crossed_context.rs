//! The evidence is weighed in [`super::misplaced`].

use super::text::Text;

pub const TEXT: Text = Text {
    summary: "a call is in the trace of another job than the one that caused it",
    help: "carry each request's context with its work, and keep none in a shared field, a pool or a queue",
    finds: "Confirmed: content shows which request caused an operation, and the operation is in the trace of \
        another request, running or ended, or of another conversation with the model. If several requests \
        may have caused it, none of them has that trace. A link by values alone takes a pattern of three \
        requests.\n\nSuspected: the calls of several requests that brought no context are in one trace, and \
        no span shows whose that is. Or conversations whose request is not known keep beginning in the trace \
        of one that has been answered.",
    matters: "One user's trace shows another's tool calls, and the trace that should have them shows none. \
        Both are well formed. What is billed, audited or debugged by trace goes to the wrong user.",
    fix: "A task or a thread keeps the context in which it was started, so a pool that starts in the first \
        request works in that request's trace ever after. Put the context into each work item, and make it \
        current while that item runs. Do not keep the current context on an object that requests share.",
    legitimate: "A request that approves another's tool call, that asks the same thing, or that is answered \
        from a cache may make the call in its own trace, and so may an operator who looks up others' values. \
        These are not reported. One span that encloses all requests stays suspected.",
};
