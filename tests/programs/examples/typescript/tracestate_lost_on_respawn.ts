// A job starts a server with its whole context, and restarts it when it has exited.

import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

import { callTool, connect, TOOL_SERVER } from "./mcp_client.js";
import { pick, run } from "./program.js";
import { inSpan, newCaller, traceFields, withFields } from "./telemetry.js";

const [command, args] = [process.execPath, [TOOL_SERVER]];

function faulty() {
  // begin faulty
  function restartServer() {
    const { traceparent } = traceFields();
    const env = { TRACEPARENT: traceparent }; // the first start had TRACESTATE too
    return connect(new StdioClientTransport({ command, args, env }));
  }
  // end faulty
  return restartServer;
}

function fixed() {
  // begin fixed
  function restartServer() {
    const { traceparent, tracestate = "" } = traceFields();
    const env = { TRACEPARENT: traceparent, TRACESTATE: tracestate };
    return connect(new StdioClientTransport({ command, args, env }));
  }
  // end fixed
  return restartServer;
}

async function job() {
  // The first start is right in both variants.
  for (const start of [fixed(), pick(faulty, fixed)()]) {
    const tools = await start();
    await callTool(tools, "find_order", { id: "order-1041" });
    await tools.close();
  }
}

await run(() => withFields({ ...newCaller(), tracestate: "ot=th:8" }, () => inSpan("job", job)));
