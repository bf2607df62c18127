//! The `metamcp` program. Each subcommand parses, calls the library and prints.

mod add;
mod approvals;
mod checkpoint;
mod completions;
mod console;
mod doctor;
mod erase;
mod export;
mod flags;
mod form;
mod gateway_tools;
mod help;
mod init;
mod keygen;
mod ledger;
mod log;
mod logging;
mod login;
mod model;
mod pin;
mod policy;
mod receipt;
mod refresh;
mod report;
mod runtime;
mod schema;
mod serve;
mod show;
mod terminal;
mod tools;
mod typed;

use std::process::ExitCode;
use std::sync::Arc;

use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use self::flags::{Context, Flags};
use crate::core::approval::statement::ApproverVerdict;
use crate::core::command::Verify;
use crate::core::error::Result;
use crate::core::output::{self, Answer};
use crate::demo;
use crate::secrets::{Masker, OWN_SECRETS, SecretProvider};

const FIRST_STEPS: &str = "\
Examples:
  metamcp demo                See a policy, the ledger and a verified bundle at work
  metamcp add filesystem      Put a server behind the gateway
  metamcp init --yes          Connect your clients to the gateway
  metamcp doctor              Check the set-up
  metamcp log                 See what was called, and what was denied
  metamcp help verify         Read about one command";

/// A policy-and-audit gateway for MCP. With no command, it runs the gateway that MCP clients connect to.
#[derive(Parser)]
#[command(name = "metamcp", version, after_help = FIRST_STEPS)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    serve: serve::Serve,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Subcommand)]
enum Command {
    /// Try a search, a denial, an approval and an audit on a bundled server, in a scratch folder
    #[command(after_help = "Example:\n  metamcp demo")]
    Demo {
        /// Be the server that the demo starts
        #[arg(long, hide = true)]
        server: bool,
    },
    /// Add servers from the gallery to the config
    #[command(after_help = "Examples:\n  metamcp add --list\n  metamcp add playwright sentry")]
    Add(add::Add),
    /// Connect your MCP clients to the gateway
    #[command(
        after_help = "Examples:\n  metamcp init\n  metamcp init --adopt --yes\n  metamcp init --client cursor --project --allow-writes --yes"
    )]
    Init(init::Init),
    /// Check the set-up, and say how to fix what is wrong
    #[command(after_help = "Example:\n  metamcp doctor")]
    Doctor(doctor::Doctor),
    /// Sign in to a remote server with OAuth
    #[command(after_help = "Example:\n  metamcp login sentry")]
    Login(login::Login),
    /// Forget a remote server's OAuth tokens
    #[command(after_help = "Example:\n  metamcp logout sentry")]
    Logout(login::Logout),
    /// Print the three tools that the model sees
    #[command(after_help = "Example:\n  metamcp tools --cost")]
    Tools(tools::Tools),
    /// Search the servers' tools and the Methods
    #[command(after_help = "Example:\n  metamcp discover \"read a file\"")]
    Discover(gateway_tools::Discover),
    /// Call a tool, through the same policy and ledger as a client
    #[command(after_help = "Example:\n  metamcp call fs read_text_file '{\"path\": \"/srv/docs/a.md\"}'")]
    Call(gateway_tools::Call),
    /// Run a Method
    #[command(after_help = "Example:\n  metamcp run docs.survey '{\"path\": \"/srv/docs\"}'")]
    Run(gateway_tools::Run),
    /// Start servers and cache their tools, so that a search finds them
    #[command(after_help = "Example:\n  metamcp refresh --all")]
    Refresh(refresh::Refresh),
    /// Fetch or remove the small local model that lets a search match by meaning
    #[command(after_help = "Example:\n  metamcp model fetch")]
    Model(model::Model),
    /// Write, check, test, replay and prove policies
    #[command(after_help = "Examples:\n  metamcp policy init\n  metamcp policy diff old/ new/")]
    Policy(policy::Policy),
    /// Pin a server's tool definitions as reviewed, or show what has drifted
    #[command(after_help = "Examples:\n  metamcp pin fs\n  metamcp pin fs --check")]
    Pin(pin::Pin),
    /// List the held calls that wait for an approver
    #[command(after_help = "Example:\n  metamcp approvals")]
    Approvals(approvals::List),
    /// Approve a held call, once, with an SSH key
    #[command(after_help = "Example:\n  metamcp approve 12 --key ~/.ssh/id_ed25519_sk")]
    Approve(approvals::Sign),
    /// Refuse a held call, with an SSH key
    #[command(after_help = "Example:\n  metamcp refuse 12 --key ~/.ssh/id_ed25519_sk --note \"Not on a Friday\"")]
    Refuse(approvals::Sign),
    /// Serve the web console: waiting calls, activity and policy
    #[command(after_help = "Examples:\n  metamcp console\n  metamcp console --url https://console.example.com")]
    Console(console::Console),
    /// List the calls in the ledger, each with its decision and its outcome
    #[command(
        after_help = "Examples:\n  metamcp log --decision deny --since 2026-03-01\n  metamcp log --format ocsf --follow"
    )]
    Log(log::Log),
    /// Show one call's whole story: who, what, why, who approved, and what came back
    #[command(after_help = "Example:\n  metamcp show 12")]
    Show(show::Show),
    /// Delete the kept arguments and results of some calls, without breaking the chain
    #[command(after_help = "Examples:\n  metamcp erase --principal ana\n  metamcp erase --before 2026-01-01 --yes")]
    Erase(erase::Erase),
    /// Rotate, prune or copy the ledger, or set up a database for it
    #[command(
        after_help = "Examples:\n  metamcp ledger rotate\n  metamcp ledger init --ledger postgres://db.example.com/metamcp"
    )]
    Ledger(ledger::Ledger),
    /// Make an Ed25519 key pair for signing bundles and checkpoints
    #[command(after_help = "Example:\n  metamcp keygen --out signer.pem --origin example.com/metamcp/prod")]
    Keygen(keygen::Keygen),
    /// Sign a checkpoint of the ledger, and have witnesses cosign it
    #[command(after_help = "Example:\n  metamcp checkpoint --sign-key signer.pem --trust trust.txt --every 30s")]
    Checkpoint(checkpoint::Checkpoint),
    /// Write evidence for one witnessed call that reveals no other call
    #[command(after_help = "Example:\n  metamcp receipt 12 --out receipt.json")]
    Receipt(receipt::Receipt),
    /// Export the ledger as a bundle, or verify the exported one
    #[command(
        after_help = "Examples:\n  metamcp export-evidence --sign-key signer.pem --out today.json --after yesterday.json\n  metamcp export-evidence --verify"
    )]
    ExportEvidence(export::ExportEvidence),
    /// Verify bundles or a receipt offline: the chain, the signature, the witnesses, and every decision
    #[command(
        after_help = "Examples:\n  metamcp verify bundle.json --key signer.pub.pem --policies approved/\n  metamcp verify bundles/*.json --trust trust.txt --max-delay 5m"
    )]
    Verify(Verify),
    /// Verify a bundle, and write one HTML page about it for an auditor
    #[command(after_help = "Example:\n  metamcp report bundle.json --key signer.pub.pem --out report.html")]
    Report(report::Report),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  metamcp completions zsh > ~/.zfunc/_metamcp")]
    Completions(completions::Completions),
    /// Print the JSON Schema of the config or of a Method manifest, for editors
    #[command(after_help = "Example:\n  metamcp schema method > method.schema.json")]
    Schema(schema::Schema),
}

fn program() -> clap::Command {
    help::focus(Cli::command(), |_| true)
}

/// Parses the command line with no more of [`program`] than it needs, since clap copies each shared flag into every subcommand.
fn parse() -> (clap::Command, ArgMatches) {
    let mut serving = Flags::augment_args(serve::Serve::augment_args(clap::Command::new("metamcp")));
    if let Ok(matches) = serving.try_get_matches_from_mut(std::env::args_os()) {
        return (serving, matches);
    }
    // A subcommand that no argument names cannot be run or asked about.
    let is_named = |name: &str| std::env::args_os().any(|argument| argument == name);
    let mut program = help::by_reader(help::focus(Cli::command(), is_named));
    let matches = program.get_matches_mut();
    (program, matches)
}

pub fn main(secrets: Arc<dyn SecretProvider>) -> ExitCode {
    crate::children::sandbox::run_if_init();
    let (program, matches) = parse();
    let Cli { command, serve, flags } = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let masker = Masker::default();
    for secret in OWN_SECRETS.iter().filter_map(|name| std::env::var(name).ok()) {
        masker.learn(&secret);
    }
    logging::start(flags.log_level, flags.log_format, masker.clone());
    crate::secrets::hide_this_process();
    let context = Context {
        flags,
        secrets,
        masker: masker.clone(),
    };
    output::conclude(
        || {
            typed::check_none_is_lost(&program, &matches)?;
            context.flags.check()?;
            let done = command.map_or_else(|| serve.run(&context), |command| command.run(&context, &matches));
            crate::stderr::flush();
            done
        },
        |text| masker.text(text).into_owned(),
    )
}

impl Command {
    fn run(self, context: &Context, matches: &ArgMatches) -> Result<Answer> {
        match self {
            Self::Demo { server: false } => demo::run(),
            Self::Demo { server: true } => demo::server::run(),
            Self::Add(command) => command.run(context),
            Self::Init(command) => command.run(context, &typed::for_gateway(&program(), matches)?),
            Self::Doctor(command) => command.run(context),
            Self::Login(command) => command.run(context),
            Self::Logout(command) => command.run(context),
            Self::Tools(command) => command.run(context),
            Self::Discover(command) => command.run(context),
            Self::Call(command) => command.run(context),
            Self::Run(command) => command.run(context),
            Self::Refresh(command) => command.run(context),
            Self::Model(command) => command.run(context),
            Self::Policy(command) => command.run(context),
            Self::Pin(command) => command.run(context),
            Self::Approvals(command) => command.run(context),
            Self::Approve(command) => command.run(context, ApproverVerdict::Approve),
            Self::Refuse(command) => command.run(context, ApproverVerdict::Refuse),
            Self::Console(command) => command.run(context),
            Self::Log(command) => command.run(context),
            Self::Show(command) => command.run(context),
            Self::Erase(command) => command.run(context),
            Self::Ledger(command) => command.run(context),
            Self::Checkpoint(command) => command.run(context),
            Self::Receipt(command) => command.run(context),
            Self::Keygen(command) => command.run(context),
            Self::ExportEvidence(command) => command.run(context),
            Self::Verify(command) => command.run(&context.flags.policies, context.flags.json),
            Self::Report(command) => command.run(context),
            Self::Completions(command) => command.run(program()),
            Self::Schema(command) => command.run(),
        }
    }
}
