//! The flags that subcommands share, resolved once into checked settings.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use url::Url;

use super::logging::{LogFormat, LogLevel};
use crate::config::{LedgerPlace, PASSWORD_VARIABLE, Places};
use crate::core::error::{Error, Result};
use crate::core::policy::entities::Principal;
use crate::otlp::Exporter;
use crate::policy::{Requester, Transport};
use crate::secrets::{EntrySettings, Masker, SecretProvider, Setting, credentials};
use crate::{children, gateway};

const LEDGER_VARIABLE: &str = "METAMCP_LEDGER";

#[derive(clap::Args)]
pub struct Flags {
    /// Print JSON
    #[arg(long, global = true, help_heading = None::<&str>)]
    pub json: bool,

    /// The config [default: .metamcp/mcp.json if it exists, else .mcp.json] [env: METAMCP_CONFIG]
    #[arg(long, global = true, value_name = "FILE", help_heading = "Places")]
    pub config: Option<PathBuf>,
    /// The state folder [default: .metamcp beside the config]
    #[arg(long, global = true, value_name = "DIR", help_heading = "Places")]
    pub state_dir: Option<PathBuf>,
    /// The ledger: a file, or a postgres:// URL [default: STATE/ledger.jsonl] [env: METAMCP_LEDGER]
    #[arg(long, global = true, value_name = "FILE|URL", help_heading = "Places")]
    pub ledger: Option<PathBuf>,
    /// The Method manifests [default: STATE/methods] [env: METAMCP_METHODS_DIR]
    #[arg(long, global = true, value_name = "DIR", help_heading = "Places")]
    pub methods: Option<PathBuf>,
    /// The policy folder [default: STATE/policies]
    #[arg(long, global = true, value_name = "DIR", help_heading = "Places")]
    pub policies: Vec<PathBuf>,
    /// Also record what this policy folder would decide, without enforcing it. For `log`, with no DIR: only calls where it differs
    #[arg(long, global = true, value_name = "DIR", num_args = 0..=1, help_heading = "Places")]
    pub shadow: Option<Option<PathBuf>>,

    /// Let tools and Methods that write be permitted [env: METAMCP_ALLOW_WRITES=1]
    #[arg(long, global = true, help_heading = "The caller")]
    allow_writes: bool,
    /// Who calls [default: the OS user]
    #[arg(long, global = true, value_name = "NAME", help_heading = "The caller")]
    pub principal: Option<String>,
    /// A group of the caller (repeatable)
    #[arg(long = "group", global = true, value_name = "NAME", help_heading = "The caller")]
    groups: Vec<String>,
    /// A scope of the caller (repeatable)
    #[arg(long = "scope", global = true, value_name = "NAME", help_heading = "The caller")]
    scopes: Vec<String>,

    /// Load only the servers with one of these toolsets, and those with none
    #[arg(
        long,
        global = true,
        env = "METAMCP_TOOLSETS",
        value_name = "A,B",
        value_delimiter = ',',
        help_heading = "The gateway"
    )]
    toolsets: Vec<String>,
    /// Also load the servers that installed clients list
    #[arg(long, global = true, help_heading = "The gateway")]
    import: bool,
    /// Keep the config, policies and Methods as they were at the start
    #[arg(long, global = true, help_heading = "The gateway")]
    pub no_reload: bool,
    /// The most servers that run at once
    #[arg(long, global = true, value_name = "N", default_value_t = 20, value_parser = RangedU64ValueParser::<usize>::new().range(1..), help_heading = "The gateway")]
    max_connections: usize,
    /// The most calls that one caller may have in flight [default: no limit of its own]
    #[arg(long, global = true, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..), help_heading = "The gateway")]
    max_calls_per_principal: Option<usize>,
    /// Stop a server that has been idle this long
    #[arg(
        long,
        global = true,
        value_name = "MS",
        default_value_t = 300_000,
        help_heading = "The gateway"
    )]
    idle_timeout: u64,
    /// The failures in a row that open a server's circuit breaker
    #[arg(long, global = true, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..), help_heading = "The gateway")]
    failure_threshold: u32,
    /// How long the circuit breaker stays open
    #[arg(
        long,
        global = true,
        value_name = "MS",
        default_value_t = 30_000,
        help_heading = "The gateway"
    )]
    cooldown: u64,
    /// How long a held call waits for an approver before it returns
    #[arg(
        long,
        global = true,
        value_name = "MS",
        default_value_t = 45_000,
        help_heading = "The gateway"
    )]
    approval_wait: u32,
    /// Which decisions are on disk before their call is sent
    #[arg(long, global = true, value_enum, default_value_t = LedgerSync::Writes, help_heading = "The gateway")]
    ledger_sync: LedgerSync,
    /// Keep each call's arguments, masked, in the ledger
    #[arg(long, global = true, help_heading = "The gateway")]
    record_args: bool,
    /// Keep each call's arguments and result, masked, beside the ledger, where they can be erased
    #[arg(long, global = true, help_heading = "The gateway")]
    keep_content: bool,
    /// Close the ledger's file once it has this size, and go on in a new one
    #[arg(long, global = true, value_name = "BYTES", value_parser = clap::value_parser!(u64).range(1..), help_heading = "The gateway")]
    rotate_size: Option<u64>,
    /// Mask token-shaped text in results too, not only known credentials
    #[arg(long, global = true, help_heading = "The gateway")]
    redact_patterns: bool,

    /// How much to log on stderr
    #[arg(long, global = true, env = "METAMCP_LOG", value_enum, ignore_case = true, default_value_t = LogLevel::Warn, help_heading = "Logs")]
    pub log_level: LogLevel,
    /// The form of the logs
    #[arg(long, global = true, env = "METAMCP_LOG_FORMAT", value_enum, ignore_case = true, default_value_t = LogFormat::Text, help_heading = "Logs")]
    pub log_format: LogFormat,
    /// Send a span for each call to the collector at OTEL_EXPORTER_OTLP_ENDPOINT
    #[arg(long, global = true, help_heading = "Logs")]
    otlp: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum LedgerSync {
    Writes,
    Always,
}

impl Flags {
    /// clap does not see a conflict between flags on two sides of a subcommand.
    pub fn check(&self) -> Result<()> {
        if self.keep_content && self.record_args {
            let error = Error::new("--keep-content and --record-args exclude each other");
            return Err(error.help("leave out --record-args, which puts the arguments where they cannot be erased"));
        }
        Ok(())
    }
}

/// What every subcommand is given.
pub struct Context {
    pub flags: Flags,
    pub secrets: Arc<dyn SecretProvider>,
    pub masker: Masker,
}

/// A variable that is set and not empty.
pub fn variable(name: &str) -> Option<std::ffi::OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

pub fn os_user() -> String {
    whoami::username().unwrap_or_else(|_| "unknown".to_owned())
}

/// Where approvers reach the console, if a variable says so.
pub fn console_url() -> Result<Option<Url>> {
    let Some(text) = variable("METAMCP_CONSOLE_URL") else {
        return Ok(None);
    };
    match Url::parse(&text.to_string_lossy()) {
        Ok(url) if url.has_host() => Ok(Some(url)),
        _ => Err(Error::new("METAMCP_CONSOLE_URL is not a URL").help("write it as in https://console.example.com")),
    }
}

impl Context {
    /// What `--ledger` or its variable says.
    pub fn named_ledger(&self) -> Option<PathBuf> {
        self.flags
            .ledger
            .clone()
            .or_else(|| variable(LEDGER_VARIABLE).map(PathBuf::from))
    }

    /// From now on, the password of the database at `url` is masked as the config's credentials are.
    pub fn learn_password(&self, url: &Path) {
        let given = [
            (LEDGER_VARIABLE, url.into()),
            (PASSWORD_VARIABLE, variable(PASSWORD_VARIABLE).unwrap_or_default()),
        ];
        let settings = given.map(|(name, value)| Setting {
            name: name.to_owned(),
            value: value.to_string_lossy().into_owned(),
        });
        let settings = EntrySettings {
            settings: settings.into(),
            ..EntrySettings::default()
        };
        self.masker.learn_all(&credentials(&[settings], ""));
    }

    pub fn places(&self) -> Result<Places> {
        match self.flags.policies.as_slice() {
            [] | [_] => self.places_with(self.flags.policies.first()),
            _ => Err(Error::new("--policies is given more than once").help("only verification takes several folders")),
        }
    }

    /// The places, for a command that reads `--policies` in its own way.
    pub fn places_with(&self, policies: Option<&PathBuf>) -> Result<Places> {
        let Flags {
            config,
            state_dir,
            methods,
            ..
        } = &self.flags;
        let or_variable = |flag: &Option<PathBuf>, name| flag.clone().or_else(|| variable(name).map(PathBuf::from));
        let config = or_variable(config, "METAMCP_CONFIG");
        let methods = or_variable(methods, "METAMCP_METHODS_DIR");
        let ledger = self.named_ledger();
        let places = Places::new(
            config.as_deref(),
            state_dir.as_deref(),
            ledger.as_deref(),
            methods.as_deref(),
            policies.map(PathBuf::as_path),
        )?;
        if let (LedgerPlace::Database(_), Some(url)) = (&places.ledger, &ledger) {
            self.learn_password(url);
        }
        Ok(Places {
            shadow: self.flags.shadow.clone().flatten(),
            import: self.flags.import,
            principal: self.principal(),
            ..places
        })
    }

    pub fn toolsets(&self) -> Vec<String> {
        self.flags
            .toolsets
            .iter()
            .map(|name| name.trim().to_owned())
            .filter(|name| !name.is_empty())
            .collect()
    }

    fn principal(&self) -> String {
        self.flags.principal.clone().unwrap_or_else(os_user)
    }

    /// The caller that the flags describe.
    pub fn requester(&self, transport: Transport) -> Result<Requester> {
        let flags = &self.flags;
        let from_variable = match variable("METAMCP_ALLOW_WRITES")
            .map(|value| value.to_string_lossy().trim().to_lowercase())
            .as_deref()
        {
            None | Some("0" | "false") => false,
            Some("1" | "true") => true,
            Some(other) => {
                return Err(Error::new(format!("METAMCP_ALLOW_WRITES is `{other}`")).help("set it to 1 or 0"));
            }
        };
        let principal = Principal {
            name: self.principal(),
            groups: flags.groups.iter().cloned().collect(),
            scopes: flags.scopes.iter().cloned().collect(),
        };
        Ok(Requester {
            principal,
            allow_writes: flags.allow_writes || from_variable,
            transport,
        })
    }

    pub fn settings(&self) -> Result<gateway::Settings> {
        let flags = &self.flags;
        if flags.shadow == Some(None) {
            return Err(Error::new("--shadow needs a policy folder").help("write --shadow DIR"));
        }
        let places = self.places()?;
        if flags.rotate_size.is_some() && places.ledger.file().is_none() {
            tracing::warn!("--rotate-size does nothing, since a database has no segments");
        }
        Ok(gateway::Settings {
            places,
            toolsets: self.toolsets(),
            secrets: self.secrets.clone(),
            masker: self.masker.clone(),
            redact_patterns: flags.redact_patterns,
            sync_always: flags.ledger_sync == LedgerSync::Always,
            record_args: flags.record_args,
            keep_content: flags.keep_content,
            rotate_size: flags.rotate_size,
            approval_wait: Duration::from_millis(flags.approval_wait.into()),
            webhook: variable("METAMCP_APPROVAL_WEBHOOK")
                .map(|url| gateway::Webhook::new(&url.to_string_lossy(), console_url()?))
                .transpose()?,
            max_calls_per_principal: flags.max_calls_per_principal,
            otlp: flags
                .otlp
                .then(|| Exporter::from_environment(&self.masker))
                .transpose()?,
            children: children::Settings {
                max_connections: flags.max_connections,
                idle_timeout: Duration::from_millis(flags.idle_timeout),
                failure_threshold: flags.failure_threshold,
                cooldown: Duration::from_millis(flags.cooldown),
                is_shared: false,
            },
        })
    }
}
