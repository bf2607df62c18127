//! A stand-in for an OAuth issuer: documents that a test can change, and tokens with any claims.

use std::collections::HashMap;
use std::io::{BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use ed25519_dalek::{Signer, SigningKey};
use serde_json::{Value, json};

use super::server::{HTTP, Server, read_head};
use crate::support::Project;

pub const RESOURCE: &str = "https://mcp.test/mcp";
pub const DISCOVERY: &str = "/realm/.well-known/openid-configuration";

pub struct Issuer {
    pub origin: String,
    pub url: String,
    /// By path. A string is a redirect.
    documents: Arc<Mutex<HashMap<String, Value>>>,
    fetched: Arc<Mutex<Vec<String>>>,
}

impl Issuer {
    /// It lists the key 1.
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let issuer = Self {
            url: format!("{origin}/realm"),
            origin,
            documents: Arc::default(),
            fetched: Arc::default(),
        };
        let documents = issuer.documents.clone();
        let fetched = issuer.fetched.clone();
        std::thread::spawn(move || {
            for mut socket in listener.incoming().map(Result::unwrap) {
                let head = read_head(&mut BufReader::new(&socket));
                let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else {
                    continue;
                };
                let rest = match documents.lock().unwrap().get(path).unwrap_or(&Value::Null) {
                    Value::Null => "404 Not Found\r\n\r\n".to_owned(),
                    Value::String(target) => format!("302 Found\r\nlocation: {target}\r\n\r\n"),
                    document => format!("200 OK\r\n\r\n{document}"),
                };
                fetched.lock().unwrap().push(path.to_owned());
                let _ = socket.write_all(format!("HTTP/1.0 {rest}").as_bytes());
            }
        });
        issuer
            .publish(DISCOVERY, issuer.metadata())
            .publish("/keys", json!({"keys": [jwk(1)]}));
        issuer
    }

    pub fn metadata(&self) -> Value {
        json!({"issuer": self.url, "jwks_uri": format!("{}/keys", self.origin)})
    }

    /// `null` takes the document away.
    pub fn publish(&self, path: &str, document: Value) -> &Self {
        self.documents.lock().unwrap().insert(path.to_owned(), document);
        self
    }

    pub fn fetches(&self, path: &str) -> usize {
        self.fetched
            .lock()
            .unwrap()
            .iter()
            .filter(|fetched| *fetched == path)
            .count()
    }

    pub fn gateway(&self, project: &Project, variables: &[(&str, &str)]) -> Server {
        Server::spawn(self.command(project).envs(variables.iter().copied()))
    }

    /// A gateway that trusts this issuer.
    pub fn command(&self, project: &Project) -> Command {
        let mut command = project.command(&HTTP);
        command.envs([
            ("METAMCP_RESOURCE_URL", RESOURCE),
            ("METAMCP_AUTH_ISSUER", &self.url),
            ("METAMCP_LOG", "debug"),
        ]);
        command
    }

    /// Sound claims for `ana`, but for `changes`, in which `null` removes one.
    pub fn claims(&self, changes: Value) -> Value {
        let mut claims = json!({"iss": self.url, "aud": RESOURCE, "sub": "ana", "exp": now() + 3600});
        let members = claims.as_object_mut().unwrap();
        members.extend(changes.as_object().cloned().unwrap());
        members.retain(|_, value| !value.is_null());
        claims
    }

    pub fn token(&self, changes: Value) -> String {
        self.token_by(1, changes)
    }

    pub fn token_by(&self, key: u8, changes: Value) -> String {
        sign(
            key,
            json!({"alg": "EdDSA", "kid": key.to_string()}),
            self.claims(changes),
        )
    }
}

pub fn now() -> u64 {
    jsonwebtoken::get_current_timestamp()
}

pub fn public_key(key: u8) -> [u8; 32] {
    SigningKey::from_bytes(&[key; 32]).verifying_key().to_bytes()
}

pub fn jwk(key: u8) -> Value {
    json!({"kty": "OKP", "crv": "Ed25519", "kid": key.to_string(), "x": BASE64.encode(public_key(key))})
}

/// A token up to its last dot.
pub fn unsigned(header: Value, claims: Value) -> String {
    format!(
        "{}.{}",
        BASE64.encode(header.to_string()),
        BASE64.encode(claims.to_string())
    )
}

pub fn sign(key: u8, header: Value, claims: Value) -> String {
    let message = unsigned(header, claims);
    format!(
        "{message}.{}",
        BASE64.encode(SigningKey::from_bytes(&[key; 32]).sign(message.as_bytes()).to_bytes())
    )
}
