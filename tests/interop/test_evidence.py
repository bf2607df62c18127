"""Bundles and keys with jq and OpenSSL, and the commands of docs/evidence.md as they are typed."""

import base64
import json

import pytest
from conftest import CHILD, typed


@pytest.fixture
def used(project):
    project.servers(a={"command": CHILD})
    project.write(".metamcp/policies/p.cedar", "// Tout est permis, même ça.\npermit (principal, action, resource);")
    project.run("call", "a", "read")
    project.run("call", "a", "write", status=1)
    return project


def test_the_page_works_as_typed_and_its_pipeline_notices_a_rewrite(used):
    assert "Signature Verified Successfully" in used.shell("".join(typed("evidence.md")))

    used.run("call", "a", "read")
    assert "Exported 3 records" in used.shell("sh export-daily.sh .metamcp/ledger.jsonl 3000-01-01")
    kept = (used.root / "bundles/3000-01-01.json").read_text()
    used.shell("sh export-daily.sh .metamcp/ledger.jsonl 3000-01-01", status=1)
    assert (used.root / "bundles/3000-01-01.json").read_text() == kept
    used.write(".metamcp/policies/more.cedar", "permit (principal, action, resource);")
    used.run("call", "a", "read")
    assert "none of the approved" in used.shell("sh export-daily.sh .metamcp/ledger.jsonl 3000-01-02", status=1)
    used.shell("head -n 2 .metamcp/ledger.jsonl > cut.jsonl")
    assert "does not hold" in used.shell("sh export-daily.sh cut.jsonl 3000-01-02", status=1)


def test_keys_and_signatures_work_both_ways_with_openssl(used):
    used.shell("openssl genpkey -algorithm ed25519 -out theirs.pem; openssl pkey -in theirs.pem -pubout -out t.pub")
    used.run("export-evidence", "--sign-key", "theirs.pem", "--out", "b.json")
    used.run("verify", "b.json", "--key", "t.pub")

    used.run("keygen", "--out", "ours.pem")
    assert used.shell("openssl pkey -in ours.pem -pubout") == (used.root / "ours.pub.pem").read_text()
    used.shell("jq -jcS .manifest b.json > m; openssl pkeyutl -sign -inkey ours.pem -rawin -in m -out signature")
    used.shell("openssl pkey -in ours.pem -pubout -outform DER | tail -c 32 > key")
    bundle = json.loads((used.root / "b.json").read_text())
    for member, name in [("value", "signature"), ("publicKey", "key")]:
        bundle["signature"][member] = base64.b64encode((used.root / name).read_bytes()).decode()
    used.write("resigned.json", bundle)
    used.run("verify", "resigned.json", "--key", "ours.pub.pem")
    used.run("verify", "resigned.json", "--key", "t.pub", status=1)


@pytest.mark.parametrize("flags", ["", "-S", "-c", "--ascii-output --tab"])
def test_a_bundle_verifies_after_jq(used, flags):
    used.run("keygen", "--out", "k.pem")
    used.run("export-evidence", "--sign-key", "k.pem", "--out", "b.json")
    used.shell(f"jq {flags} . b.json > saved.json; metamcp-verify saved.json --key k.pub.pem")
