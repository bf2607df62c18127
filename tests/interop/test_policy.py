"""`policy diff` with the real solver, and the reviewer's walk-through with the official filesystem server."""

import json

import pytest
from conftest import HERE, ROOT, typed

ARGS = "type Args = { path?: Path, url?: Url };"
ALL = "permit (principal, action, resource);"
NO_DELETE = 'forbid (principal, action, resource == Tool::"fs/delete");'


def under(pattern):
    return f"""permit (principal, action == Action::"call", resource in Server::"fs")
        when {{ context.args has path && context.args.path like "{pattern}" }};"""


def fetches(condition):
    return f"permit (principal, action, resource) when {{ context.args has url && context.args.{condition} }};"


def diff(project, old, new, status):
    """Compares two folders, each given as a policy or as its files."""
    for folder, files in [("old", old), ("new", new)]:
        for name, content in (
            {"args.cedarschema": ARGS} | (files if type(files) is dict else {"p.cedar": files})
        ).items():
            project.write(f"{folder}/{name}", content)
    return json.loads(project.run("policy", "diff", "old", "new", "--json", status=status).stdout)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (under("/srv/docs/*"), under("/srv/docs/pub/*")),
        (ALL, ALL + NO_DELETE),
        (under("/srv/*"), under("/srv/a/*") + under("/srv/b/*")),
        # The guard already forbids what the old policy's condition did.
        ('permit (principal, action, resource) unless { resource.effect == "write" && !context.allowWrites };', ALL),
    ],
)
def test_a_change_that_widens_nothing_is_proven(project, old, new):
    assert diff(project, old, new, 0) == {"ok": True, "counterexamples": [], "changes": [], "doubts": []}


def test_declaring_an_argument_in_order_to_forbid_some_of_its_values_is_proven_and_dropping_that_is_not(project):
    no_env = 'forbid (principal, action, resource) when { context.args has path && context.args.path like "*.env" };'
    undeclared = {"args.cedarschema": "type Args = {};", "p.cedar": ALL}
    assert diff(project, undeclared, ALL + no_env, 0)["ok"]
    found = diff(project, ALL + no_env, undeclared, 1)
    assert found["counterexamples"]


def test_a_wider_pattern_gets_a_path_that_slips_through(project):
    found = diff(project, under("/srv/docs/*"), under("/srv/docs*"), 1)
    path = found["counterexamples"][0]["case"]["args"]["path"]
    assert path.startswith("/srv/docs") and not path.startswith("/srv/docs/")
    assert "NEW lets this through" in project.run("policy", "diff", "old", "new", status=1).stdout


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (under("/srv/docs/*"), under("/srv/docs*")),
        (ALL + NO_DELETE, ALL),
        (fetches('url.host == "a.example.com"'), fetches('url.host like "*.example.com"')),
        (fetches('url.host == "a.test" && context.args.url.scheme == "https"'), fetches('url.host == "a.test"')),
        ('permit (principal in Group::"a", action, resource);', 'permit (principal in Group::"b", action, resource);'),
        ('permit (principal, action, resource) when { context.now.toTime() < duration("16h") };', ALL),
        ('permit (principal, action, resource) when { principal.scopes.contains("s") };', ALL),
        ('permit (principal, action == Action::"call", resource) when { context has method };', ALL),
    ],
)
def test_a_counterexample_is_a_test_case_that_new_passes_and_old_fails(project, old, new):
    cases = [found["case"] | {"expect": "allow"} for found in diff(project, old, new, 1)["counterexamples"]]
    assert cases
    for folder, status in [("new", 0), ("old", 1)]:
        project.write(f"{folder}/found.test.json", cases)
        project.run("policy", "test", folder, status=status)


@pytest.mark.parametrize(
    "change",
    [
        {"servers.json": {"fs": {"effects": {"*": "read"}}}},
        {"pins/fs.json": {"tools": {}}},
        {"args.cedarschema": "type Args = { path?: String };"},
    ],
)
def test_a_change_outside_the_policies_is_never_proven(project, change):
    found = diff(project, under("/srv/*"), {"p.cedar": under("/srv/*")} | change, 1)
    assert next(iter(change)) in " ".join(found["changes"])


@pytest.mark.parametrize("folder", sorted((ROOT / "policies/examples").iterdir()), ids=lambda folder: folder.name)
def test_each_example_is_proven_against_itself_and_wider_than_nothing(project, folder):
    project.run("policy", "diff", folder, folder)
    nothing = project.write("nothing/p.cedar", "").parent
    assert json.loads(project.run("policy", "diff", nothing, folder, "--json", status=1).stdout)["counterexamples"]


def test_the_walk_through_works_as_typed(project):
    default, start, narrow, pin, review, trial, enforce, ci = typed("policy-walkthrough.md")
    # The suite has installed that very package, and a test downloads nothing.
    install, default = default.split("\n", 1)
    package = "@modelcontextprotocol/server-filesystem"
    assert install.endswith(f"{package}@{json.loads((HERE / 'package.json').read_text())['devDependencies'][package]}")
    (project.root / "node_modules").symlink_to(HERE / "node_modules")

    for block, said in [
        (default, ["Salaries", "guard-writes"]),
        (start, ['Tool::"fs/list_directory"', 'Tool::"fs/read_text_file"']),
        (narrow, ["0 warnings", "It is denied", "3 cannot tell"]),
        (pin, ["How we release", "Only the docs folder may be read"]),
        (review, ["NEW lets this through", "Proven", "1 newly denied"]),
        (trial, ["How we release", "shadow: deny (reads-an-hour)"]),
        (enforce, ["stands at 2", "room for this call again", "worked out again"]),
        (ci, ["as pinned", "Proven"]),
    ]:
        output = project.shell(block)
        assert all(words in output for words in said), output
    assert project.verified()["ok"]


CONFIRMED = "permit (principal, action, resource) when { context has confirmed };"
APPROVED = """permit (principal, action, resource)
    when { context has approval && context.approval.groups.contains("leads") && context.approval.by != principal };"""


@pytest.mark.parametrize("asking", [CONFIRMED, APPROVED])
def test_asking_where_all_was_allowed_is_proven_and_no_longer_asking_is_not(project, asking):
    assert diff(project, ALL, asking, 0)["ok"]
    [found, *_] = diff(project, asking, ALL, 1)["counterexamples"]
    assert found["case"]["expect"] == ("ask" if asking == CONFIRMED else "deny")


def test_a_yes_that_lets_through_what_was_denied_is_shown_with_that_yes(project):
    [found, *_] = diff(project, NO_DELETE, CONFIRMED, 1)["counterexamples"]
    assert found["case"]["confirmed"] and "confirmed" in found["request"]

    [found, *_] = diff(project, APPROVED, APPROVED.replace("&& context.approval.by != principal", ""), 1)[
        "counterexamples"
    ]
    case = found["case"]
    assert case["approvedBy"] == {"by": case.get("principal", "someone"), "groups": ["leads"]}
    project.write("old/found.test.json", [case])
    project.run("policy", "test", "old")


def test_a_changed_approver_is_never_passed_as_proven(project):
    folder = {"p.cedar": APPROVED, "approvers.json": {"ana": {"groups": []}}}
    found = diff(project, folder, folder | {"approvers.json": {"ana": {"groups": ["leads"]}}}, 1)
    assert found["changes"] == ["approvers.json: `ana` is changed."]


TALLIES = """
[writes]
when = 'resource.effect != "read" // all but reads'
window = "1h"
[spent]
when = 'resource == Tool::"bank/pay"'
sum = "amount"
window = "1d"
"""


def limited(condition, tallies=TALLIES):
    forbid = f"forbid (principal, action, resource) when {{ {condition} }};"
    return {"p.cedar": ALL + forbid, "tallies.toml": tallies, "args.cedarschema": "type Args = { amount?: decimal };"}


@pytest.mark.parametrize(
    ("narrow", "wide"),
    [
        ("context.history.writes.after > 20", "context.history.writes.after > 21"),
        ("context.history.writes.after > 20", "context.history.writes.before > 20"),
        ("context.history.writes.before >= 0", "context.history.writes.before > 0"),
        tuple(f'context.history.spent.after.greaterThan(decimal("{most}"))' for most in ["100.0", "100.5"]),
    ],
)
def test_diff_proves_over_every_history(project, narrow, wide):
    assert diff(project, limited(wide), limited(narrow), 0)["ok"]
    [found, *_] = diff(project, limited(narrow), limited(wide), 1)["counterexamples"]
    project.write("old/found.test.json", [found["case"]])
    project.run("policy", "test", "old")


def test_diff_never_passes_a_changed_tally(project):
    limit = "context.history.writes.after > 20"
    found = diff(project, limited(limit), limited(limit, TALLIES.replace('"1h"', '"1s"')), 1)
    assert found["changes"] == ["tallies.toml: `writes` is changed."]
    assert diff(project, limited(limit), limited(limit, TALLIES.replace('"1h"', '"60m"')), 0)["ok"]


@pytest.mark.parametrize(
    ("kind", "narrow", "wide"),
    [
        ("Sql", 'kinds == ["select"]', 'kinds.contains("select")'),
        ("Sql", 'tables == ["orders"]', 'tables.contains("orders")'),
        ("Emails", 'domains == ["a.test"]', 'domains.contains("a.test")'),
        ("Links", "hosts.isEmpty()", 'hosts != ["evil.test"]'),
        ("Paths", 'root like "/srv/docs/*"', 'root like "/srv/*"'),
    ],
)
def test_diff_covers_the_parsed_arguments(project, kind, narrow, wide):
    def folder(condition):
        return {
            "args.cedarschema": f"type Args = {{ x?: {kind} }};",
            "servers.json": {"db": {"sqlDialect": "sqlite"}},
            "p.cedar": f'permit (principal, action, resource in Server::"db") when {{ context.args has x && context.args.x.{condition} }};',
        }

    assert diff(project, folder(wide), folder(narrow), 0)["ok"]
    assert diff(project, folder(narrow), folder(wide), 1)["counterexamples"]


def test_diff_knows_that_resources_have_no_pin(project):
    def folder(condition):
        return {
            "servers.json": {"a": {"resources": True, "effects": {"*": "write"}}},
            "pins/a.json": {"tools": {"t": {"name": "t"}}},
            "p.cedar": f'permit (principal, action, resource in Server::"a") when {{ {condition} }};',
        }

    pinned, reads = folder('resource.pin == "match"'), folder('resource.effect == "read"')
    [found, *_] = diff(project, pinned, reads, 1)["counterexamples"]
    assert found["case"]["tool"] in ("resources/list", "resources/read")
    assert diff(project, folder('resource.pin == "none"'), reads, 0)["ok"]
