"""What people see in a terminal, a notebook and a browser."""
