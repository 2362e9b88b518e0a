// A service calls a tool server on behalf of its users.

import type { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

import { callTool, connect, startHttpTools } from "./mcp_client.js";
import { pick, runPair } from "./program.js";
import { serveShop, visitShop } from "./shop.js";

function faulty(url: URL) {
  // begin faulty
  let client: Client | undefined; // keeps the first user's token

  async function findOrder(id: string, authorization: string) {
    const requestInit = { headers: { authorization } };
    client ??= await connect(new StreamableHTTPClientTransport(url, { requestInit }));
    return callTool(client, "find_order", { id });
  }
  // end faulty
  return findOrder;
}

function fixed(url: URL) {
  // begin fixed
  async function findOrder(id: string, authorization: string) {
    const requestInit = { headers: { authorization } };
    const client = await connect(new StreamableHTTPClientTransport(url, { requestInit }));
    return callTool(client, "find_order", { id }).finally(() => client.close());
  }
  // end fixed
  return findOrder;
}

await runPair(async () => serveShop(pick(faulty, fixed)(await startHttpTools())), visitShop);
