//! The user's browser: sending it to the issuer, and hearing back from it on loopback.

use std::net::{IpAddr, Ipv4Addr};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::Duration;

use http::{Request, Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use url::{Host, Url};

use crate::core::error::{Error, ExitStatus, Result};
use crate::web::is_loopback;

const PATIENCE_MINUTES: u64 = 10;

/// Starts the program that `BROWSER` names, or the system's own. No shell sees the URL.
pub fn open_browser(page: &Url) -> std::io::Result<()> {
    let (program, first): (std::ffi::OsString, _) = match std::env::var_os("BROWSER").filter(|name| !name.is_empty()) {
        Some(program) => (program, None),
        None if cfg!(windows) => ("rundll32".into(), Some("url.dll,FileProtocolHandler")),
        None if cfg!(target_os = "macos") => ("open".into(), None),
        None => ("xdg-open".into(), None),
    };
    let mut command = Command::new(program);
    command
        .args(first)
        .arg(page.as_str())
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    command.spawn().map(drop)
}

pub struct Callback {
    pub uri: Url,
    listener: TcpListener,
}

impl Callback {
    pub async fn listen(uri: Option<Url>) -> Result<Self> {
        let mut uri = uri
            .map_or_else(|| Url::parse("http://127.0.0.1:0/callback"), Ok)
            .map_err(Error::new)?;
        if uri.scheme() != "http" || !is_loopback(&uri) {
            return Err(Error::new("the redirect URI is not plain HTTP on loopback")
                .help("write it like http://127.0.0.1:8976/callback"));
        }
        let address = match uri.host() {
            Some(Host::Ipv4(address)) => IpAddr::from(address),
            Some(Host::Ipv6(address)) => address.into(),
            _ => Ipv4Addr::LOCALHOST.into(),
        };
        let failed =
            |cause| Error::new(format!("cannot listen at {uri}: {cause}")).help("choose another --redirect-uri");
        let listener = TcpListener::bind((address, uri.port().unwrap_or(80)))
            .await
            .map_err(failed)?;
        let port = listener.local_addr().map_err(failed)?.port();
        let _ = uri.set_port(Some(port));
        Ok(Self { uri, listener })
    }

    /// The URL with which the browser comes back from `page`, if `issuer` has granted the request.
    pub async fn wait(self, page: &Url, issuer: &str) -> Result<Url> {
        let answer = tokio::time::timeout(Duration::from_secs(60 * PATIENCE_MINUTES), self.answer(page)).await;
        let answer = answer.map_err(|_| {
            Error::new(format!("nobody signed in within {PATIENCE_MINUTES} minutes")).help("run the command again")
        })??;
        match parameter(&answer, "error") {
            None => Ok(answer),
            Some(_) if parameter(&answer, "iss").is_some_and(|named| named != issuer) => {
                Err(Error::new(format!("the answer did not come from {issuer}")))
            }
            Some(error) => {
                let description = parameter(&answer, "error_description").unwrap_or_default();
                let refused = Error::new(format!("the sign-in was refused: {error} {description}").trim_end())
                    .exit_with(ExitStatus::No);
                let help = "set `oauthScope`, or forget the scopes of earlier sign-ins with `metamcp logout`";
                Err(if error == "invalid_scope" {
                    refused.help(help)
                } else {
                    refused
                })
            }
        }
    }

    /// Browsers open connections that they never use, so each is served apart.
    async fn answer(&self, page: &Url) -> Result<Url> {
        let state = parameter(page, "state").unwrap_or_default();
        let mut visits = JoinSet::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept() => {
                    visits.spawn(visit(accepted.map_err(Error::new)?.0, self.uri.clone(), state.clone()));
                }
                Some(visited) = visits.join_next() => if let Ok(Some(answer)) = visited {
                    return Ok(answer);
                },
            }
        }
    }
}

/// Serves one request. Any web page can reach this port, so only one that knows `state` counts.
async fn visit(stream: TcpStream, base: Url, state: String) -> Option<Url> {
    let answer = OnceLock::new();
    let respond = service_fn(|request: Request<_>| {
        let mut url = base.clone();
        url.set_query(request.uri().query());
        let (status, text) = if parameter(&url, "state").as_ref() == Some(&state) {
            let _ = answer.set(url);
            (
                StatusCode::OK,
                "metamcp has the answer. You can close this tab and return to the terminal.\n",
            )
        } else {
            (
                StatusCode::BAD_REQUEST,
                "This is not the answer that metamcp login is waiting for.\n",
            )
        };
        std::future::ready(
            Response::builder()
                .status(status)
                .header("content-type", "text/plain")
                .body(text.to_owned()),
        )
    });
    let _ = http1::Builder::new()
        .keep_alive(false)
        .serve_connection(TokioIo::new(stream), respond)
        .await;
    answer.into_inner()
}

fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs()
        .find(|(key, _)| key == name)
        .map(|(_, value)| value.into_owned())
}
