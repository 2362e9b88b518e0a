// A task stores notes while it works. Run with `--strict`.

import type { Client } from "@modelcontextprotocol/sdk/client/index.js";

import { connectMemory } from "./mcp_client.js";
import { pick, run } from "./program.js";
import { inSpan, traceFields } from "./telemetry.js";

interface Job {
  name: string;
  state: "working" | "completed" | "cancelled";
}

function faulty(memory: Client) {
  // begin faulty
  async function saveNotes(task: Job, observations: string[]) {
    const entities = [{ name: task.name, entityType: "notes", observations }];
    const _meta = traceFields();
    await memory.callTool({ name: "create_entities", arguments: { entities }, _meta });
  }
  // end faulty
  return saveNotes;
}

function fixed(memory: Client) {
  // begin fixed
  async function saveNotes(task: Job, observations: string[]) {
    const entities = [{ name: task.name, entityType: `notes:${task.state}`, observations }];
    const _meta = { ...traceFields(), task_status: task.state };
    await memory.callTool({ name: "create_entities", arguments: { entities }, _meta });
  }
  // end fixed
  return saveNotes;
}

await run(async () => {
  const saveNotes = pick(faulty, fixed)(await connectMemory());
  await inSpan("task", () => saveNotes({ name: "tidal power", state: "working" }, ["a first draft"]));
});
