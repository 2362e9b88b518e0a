// A correct MCP server that takes any tool. Usage: tool_server.js [--http] [--spans] [--in-pairs]

import { once } from "node:events";

import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";

import { callSpan, newServer, runTool, serveMcp, type ToolHandler } from "./mcp_server.js";
import { deferred, run, serveParent } from "./program.js";
import { exportSpansAtEnd, inSpan, withFields } from "./telemetry.js";

const has = (flag: string) => process.argv.includes(flag);
const secondCall = deferred();
let calls = 0;

const handle: ToolHandler = async (params, requestId) => {
  if (++calls === 2) secondCall.resolve();
  // The first two calls are then certain to be open at once.
  if (has("--in-pairs")) await secondCall.promise;
  return withFields(params._meta, () => inSpan("tools/call", () => runTool(params), callSpan(requestId)));
};

if (has("--spans")) exportSpansAtEnd();
if (has("--http")) {
  await serveParent(() => serveMcp(handle));
} else {
  await run(async () => {
    await newServer(handle).connect(new StdioServerTransport());
    await once(process.stdin, "end");
  });
}
