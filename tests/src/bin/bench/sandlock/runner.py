"""Runs commands under sandlock for the benchmark: one JSON request and one answer on each line."""

import json
import sys
import time

import sandlock

for line in sys.stdin:
    request = json.loads(line)
    began = time.perf_counter()
    sandbox = sandlock.Sandbox(**request["options"], on_exit=sandlock.BranchAction.ABORT)
    result = sandbox.run(request["command"])
    seconds = time.perf_counter() - began
    assert result.success, result
    answer = {"seconds": seconds, "output": result.stdout.decode(), "changes": len(result.changes)}
    print(json.dumps(answer), flush=True)
