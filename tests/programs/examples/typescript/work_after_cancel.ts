// A cancelled task goes on to call a tool, and then turns up as completed.

import { GetTaskRequest, type Task, TaskStatus } from "@a2a-js/sdk";
import type { RequestContext } from "@a2a-js/sdk/server";
import type { Client } from "@modelcontextprotocol/sdk/client/index.js";

import { connectAgent, store, textOf } from "./a2a.js";
import { cancelMidway, research, serveWork } from "./cancels.js";
import { callTool, connectTools } from "./mcp_client.js";
import { pick, runPair } from "./program.js";

function faulty(tools: Client) {
  // begin faulty
  async function sendReport(request: RequestContext, signal: AbortSignal) {
    const notes = await research(textOf(request.userMessage));
    await callTool(tools, "send_email", { notes });
    await store.save(completedTask(request), request.context); // overwrites "canceled"
  }
  // end faulty
  return sendReport;
}

function fixed(tools: Client) {
  // begin fixed
  async function sendReport(request: RequestContext, signal: AbortSignal) {
    const notes = await research(textOf(request.userMessage));
    if (signal.aborted) return;
    await callTool(tools, "send_email", { notes });
    if (signal.aborted) return;
    await store.save(completedTask(request), request.context);
  }
  // end fixed
  return sendReport;
}

function completedTask({ taskId: id, contextId }: RequestContext): Task {
  const status = TaskStatus.fromJSON({ state: "TASK_STATE_COMPLETED" });
  return { id, contextId, status, artifacts: [], history: [], metadata: {} };
}

await runPair(
  async () => serveWork(pick(faulty, fixed)(await connectTools())),
  async (server) => {
    const agent = await connectAgent(server.url);
    const { id } = await cancelMidway(agent, server, "tidal power");
    await agent.getTask(GetTaskRequest.fromJSON({ id }));
  },
);
