"""One module for each thing that the agent can enforce. See `cotenant.agent.feature`."""
