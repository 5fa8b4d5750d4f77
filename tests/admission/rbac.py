"""The least that admission needs, beside the manager's reading of nodes and policy."""

from tests.bed.credentials import rule

_REGISTRATIONS = ("admissionregistration.k8s.io", "validatingwebhookconfigurations mutatingwebhookconfigurations")

CLUSTER_RULES = [
    rule("", "namespaces", "get list watch"),
    rule("", "pods", "get"),  # only for --agent-service-account
    rule("scheduling.k8s.io", "priorityclasses", "get list watch"),
    rule("config.koordinator.sh", "clustercolocationprofiles", "list watch"),
    rule("scheduling.koordinator.sh", "podmigrationjobs", "list watch patch"),  # steering
    rule("config.katalyst.kubewharf.io", "katalystcustomconfigs adminqosconfigurations", "list"),
    rule(*_REGISTRATIONS, "create"),  # RBAC cannot limit a create by name
    rule(*_REGISTRATIONS, "list watch update delete", names="cotenant"),
]
NAMESPACE_RULES = [  # not needed with --webhook-cert-dir
    rule("", "secrets", "create"),
    rule("", "secrets", "list watch update delete", names="cotenant-webhook"),
]
