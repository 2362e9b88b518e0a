// A client answers the question of an agent, in the second turn of a task.

import { TaskState } from "@a2a-js/sdk";
import type { Client } from "@a2a-js/sdk/client";

import { asTask, connectAgent, message, publishState, serveAgent, taskOf } from "./a2a.js";
import { pick, runPair } from "./program.js";
import { inSpan, traceFields } from "./telemetry.js";

async function faulty(agent: Client) {
  // begin faulty
  const serviceParameters = traceFields(); // taken once, for every turn
  const send = (text: string, taskId?: string) =>
    agent.sendMessage(message(text, taskId), { serviceParameters });

  const task = taskOf(await send("Book a flight to Oslo"));
  await send("A window seat", task.id);
  // end faulty
}

async function fixed(agent: Client) {
  // begin fixed
  const send = (text: string, taskId?: string) =>
    inSpan("turn", () =>
      agent.sendMessage(message(text, taskId), { serviceParameters: traceFields() }));

  const task = taskOf(await send("Book a flight to Oslo"));
  await send("A window seat", task.id);
  // end fixed
}

const askOnce = asTask(async ({ task, taskId }, bus) => {
  publishState(bus, taskId, task ? TaskState.TASK_STATE_COMPLETED : TaskState.TASK_STATE_INPUT_REQUIRED);
});

await runPair(
  () => serveAgent(askOnce),
  ({ url }) => inSpan("booking", async () => pick(faulty, fixed)(await connectAgent(url))),
);
