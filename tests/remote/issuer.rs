//! A protected MCP server, its authorization server with rotating refresh tokens, and a user with a browser.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStderr, Stdio};
use std::sync::{Arc, Mutex, MutexGuard};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::Url;

use super::server::{Era, Reply, Seen, Server};
use crate::support::{Project, Ran};

pub struct Protected {
    pub server: Arc<Server>,
    pub issuer: Arc<Server>,
    pub project: Project,
    facts: Arc<Mutex<Facts>>,
}

#[derive(Default)]
pub struct Facts {
    /// The number of the newest tokens, which alone are valid.
    pub issued: u32,
    pub access_revoked: bool,
    pub refresh_revoked: bool,
    /// The life of the next access token, in seconds.
    pub life: u32,
    /// Whether tokens come with the status 201, and their life as a string.
    pub is_lax: bool,
    /// The scope that a call lacks.
    pub lacking: Option<&'static str>,
    /// The issuer that the server names.
    pub named: String,
    /// What replaces members of the issuer's metadata.
    pub metadata: Vec<(&'static str, Value)>,
}

pub fn form(text: &str) -> HashMap<String, String> {
    url::form_urlencoded::parse(text.as_bytes()).into_owned().collect()
}

impl Protected {
    pub fn start(era: Era, mut entry: Value) -> Self {
        let server = Server::start(era);
        entry["oauth"] = json!(true);
        let facts = Arc::new(Mutex::new(Facts {
            life: 3600,
            ..Facts::default()
        }));
        let origin = server.origin.clone();
        let shared = facts.clone();
        server.script(move |seen| guard(seen, &origin, &shared.lock().unwrap()));
        Self {
            project: server.project(entry),
            server,
            issuer: new_issuer(&facts),
            facts,
        }
    }

    pub fn facts(&self) -> MutexGuard<'_, Facts> {
        self.facts.lock().unwrap()
    }

    /// Makes the server name a new issuer, which is given back.
    pub fn change_issuer(&self) -> Arc<Server> {
        self.facts().access_revoked = true;
        new_issuer(&self.facts)
    }

    /// The forms of the refresh requests so far.
    pub fn refreshes(&self) -> Vec<HashMap<String, String>> {
        let forms = self.issuer.seen("/token").into_iter().map(|seen| form(&seen.body));
        forms.filter(|form| form["grant_type"] == "refresh_token").collect()
    }

    /// Runs `metamcp login` up to the page that it shows.
    pub fn begin_login(&self) -> Login {
        let mut command = self.project.command(&["login", "r", "--no-browser", "--json"]);
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut stderr = BufReader::new(process.stderr.take().unwrap());
        let page = (&mut stderr)
            .lines()
            .find_map(|line| line.ok().filter(|line| line.starts_with("http")));
        Login {
            asked: form(Url::parse(&page.expect("it shows a page")).unwrap().query().unwrap()),
            process,
            stderr,
        }
    }

    /// Signs in, and gives what the page was asked.
    pub fn login(&self) -> HashMap<String, String> {
        let login = self.begin_login();
        let asked = login.asked.clone();
        login.grant().ok();
        asked
    }
}

pub struct Login {
    pub asked: HashMap<String, String>,
    process: Child,
    stderr: BufReader<ChildStderr>,
}

impl Login {
    /// Visits the redirect URI with `query`, and gives the response.
    pub fn visit(&self, query: &str) -> String {
        let uri = Url::parse(&self.asked["redirect_uri"]).unwrap();
        let mut stream = TcpStream::connect(uri.authority()).unwrap();
        write!(
            stream,
            "GET {}?{query} HTTP/1.1\r\nhost: {}\r\n\r\n",
            uri.path(),
            uri.authority()
        )
        .unwrap();
        std::io::read_to_string(stream).unwrap()
    }

    /// Comes back from the issuer with `query`.
    pub fn answer(self, query: &str) -> Ran {
        self.visit(&format!("state={}&{query}", self.asked["state"]));
        let stderr = std::io::read_to_string(self.stderr).unwrap();
        let output = self.process.wait_with_output().unwrap();
        Ran {
            status: output.status.code().unwrap(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr,
        }
    }

    /// The code is the PKCE challenge, so that the issuer can check the verifier against it.
    pub fn grant(self) -> Ran {
        let code = format!("code={}", self.asked["code_challenge"]);
        self.answer(&code)
    }
}

fn guard(seen: &Seen, origin: &str, facts: &Facts) -> Option<Reply> {
    let challenge = |status, more: &str| {
        let challenge = format!(r#"Bearer resource_metadata="{origin}/resource", {more}"#);
        Some(Reply::status(status).with("www-authenticate", &challenge))
    };
    if seen.is("/resource") {
        return Some(Reply::json(
            200,
            json!({"resource": origin, "authorization_servers": [facts.named]}),
        ));
    }
    if facts.access_revoked || seen.header("authorization") != Some(&format!("Bearer access-token-{}", facts.issued)) {
        return challenge(401, r#"scope="read""#);
    }
    let lacking = facts.lacking.filter(|_| seen.is("tools/call"))?;
    challenge(403, &format!(r#"error="insufficient_scope", scope="{lacking}""#))
}

fn new_issuer(facts: &Arc<Mutex<Facts>>) -> Arc<Server> {
    let issuer = Server::start(Era::Stateless);
    let origin = issuer.origin.clone();
    let facts = facts.clone();
    facts.lock().unwrap().named.clone_from(&origin);
    issuer.script(move |seen| {
        Some(match seen.target.as_str() {
            "/.well-known/oauth-authorization-server" => {
                let mut metadata = json!({
                    "issuer": origin,
                    "authorization_endpoint": format!("{origin}/authorize"),
                    "token_endpoint": format!("{origin}/token"),
                    "registration_endpoint": format!("{origin}/register"),
                    "token_endpoint_auth_methods_supported": ["client_secret_post"],
                    "code_challenge_methods_supported": ["S256"],
                });
                facts
                    .lock()
                    .unwrap()
                    .metadata
                    .iter()
                    .for_each(|(key, value)| metadata[key] = value.clone());
                Reply::json(200, metadata)
            }
            "/register" => Reply::json(
                201,
                json!({"client_id": origin, "client_secret": "client-secret", "redirect_uris": []}),
            ),
            "/token" => token(&form(&seen.body), &mut facts.lock().unwrap()),
            _ => Reply::status(404),
        })
    });
    issuer
}

fn token(form: &HashMap<String, String>, facts: &mut Facts) -> Reply {
    let valid = match form.get("refresh_token") {
        Some(token) => !facts.refresh_revoked && *token == format!("refresh-token-{}", facts.issued),
        None => form["code"] == BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&form["code_verifier"])),
    };
    if !valid || form.get("client_secret").is_none_or(|secret| secret != "client-secret") {
        return Reply::json(400, json!({"error": "invalid_grant"}));
    }
    facts.issued += 1;
    facts.access_revoked = false;
    facts.refresh_revoked = false;
    let [access, refresh] = ["access", "refresh"].map(|kind| format!("{kind}-token-{}", facts.issued));
    let (status, life) = if facts.is_lax {
        (201, json!(facts.life.to_string()))
    } else {
        (200, json!(facts.life))
    };
    Reply::json(
        status,
        json!({"token_type": "Bearer", "access_token": access, "refresh_token": refresh, "expires_in": life}),
    )
}
