"""The benchmark suite. docs/performance.md gives the method and the commands."""
