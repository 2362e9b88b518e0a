// Makes one call that is cancelled, one that fails and one that succeeds, over stdio.

import assert from "node:assert";

import { newTraceparent, withSession } from "./session.mjs";

await withSession("stdio", newTraceparent, async (client) => {
  const abort = new AbortController();
  const endless = { name: "trigger-long-running-operation", arguments: { duration: 600, steps: 6000 } };
  await assert.rejects(client.callTool(endless, undefined, { signal: abort.signal, onprogress: () => abort.abort() }));
  assert((await client.callTool({ name: "echo", arguments: {} })).isError);
  assert(!(await client.callTool({ name: "echo", arguments: { message: "hello" } })).isError);
});
