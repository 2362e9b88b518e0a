// Servers on a free port of loopback.

import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo, Server } from "node:net";

import { atEnd } from "./program.js";

export async function listen(server: Server): Promise<URL> {
  await once(server.listen(0, "127.0.0.1"), "listening");
  atEnd(() => server.close());
  return new URL(`http://127.0.0.1:${(server.address() as AddressInfo).port}/`);
}

export function serveHttp(listener: RequestListener): Promise<URL> {
  const server = createServer(listener);
  atEnd(() => server.closeAllConnections());
  return listen(server);
}
