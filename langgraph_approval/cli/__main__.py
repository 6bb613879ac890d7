from langgraph_approval.cli import main

main()
