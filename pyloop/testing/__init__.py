"""Tools for testing asynchronous code."""
