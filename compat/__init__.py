"""Other projects' tests, and real clients and servers, run on pyloop."""
