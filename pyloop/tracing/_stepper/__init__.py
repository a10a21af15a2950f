"""A trace as HTML that can be stepped through."""
