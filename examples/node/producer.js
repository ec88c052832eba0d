// Publishes each line of standard input.
/** @import { Message } from "./generated/leat/v1/Message.js" */
import { randomUUID } from "node:crypto";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { callUnary, connectToBroker, exitWithError, isRetryable } from "./stub.js";

const BATCH_SIZE = 500;
const RETRY_TIMEOUT_MS = 60_000;

const topic = process.argv[2] ?? exitWithError("usage: node producer.js TOPIC");
const broker = connectToBroker();

/** @param {Message[]} messages */
async function publishBatch(messages) {
  // Every retry has the same idempotencyKey, so no message is stored twice.
  const request = { topic, messages, idempotencyKey: randomUUID() };
  const deadline = Date.now() + RETRY_TIMEOUT_MS;
  while (true) {
    try {
      return await callUnary((options, callback) => broker.publish(request, options, callback));
    } catch (error) {
      if (!isRetryable(error) || Date.now() > deadline) exitWithError(error);
    }
    await sleep(500);
  }
}

const messages = [];
for await (const text of createInterface({ input: process.stdin, crlfDelay: Infinity })) {
  if (text) messages.push({ text });
  if (messages.length === BATCH_SIZE) await publishBatch(messages.splice(0));
}
if (messages.length > 0) await publishBatch(messages);
broker.close();
