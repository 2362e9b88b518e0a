// A service makes its tool calls one at a time, from a queue that the first request starts.

import type { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { context } from "@opentelemetry/api";

import { callTool, connectTools } from "./mcp_client.js";
import { pick, runPair } from "./program.js";
import { Queue } from "./queue.js";
import { serveShop, visitShop } from "./shop.js";

function faulty(tools: Client) {
  // begin faulty
  const queue = new Queue();
  let worker: Promise<void> | undefined;

  function findOrder(id: string) {
    worker ??= queue.start(); // runs every job in the first request's context
    const job = () => callTool(tools, "find_order", { id });
    return queue.add(job);
  }
  // end faulty
  return findOrder;
}

function fixed(tools: Client) {
  // begin fixed
  const queue = new Queue();
  let worker: Promise<void> | undefined;

  function findOrder(id: string) {
    worker ??= queue.start();
    const job = () => callTool(tools, "find_order", { id });
    return queue.add(context.bind(context.active(), job));
  }
  // end fixed
  return findOrder;
}

await runPair(async () => serveShop(pick(faulty, fixed)(await connectTools())), visitShop);
