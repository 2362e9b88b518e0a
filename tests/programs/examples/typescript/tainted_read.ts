// A cancelled task keeps its partial notes on purpose, and a later task reads them.

import type { Client } from "@modelcontextprotocol/sdk/client/index.js";

import { connectAgent, message, send, textOf } from "./a2a.js";
import { cancelMidway, research, serveWork } from "./cancels.js";
import { callTool, connectMemory } from "./mcp_client.js";
import { pick, runPair } from "./program.js";
import { traceFields } from "./telemetry.js";

const TOPIC = "tidal power";

function faulty(memory: Client) {
  // begin faulty
  async function save(name: string, observations: string[], signal: AbortSignal) {
    // After a cancel the notes are partial, and nothing says so.
    const entities = [{ name, entityType: "notes", observations }];
    const _meta = traceFields();
    await memory.callTool({ name: "create_entities", arguments: { entities }, _meta });
  }

  async function recall(name: string) {
    const entities = await openNodes(memory, [name]);
    return entities;
  }
  // end faulty
  return { save, recall };
}

function fixed(memory: Client) {
  // begin fixed
  async function save(name: string, observations: string[], signal: AbortSignal) {
    const task_status = signal.aborted ? "cancelled" : "working";
    const entities = [{ name, entityType: `notes:${task_status}`, observations }];
    const _meta = { ...traceFields(), task_status };
    await memory.callTool({ name: "create_entities", arguments: { entities }, _meta });
  }

  async function recall(name: string) {
    const entities = await openNodes(memory, [name]);
    return entities.filter(({ entityType }) => entityType !== "notes:cancelled");
  }
  // end fixed
  return { save, recall };
}

async function openNodes(memory: Client, names: string[]) {
  const { structuredContent } = await callTool(memory, "open_nodes", { names });
  return structuredContent?.entities as { entityType: string }[];
}

await runPair(
  async () => {
    const { save, recall } = pick(faulty, fixed)(await connectMemory());
    return serveWork(async ({ userMessage }, signal) => {
      return textOf(userMessage) === "recall" ? recall(TOPIC) : save(TOPIC, await research(TOPIC), signal);
    });
  },
  async (server) => {
    const agent = await connectAgent(server.url);
    await cancelMidway(agent, server, "research");
    await send(agent, message("recall"));
  },
);
