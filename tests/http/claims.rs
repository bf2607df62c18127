//! Tokens as identity providers really write them.

use serde_json::json;

use super::issuer::{Issuer, RESOURCE};
use super::server::{HTTP, assert_untouched};
use crate::support::*;

const NO_CONTRACTORS: &str = r#"permit (principal, action, resource);
forbid (principal in Group::"contractors", action, resource);"#;

#[test]
fn the_audience_can_be_an_application_id() {
    let project = Project::new();
    let issuer = Issuer::start();
    let server = issuer.gateway(&project, &[("METAMCP_AUTH_AUDIENCE", "6e74172b, api://6e74172b")]);
    let status = |audience: &str| {
        server
            .ping()
            .bearer(&issuer.token(json!({"aud": audience})))
            .send()
            .status
    };
    assert_eq!(
        ["6e74172b", "api://6e74172b", RESOURCE, "other"].map(status),
        [200, 200, 401, 401]
    );
    project
        .command(&HTTP)
        .env("METAMCP_AUTH_AUDIENCE", "x")
        .run()
        .exits(2)
        .says("METAMCP_RESOURCE_URL");
}

#[test]
fn the_principal_and_the_groups_can_come_from_other_claims() {
    for (claim, mut claims) in [
        ("roles", json!({"roles": ["contractors"]})),
        ("cognito:groups", json!({"cognito:groups": ["contractors"]})),
        (
            "https://example.com/groups",
            json!({"https://example.com/groups": "contractors"}),
        ),
        (
            "realm_access.roles",
            json!({"realm_access": {"roles": ["contractors"]}}),
        ),
    ] {
        let project = Project::new();
        let issuer = Issuer::start();
        let variables = [
            ("METAMCP_AUTH_GROUPS_CLAIM", claim),
            ("METAMCP_AUTH_PRINCIPAL_CLAIM", "oid"),
        ];
        let server = issuer.gateway(project.policy("p.cedar", NO_CONTRACTORS), &variables);
        let call = |claims| server.call(json!({})).bearer(&issuer.token(claims));
        let nameless = call(claims.clone()).send().is(401);
        assert_has(
            nameless.header("www-authenticate").unwrap(),
            "METAMCP_AUTH_PRINCIPAL_CLAIM",
        );
        claims["oid"] = json!("bob");
        refused(&call(claims).result(), "denied");
        ok(&call(json!({"oid": "cy", "sub": null, "groups": ["contractors"]})).result());
        assert_eq!(column(&project.records("decision"), "principal"), ["bob", "cy"]);
    }
}

#[test]
fn a_token_whose_groups_did_not_fit_is_refused() {
    let project = Project::new();
    let issuer = Issuer::start();
    let server = issuer.gateway(project.policy("p.cedar", NO_CONTRACTORS), &[]);
    let overage = json!({"_claim_names": {"groups": "src1"}});
    for claims in [overage.clone(), json!({"hasgroups": true})] {
        let response = server.call(json!({})).bearer(&issuer.token(claims)).send().is(401);
        assert_has(response.header("www-authenticate").unwrap(), "groups did not fit");
    }
    assert_untouched(&project);
    let by_roles = issuer.gateway(&project, &[("METAMCP_AUTH_GROUPS_CLAIM", "roles")]);
    ok(&by_roles.call(json!({})).bearer(&issuer.token(overage)).result());
}
