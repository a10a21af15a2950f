"""The differential test against real Node."""
