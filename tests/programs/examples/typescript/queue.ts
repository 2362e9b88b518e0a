// A work queue, such as a rate limiter or a pool has.

import { EventEmitter, on } from "node:events";

import { deferred } from "./program.js";

/** Runs jobs one at a time. Like most queues, it runs them in the context in which it was started. */
export class Queue {
  readonly #inbox = new EventEmitter();
  readonly #jobs = on(this.#inbox, "job");

  add<T>(job: () => Promise<T>): Promise<T> {
    const result = deferred<T>();
    this.#inbox.emit("job", async () => result.resolve(await job()));
    return result.promise;
  }

  async start(): Promise<void> {
    for await (const [job] of this.#jobs) await job();
  }
}
