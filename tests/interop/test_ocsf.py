"""`metamcp log --format ocsf`, held against the released OCSF schema that the ocsf-json-schema package ships."""

import json
from datetime import datetime

import pytest
from conftest import CHILD, ROOT
from jsonschema import Draft202012Validator
from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema

VERSION = "1.8.0"
PROFILES = ["security_control"]
OCSF = get_ocsf_schema(version=VERSION)
VALIDATOR = Draft202012Validator(OcsfJsonSchemaEmbedded(OCSF).get_class_schema("api_activity", PROFILES))


def events(project, *flags):
    return [json.loads(line) for line in project.run("log", "--format", "ocsf", *flags).stdout.splitlines()]


def check(event, kind="api_activity", validator=VALIDATOR, profiles=PROFILES):
    validator.validate(event)
    assert (event["metadata"]["version"], event["metadata"].get("profiles", [])) == (VERSION, profiles)
    # What JSON Schema cannot say: each caption is that of its number, and the type and the time add up.
    for name, attribute in OCSF["classes"][kind]["attributes"].items():
        if name in event and "enum" in attribute:
            assert event[attribute["sibling"]] == attribute["enum"][str(event[name])]["caption"]
    assert event["type_uid"] == event["class_uid"] * 100 + event["activity_id"]
    assert event["time"] == round(datetime.fromisoformat(event["metadata"]["original_time"]).timestamp() * 1000)


def test_every_kind_of_attempt_in_a_real_ledger_is_a_valid_event(project):
    project.servers(a={"command": CHILD})
    spec = {"effects": "read", "inputSchema": {}, "steps": [{"id": "one", "server": "a", "tool": "read"}]}
    method = {"apiVersion": "metamcp.io/v1alpha1", "kind": "Method", "metadata": {"name": "m", "version": "1.0.0"}}
    project.write(".metamcp/methods/m.json", method | {"spec": spec})
    project.run("refresh", "a")
    project.run("call", "a", "write", status=1)
    project.run("call", "a", "write", "--allow-writes", "--record-args", "--principal", "zoë <z@example.com>")
    project.run("call", "a", "plain", '{"act": {"result": {"content": [], "isError": true}}}', status=1)
    project.run("call", "a", "read", '{"act": {"exit": 1}}', status=2)
    project.run("call", "no such\x1b", "", status=2)
    project.run("run", "m")
    found = events(project)
    codes = [event["status_code"] for event in found]
    assert codes == ["ok", "denied", "ok", "tool_error", "unknown", "unknown_server", "ok", "ok"]
    assert len({event["metadata"]["uid"] for event in found}) == len(found)
    for event in found:
        check(event)


@pytest.mark.parametrize(("name", "count"), [("ledger.jsonl", 7), ("original-ledger.jsonl", 2)])
def test_the_vectors_are_valid_events(project, name, count):
    found = events(project, "--ledger", ROOT / "fixtures" / "vectors" / name)
    assert len(found) == count
    for event in found:
        check(event)


@pytest.mark.parametrize("change", [{"activity_id": 7}, {"actor": {}}, {"time": "today"}, {"unheard_of": 1}])
def test_the_schema_refuses_a_wrong_event(project, change):
    event = events(project, "--ledger", ROOT / "fixtures" / "vectors" / "ledger.jsonl")[0]
    assert not VALIDATOR.is_valid(event | change)


def test_a_recovery_is_a_valid_event_log_activity(project):
    project.write(".metamcp/ledger.jsonl", (ROOT / "fixtures" / "vectors" / "original-ledger.jsonl").read_text())
    kind = "event_log_actvity"  # OCSF spells it so.
    validator = Draft202012Validator(OcsfJsonSchemaEmbedded(OCSF).get_class_schema(kind, []))
    # The server damages the ledger as it starts, between the decision on a refresh and its outcome.
    for damage in ["printf torn >> $0", "cp $0 copy && mv copy $0", "head -n -1 $0 > copy && cat copy > $0"]:
        project.servers(
            a={"command": "sh", "args": ["-c", f'{damage}; exec "$1"', ".metamcp/ledger.jsonl", str(CHILD)]}
        )
        project.run("refresh", "a")
    found = [event for event in events(project, "--recoveries") if event["class_uid"] == 1008]
    reasons = {event["status_code"] for event in found}
    assert reasons == {"original_ledger", "torn_line", "replaced", "truncated", "orphan_outcome"}
    for event in found:
        check(event, kind, validator, [])
