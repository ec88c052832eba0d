// The BrokerService stub, loaded from the .proto file at startup.
// Only the type checker reads ./generated, which examples/check creates.
/** @import { ProtoGrpcType } from "./generated/broker.js" */
import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";

const RPC_TIMEOUT_MS = 10_000;

const definition = protoLoader.loadSync("leat/v1/broker.proto", {
  includeDirs: [`${import.meta.dirname}/../../proto`],
  enums: String,
  defaults: true,
});
const packages = /** @type {ProtoGrpcType} */ (/** @type {unknown} */ (grpc.loadPackageDefinition(definition)));

export function connectToBroker() {
  const address = process.env.LEAT_ADDR ?? "127.0.0.1:7450";
  return new packages.leat.v1.BrokerService(address, grpc.credentials.createInsecure(), {
    "grpc.keepalive_time_ms": 20_000, // keepalive pings detect an unresponsive broker
  });
}

/**
 * Makes a unary RPC with a deadline, and returns a promise of its response.
 * @template Response
 * @param {(options: grpc.CallOptions, callback: grpc.requestCallback<Response>) => void} startRpc
 * @returns {Promise<Response | undefined>}
 */
export function callUnary(startRpc) {
  return new Promise((resolve, reject) => {
    const options = { deadline: Date.now() + RPC_TIMEOUT_MS };
    startRpc(options, (error, response) => (error ? reject(error) : resolve(response)));
  });
}

/** @param {unknown} error */
export function isRetryable(error) {
  const code = Error.isError(error) && "code" in error ? error.code : undefined;
  return code === grpc.status.UNAVAILABLE || code === grpc.status.DEADLINE_EXCEEDED;
}

/** @param {unknown} error */
export function getErrorMessage(error) {
  return Error.isError(error) ? error.message : String(error);
}

/**
 * @param {unknown} error
 * @returns {never}
 */
export function exitWithError(error) {
  console.error(getErrorMessage(error));
  process.exit(1);
}
