"""The approvers' side: decide, notify, time out, resume."""
