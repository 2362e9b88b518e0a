// An agent reports its task cancelled, and stores the result all the same.

import { TaskState } from "@a2a-js/sdk";
import type { ExecutionEventBus, RequestContext } from "@a2a-js/sdk/server";
import type { Client } from "@modelcontextprotocol/sdk/client/index.js";

import { connectAgent, publishState, textOf } from "./a2a.js";
import { cancelMidway, research, serveExecutor } from "./cancels.js";
import { callTool, connectMemory } from "./mcp_client.js";
import { pick, runPair } from "./program.js";

function faulty(memory: Client) {
  // begin faulty
  async function execute({ taskId, userMessage }: RequestContext, bus: ExecutionEventBus) {
    const notes = await research(textOf(userMessage));
    await saveToMemory(memory, notes);
    publishState(bus, taskId, TaskState.TASK_STATE_COMPLETED);
  }

  async function cancelTask(taskId: string, bus: ExecutionEventBus) {
    publishState(bus, taskId, TaskState.TASK_STATE_CANCELED); // execute() runs on
  }
  // end faulty
  return { execute, cancelTask };
}

function fixed(memory: Client) {
  // begin fixed
  const running = new Map<string, AbortController>();
  async function execute({ taskId, userMessage }: RequestContext, bus: ExecutionEventBus) {
    const abort = new AbortController();
    running.set(taskId, abort);
    const notes = await research(textOf(userMessage)).finally(() => running.delete(taskId));
    if (abort.signal.aborted) return;
    await saveToMemory(memory, notes);
    publishState(bus, taskId, TaskState.TASK_STATE_COMPLETED);
  }

  async function cancelTask(taskId: string, bus: ExecutionEventBus) {
    running.get(taskId)?.abort();
    publishState(bus, taskId, TaskState.TASK_STATE_CANCELED);
  }
  // end fixed
  return { execute, cancelTask };
}

function saveToMemory(memory: Client, observations: string[]) {
  const entities = [{ name: "research", entityType: "notes", observations }];
  return callTool(memory, "create_entities", { entities });
}

await runPair(
  async () => serveExecutor(pick(faulty, fixed)(await connectMemory())),
  async (server) => cancelMidway(await connectAgent(server.url), server, "tidal power"),
);
