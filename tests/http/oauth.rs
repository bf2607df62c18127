//! The gateway as an OAuth resource server.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use jsonwebtoken::{EncodingKey, Header};
use serde_json::json;

use super::issuer::{DISCOVERY, Issuer, RESOURCE, jwk, now, public_key, sign, unsigned};
use super::server::{HTTP, Response, SECRET, Server, assert_untouched, await_calls};
use crate::support::{Project, Run, assert_has, column, eventually, ok, refused};

const METADATA: &str = "/.well-known/oauth-protected-resource";

fn status(server: &Server, token: &str) -> u16 {
    server.ping().bearer(token).send().status
}

#[test]
fn the_token_names_the_principal_and_goes_no_further() {
    let project = Project::new();
    let issuer = Issuer::start();
    project.policy(
        "p.cedar",
        r#"permit (principal in Group::"site ops", action, resource) when { principal.scopes.contains("b") };"#,
    );
    let server = issuer.gateway(&project, &[]);
    let tokens = [
        issuer.token(json!({"scope": "a b", "groups": ["site ops"], "aud": ["other", RESOURCE]})),
        issuer.token(json!({"sub": "bo\"b", "scp": ["b"], "groups": "site ops", "nbf": now() + 5})),
        issuer.token(json!({"sub": "cy", "scp": "a b"})),
        issuer.token(json!({"scope": "a", "groups": ["site ops"]})),
    ];
    let results = tokens
        .each_ref()
        .map(|token| server.call(json!({})).bearer(token).result());
    ok(&results[0]);
    ok(&results[1]);
    refused(&results[2], "denied");
    refused(&results[3], "denied");
    assert_eq!(
        column(&project.records("decision"), "principal"),
        ["ana", "bo\"b", "cy", "ana"]
    );
    assert_eq!(project.verified()["replayed"], 4);
    let seen = [
        project.read("a.journal"),
        project.read(".metamcp/ledger.jsonl"),
        server.process.log(),
    ]
    .concat();
    assert!(
        !tokens
            .iter()
            .flat_map(|token| token.split('.'))
            .any(|part| seen.contains(part)),
        "{seen}"
    );
}

#[test]
fn a_flawed_token_gets_401_and_touches_nothing() {
    let project = Project::new();
    let issuer = Issuer::start();
    let with = |mut jwk: serde_json::Value, name: &str, value: &str| {
        jwk[name] = json!(value);
        jwk
    };
    let secret = json!({"kty": "oct", "kid": "oct", "k": BASE64.encode(public_key(1))});
    let keys = [
        jwk(1),
        with(jwk(3), "use", "enc"),
        with(jwk(4), "alg", "ES256"),
        secret,
        json!({"kty": "new"}),
    ];
    issuer
        .publish("/keys", json!({"keys": keys}))
        .publish("/theirs", json!({"keys": [jwk(2)]}));
    let server = issuer.gateway(&project, &[("METAMCP_HTTP_BEARER_TOKEN", SECRET)]);
    let claims = || issuer.claims(json!({}));
    let hmac = |kid: &str| {
        let header = Header {
            kid: Some(kid.to_owned()),
            ..Header::default()
        };
        jsonwebtoken::encode(&header, &claims(), &EncodingKey::from_secret(&public_key(1)).unwrap()).unwrap()
    };
    let own_key = json!({"alg": "EdDSA", "jwk": jwk(2), "jku": format!("{}/theirs", issuer.origin)});
    for (token, why) in [
        (issuer.token(json!({"exp": now() - 1})), "expired"),
        (issuer.token(json!({"nbf": now() + 3000})), "not valid yet"),
        (issuer.token(json!({"aud": "https://mcp.test/mcp/other"})), "audience"),
        (issuer.token(json!({"aud": []})), "audience"),
        (
            issuer.token(json!({"iss": format!("{}/", issuer.url)})),
            "another issuer",
        ),
        (issuer.token(json!({"exp": null})), "lacks"),
        (issuer.token(json!({"aud": null})), "lacks"),
        (issuer.token(json!({"iss": null})), "lacks"),
        (issuer.token(json!({"sub": null})), "lacks"),
        (issuer.token(json!({"sub": ""})), "lacks"),
        (issuer.token(json!({"nbf": "later"})), "wrong type"),
        (
            issuer.token(json!({"groups": ["ops", {"name": "banned"}]})),
            "wrong type",
        ),
        (issuer.token(json!({"cnf": {"jkt": "x"}})), "bound to a key"),
        (
            unsigned(json!({"alg": "none", "kid": "1"}), claims()) + ".",
            "not a JWT",
        ),
        (
            unsigned(json!({"alg": "EdDSA", "kid": "1"}), claims()) + ".",
            "signature",
        ),
        (hmac("1"), "not a JWT"),
        (hmac("oct"), "not a JWT"),
        (sign(1, json!({"alg": "RS256", "kid": "1"}), claims()), "signature"),
        (sign(2, json!({"alg": "EdDSA", "kid": "1"}), claims()), "signature"),
        (
            sign(
                1,
                json!({"alg": "EdDSA", "kid": "1", "crit": ["new"], "new": 1}),
                claims(),
            ),
            "signature",
        ),
        (sign(2, own_key, claims()), "that the issuer lists"),
        (issuer.token_by(3, json!({})), "that the issuer lists"),
        (issuer.token_by(4, json!({})), "signature"),
        (SECRET.to_owned(), "not a JWT"),
    ] {
        let response = server
            .call(json!({}))
            .bearer(&token)
            .with("x-metamcp-token", SECRET)
            .send()
            .is(401);
        assert_has(
            response.header("www-authenticate").unwrap(),
            r#"Bearer error="invalid_token""#,
        );
        assert_has(response.header("www-authenticate").unwrap(), why);
    }
    assert_untouched(&project);
    assert_eq!(issuer.fetches("/theirs"), 0);
    assert_eq!(status(&server, &sign(1, json!({"alg": "EdDSA"}), claims())), 200);
}

#[test]
fn challenges_lead_to_the_metadata_and_name_the_scopes() {
    let project = Project::new();
    let issuer = Issuer::start();
    let scopes = [
        ("METAMCP_AUTH_REQUIRED_SCOPES", "mcp, audit"),
        ("METAMCP_AUTH_SUPPORTED_SCOPES", "files mcp"),
    ];
    let server = issuer.gateway(&project, &scopes);
    let pointer = format!(r#"resource_metadata="https://mcp.test{METADATA}/mcp""#);
    let missing = server.call(json!({})).with("host", "mcp.test").send().is(401);
    assert_eq!(
        missing.header("www-authenticate").unwrap(),
        format!(r#"Bearer scope="audit files mcp", {pointer}"#)
    );
    for request in [server.call(json!({})), server.request("GET /metrics")] {
        let narrow = request
            .bearer(&issuer.token(json!({"scope": "mcp files"})))
            .send()
            .is(403);
        assert_has(
            narrow.header("www-authenticate").unwrap(),
            r#"error="insufficient_scope""#,
        );
        assert_has(
            narrow.header("www-authenticate").unwrap(),
            &format!(r#"scope="audit mcp", {pointer}"#),
        );
    }
    assert_untouched(&project);
    let expected = json!({
        "resource": RESOURCE,
        "authorization_servers": [issuer.url],
        "bearer_methods_supported": ["header"],
        "scopes_supported": ["audit", "files", "mcp"],
    });
    for path in [format!("{METADATA}/mcp"), METADATA.to_owned()] {
        assert_eq!(server.request(&format!("GET {path}")).send().is(200).json(), expected);
    }
    assert_eq!(status(&server, &issuer.token(json!({"scope": "audit mcp"}))), 200);
}

#[test]
fn a_remembered_token_still_expires() {
    let project = Project::new();
    let issuer = Issuer::start();
    let server = issuer.gateway(&project, &[]);
    let mut expiry = 0;
    eventually("a short-lived token is accepted", || {
        expiry = now() + 2;
        status(&server, &issuer.token(json!({"exp": expiry}))) == 200
    });
    eventually("its time has passed", || now() >= expiry);
    assert_eq!(status(&server, &issuer.token(json!({"exp": expiry}))), 401);
}

#[test]
fn keys_are_cached_and_a_rotation_is_followed() {
    let project = Project::new();
    let issuer = Issuer::start();
    let server = issuer.gateway(&project, &[]);
    let old = issuer.token(json!({}));
    assert_eq!(status(&server, &old), 200);
    (0..30).for_each(|user| assert_eq!(status(&server, &issuer.token(json!({"sub": user.to_string()}))), 200));
    let strangers: Vec<_> = (10..40)
        .map(|key| server.ping().bearer(&issuer.token_by(key, json!({}))))
        .collect();
    let waiting: Vec<_> = strangers.iter().map(|request| request.begin()).collect();
    waiting
        .into_iter()
        .for_each(|socket| drop(Response::read(socket).is(401)));
    assert!(
        issuer.fetches("/keys") < 10,
        "{} fetches for 61 tokens",
        issuer.fetches("/keys")
    );

    issuer.publish("/keys", json!({"keys": [jwk(2)]}));
    assert_eq!(status(&server, &issuer.token_by(2, json!({}))), 200);
    assert_eq!(status(&server, &old), 401);
}

#[test]
fn an_issuer_that_is_down_lets_no_new_key_in_and_locks_no_known_one_out() {
    let project = Project::new();
    let issuer = Issuer::start();
    issuer.publish(DISCOVERY, json!(null));
    let server = issuer.gateway(&project, &[]);
    assert!(
        server
            .call(json!({}))
            .bearer(&issuer.token(json!({})))
            .send()
            .is(503)
            .header("retry-after")
            .is_some()
    );
    assert_has(&server.process.log(), "METAMCP_AUTH_JWKS_URI");
    assert_untouched(&project);

    issuer.publish("/.well-known/oauth-authorization-server/realm", issuer.metadata());
    eventually("the issuer is found by RFC 8414", || {
        status(&server, &issuer.token(json!({}))) == 200
    });
    issuer.publish("/keys", json!(null));
    eventually("the outage is noticed", || {
        status(&server, &issuer.token_by(2, json!({}))) == 503
    });
    assert_eq!(status(&server, &issuer.token(json!({"sub": "bob"}))), 200);
}

#[test]
fn keys_come_only_from_where_the_issuer_says() {
    let project = Project::new();
    for (path, document, says) in [
        (
            DISCOVERY,
            json!({"issuer": "https://other.test"}),
            "must match it exactly",
        ),
        ("/keys", json!("/moved"), "302"),
        (
            "/keys",
            json!({"keys": [jwk(1)], "padding": "x".repeat(1 << 20)}),
            "limit of 1 MiB",
        ),
        ("/keys", json!([jwk(1)]), "not a JWK set"),
    ] {
        let issuer = Issuer::start();
        issuer
            .publish("/moved", json!({"keys": [jwk(1)]}))
            .publish(path, document);
        let server = issuer.gateway(&project, &[]);
        assert_eq!(status(&server, &issuer.token(json!({}))), 503);
        assert_has(&server.process.log(), says);

        let told = issuer.gateway(
            &project,
            &[("METAMCP_AUTH_JWKS_URI", &format!("{}/moved", issuer.origin))],
        );
        assert_eq!(status(&told, &issuer.token(json!({}))), 200);
    }
}

#[test]
fn an_unsafe_oauth_setting_stops_start_up() {
    let project = Project::new();
    let issuer = Issuer::start();
    for (name, value, says) in [
        ("METAMCP_RESOURCE_URL", "http://mcp.test/mcp", "not an https URL"),
        ("METAMCP_RESOURCE_URL", "mcp.test/mcp", "not a URL"),
        ("METAMCP_RESOURCE_URL", "https://mcp.test/mcp#top", "fragment"),
        ("METAMCP_AUTH_ISSUER", "file:///issuer", "not an https URL"),
        ("METAMCP_AUTH_JWKS_URI", "file:///keys", "not an https URL"),
        ("METAMCP_AUTH_REQUIRED_SCOPES", "\"mcp\"", "not a scope"),
    ] {
        let mut command = project.command(&HTTP);
        command.envs([
            ("METAMCP_RESOURCE_URL", RESOURCE),
            ("METAMCP_AUTH_ISSUER", &issuer.url),
            (name, value),
        ]);
        command.run().exits(2).says(name).says(says);
    }
}

#[test]
fn another_user_cannot_cancel_even_with_the_session_id() {
    let project = Project::new();
    let issuer = Issuer::start();
    let server = issuer.gateway(&project, &[]);
    let ana = issuer.token(json!({}));
    let bob = issuer.token(json!({"sub": "bob"}));
    let session = server.session(&ana);
    let socket = server
        .call(json!({"waitFor": project.path("go")}))
        .bearer(&ana)
        .with("mcp-session-id", &session)
        .begin();
    await_calls(&project, 1);
    server
        .cancel()
        .bearer(&bob)
        .with("mcp-session-id", &session)
        .send()
        .is(202);
    project.write("go", "");
    ok(&Response::read(socket).result());
}
