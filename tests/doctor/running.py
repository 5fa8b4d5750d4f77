"""Runs `cotenant doctor`, and picks findings out of its JSON."""

import json

from click.testing import CliRunner

from cotenant.cli import main


class Findings:
    def __init__(self, text, exit_code):
        document = json.loads(text)
        self.all = document["findings"]
        self.healthy = document["healthy"]
        assert exit_code == (0 if self.healthy else 2)
        for each in self.all:
            assert each["severity"] == "ok" or (each["effect"] and each["fix"]), each

    def of(self, check):
        return [each for each in self.all if each["check"] == check]

    def grades(self, check):
        return [each["severity"] for each in self.of(check)]

    def one(self, check, severity):
        """Its whole text."""
        found = [each for each in self.of(check) if each["severity"] == severity]
        assert len(found) == 1, self.of(check)
        return " ".join(found[0][key] for key in ("message", "effect", "fix"))


def invoke(*arguments):
    return CliRunner().invoke(main, ["doctor", *map(str, arguments)], catch_exceptions=False)


def doctor(who, *arguments):
    """`who` is the plane, for its admin, or an account."""
    result = invoke("--kubeconfig", who.kubeconfig, "-o", "json", *arguments)
    assert result.stdout, result.stderr
    return Findings(result.stdout, result.exit_code)
