// A client sends two messages whose order matters, to an agent that is slow to read its first connection.

import { once } from "node:events";
import { createServer as createHttpServer } from "node:http";
import { createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

import type { Client } from "@a2a-js/sdk/client";

import { agentApp, completeAtOnce, connectAgent, message, send } from "./a2a.js";
import { listen } from "./loopback.js";
import { atEnd, pick, runPair } from "./program.js";
import { inSpan } from "./telemetry.js";

/** How long the first connection waits for a request to overtake it. */
const HOLD_MS = 1000;

async function faulty(agent: Client) {
  // begin faulty
  // Each goes over a connection of its own, and either may be read first.
  await Promise.all([
    send(agent, message("Reserve seat 14C")),
    send(agent, message("Pay for my reservation")),
  ]);
  // end faulty
}

async function fixed(agent: Client) {
  // begin fixed
  // The payment needs the reservation.
  await send(agent, message("Reserve seat 14C"));
  await send(agent, message("Pay for my reservation"));
  // end fixed
}

function slowAgent() {
  const http = createHttpServer(agentApp(completeAtOnce));
  let connections = 0;
  const server = createServer({ pauseOnConnect: true }, async (socket) => {
    atEnd(() => socket.destroy());
    if (++connections === 1) {
      await Promise.race([once(http, "request"), sleep(HOLD_MS, null, { ref: false })]);
    }
    http.emit("connection", socket);
    socket.resume();
  });
  return listen(server);
}

await runPair(slowAgent, async ({ url }) => {
  const agent = await connectAgent(url);
  await inSpan("job", () => pick(faulty, fixed)(agent));
});
