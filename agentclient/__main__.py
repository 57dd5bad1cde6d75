from agentclient.cli import main

main()
