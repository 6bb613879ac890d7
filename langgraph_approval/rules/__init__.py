"""What should happen to a call: states, modes, policies, grants and verdicts. No LangGraph, no I/O."""
