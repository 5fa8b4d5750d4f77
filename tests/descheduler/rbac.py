"""The least that the descheduler needs. Its tests run under these rules."""

from tests.bed.credentials import rule

CLUSTER_RULES = [
    rule("", "nodes pods namespaces persistentvolumes persistentvolumeclaims replicationcontrollers", "list watch"),
    rule("", "pods/eviction", "create"),
    rule("", "events", "create patch"),
    rule("apps", "deployments replicasets statefulsets", "list watch"),
    rule("batch", "jobs", "list watch"),
    rule("policy", "poddisruptionbudgets", "list watch"),
    rule("scheduling.k8s.io", "priorityclasses", "list watch"),
    rule("slo.koordinator.sh", "nodemetrics", "list watch"),
    rule("metrics.k8s.io", "nodes pods", "list"),
    rule("cotenant.dev", "nodepolicies", "list watch"),
    rule("scheduling.koordinator.sh", "podmigrationjobs", "list watch create patch delete"),
    rule("scheduling.koordinator.sh", "podmigrationjobs/status", "patch"),
    rule("admissionregistration.k8s.io", "mutatingwebhookconfigurations", "list watch", names="cotenant"),
]
NAMESPACE_RULES = [
    rule("coordination.k8s.io", "leases", "create"),
    rule("coordination.k8s.io", "leases", "get update patch", names="cotenant-descheduler"),
]
