from agentflow.integrations.gateway import main

main()
