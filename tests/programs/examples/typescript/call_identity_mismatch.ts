// A client sends two messages at once, each in a span that names it.

import type { SendMessageRequest } from "@a2a-js/sdk";
import type { Client } from "@a2a-js/sdk/client";
import { context, propagation, SpanKind, type SpanOptions } from "@opentelemetry/api";

import { completeAtOnce, connectAgent, message, serveAgent } from "./a2a.js";
import { pick, runPair } from "./program.js";
import { exportSpansAtEnd, inSpan } from "./telemetry.js";

function faulty(agent: Client) {
  // begin faulty
  const headers: Record<string, string> = {}; // the next call overwrites it

  function send(request: SendMessageRequest) {
    return inSpan("SendMessage", async () => {
      propagation.inject(context.active(), headers);
      headers.authorization = await getToken();
      return agent.sendMessage(request, { serviceParameters: headers });
    }, clientSpanOf(request));
  }
  // end faulty
  return send;
}

function fixed(agent: Client) {
  // begin fixed
  function send(request: SendMessageRequest) {
    return inSpan("SendMessage", async () => {
      const headers: Record<string, string> = {};
      propagation.inject(context.active(), headers);
      headers.authorization = await getToken();
      return agent.sendMessage(request, { serviceParameters: headers });
    }, clientSpanOf(request));
  }
  // end fixed
  return send;
}

function clientSpanOf(request: SendMessageRequest): SpanOptions {
  const attributes = { "a2a.method.name": "SendMessage", "a2a.message.id": request.message?.messageId };
  return { kind: SpanKind.CLIENT, attributes };
}

async function getToken() {
  return "Bearer example";
}

exportSpansAtEnd();
await runPair(
  () => serveAgent(completeAtOnce),
  async ({ url }) => {
    const send = pick(faulty, fixed)(await connectAgent(url));
    // In one trace, a call that overtook the other would get a notice of its own.
    await Promise.all([send(message("Find a flight")), send(message("Find a hotel"))]);
  },
);
