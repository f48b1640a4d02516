from agentflow.ops.cli import main

main()
