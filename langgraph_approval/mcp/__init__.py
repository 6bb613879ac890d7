"""MCP servers: load, status, sign-in."""
