// One async function runs a whole task, and awaits the user's answer between its two turns.

import { setTimeout as sleep } from "node:timers/promises";

import { TaskState } from "@a2a-js/sdk";
import type { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { type Context, context } from "@opentelemetry/api";

import { asTask, connectAgent, message, publishState, send, serveAgent, textOf } from "./a2a.js";
import { callTool, connectTools } from "./mcp_client.js";
import { deferred, pick, runPair } from "./program.js";

/** Only a pause shows that the second call waited for the second turn. */
const USER_THINKS_MS = 500;

interface Turn {
  text: string;
  context: Context;
}

function faulty(tools: Client) {
  // begin faulty
  async function bookFlight(to: string, nextTurn: () => Promise<Turn>) {
    await callTool(tools, "find_seats", { to });
    const turn = await nextTurn(); // resumes in the first turn's context
    await callTool(tools, "book_seat", { seat: turn.text });
  }
  // end faulty
  return bookFlight;
}

function fixed(tools: Client) {
  // begin fixed
  async function bookFlight(to: string, nextTurn: () => Promise<Turn>) {
    await callTool(tools, "find_seats", { to });
    const turn = await nextTurn(); // with the context.active() of its own request
    await context.with(turn.context, () => callTool(tools, "book_seat", { seat: turn.text }));
  }
  // end fixed
  return bookFlight;
}

async function agent() {
  const bookFlight = pick(faulty, fixed)(await connectTools());
  const [paused, answer] = [deferred(), deferred<Turn>()];
  let booking: Promise<void> | undefined;
  return serveAgent(
    asTask(async ({ task, taskId, userMessage }, bus) => {
      if (task) {
        answer.resolve({ text: textOf(userMessage), context: context.active() });
        await booking;
        return publishState(bus, taskId, TaskState.TASK_STATE_COMPLETED);
      }
      booking = bookFlight(textOf(userMessage), () => {
        paused.resolve();
        return answer.promise;
      });
      await paused.promise;
      publishState(bus, taskId, TaskState.TASK_STATE_INPUT_REQUIRED);
    }),
  );
}

await runPair(agent, async ({ url }) => {
  const client = await connectAgent(url);
  const task = await send(client, message("Oslo"));
  await sleep(USER_THINKS_MS);
  await send(client, message("seat-14C", task.id));
});
