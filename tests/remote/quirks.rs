//! Servers and issuers that depart from the specifications, as real ones do.

use serde_json::json;

use super::issuer::Protected;
use super::server::{Era, Reply, Server};

#[test]
fn tokens_that_come_with_201_and_their_life_as_a_string_are_accepted() {
    let protected = Protected::start(Era::Stateless, json!({}));
    protected.facts().is_lax = true;
    protected.facts().life = 0;
    protected.login();
    protected.facts().life = 3599;
    for _ in 0..2 {
        protected.project.run(&["call", "r", "echo"]).ok();
    }
    // The first token's short life was understood, and so was the second's long one.
    assert_eq!(protected.refreshes().len(), 1);
}

#[test]
fn an_issuer_whose_metadata_names_another_is_used_only_if_the_entry_trusts_that_one() {
    let protected = Protected::start(Era::Stateless, json!({}));
    let real = protected.issuer.origin.clone();
    let front = Server::start(Era::Stateless);
    let metadata = json!({
        "issuer": real,
        "authorization_endpoint": format!("{}/authorize", front.origin),
        "token_endpoint": format!("{}/token", front.origin),
    });
    front.on("/.well-known/oauth-authorization-server", move |_| {
        Reply::json(200, metadata.clone())
    });
    protected.facts().named.clone_from(&front.origin);
    protected
        .project
        .run(&["login", "r", "--no-browser"])
        .exits(2)
        .says(&real)
        .says(&front.origin)
        .says("oauthIssuer");

    let url = format!("{}/mcp", protected.server.origin);
    protected
        .project
        .server("r", json!({"url": url, "oauth": true, "oauthIssuer": real}));
    protected.login();
    protected.facts().access_revoked = true;
    protected.project.run(&["call", "r", "echo"]).ok();
    assert_eq!((protected.refreshes().len(), front.seen("POST").len()), (1, 0));
}

#[test]
fn an_issuer_that_does_not_say_that_it_checks_pkce_is_refused() {
    let protected = Protected::start(Era::Stateless, json!({}));
    protected
        .facts()
        .metadata
        .push(("code_challenge_methods_supported", json!(null)));
    protected
        .project
        .run(&["login", "r", "--no-browser"])
        .exits(2)
        .says("code_challenge_methods_supported");
    assert!(protected.issuer.seen("POST").is_empty());
}

#[test]
fn a_400_404_or_405_to_the_first_post_falls_back_to_the_old_transport() {
    for status in [400, 404, 405] {
        let server = Server::start(Era::Old);
        server.script(move |seen| (seen.is("POST") && seen.is("/mcp")).then(|| Reply::status(status)));
        server.project(json!({})).run(&["call", "r", "echo"]).ok();
        assert_eq!(server.seen("tools/call").len(), 1);
    }
}
