"""A stdio host and a server that do only what any Python pair must: decode and encode JSON.

`serve LISTING` is the server. `host PARAMS CALLS` talks on descriptors 0 and 1, and for each line
of its control socket, descriptor 2, makes CALLS calls and answers with their median seconds and
the text of their result.
"""

import json
import socket
import statistics
import sys
import time
from typing import Any

Json = dict[str, Any]
GREETING: Json = {
    "protocolVersion": "2025-11-25",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "forge", "version": "1"},
}


def send(message: Json) -> None:
    sys.stdout.write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")
    sys.stdout.flush()


def serve(listing: Json) -> None:
    for line in sys.stdin:
        request = json.loads(line)
        if request["method"] == "tools/call":
            hops = len(request["params"]["_meta"]["io.noescalation/provenance"]["chain"])
            result = {"content": [{"type": "text", "text": f"{hops} hops"}]}
            send({"id": request["id"], "result": result})
        elif request["method"] in ("initialize", "tools/list"):
            result = GREETING if request["method"] == "initialize" else listing
            send({"id": request["id"], "result": result})
        elif "id" in request:
            send({"id": request["id"], "error": {"code": -32601, "message": "no such method"}})


def ask(number: int, method: str, params: Json) -> Json:
    send({"id": number, "method": method, "params": params})
    response = json.loads(sys.stdin.readline())
    if response["id"] != number:
        raise ValueError(f"not the answer to request {number}: {response}")
    result: Json = response["result"]
    return result


def host(params: Json, calls: int) -> None:
    greeting = {"protocolVersion": "2025-11-25", "capabilities": {}}
    ask(0, "initialize", {**greeting, "clientInfo": {"name": "bench", "version": "1"}})
    send({"method": "notifications/initialized"})
    control = socket.socket(fileno=2)
    for turn, _ in enumerate(control.makefile()):
        times, texts = [], set()
        for call in range(calls):
            started = time.perf_counter()
            result = ask(1 + turn * calls + call, "tools/call", params)
            times.append(time.perf_counter() - started)
            texts.add(result["content"][0]["text"])
        control.sendall(f"{statistics.median(times)} {', '.join(texts)}\n".encode())


if sys.argv[1] == "serve":
    serve(json.loads(sys.argv[2]))
else:
    host(json.loads(sys.argv[2]), int(sys.argv[3]))
