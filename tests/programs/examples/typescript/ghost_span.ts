// A task sets a timer, which fires when the task is over.

import { trace } from "@opentelemetry/api";

import { connectTools } from "./mcp_client.js";
import { deferred, pick, run } from "./program.js";
import { exportSpansAtEnd, inSpan, traceFields } from "./telemetry.js";

/** A call within a second of the task's end may be clean-up, and is only suspected. */
const SURVEY_DELAY_MS = 1500;

function faulty(sendSurvey: () => Promise<void>) {
  // begin faulty
  function onTaskCompleted() {
    // The timer keeps the task's span as its parent.
    setTimeout(() => inSpan("survey", sendSurvey), SURVEY_DELAY_MS);
  }
  // end faulty
  return onTaskCompleted;
}

function fixed(sendSurvey: () => Promise<void>) {
  // begin fixed
  function onTaskCompleted() {
    const task = trace.getActiveSpan()?.spanContext();
    const options = { root: true, links: task ? [{ context: task }] : [] };
    setTimeout(() => inSpan("survey", sendSurvey, options), SURVEY_DELAY_MS);
  }
  // end fixed
  return onTaskCompleted;
}

exportSpansAtEnd();
await run(async () => {
  const tools = await connectTools();
  const sent = deferred();
  const onTaskCompleted = pick(faulty, fixed)(async () => {
    await tools.callTool({ name: "send_survey", _meta: traceFields() });
    sent.resolve();
  });
  const attributes = { "a2a.task.id": crypto.randomUUID(), "a2a.task.state": "completed" };
  await inSpan("task", async () => onTaskCompleted(), { attributes });
  await sent.promise;
});
