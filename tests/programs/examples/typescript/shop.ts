// A web service that looks orders up, and its users.

import assert from "node:assert";
import { createHmac, randomBytes } from "node:crypto";
import { text } from "node:stream/consumers";

import { serveHttp } from "./loopback.js";
import type { ServerProcess } from "./program.js";
import { inSpan, traceFields, withFields } from "./telemetry.js";

export function serveShop(findOrder: (id: string, authorization: string) => Promise<unknown>): Promise<URL> {
  return serveHttp(async (request, response) => {
    const { headers } = request;
    const id = await text(request);
    const order = await withFields(headers, () => findOrder(id, headers.authorization ?? ""));
    response.setHeader("content-type", "application/json").end(JSON.stringify(order));
  });
}

/** Each user has a trace and a token. There are five, since order ids confirm a fault only as a pattern. */
export async function visitShop({ url }: ServerProcess): Promise<void> {
  for (const user of ["ada", "ben", "cleo", "dev", "eva"]) {
    await inSpan("visit", async () => {
      const headers = { ...traceFields(), authorization: `Bearer ${newToken(user)}` };
      const response = await fetch(url, { method: "POST", headers, body: `${user}-40172` });
      assert(response.ok, await response.text());
    });
  }
}

function newToken(sub: string): string {
  const encode = (part: object) => Buffer.from(JSON.stringify(part)).toString("base64url");
  const signed = `${encode({ alg: "HS256", typ: "JWT" })}.${encode({ sub })}`;
  return `${signed}.${createHmac("sha256", randomBytes(32)).update(signed).digest("base64url")}`;
}
