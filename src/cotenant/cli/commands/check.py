"""`cotenant check`: is the policy sound?"""

import json

import click

from cotenant.cli import EXIT_REFUSED
from cotenant.cli.inputs import Inputs, input_options
from cotenant.model import kinds


@click.command("check")
@input_options
@click.option(
    "--previous", multiple=True, metavar="PATH", help="The policy before the change: judge only what changes. Repeats."
)
@click.option("--strict", is_flag=True, help="Refuse on warnings too.")
@click.option("-o", "--output", type=click.Choice(["text", "json", "sarif"]), default="text", show_default=True)
def command(inputs: Inputs, previous: tuple[str, ...], strict: bool, output: str) -> None:
    """Say whether the policy is sound, as admission would.

    Checks slo-controller-config, ClusterColocationProfile, KatalystCustomConfig, AdminQoSConfiguration and
    DeschedulerConfiguration, on what each node in the input would get. Exits 1 when the policy is refused.

    \b
    Examples:
      cotenant check -f policy/                     the files alone
      cotenant check -f policy/ -f nodes.json       against real nodes
      cotenant check -f policy/ --live              as an update to the cluster
      cotenant check -f new/ --previous old/        as an update to other files
      cotenant check -f policy/ --strict -o sarif   for code scanning
    """
    from cotenant.manifests.reader import read_cluster
    from cotenant.model.fleet import Fleet
    from cotenant.policy.check import check_policy, is_allowed, policy_among
    from cotenant.report import findings as report
    from cotenant.report.terminal import echo_lines

    loaded = inputs.load([kinds.NODE, kinds.CONFIG_MAP, kinds.KCC, kinds.ADMIN_QOS, kinds.COLOCATION_PROFILE])
    configs, fleet = loaded.cluster.configs, Fleet(loaded.cluster.nodes.values())
    checked = policy_among([each for each in configs if each.origin or not inputs.paths])
    before = read_cluster(previous).configs if previous else (loaded.stored_configs or []) if inputs.paths else []
    findings = report.in_reading_order(check_policy(configs, fleet, loaded.now, before, live=inputs.uses_cluster))
    allowed = is_allowed(findings, strict=strict)
    if output == "text":
        echo_lines(report.findings_text(findings, allowed, len(checked), len(fleet.nodes)))
    else:
        document = report.findings_json(findings, allowed) if output == "json" else report.findings_sarif(findings)
        click.echo(json.dumps(document, indent=2))
    if not allowed:
        raise click.exceptions.Exit(EXIT_REFUSED)
