"""A witnessed, tamper-evident trail of what an agent did.

    trail = Trail.create("run.trail")
    call = trail.record(ToolCall("search", {"query": "tides"}), actor="planner")
    trail.record(ToolResult(["high at 06:12"]), actor="planner", parents=[call])

An intact trail proves neither that a decision was right nor that what was recorded is true.
"""

from witness.core.errors import WitnessError
from witness.trail.aio import AsyncTrail
from witness.trail.api import Entry, Trail
from witness.trail.chain import Broken
from witness.trail.kinds import (
    Environment,
    Input,
    MemoryRead,
    MemoryWrite,
    ModelCall,
    ModelResult,
    Payload,
    Permission,
    SideEffect,
    ToolCall,
    ToolResult,
    digest,
)
from witness.trail.rerun import Rerun, RerunStopped
from witness.trail.settings import Witness
from witness.trail.values import Recorded, RecordedError, restore

__all__ = [
    "AsyncTrail",
    "Broken",
    "Entry",
    "Environment",
    "Input",
    "MemoryRead",
    "MemoryWrite",
    "ModelCall",
    "ModelResult",
    "Payload",
    "Permission",
    "Recorded",
    "RecordedError",
    "Rerun",
    "RerunStopped",
    "SideEffect",
    "ToolCall",
    "ToolResult",
    "Trail",
    "Witness",
    "WitnessError",
    "digest",
    "restore",
]
