"""The options that say where a command's objects come from: files, a cluster, or files laid over a cluster."""

import functools
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from cotenant.model.errors import BadValueError, CotenantError
from cotenant.model.times import parse_time

if TYPE_CHECKING:
    from cotenant.model.cluster import Cluster
    from cotenant.model.findings import Manifest
    from cotenant.model.kinds import Kind


@dataclass(frozen=True)
class Loaded:
    cluster: "Cluster"
    now: float
    stored_configs: "list[Manifest] | None" = None  # the live cluster's own policy objects; None if none was read
    unavailable: "tuple[Kind, ...]" = ()  # kinds that the cluster does not serve, or would not let us list


@dataclass(frozen=True)
class Inputs:
    paths: tuple[str, ...] = ()
    kubeconfig: str | None = None
    context: str | None = None
    live: bool = False
    now: float | None = None

    @property
    def uses_cluster(self) -> bool:
        return self.live or not self.paths

    def load(self, kinds: "Iterable[Kind]") -> Loaded:
        from cotenant.manifests.reader import read_cluster

        if self.uses_cluster:
            raise CotenantError("name the files to read with -f")
        cluster = read_cluster(self.paths)
        return Loaded(cluster, self.now or cluster.newest_reading() or time.time())


def _parse_now(_context: click.Context, _parameter: click.Parameter, text: str | None) -> float | None:
    try:
        return None if text is None else parse_time(text)
    except BadValueError as error:
        raise click.BadParameter(str(error)) from error


def input_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add the input options to a command, which receives them as `inputs`."""

    @click.option(
        "-f", "--filename", "paths", multiple=True, metavar="PATH", help="A file, a folder, or - for stdin. Repeats."
    )
    @click.option("--kubeconfig", metavar="PATH", help="The cluster's kubeconfig; KUBECONFIG by default.")
    @click.option("--context", metavar="NAME", help="A context of the kubeconfig; its current one by default.")
    @click.option("--live", is_flag=True, help="Lay the files over the cluster, in place of reading them alone.")
    @click.option(
        "--now", metavar="TIME", callback=_parse_now, help="The clock, in RFC 3339; for files, their newest reading."
    )
    @functools.wraps(function)
    def with_inputs(
        *args: Any,
        paths: tuple[str, ...],
        kubeconfig: str | None,
        context: str | None,
        live: bool,
        now: float | None,
        **options: Any,
    ) -> Any:
        return function(*args, inputs=Inputs(paths, kubeconfig, context, live, now), **options)

    return with_inputs
