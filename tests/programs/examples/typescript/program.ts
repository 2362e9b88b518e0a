// The frame of every example. Usage: node build/RULE.js faulty|fixed
//
// A file that is named after a rule has a faulty and a fixed region, which are shown alone as that rule's
// example. Each stands in a function of its own, so that both can use the same names.

import assert from "node:assert";
import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";

const [file, variant, role] = process.argv.slice(1);
const cleanUps: (() => unknown)[] = [];

export interface ServerProcess {
  url: URL;
  child: ChildProcess;
}

/** The variant that the command line names. */
export function pick<T>(faulty: T, fixed: T): T {
  assert(variant === "faulty" || variant === "fixed", `usage: ${file} faulty|fixed`);
  return variant === "faulty" ? faulty : fixed;
}

/** Clean-ups run when `run` ends, the last one first. */
export function atEnd(cleanUp: () => unknown): void {
  cleanUps.push(cleanUp);
}

export async function run(main: () => Promise<unknown>): Promise<void> {
  try {
    await main();
  } finally {
    while (cleanUps.length > 0) await cleanUps.pop()?.();
  }
}

/** Runs `client` here and `server` in a child, since correlator judges a process by what it serves. */
export function runPair(
  server: () => Promise<URL>,
  client: (server: ServerProcess) => Promise<unknown>,
  env: Record<string, string> = {},
): Promise<void> {
  if (role === "server") return serveParent(server);
  return run(async () => client(await forkServer(file, [variant, "server"], env)));
}

/** Starts a program that calls `serveParent`. */
export async function forkServer(path: string, args: string[], env = {}): Promise<ServerProcess> {
  const child = fork(path, args, { env: { ...process.env, ...env } });
  const exited = once(child, "exit").then(([code]) => assert.equal(code, 0, `${path} failed`));
  atEnd(() => {
    if (child.connected) child.disconnect();
    return exited;
  });
  const [url] = await once(child, "message");
  return { url: new URL(url), child };
}

/** Tells the parent where the server listens, and serves until the parent lets go. */
export function serveParent(start: () => Promise<URL>): Promise<void> {
  return run(async () => {
    const released = once(process, "disconnect");
    process.send?.(await start());
    await released;
  });
}

/** `Promise.withResolvers`, which Node 20 lacks. */
export function deferred<T = void>() {
  let resolve!: (value: T | Promise<T>) => void;
  const promise = new Promise<T>((settle) => (resolve = settle));
  return { promise, resolve };
}
