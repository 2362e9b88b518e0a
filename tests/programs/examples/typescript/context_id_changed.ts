// An agent asks a question, and the answer names only the task.

import { randomUUID } from "node:crypto";

import { Task } from "@a2a-js/sdk";
import { AgentEvent, type ExecutionEventBus, type RequestContext } from "@a2a-js/sdk/server";

import { connectAgent, message, send, serveAgent } from "./a2a.js";
import { pick, runPair } from "./program.js";

function faulty() {
  // begin faulty
  async function execute(request: RequestContext, bus: ExecutionEventBus) {
    const contextId = randomUUID(); // also for a task that has one
    const status = await runTurn(request);
    bus.publish(AgentEvent.task(Task.fromJSON({ id: request.taskId, contextId, status })));
    bus.finished();
  }
  // end faulty
  return execute;
}

function fixed() {
  // begin fixed
  async function execute(request: RequestContext, bus: ExecutionEventBus) {
    const contextId = request.contextId;
    const status = await runTurn(request);
    bus.publish(AgentEvent.task(Task.fromJSON({ id: request.taskId, contextId, status })));
    bus.finished();
  }
  // end fixed
  return execute;
}

async function runTurn({ task }: RequestContext) {
  return { state: task ? "TASK_STATE_COMPLETED" : "TASK_STATE_INPUT_REQUIRED" };
}

await runPair(
  () => serveAgent(pick(faulty, fixed)()),
  async ({ url }) => {
    const agent = await connectAgent(url);
    const task = await send(agent, message("Book a flight to Oslo"));
    await send(agent, message("A window seat", task.id));
  },
);
