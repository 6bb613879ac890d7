# Admins edit this file in the console, and the running agent follows it.
tools:
  balance: allow
  send_email: ask

policies:
  - name: payments
    tools: [pay]
    role: finance
    severity: high
    timeout: 1h
  - name: outside-mail
    tools: [send_email]
    when: '!args.to.endsWith("@example.com")'
    enforcement: observe
    agents: [office]

agents:
  office: {}
