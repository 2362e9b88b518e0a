//! The evidence is weighed in [`super::misplaced`].

use super::text::Text;

pub const TEXT: Text = Text {
    summary: "a call is in the trace of another job than the one that caused it",
    help: "carry each request's context with its work, and keep none in a shared field, a pool or a queue",
    example: "",
    finds: "Confirmed: content shows which request caused a call, and the call is in the trace of another \
        request, running or ended, or of another conversation with the model. If several requests may have \
        caused it, none of them has that trace. A link by values alone takes a pattern of three \
        requests.\n\nAlso confirmed: three requests are stuck in the traces of requests that had been \
        answered. Each sent its calls from its own thread, or was served alone, sent that server nothing in \
        its own trace, and waited for the calls or had them at the same place as the others.\n\nSuspected: \
        fewer requests are stuck so, or the stuck ones brought no context. Or three requests enclose calls \
        in one answered request's trace, and nothing else ties the calls to them. Or the calls of several \
        requests that brought no context are in one trace, and no span shows whose that is. Or conversations \
        whose request is not known keep beginning in the trace of one that has been answered.\n\nA plain \
        HTTP or gRPC request counts as a call here, unless operations in its trace are at fault too.",
    matters: "One user's trace shows another's tool calls, and the trace that should have them shows none. \
        Both are well formed. What is billed, audited or debugged by trace goes to the wrong user.",
    fix: "A task or a thread keeps the context in which it was started, so a pool that starts in the first \
        request works in that request's trace ever after. Put the context into each work item, and make it \
        current while that item runs. A connection's task can hold a context in the same way. Set the \
        context for every request, also for one that brings none, and restore it afterwards. Do not keep it \
        on an object that requests share.",
    legitimate: "A request that approves another's tool call, that asks the same thing, or that is answered \
        from a cache may make the call in its own trace, and so may an operator who looks up others' values. \
        These are not reported, and neither is work that goes on after its reply, or a workflow that resumes \
        in a stored trace with a link to the request. One span that encloses all requests stays suspected, \
        and so does a follow-up with no context that continues a stored trace.",
};
