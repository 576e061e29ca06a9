"""Time `traitface serve` on loopback, with the clients on the same cores."""

import argparse
import http.client
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, cycle, islice
from pathlib import Path
from statistics import median
from typing import NamedTuple

import httpx
import psutil

from traitface.datasets.directories import list_images


class Response(NamedTuple):
    request: httpx.Request
    status: int
    body_hash: int
    seconds: float


def send_requests(port, requests):
    connection, responses = http.client.HTTPConnection("127.0.0.1", port), []
    for request in requests:
        start, headers = time.perf_counter(), {"Content-Type": request.headers["Content-Type"]}
        connection.request("POST", "/api/verify", request.read(), headers)
        response = connection.getresponse()
        responses.append(
            Response(request, response.status, hash(response.read()), time.perf_counter() - start)
        )
    return responses


def send_concurrently(port, requests, request_count, client_count):
    requests = list(islice(cycle(requests), request_count))
    shards = (requests[index::client_count] for index in range(client_count))
    with ThreadPoolExecutor(client_count) as pool:
        return list(chain.from_iterable(pool.map(partial(send_requests, port), shards)))


def format_median_latency(responses):
    return (
        f"median {1000 * median(response.seconds for response in responses):.1f} ms" if responses else "none"
    )


def run_benchmark(server, requests, request_count):
    port = int(re.search(r":(\d+)/", server.stderr.readline())[1])
    expected = {
        response.request: response for response in send_requests(port, requests) if response.status == 200
    }
    print(f"one client: {format_median_latency(expected.values())}")
    for _ in range(4):
        start = time.perf_counter()
        responses = send_concurrently(port, expected, request_count // 4, 16)
        rate, megabytes = len(responses) / (time.perf_counter() - start), server.memory_info().rss / 1e6
        mismatches = sum(response[:3] != expected[response.request][:3] for response in responses)
        print(
            f"16 clients: {rate:.0f} a second, {mismatches} of {len(responses):,} differ, {megabytes:.0f} MB"
        )
    rejected = [
        response for response in send_concurrently(port, expected, 500, 100) if response.status == 503
    ]
    print(f"100 clients: {len(rejected)} of 500 get 503, {format_median_latency(rejected)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lfw", type=Path, required=True, help="LFW's images")
    parser.add_argument("--requests", type=int, default=20_000)
    args = parser.parse_args()
    paths = list_images(args.lfw)[::31]
    requests = [
        httpx.Request("POST", "http://127.0.0.1", files={"a": a.read_bytes(), "b": b.read_bytes()})
        for a, b in zip(paths[::2], paths[1::2], strict=False)
    ]
    with psutil.Popen(["traitface", "serve", "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            run_benchmark(server, requests, args.requests)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
