// What the drivers of both browsers need: a process, and replies matched to commands.

import { spawn } from "node:child_process";

export function launch(program, flags, options) {
  return spawn(program, flags, options).on("error", (error) => {
    console.error(`cannot start ${program} (${error.message}): run \`cargo xtask test\``);
    process.exit(1);
  });
}

/** Both protocols answer `{id, method, params}` with `{id, result}` or `{id, error}`, and send events with no id. */
export function conversation(write, listeners) {
  const awaited = new Map();
  let serial = 0;
  const arrival = (key) => new Promise((resolve) => awaited.set(key, resolve));
  return {
    arrival,
    async send(method, params = {}) {
      write({ id: ++serial, method, params });
      const { result, error, message } = await arrival(serial);
      if (error) throw new Error(`${method}: ${error.message ?? message}`);
      return result;
    },
    receive(text) {
      const message = JSON.parse(text);
      awaited.get(message.id ?? message.method)?.(message);
      listeners[message.method]?.(message.params);
    },
  };
}
