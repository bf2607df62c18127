//! Which signatures count, and what each tells policy. The gateway and the verifier must agree on every one.

use serde_json::{Value, json};

use super::people::{ANA, BOB, ORIGIN, SshKind, append, record};
use super::*;
use crate::evidence::{first_problem, forge, verdict};

const NAMESPACE: &str = "metamcp-approval";

/// The `presence` that policy is told when Ana, enrolled with `entry`, answers with what `sign` gives. `None` if the call
/// does not run, in which case a forged `allow` on that answer must fail too.
fn presence(entry: &Value, sign: impl Fn(&Value) -> Value) -> Option<bool> {
    let project = Project::new();
    let approvers = json!({"ana": entry, "bob": {"keys": [BOB.ssh_key(SshKind::Ed25519)]}});
    project.policy("approvers.json", &approvers.to_string());
    project.policy(
        "p.cedar",
        "permit (principal, action, resource) when { context has approval };",
    );
    let mut client = project.serve(&AGENT);
    request_id(&client.call("a", "write", json!({})));
    let held = &project.ledger()[1];
    let statement = ANA.statement(held, "approve");
    append(&project, record(held, statement.clone(), sign(&statement)));
    if client.call("a", "write", json!({}))["isError"] != true {
        project.verified();
        return project.ledger()[3]["request"]["context"]["approval"]["presence"].as_bool();
    }

    BOB.approve(&project, 1);
    ok(&client.call("a", "write", json!({})));
    for stated in [true, false] {
        forge(&project, |records| {
            (records[4]["approval"], records[4]["approver"]) = (json!(2), json!("ana"));
            let approval = &mut records[4]["request"]["context"]["approval"];
            (approval["by"]["__entity"]["id"], approval["presence"]) = (json!("ana"), json!(stated));
        });
        assert_eq!(first_problem(&verdict(&project, &["b.json"])), ("approval", Some(4)));
    }
    None
}

#[test]
fn only_a_security_key_that_was_touched_shows_presence() {
    for (kind, expected) in [
        (SshKind::Ed25519, false),
        (SshKind::P256, false),
        (SshKind::SkEd25519(0x01), true),
        (SshKind::SkEd25519(0x04), false),
        (SshKind::SkP256(0x05), true),
        (SshKind::SkP256(0x00), false),
    ] {
        let entry = json!({"keys": [ANA.ssh_key(kind)]});
        let found = presence(&entry, |statement| ANA.ssh_signature(kind, NAMESPACE, statement));
        assert_eq!(found, Some(expected), "{kind:?}");
    }
}

#[test]
fn an_ssh_signature_for_another_purpose_text_or_key_counts_for_nothing() {
    let kind = SshKind::Ed25519;
    let entry = json!({"keys": [ANA.ssh_key(kind)]});
    assert_eq!(
        presence(&entry, |statement| ANA.ssh_signature(kind, "git", statement)),
        None
    );
    assert_eq!(
        presence(&entry, |_| ANA.ssh_signature(kind, NAMESPACE, &json!({}))),
        None
    );
    assert_eq!(
        presence(&entry, |statement| BOB.ssh_signature(kind, NAMESPACE, statement)),
        None
    );
    assert_eq!(presence(&entry, |_| json!({"format": "sshsig", "value": ""})), None);
    // The holder of a plain key cannot claim a touch by signing as a security key would.
    assert_eq!(
        presence(&entry, |statement| ANA.ssh_signature(
            SshKind::SkEd25519(1),
            NAMESPACE,
            statement
        )),
        None
    );
}

#[test]
fn a_passkey_counts_only_with_the_right_type_challenge_origin_rp_id_and_flag() {
    let entry = json!({"passkeys": [ANA.passkey(ORIGIN)]});
    assert_eq!(
        presence(&entry, |statement| ANA.passkey_signature(ORIGIN, statement, |_, _| {})),
        Some(true)
    );
    assert_eq!(
        presence(&entry, |statement| BOB.passkey_signature(ORIGIN, statement, |_, _| {})),
        None
    );
    let edits: [fn(&mut Value, &mut Vec<u8>); 7] = [
        |client, _| client["type"] = json!("webauthn.create"),
        |client, _| client["challenge"] = json!("AAAA"),
        |client, _| client["origin"] = json!("https://console.test:8443"),
        |client, _| client["crossOrigin"] = json!(true),
        |_, authenticator| authenticator[0] ^= 1,
        |_, authenticator| authenticator[32] = 0x04,
        |_, authenticator| authenticator.truncate(33),
    ];
    for (index, edit) in edits.into_iter().enumerate() {
        assert_eq!(
            presence(&entry, |statement| ANA.passkey_signature(ORIGIN, statement, edit)),
            None,
            "{index}"
        );
    }
}
