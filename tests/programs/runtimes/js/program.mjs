// MCP over HTTPS for Node, Bun and Deno. ../README.md describes the command line.

import assert from "node:assert";
import { randomBytes, randomInt, randomUUID } from "node:crypto";
import process from "node:process";
import { createInterface } from "node:readline";

import { connect, listen } from "./transports.mjs";

const [role, url, version, ...steps] = process.argv.slice(2);
const input = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const newTrace = () => `00-${randomBytes(16).toString("hex")}-${randomBytes(8).toString("hex")}-01`;
let lastId = 0;

async function inputCloses() {
  while (!(await input.next()).done);
}

function answer(text) {
  const { id, method, params } = JSON.parse(text);
  const headers = { "content-type": "application/json" };
  let result = { protocolVersion: params.protocolVersion };
  if (method === "initialize") headers["mcp-session-id"] = randomUUID();
  else result = { content: [{ type: "text", text: params.arguments.message }] };
  return { headers, body: JSON.stringify({ result, jsonrpc: "2.0", id }) };
}

class Client {
  post = connect(url, version);

  async send(method, params, traceparent) {
    const id = ++lastId;
    const headers = { "content-type": "application/json", "x-version": version };
    if (this.session) headers["mcp-session-id"] = this.session;
    const call = { method, params: { ...params, _meta: { traceparent } }, jsonrpc: "2.0", id };
    const { session, body } = await this.post(headers, JSON.stringify(call));
    if (method === "initialize") this.session = session;
    const reply = JSON.parse(body);
    assert.equal(reply.id, id);
    return reply.result;
  }

  async call(message, traceparent, name = "echo") {
    const result = await this.send("tools/call", { name, arguments: { message } }, traceparent);
    assert(result.content[0].text === message, "the reply has another message");
  }

  async runJobs(isStale) {
    let traceparent = newTrace();
    this.session = undefined;
    await this.send("initialize", { protocolVersion: "2025-06-18" }, traceparent);
    for (let job = 0; job < 2; job++) {
      if (!isStale) traceparent = newTrace();
      await this.call("hello", traceparent);
      await this.call("hello", traceparent);
    }
  }

  async repeat(count) {
    for (let call = 0; call < count; call++) await this.call("hello", newTrace());
  }
}

const onNewConnections = (length, work) => Promise.all(Array.from({ length }, () => work(new Client())));

async function load() {
  let isOver = false;
  inputCloses().then(() => (isOver = true));
  console.log("loading");
  const before = lastId;
  await onNewConnections(8, async (worker) => {
    while (!isOver) {
      const traceparent = newTrace();
      await worker.call(traceparent.repeat(randomInt(1, 400)), traceparent, "deep");
    }
  });
  console.log(`${lastId - before}`);
}

async function takeSteps() {
  const client = new Client();
  while (steps.length > 0) {
    const step = steps.shift();
    if (step === "pause") {
      console.log("paused");
      await input.next();
    } else if (step === "stale" || step === "fresh") {
      await client.runJobs(step === "stale");
    } else if (step === "large") {
      await client.call("x".repeat(1 << 20), newTrace());
    } else if (step === "parallel") {
      await onNewConnections(16, (worker) => worker.repeat(4));
    } else if (step === "loop") {
      const [count, start] = [Number(steps.shift()), performance.now()];
      await client.repeat(count);
      console.log((((performance.now() - start) * 1000) / count).toFixed(1));
    } else {
      assert.equal(step, "load");
      await load();
    }
  }
}

if (role === "server") {
  console.log(`https://127.0.0.1:${await listen(answer)}/mcp`);
  await inputCloses();
} else {
  assert.equal(role, "client");
  await takeSteps();
}
process.exit(0);
