"""The least that the manager and its two commands need. Admission's rules, in tests/admission/rbac.py, are included."""

from tests.admission import rbac as admission
from tests.bed.credentials import rule

NAMESPACE = "cotenant-system"
DEPLOYMENT = "cotenant-manager"
_KATALYST = "config.katalyst.kubewharf.io"
_OWN = "cotenant-manager"  # the state ConfigMap and the Lease

CLUSTER_RULES = [
    rule("", "nodes", "get list watch patch"),
    rule("", "nodes/status", "patch"),
    rule("", "pods", "list watch"),
    rule("", "events", "create patch"),
    rule("", "configmaps", "list watch", names="slo-controller-config"),  # its namespace may not exist yet
    rule("cotenant.dev", "nodepolicies", "list watch create patch delete"),
    rule("slo.koordinator.sh", "nodeslos nodemetrics", "list watch create patch delete"),
    rule(_KATALYST, "customnodeconfigs", "list watch create patch delete"),
    rule(_KATALYST, "katalystcustomconfigs", "list watch patch"),
    rule(_KATALYST, "adminqosconfigurations", "get list watch patch delete"),
    rule(_KATALYST, "customnodeconfigs/status katalystcustomconfigs/status adminqosconfigurations/status", "patch"),
    *admission.CLUSTER_RULES,
]
NAMESPACE_RULES = [
    rule("", "configmaps", "create"),  # RBAC cannot limit a create by name
    rule("", "configmaps", "get list watch patch", names=_OWN),
    rule("coordination.k8s.io", "leases", "create"),
    rule("coordination.k8s.io", "leases", "get update patch", names=_OWN),
    rule("apps", "deployments", "get", names=DEPLOYMENT),  # only for --deployment
    *admission.NAMESPACE_RULES,
]

# `cotenant retire`, which the manager's own account can run too.
RETIRE_CLUSTER_RULES = [rule("", "pods", "list"), rule("cotenant.dev", "nodepolicies", "list")]
RETIRE_NAMESPACE_RULES = [
    rule("", "configmaps", "get patch", names=_OWN),
    rule("apps", "deployments", "get", names=DEPLOYMENT),
]

STATUS_CLUSTER_RULES = [
    rule("scheduling.koordinator.sh", "podmigrationjobs", "list"),
    rule("", "nodes", "list watch"),
    rule("", "configmaps", "list watch", names=f"slo-controller-config {_OWN}"),
    rule("cotenant.dev", "nodepolicies", "list watch"),
    rule("slo.koordinator.sh", "nodeslos nodemetrics", "list watch"),
    rule(_KATALYST, "customnodeconfigs katalystcustomconfigs adminqosconfigurations", "list watch"),
]
