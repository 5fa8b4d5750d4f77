"""Starts the manager as a process, under its least-privilege RBAC."""

from cotenant.model.names import SLO_CONFIG_NAMESPACE
from tests.manager.rbac import CLUSTER_RULES, NAMESPACE, NAMESPACE_RULES


def manager_account(plane):
    plane.api.namespace(SLO_CONFIG_NAMESPACE)
    return plane.account("cotenant-manager", CLUSTER_RULES, namespace=NAMESPACE, namespace_rules=NAMESPACE_RULES)


def start_manager(plane, *arguments, mode="enforce", account=None, **options):
    """A ready replica; call it twice for two. Needs the CRDs. `options` are those of `plane.daemon`."""
    account = account or manager_account(plane)
    return plane.daemon("manager", "--mode", mode, *arguments, account=account, in_cluster=True, **options)


def is_leader(manager):
    return manager.metric("cotenant_leader") == 1
