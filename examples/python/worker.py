"""Prints and acks a group's messages, one per line, until it is stopped. Usage: worker.py TOPIC GROUP"""

import os
import sys
import time
from collections.abc import Iterator

import grpc
from leat.v1 import broker_pb2, broker_pb2_grpc

RETRYABLE_CODES = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)
# Keepalive pings detect an unresponsive broker.
CHANNEL_OPTIONS = [("grpc.keepalive_time_ms", 20_000)]


def consume_stream(broker: broker_pb2_grpc.BrokerServiceStub, topic: str, group: str) -> None:
    request = broker_pb2.SubscribeRequest(topic=topic, group=group)
    frames: Iterator[broker_pb2.SubscribeResponse] = broker.Subscribe(request)
    for frame in frames:
        if frame.notice == broker_pb2.NOTICE_DRAIN:
            return
        if frame.deliveries:
            sys.stdout.buffer.writelines(delivery.data + b"\n" for delivery in frame.deliveries)
            sys.stdout.buffer.flush()
            # Ack only after processing: the broker redelivers unacked messages.
            tokens = [delivery.ack_token for delivery in frame.deliveries]
            broker.Ack(broker_pb2.AckRequest(topic=topic, group=group, ack_tokens=tokens), timeout=10)


def main(topic: str, group: str) -> None:
    while True:
        # A new channel for each stream lets a load balancer select another broker.
        with grpc.insecure_channel(os.environ.get("LEAT_ADDR", "127.0.0.1:7450"), CHANNEL_OPTIONS) as channel:
            try:
                consume_stream(broker_pb2_grpc.BrokerServiceStub(channel), topic, group)
            except grpc.RpcError as error:
                if error.code() not in RETRYABLE_CODES:
                    sys.exit(error.details())
                print("reconnecting:", error.details(), file=sys.stderr)
        time.sleep(1)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
