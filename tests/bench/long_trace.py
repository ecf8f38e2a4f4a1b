"""Makes a long PyTorch trace from a short one, by repeating it with later times and new ids."""

import gzip
import json
import re
from pathlib import Path

NUMBER = re.compile(r'"(ts|correlation|External id|external id|Sequence number)": (\d+)')


def repeat_trace(trace: str, output: Path, size: int) -> int:
    """Writes at least `size` bytes, and returns the number of copies."""
    with gzip.open(trace, "rt", errors="replace") as file:
        events = [event for event in json.load(file, strict=False)["traceEvents"] if event.get("ph") != "M"]
    timed = [event for event in events if event.get("ph") == "X" and event.get("cat") != "Trace"]
    span_us = int(max(event["ts"] + event["dur"] for event in timed) - min(event["ts"] for event in timed)) + 1
    text = ",\n".join(map(json.dumps, events))
    found = [(key, int(number)) for key, number in NUMBER.findall(text)]
    id_step = max(number for key, number in found if key != "ts") + 1
    steps = [(number, span_us if key == "ts" else id_step) for key, number in found]
    template = NUMBER.sub(r'"\1": %d', text.replace("%", "%%"))
    copies = size // len(text) + 1
    with output.open("w") as file:
        for copy in range(copies):
            file.write(",\n" if copy else '{"schemaVersion": 1, "traceEvents": [\n')
            file.write(template % tuple(number + copy * step for number, step in steps))
        file.write("\n]}\n")
    return copies
