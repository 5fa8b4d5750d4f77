"""Runs helm on the chart."""

import functools
import json

import yaml

from tests.bed.daemons import run
from tests.bed.tools import KUBE_VERSION, REPOSITORY, tool

CHART = REPOSITORY / "charts" / "cotenant"
NAMESPACE = "cotenant-system"
MONITORING = "monitoring.serviceMonitor.enabled=true,monitoring.alerts.enabled=true,monitoring.dashboard.enabled=true"


def helm(*arguments, kubeconfig="/dev/null", **options):
    return run([tool("helm"), f"--kubeconfig={kubeconfig}", f"--namespace={NAMESPACE}", *arguments], **options)


def template(*settings, kube_version=KUBE_VERSION, values=None, check=True):
    flags = [f"--kube-version={kube_version}", "--values=-", *(f"--set={each}" for each in settings)]
    return helm("template", "cotenant", CHART, *flags, input=json.dumps(values or {}), check=check)


@functools.cache
def rendered(*settings):
    """The objects, by "Kind/name"."""
    return by_name(template(*settings).stdout)


def by_name(text):
    documents = filter(None, yaml.load_all(text, yaml.CSafeLoader))
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in documents}


def pod_specs(objects):
    """By component."""
    templates = (each["spec"]["template"] for each in objects.values() if "template" in each.get("spec", {}))
    return {each["metadata"]["labels"]["app.kubernetes.io/component"]: each["spec"] for each in templates}
