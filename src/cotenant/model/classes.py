"""A pod's class: how it is protected (QoS) and how important it is (band)."""

from enum import StrEnum

from cotenant.model import names
from cotenant.model.selectors import Labels

SYSTEM_CRITICAL_PRIORITY = 2_000_000_000


class KubeQoS(StrEnum):
    BEST_EFFORT = "BestEffort"
    BURSTABLE = "Burstable"
    GUARANTEED = "Guaranteed"


class QoS(StrEnum):
    BE = "BE"
    LS = "LS"
    LSR = "LSR"
    LSE = "LSE"
    SYSTEM = "SYSTEM"


class Band(StrEnum):
    FREE = "koord-free"
    BATCH = "koord-batch"
    MID = "koord-mid"
    PROD = "koord-prod"


_BY_LABEL = {qos.value: qos for qos in QoS}
_BY_LEVEL = {"reclaimed_cores": QoS.BE, "shared_cores": QoS.LS, "dedicated_cores": QoS.LSR, "system_cores": QoS.SYSTEM}
_BY_KUBE_QOS = {KubeQoS.BEST_EFFORT: QoS.BE, KubeQoS.BURSTABLE: QoS.LS, KubeQoS.GUARANTEED: QoS.LSR}
_BAND_BY_LABEL = {band.value: band for band in Band}
_BAND_BY_THOUSANDS = {3: Band.FREE, 5: Band.BATCH, 7: Band.MID, 9: Band.PROD}


def declared_qos(labels: Labels, annotations: Labels) -> QoS | None:
    """The class that a pod asks for by Koordinator's label, else by Katalyst's annotation."""
    return _BY_LABEL.get(labels.get(names.QOS_CLASS_LABEL, "")) or _BY_LEVEL.get(
        annotations.get(names.QOS_LEVEL_ANNOTATION, "")
    )


def qos_of(labels: Labels, annotations: Labels, kube_qos: KubeQoS) -> QoS:
    return declared_qos(labels, annotations) or _BY_KUBE_QOS[kube_qos]


def band_of(labels: Labels, priority: int, qos: QoS) -> Band:
    label = labels.get(names.PRIORITY_CLASS_LABEL)
    band = _BAND_BY_THOUSANDS.get(priority // 1000) if label is None else _BAND_BY_LABEL.get(label)
    return band or (Band.BATCH if qos is QoS.BE else Band.PROD)
