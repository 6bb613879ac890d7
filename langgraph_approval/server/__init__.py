"""Routes, authorization handlers and the sweeper for a server."""
