"""Publishes each line of standard input. Usage: producer.py TOPIC"""

import itertools
import os
import sys
import time
import uuid

import grpc
from leat.v1 import broker_pb2, broker_pb2_grpc

BATCH_SIZE = 500
RETRY_TIMEOUT_SECONDS = 60
# After these codes the outcome of a Publish is unknown.
RETRYABLE_CODES = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)


def publish_batch(broker: broker_pb2_grpc.BrokerServiceStub, topic: str, payloads: list[bytes]) -> None:
    # Every retry has the same idempotency_key, so no message is stored twice.
    request = broker_pb2.PublishRequest(topic=topic, idempotency_key=uuid.uuid4().hex)
    for payload in payloads:
        request.messages.add(data=payload)
    deadline = time.monotonic() + RETRY_TIMEOUT_SECONDS
    while True:
        try:
            broker.Publish(request, timeout=10)
            return
        except grpc.RpcError as error:
            if error.code() not in RETRYABLE_CODES or time.monotonic() > deadline:
                sys.exit(error.details())
            time.sleep(0.5)


def main(topic: str) -> None:
    with grpc.insecure_channel(os.environ.get("LEAT_ADDR", "127.0.0.1:7450")) as channel:
        broker = broker_pb2_grpc.BrokerServiceStub(channel)
        lines = filter(None, (line.rstrip(b"\r\n") for line in sys.stdin.buffer))
        while payloads := list(itertools.islice(lines, BATCH_SIZE)):
            publish_batch(broker, topic, payloads)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
