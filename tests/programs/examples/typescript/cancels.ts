// A task that is cancelled in the midst of a slow step. The two processes keep that order by messages.

import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";

import { CancelTaskRequest, SendMessageConfiguration, type Task, TaskState } from "@a2a-js/sdk";
import type { Client } from "@a2a-js/sdk/client";
import type { AgentExecutor, RequestContext } from "@a2a-js/sdk/server";

import { asTask, message, publishState, send, serveAgent } from "./a2a.js";
import type { ServerProcess } from "./program.js";

/** Work that starts within 50 ms of a cancel is only suspected. */
const WELL_AFTER_CANCEL_MS = 150;

/** Stands for a model's long answer. It comes once the client has cancelled. */
export async function research(topic: string): Promise<string[]> {
  await once(process, "message");
  return [`a first draft on ${topic}`];
}

export function serveExecutor({ execute, cancelTask }: AgentExecutor): Promise<URL> {
  const tellClient = () => process.send?.("over");
  return serveAgent(asTask((request, bus) => execute(request, bus).finally(tellClient)), cancelTask);
}

/** Serves tasks whose `work` is told of a cancel by a signal. */
export function serveWork(work: (request: RequestContext, signal: AbortSignal) => Promise<unknown>) {
  const aborts = new Map<string, AbortController>();
  return serveExecutor({
    async execute(request, bus) {
      const abort = new AbortController();
      aborts.set(request.taskId, abort);
      await work(request, abort.signal);
      if (!abort.signal.aborted) publishState(bus, request.taskId, TaskState.TASK_STATE_COMPLETED);
    },
    async cancelTask(taskId, bus) {
      aborts.get(taskId)?.abort();
      publishState(bus, taskId, TaskState.TASK_STATE_CANCELED);
    },
  });
}

/** Starts a task, cancels it, and waits for whatever its executor still does. */
export async function cancelMidway(agent: Client, { child }: ServerProcess, text: string): Promise<Task> {
  const configuration = SendMessageConfiguration.fromJSON({ returnImmediately: true });
  const task = await send(agent, { ...message(text), configuration });
  await agent.cancelTask(CancelTaskRequest.fromJSON({ id: task.id }));
  await sleep(WELL_AFTER_CANCEL_MS);
  child.send("go on");
  await once(child, "message");
  return task;
}
