// Each runtime's own server and client. With TEST_NODE_API, Bun and Deno take Node's instead.
// TEST_TLS_VERSION is the highest version that Node offers.

import assert from "node:assert";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import http2 from "node:http2";
import https from "node:https";
import process from "node:process";
import { text } from "node:stream/consumers";

const { Bun, Deno } = process.env.TEST_NODE_API ? {} : globalThis;
const maxVersion = process.env.TEST_TLS_VERSION;
const path = (name) => `${process.env.TEST_CERTIFICATES}/${name}`;
const read = (name) => readFileSync(path(name), "utf8");

/** Serves `answer`, and gives the port. */
export async function listen(answer) {
  const keys = { cert: read("server.pem"), key: read("server.key") };
  const address = { hostname: "127.0.0.1", port: 0 };
  const fetch = async (request) => {
    const { headers, body } = answer(await request.text());
    return new Response(body, { headers });
  };
  if (Bun) return Bun.serve({ ...address, tls: keys, http2: true, idleTimeout: 0, fetch }).port;
  if (Deno) return Deno.serve({ ...address, ...keys, onListen() {} }, fetch).addr.port;

  const server = http2.createSecureServer({ ...keys, allowHTTP1: true, maxVersion });
  server.keepAliveTimeout = 0;
  server.on("request", async (request, response) => {
    // A client may silently fall back to another version than the one that a test asked for.
    const version = `http${request.httpVersionMajor}`;
    assert.equal(request.headers["x-version"] ?? version, version);
    if (maxVersion) assert.equal(request.socket.getProtocol(), maxVersion);
    const { headers, body } = answer(await text(request));
    response.writeHead(200, headers).end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server.address().port;
}

/** Gives a function that posts to the URL. Only Bun's `fetch` shares its connections with other such functions. */
export function connect(url, version) {
  const ca = read("authority.pem");
  if (Bun) {
    // Bun 1.2 keeps no connection that has TLS options of its own.
    const trust = process.env.NODE_EXTRA_CA_CERTS === path("authority.pem") ? {} : { tls: { ca } };
    return overFetch(url, version === "http2" ? { ...trust, protocol: "http2" } : trust);
  }
  if (!Deno) return version === "http2" ? overHttp2(url, ca) : overHttp1(url, ca);
  const versions = { http1: version === "http1", http2: version === "http2" };
  return overFetch(url, { client: Deno.createHttpClient({ caCerts: [ca], ...versions }) });
}

function overFetch(url, options) {
  return async (headers, body) => {
    const response = await fetch(url, { method: "POST", headers, body, ...options });
    return { session: response.headers.get("mcp-session-id"), body: await response.text() };
  };
}

function overHttp1(url, ca) {
  const agent = new https.Agent({ keepAlive: true, maxSockets: 1, ca, maxVersion });
  return async (headers, body) => {
    const [response] = await once(https.request(url, { method: "POST", headers, agent, ca }).end(body), "response");
    return { session: response.headers["mcp-session-id"], body: await text(response) };
  };
}

function overHttp2(url, ca) {
  let connection;
  return async (headers, body) => {
    connection ??= http2.connect(url, { ca, maxVersion });
    const stream = connection.request({ ":method": "POST", ":path": "/mcp", ...headers });
    stream.end(body);
    const [response] = await once(stream, "response");
    return { session: response["mcp-session-id"], body: await text(stream) };
  };
}
