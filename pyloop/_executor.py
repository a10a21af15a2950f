"""The loop's calls that use other threads and processes."""

from pyloop._resolver import ResolverLoop
from pyloop._subprocess import SubprocessLoop


class ExecutorLoop(ResolverLoop, SubprocessLoop):
    """Executor jobs, name lookups and child processes."""
