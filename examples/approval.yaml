# yaml-language-server: $schema=../docs/schemas/rules.json
# Try it: langgraph-approval explain examples/approval.yaml refund '{"amount": 40}' --agent support

default: ask  # A tool that nothing below speaks of needs approval.

tools:
  search: allow
  drop_*: disabled
  refund:
    state: ask
    allow_if: args.amount < 100
    deny_if: args.amount > 10000
  write_file: {state: ask, allow_if: 'within(args.path, "/srv/work")'}
  shell: {state: ask, allow_if: 'runs_only(args.command, ["git status", "ls"])'}

policies:
  # Global, because it has no `agents`.
  - name: large refunds
    tools: [refund]
    when: args.amount > 1000
    role: finance
    timeout: 2h
  # It applies only to the agents that name it.
  - name: outgoing mail
    tools: [send_*]
    agents: []
    routing: self
    inline_timeout: 90s

# One MCP server, bound in three ways.
agents:
  research:
    servers:
      files:  # Read-only.
        default: disabled
        tools: {read_*: allow, list_*: allow}
  support:
    servers:
      files: ask
    policies: [outgoing mail]
  builder:
    servers:
      files: allow
