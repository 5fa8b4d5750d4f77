import json
import resource
import subprocess
import sys

import pytest

from cotenant.model.limits import MAX_NESTING, MAX_OBJECT_BYTES
from tests.manifests.files import node, read

POLICY = "kind: LowNodeLoadArgs\n"
JSON_POLICY = '{"kind": "LowNodeLoadArgs", "a": '


def levels(count, line):
    return (
        POLICY
        + "a0: &a0 {x: y}\n"
        + "".join(f"a{n + 1}: &a{n + 1} {line.replace('@', f'*a{n}')}\n" for n in range(count))
    )


PAST_A_LIMIT = {
    "alias bomb": (lambda: levels(30, "[@, @, @, @, @, @, @, @, @]"), "aliases expanded"),
    "merge bomb": (lambda: levels(60, "{<<: [@, @], b: @}"), "aliases expanded"),
    "many small bombs": (lambda: f"{levels(5, '[@, @, @, @, @, @, @, @, @]')}---\n" * 5000, "aliases expand this file"),
    "a long string aliased": (lambda: f"{POLICY}a: &a {'x' * 10**6}\nb: [{'*a, ' * 10**4}]", "aliases expanded"),
    "nesting through aliases": (lambda: levels(5000, "[@]"), "nested deeper"),
    "nested yaml": (lambda: f"{POLICY}a: {'[' * 10**6}", "nested deeper"),
    "nested json": (lambda: JSON_POLICY + "[" * 10**6, "nested deeper"),
    "nested policy in json": (lambda: JSON_POLICY + "[" * 300 + "]" * 300 + "}", "nested deeper"),
    "nested lists of objects": (lambda: '{"kind": "List", "items": [' * 200 + "]}" * 200, "nested deeper"),
    "a huge yaml string": (lambda: f"{POLICY}a: {'x' * 2 * MAX_OBJECT_BYTES}", "larger than the limit"),
    "a huge json string": (lambda: f'{JSON_POLICY}"{"x" * 2 * MAX_OBJECT_BYTES}"}}', "larger than the limit"),
    "countless yaml values": (lambda: f"{POLICY}a: [{'1,' * 10**6}]", "larger than the limit"),
    "a huge exponent": (lambda: json.dumps(node("a") | {"status": {"capacity": {"cpu": "1e999999999"}}}), "exponent"),
}


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (2**29, 2**29))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_input_past_a_limit_is_refused_within_a_cap_on_memory_and_cpu(case):
    content, cause = PAST_A_LIMIT[case]
    command = [sys.executable, "-m", "cotenant", "snapshot", "-f-"]
    result = subprocess.run(command, input=content(), capture_output=True, text=True, preexec_fn=capped, check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert "Error: <stdin>:" in result.stderr
    assert cause in result.stderr


@pytest.mark.parametrize("template", [POLICY + "a: @", JSON_POLICY + "@}"])
def test_input_just_within_the_limits_is_read(tmp_path, template):
    deepest = "[" * (MAX_NESTING - 1) + f'"{"x" * (MAX_OBJECT_BYTES - 2**20)}"' + "]" * (MAX_NESTING - 1)
    assert len(read(tmp_path, template.replace("@", deepest)).configs) == 1


def test_the_size_limit_is_on_each_object_and_not_on_their_list(tmp_path):
    items = [node(f"n{number}") | {"padding": "x" * 2**20} for number in range(MAX_OBJECT_BYTES // 2**20 + 2)]
    for text in (json.dumps({"items": items}), "items:\n" + "".join(f"- {json.dumps(item)}\n" for item in items)):
        assert len(read(tmp_path, text).nodes) == len(items)
