// A2A agents and their clients, over JSON-RPC.

import assert from "node:assert";
import { randomUUID } from "node:crypto";
import type { RequestListener } from "node:http";

import { AgentCard, type Message, SendMessageRequest, type SendMessageResult, Task } from "@a2a-js/sdk";
import { TaskState, TaskStatusUpdateEvent } from "@a2a-js/sdk";
import { type Client, ClientFactory } from "@a2a-js/sdk/client";
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from "@a2a-js/sdk/server";
import type { AgentExecutor, ExecutionEventBus } from "@a2a-js/sdk/server";
import { jsonRpcHandler, UserBuilder } from "@a2a-js/sdk/server/express";
import express from "express";

import { serveHttp } from "./loopback.js";
import { inSpan, traceFields, withFields } from "./telemetry.js";

type Execute = AgentExecutor["execute"];

export const store = new InMemoryTaskStore();
/** The SDK tells `cancelTask` only the task's id, and an update needs its `contextId` too. */
const contextIds = new Map<string, string>();

function card(url = ""): AgentCard {
  const supportedInterfaces = [{ url, protocolBinding: "JSONRPC", protocolVersion: "1.0" }];
  return AgentCard.fromJSON({ name: "example", version: "1.0.0", capabilities: {}, supportedInterfaces });
}

/** Runs each request in the context of its headers. */
export function agentApp(execute: Execute, cancelTask = publishCancel): RequestListener {
  const requestHandler = new DefaultRequestHandler(card(), store, { execute, cancelTask });
  return express()
    .use((request, _response, next) => withFields(request.headers, next))
    .use(jsonRpcHandler({ requestHandler, userBuilder: UserBuilder.noAuthentication }));
}

export function serveAgent(execute: Execute, cancelTask = publishCancel): Promise<URL> {
  return serveHttp(agentApp(execute, cancelTask));
}

/** Publishes the task as working before each turn, since the SDK takes no update before that. */
export function asTask(execute: Execute): Execute {
  return (request, bus) => {
    const { taskId: id, contextId } = request;
    contextIds.set(id, contextId);
    bus.publish(AgentEvent.task(Task.fromJSON({ id, contextId, status: { state: "TASK_STATE_WORKING" } })));
    return execute(request, bus);
  };
}

export function publishState(bus: ExecutionEventBus, taskId: string, state: TaskState): void {
  const update = { taskId, contextId: contextIds.get(taskId), status: { state } };
  bus.publish(AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON(update)));
}

async function publishCancel(taskId: string, bus: ExecutionEventBus): Promise<void> {
  publishState(bus, taskId, TaskState.TASK_STATE_CANCELED);
}

export const completeAtOnce = asTask(async ({ taskId }, bus) => {
  publishState(bus, taskId, TaskState.TASK_STATE_COMPLETED);
});

export function connectAgent(url: URL): Promise<Client> {
  return new ClientFactory().createFromAgentCard(card(url.href));
}

export function message(text: string, taskId?: string): SendMessageRequest {
  return SendMessageRequest.fromJSON({
    message: { messageId: randomUUID(), role: "ROLE_USER", parts: [{ text }], taskId },
  });
}

export function textOf({ parts: [{ content }] }: Message): string {
  assert(content?.$case === "text");
  return content.value;
}

export function taskOf(result: SendMessageResult): Task {
  assert("status" in result && result.status?.state !== TaskState.TASK_STATE_FAILED, JSON.stringify(result));
  return result;
}

/** Sends a message in a span of its own. */
export function send(agent: Client, request: SendMessageRequest): Promise<Task> {
  return inSpan("send", async () => {
    return taskOf(await agent.sendMessage(request, { serviceParameters: traceFields() }));
  });
}
