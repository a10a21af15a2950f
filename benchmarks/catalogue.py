"""Every row: its group, its default shape, and who runs it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from .loops import LOOPS

Shape = dict[str, Any]

# The groups that make up the headline, with the speed-up over uvloop that each aims at.
AIMS = {"Scheduling": 3.5, "Tasks": 1.8, "Threads": 1.8, "Network": 1.9, "Kernel-bound": 1.25}
FLOOR = "C epoll"


@dataclass(frozen=True)
class Case:
    """One column of a row."""

    workload: str  # module.function, in benchmarks.rows
    loop: str | None  # None for a yardstick, which runs whichever loops are chosen
    arguments: Shape = field(default_factory=dict)


@dataclass(frozen=True)
class Row:
    name: str
    group: str
    cases: Mapping[str, Case]
    shape: Shape
    pinned: bool = False  # the far end is another process, which gets a core to itself
    service: str | None = None  # a server that the row needs, from benchmarks.services
    one_shot: bool = False  # one run to a process, and no warm-up
    effort: float = 1  # multiplies the number of rounds
    patience_s: float = 10  # a run that takes this much longer than planned has hung


def _on(workload: str, loops: Iterable[str] = LOOPS, **arguments: Any) -> dict[str, Case]:
    return {loop: Case(workload, loop, arguments) for loop in loops}


def _local(group: str, workload: str, **shape: Any) -> Row:
    return Row(workload.split(".")[1], group, _on(workload), shape)


def _remote(name: str, group: str, cases: dict[str, Case], **shape: Any) -> Row:
    return Row(name, group, cases, shape, pinned=True)


_ECHO = {"connections": 32, "size": 1024}
_BULK = {"connections": 4, "size": 1 << 20}
_QUERY = {"connections": 8, "size": 100}
_RIVALS = ("pyloop", "uvloop")
_WITH_FLOOR = {FLOOR: Case("network.echo_floor", None)}

_CORE = [
    _local("Scheduling", "scheduling.call_soon_burst", batch=1000),
    _local("Scheduling", "scheduling.call_soon_chain", chains=1),
    _local("Scheduling", "scheduling.call_soon_threadsafe", batch=1000),
    _local("Scheduling", "scheduling.timers_cancelled", timers=1000),
    _local("Scheduling", "scheduling.timers_fired", timers=10_000, delay_ms=1.0),
    _local("Tasks", "tasks.timeout", tasks=10),
    _local("Tasks", "tasks.task_switch", tasks=10),
    _local("Tasks", "tasks.future_wakeup", tasks=1),
    _local("Tasks", "tasks.task_spawn", batch=1000),
    _local("Tasks", "tasks.queue_relay", stages=4, capacity=1),
    _local("Threads", "threads.to_thread", tasks=1),
    _local("Threads", "threads.getaddrinfo", tasks=1),
    _local("Threads", "threads.subprocess", tasks=1),
    _local("Network", "network.churn", tasks=10, size=100),
    _remote("tls_echo", "Network", _on("network.echo", tls=True), **_ECHO),
    _remote("tls_bulk", "Network", _on("network.echo", tls=True), **_BULK),
    _remote("streams_echo", "Network", _on("network.streams_echo"), **_ECHO),
    _remote(
        "streams_pipelined",
        "Network",
        _on("network.streams_pipelined"),
        connections=32,
        size=64,
        depth=16,
    ),
    _remote("sock_echo", "Network", _on("network.sock_echo"), **_ECHO),
    _remote("tcp_echo", "Kernel-bound", _on("network.echo") | _WITH_FLOOR, **_ECHO),
    _remote("tcp_bulk", "Kernel-bound", _on("network.echo"), **_BULK),
    _remote("udp_echo", "Kernel-bound", _on("network.udp_echo"), **_ECHO),
]

_APPLICATIONS = [
    _remote(name + "_tls" * tls, "Applications", _on(workload, tls=tls), **_ECHO)
    for name, workload in {
        "uvicorn": "servers.uvicorn_plain",
        "fastapi": "servers.uvicorn_fastapi",
        "aiohttp_server": "servers.aiohttp_server",
        "aiohttp_client": "clients.aiohttp_client",
        "websockets": "servers.websockets_echo",
    }.items()
    for tls in (False, True)
] + [
    Row(name, "Applications", _on(workload), _QUERY, pinned=True, service=service)
    for name, workload, service in [
        ("asyncpg", "clients.asyncpg_query", "postgres"),
        ("redis", "clients.redis_get", "redis"),
    ]
]

_SCALE = (
    [
        Row(
            f"connections_{count}",
            "Scale",
            _on("network.echo", _RIVALS) | _WITH_FLOOR,
            _ECHO | {"connections": count},
            pinned=True,
            effort=0.5,
        )
        for count in (100, 1000, 10_000)
    ]
    + [
        Row(
            f"tls_connections_{count}",
            "Scale",
            _on("network.echo", (*_RIVALS, "aiofastnet"), tls=True),
            _ECHO | {"connections": count},
            pinned=True,
            effort=0.5,
            patience_s=60,  # each run begins with a handshake for every connection
        )
        for count in (100, 1000)
    ]
    + [
        Row(
            f"{name}_{count}",
            "Scale",
            _on(f"scheduling.{name}", _RIVALS),
            {"timers": count, **shape},
            effort=0.5 if count < 1_000_000 else 0.3,
            patience_s=60,
        )
        for name, shape in {"timers_cancelled": {}, "timers_fired": {"delay_ms": 1.0}}.items()
        for count in (10_000, 100_000, 1_000_000)
    ]
)

# Outside the headline: shapes of its rows that take other paths.
_VARIANTS = [
    Row(
        "long_burst",
        "Variants",
        _on("scheduling.call_soon_burst"),
        {"batch": 200_000},
        effort=0.5,
    ),
    _remote("tls_buffered", "Variants", _on("network.echo", tls=True, is_buffered=True), **_ECHO),
    _remote("streams_bulk", "Variants", _on("network.streams_echo"), **_BULK),
    _local("Variants", "threads.pipe_bulk", size=1 << 20),
]

_FOOTPRINT = [
    Row(
        name,
        "Memory",
        _on("footprint.idle_connections", tls=tls),
        _ECHO | {"connections": count},
        one_shot=True,
        effort=0.3,
    )
    for name, tls, count in [("idle_tcp", False, 4000), ("idle_tls", True, 400)]
] + [
    Row(
        row,
        "Import",
        {
            name: Case("footprint.import_time", name, {"statement": text.format(name)})
            for name in _RIVALS
        },
        {},
        effort=2,
    )
    for row, text in {"import_time": "import {}", "import_loop": "from {} import Loop"}.items()
]

_OVERHEAD = Row(
    "overhead",
    "Overhead",
    {
        "pyloop": Case("servers.uvicorn_plain", "pyloop"),
        "monitor+watch": Case("servers.uvicorn_watched", "pyloop"),
        "trace": Case("servers.uvicorn_traced", "pyloop"),
        "switched off": Case("servers.uvicorn_switched_off", "pyloop"),
    },
    _ECHO,
    pinned=True,
    effort=4,
)

_FILES = [
    Row(
        name,
        "Files",
        _on("files.with_pyloop", ["pyloop"])
        | {
            f"aiofiles on {loop}": Case("files.with_aiofiles", loop)
            for loop in ("pyloop", "uvloop", "asyncio")
        },
        {"tasks": tasks, "size": 4096},
    )
    for name, tasks in [("read_file", 1), ("read_file_concurrent", 16)]
]

_NODE_STYLE = [
    Row(
        name,
        "Node style",
        _on("node_style.on_pyloop", ["pyloop"], call=call)
        | {"Node": Case("node_style.on_node", None, {"call": call})},
        {"batch": batch},
    )
    for name, call, batch in [
        ("node_ticks", "next_tick", 1000),
        ("node_microtasks", "queue_microtask", 1000),
        ("node_immediates", "set_immediate", 1000),
        ("node_immediate_chain", "set_immediate", 1),
        ("node_timers", "set_timeout", 10_000),
        ("node_promises", "Promise", 1000),
    ]
]

ROWS = {
    row.name: row
    for row in [
        *_CORE,
        *_APPLICATIONS,
        *_SCALE,
        *_VARIANTS,
        *_FOOTPRINT,
        _OVERHEAD,
        *_FILES,
        *_NODE_STYLE,
    ]
}


def reshape(rows: list[Row], settings: list[str]) -> dict[str, Shape]:
    """Each row's shape, with every NAME=VALUE setting applied to the rows that have that name."""
    shapes = {row.name: dict(row.shape) for row in rows}
    for setting in settings:
        name, _, text = setting.partition("=")
        having = [shape for shape in shapes.values() if name in shape]
        if not having:
            raise ValueError(f"no chosen row has a parameter named {name!r}")
        for shape in having:
            shape[name] = type(shape[name])(text)
            if shape[name] <= 0:
                raise ValueError(f"{name} must be above zero, not {text}")
    return shapes
