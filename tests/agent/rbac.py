"""All that the agent may do. Every test runs it under these rules."""

from tests.bed.credentials import rule

AGENT_RULES = [
    rule("", "nodes pods", "list watch"),
    rule("", "pods/eviction", "create"),
    rule("", "events", "create patch"),
    rule("cotenant.dev", "nodepolicies", "get list watch"),
    rule("cotenant.dev", "nodepolicies/status", "patch"),
    rule("slo.koordinator.sh", "nodemetrics/status", "patch"),
]
