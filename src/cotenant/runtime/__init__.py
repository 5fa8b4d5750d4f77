"""The shell that all daemons share: logs, probes, metrics, signals and supervised tasks."""
