// Prints and acks a group's messages, one per line, until it is stopped.
/** @import { BrokerServiceClient } from "./generated/leat/v1/BrokerService.js" */
/** @import { SubscribeResponse__Output } from "./generated/leat/v1/SubscribeResponse.js" */
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { callUnary, connectToBroker, exitWithError, getErrorMessage, isRetryable } from "./stub.js";

const NEWLINE = Buffer.from("\n");

const [topic, group] = process.argv.slice(2);
if (!group) exitWithError("usage: node worker.js TOPIC GROUP");
const writeStdout = promisify(process.stdout.write.bind(process.stdout));

/**
 * @param {BrokerServiceClient} broker
 * @param {AsyncIterable<SubscribeResponse__Output>} stream
 */
async function consumeStream(broker, stream) {
  for await (const { notice, deliveries } of stream) {
    if (notice === "NOTICE_DRAIN") return;
    if (deliveries.length === 0) continue;
    await writeStdout(Buffer.concat(deliveries.flatMap((delivery) => [delivery.data, NEWLINE])));
    // Ack only after processing: the broker redelivers unacked messages.
    const request = { topic, group, ackTokens: deliveries.map((delivery) => delivery.ackToken) };
    await callUnary((options, callback) => broker.ack(request, options, callback));
  }
}

while (true) {
  // A new connection for each stream lets a load balancer select another broker.
  const broker = connectToBroker();
  const stream = broker.subscribe({ topic, group });
  try {
    await consumeStream(broker, stream);
  } catch (error) {
    if (!isRetryable(error)) exitWithError(error);
    console.error("reconnecting:", getErrorMessage(error));
  } finally {
    stream.on("error", () => {}).cancel(); // cancel emits a CANCELLED error
    broker.close();
  }
  await sleep(1000);
}
