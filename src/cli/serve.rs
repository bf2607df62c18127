//! `metamcp` with no command.

use std::time::Duration;

use clap::ValueEnum;

use super::flags::{Context, variable};
use super::logging::LogFormat;
use super::runtime;
use crate::core::error::{Error, Result};
use crate::core::output::Answer;
use crate::gateway::Gateway;
use crate::json::json_line;
use crate::limits::SHUTDOWN_GRACE;
use crate::policy;
use crate::serve::{self, http};

/// The variables are read here and not by clap, so that a stray `PORT` cannot break the commands that do not use it.
#[derive(clap::Args)]
#[command(next_help_heading = "Serving")]
pub struct Serve {
    /// How clients connect [default: stdio] [env: METAMCP_TRANSPORT]
    #[arg(long, value_enum, ignore_case = true)]
    transport: Option<Transport>,
    #[command(flatten)]
    http: Http,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Transport {
    Stdio,
    Http,
}

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Serving over HTTP")]
struct Http {
    /// The address to listen on; beyond loopback it needs authentication [default: 127.0.0.1]
    #[arg(long, value_name = "ADDRESS")]
    host: Option<String>,
    /// The port, or 0 for any free one [default: 8080] [env: PORT]
    #[arg(long)]
    port: Option<u16>,
    /// The path of the MCP endpoint [default: /mcp] [env: METAMCP_HTTP_PATH]
    #[arg(long, value_name = "PATH")]
    http_path: Option<String>,
    /// A web origin that may call (repeatable, exact) [env: METAMCP_ALLOWED_ORIGINS]
    #[arg(long, value_name = "ORIGIN")]
    allow_origin: Vec<String>,
    /// A name by which clients reach the gateway (repeatable) [env: METAMCP_ALLOWED_HOSTS]
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// How long a client may idle, or take to send a request or read a reply [default: 30000]
    #[arg(long, value_name = "MS", value_parser = clap::value_parser!(u32).range(1..))]
    http_timeout: Option<u32>,
    /// How long calls may go on after SIGTERM [default: 2500]
    #[arg(long, value_name = "MS")]
    shutdown_grace: Option<u32>,
}

impl Serve {
    pub fn run(&self, context: &Context) -> Result<Answer> {
        let http = self.http_settings()?;
        let requester = context.requester(if http.is_some() {
            policy::Transport::Http
        } else {
            policy::Transport::Stdio
        })?;
        let mut settings = context.settings()?;
        settings.children.is_shared = http.is_some();
        let watch = (!context.flags.no_reload).then(|| settings.watch());
        let gateway = Gateway::new(settings)?;
        watch.map(|watch| gateway.keep_current(watch)).transpose()?;
        if gateway.state().policy.folder.path.is_none() {
            tracing::warn!(
                "no policy folder: the built-in default permits all that the guards leave, tools of unknown effect too; `metamcp policy init` is stricter"
            );
        }
        let is_http = http.is_some();
        let serve = async |stop| {
            let bind = |http| http::Server::bind(http, &*context.secrets, gateway.clone(), requester.clone());
            let server = http.map(bind).transpose()?;
            if let Err(refusal) = gateway.check_ledger().await {
                tracing::error!("{}", refusal.message());
            }
            gateway.take_over_requests();
            match server {
                Some(server) => {
                    announce(&server.url()?, context.flags.log_format);
                    server.serve(stop).await;
                }
                None => serve::stdio::serve(gateway, requester, stop).await,
            }
            Ok(Answer::Yes)
        };
        if is_http {
            runtime::block_on_all_cores(serve)
        } else {
            runtime::block_on(serve)
        }
    }

    /// `None` for stdio.
    fn http_settings(&self) -> Result<Option<http::Settings>> {
        let flags = &self.http;
        let transport = |text: &str| Transport::from_str(text, true).ok();
        if or_variable(self.transport, "METAMCP_TRANSPORT", "stdio or http", transport)? != Some(Transport::Http) {
            if *flags != Http::default() {
                tracing::warn!("serving on stdio, so the HTTP flags do nothing; add --transport http");
            }
            return Ok(None);
        }
        let milliseconds = |ms: u32| Duration::from_millis(ms.into());
        Ok(Some(http::Settings {
            host: flags.host.clone().unwrap_or_else(|| "127.0.0.1".to_owned()),
            port: or_variable(flags.port, "PORT", "a number up to 65535", |text| text.parse().ok())?.unwrap_or(8080),
            path: flags
                .http_path
                .clone()
                .or_else(|| text_of("METAMCP_HTTP_PATH"))
                .unwrap_or_else(|| "/mcp".to_owned()),
            origins: list(&flags.allow_origin, "METAMCP_ALLOWED_ORIGINS"),
            hosts: list(&flags.allow_host, "METAMCP_ALLOWED_HOSTS"),
            timeout: milliseconds(flags.http_timeout.unwrap_or(30_000)),
            grace: flags.shutdown_grace.map_or(SHUTDOWN_GRACE, milliseconds),
        }))
    }
}

/// Printed at every log level, since with `--port 0` there is no other way to know.
fn announce(url: &str, format: LogFormat) {
    let message = format!("listening on {url}");
    crate::stderr::write_line(match format {
        LogFormat::Text => message,
        LogFormat::Json => {
            json_line(&serde_json::json!({"timestamp": crate::clock::now(), "level": "INFO", "message": message}))
        }
    });
}

fn text_of(name: &str) -> Option<String> {
    variable(name).map(|value| value.to_string_lossy().trim().to_owned())
}

fn or_variable<T>(flag: Option<T>, name: &str, wanted: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
    let Some(text) = text_of(name).filter(|_| flag.is_none()) else {
        return Ok(flag);
    };
    parse(&text)
        .map(Some)
        .ok_or_else(|| Error::new(format!("{name} is `{text}`")).help(format!("set it to {wanted}")))
}

/// The items of a repeatable flag or, if there are none, of its variable. Commas and spaces separate them.
fn list(flags: &[String], name: &str) -> Vec<String> {
    let given = if flags.is_empty() {
        text_of(name).unwrap_or_default()
    } else {
        flags.join(",")
    };
    given.replace(',', " ").split_whitespace().map(str::to_owned).collect()
}
