// Opens one session, and runs two jobs of two tool calls each.
// Usage: agent.mjs stdio|http|URL own-trace|startup-span

import assert from "node:assert";

import { newTraceparent, withSession } from "./session.mjs";

const [transport, jobs] = process.argv.slice(2);
let current = newTraceparent();

await withSession(transport, () => current, async (client) => {
  for (let job = 0; job < 2; job++) {
    if (jobs === "own-trace") current = newTraceparent();
    for (let call = 0; call < 2; call++) {
      const result = await client.callTool({ name: "echo", arguments: { message: "hello" } });
      assert(!result.isError);
    }
  }
});
