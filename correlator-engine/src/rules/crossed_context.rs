//! The evidence is weighed in [`super::misplaced`].

use super::text::Text;

pub const TEXT: Text = Text {
    summary: "a call is in the trace of another job than the one that caused it",
    help: "carry each request's context with its work, and keep none in a shared field, a pool or a queue",
    example: "Two users ask an assistant a question at the same time, and the assistant keeps the current \
        context in a field that all requests share. The second request overwrites the field while the first \
        is waiting for the model. The first user's tool call then goes out in the second user's trace.",
    finds: "One request causes a call, and the call carries another request's trace.\n\n\
        Confirmed in any of these cases:\n\n\
        - The call's content shows which request caused it, and the call is in the trace of another request, \
        running or ended, or of another conversation with the model. If several requests could have caused \
        the call, its trace must belong to none of them.\n\
        - The same holds for three requests whose calls are matched to them only by a distinctive value, \
        such as an order number, if the calls go to more than one other trace.\n\
        - Three requests send their calls in the traces of requests that had already been answered, and \
        threads or timing tie the calls to each of the three.\n\n\
        A thread ties a call to a request if the thread that read the request sent the call. Timing does so \
        if the request was the only one being served, sent that server nothing in its own trace, and either \
        waited for the call or made it at the same point as the other requests did.\n\n\
        Suspected in any of these cases:\n\n\
        - Fewer than three requests send their calls in an answered request's trace, or the requests that do \
        so came with no context.\n\
        - Calls in one answered request's trace fall within three later requests, and nothing else ties the \
        calls to those requests.\n\
        - Several requests came with no context, their calls share one trace, and no span shows whose trace \
        that is.\n\
        - Conversations with the model keep starting in an answered request's trace, and their own requests \
        are not known.\n\n\
        A plain HTTP or gRPC request counts as a call here, unless operations in the same trace are at fault \
        too.",
    matters: "One user's trace shows another user's tool calls, and the trace that should have those calls \
        shows none. Both traces are well formed. Whatever is billed, audited or debugged by trace goes to \
        the wrong user.",
    fix: "Keep each context with the work that it belongs to:\n\n\
        - Do not store a context on an object that requests share.\n\
        - Put the context into each work item of a pool or a queue, and make it current while that item \
        runs. A task or a thread keeps the context in which it was started, so a pool that is started during \
        the first request otherwise stays in that request's trace.\n\
        - Set the context for every request, even for a request that brings none, and restore the previous \
        context afterwards. Otherwise the task that serves a connection can keep an earlier request's \
        context.",
    legitimate: "These correct programs are not reported:\n\n\
        - A request approves another request's tool call, asks the same question, or is answered from a \
        cache, and makes the call in its own trace.\n\
        - An operator looks up other users' values in the operator's own trace.\n\
        - A request's work continues after its reply.\n\
        - A workflow resumes in a stored trace, with a span link to the request that resumed it.\n\n\
        Two correct programs stay suspected: one span that encloses all requests, and a follow-up request \
        that has no context and continues a stored trace.",
};
