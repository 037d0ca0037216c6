"""A record's curves as a TensorBoard event file."""

import math
import re
import struct
import time

from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import masked_crc32c

from mi_ray.store.records import Record
from mi_ray.store.storage import Storage


def _framed(event: Event) -> bytes:
    body = event.SerializeToString()
    length = struct.pack("<Q", len(body))
    return length + struct.pack("<I", masked_crc32c(length)) + body + struct.pack("<I", masked_crc32c(body))


def write_events(storage: Storage, record: Record, label: str) -> None:
    now, events = time.time(), []
    for name, curve in record.curves.items():
        steps = curve.get("step") or curve.get("epoch") or []
        for index, step in enumerate(steps):
            tag = "/".join(filter(None, [name, curve["task"][index] if "task" in curve else None]))
            values = [
                Summary.Value(tag=f"{tag}/{column}", simple_value=values[index])
                for column, values in curve.items()
                if isinstance(values[index], float) and not math.isnan(values[index])
            ]
            events.append(Event(wall_time=now, step=int(step), summary=Summary(value=values)))
    if events:
        run = re.sub(r"[^\w.=-]+", "_", label)[-100:].lstrip(".")
        content = b"".join(map(_framed, [Event(wall_time=now, file_version="brain.Event:2"), *events]))
        storage.write(f"tensorboard/{run}-{record.trial_id}/events.out.tfevents.0.mi-ray", content)
