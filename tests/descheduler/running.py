"""Starts the descheduler as a process, under its least-privilege RBAC, and writes its configuration."""

import json

from tests.descheduler.rbac import CLUSTER_RULES, NAMESPACE_RULES

NAMESPACE = "cotenant-system"


def configuration(load=None, migration=None, **top):
    """Marks of 45% and 70%, acted on at once, in quick rounds."""
    marks = {"lowThresholds": {"cpu": 45, "memory": 45}, "highThresholds": {"cpu": 70, "memory": 70}}
    load = marks | {"anomalyCondition": {"consecutiveAbnormalities": 1}} | (load or {})
    migration = {"arbitrationArgs": {"interval": "100ms"}} | (migration or {})
    profile = {
        "name": "test",
        "plugins": {"balance": {"enabled": [{"name": "LowNodeLoad"}]}},
        "pluginConfig": [{"name": "LowNodeLoad", "args": load}, {"name": "MigrationController", "args": migration}],
    }
    head = {"apiVersion": "descheduler/v1alpha2", "kind": "DeschedulerConfiguration", "deschedulingInterval": "100ms"}
    return head | {"profiles": [profile]} | top


class Deschedulers:
    """Replicas that share one configuration file."""

    def __init__(self, plane):
        self.plane, self.started = plane, []
        self.account = plane.account("descheduler", CLUSTER_RULES, namespace=NAMESPACE, namespace_rules=NAMESPACE_RULES)
        self.file = self.account.mount / "descheduler.yaml"
        self.configure()

    def configure(self, load=None, migration=None, **top):
        self.file.write_text(json.dumps(configuration(load, migration, **top), indent=1))

    def start(self, *flags, mode="enforce", **options):
        flags = ("--config", self.file, "--mode", mode, *flags)
        self.started.append(self.plane.daemon("descheduler", *flags, account=self.account, in_cluster=True, **options))
        return self.started[-1]


def rounds(descheduler):
    return descheduler.metric("cotenant_descheduler_round_seconds_count")


def await_rounds(descheduler, count):
    goal = rounds(descheduler) + count
    descheduler.wait_until(lambda: rounds(descheduler) >= goal, f"{count} more rounds")


def records(descheduler, message):
    """Its log records with that message."""
    lines = (json.loads(line) for line in descheduler.output().splitlines() if line.endswith("}"))
    return [line for line in lines if line["msg"] == message]
