//! `metamcp log`.

use std::io::{self, BufWriter, StdoutLock};

use time::UtcDateTime;

use super::flags::Context;
use crate::audit::Row;
use crate::audit::log::{Filter, Format, LogReader, Printer, Search, Sink, is_a_bundle};
use crate::clock;
use crate::core::error::{Error, ExitStatus, Result};
use crate::core::output::{self, Answer};
use crate::core::text::count;
use crate::ledger::{store_at, store_of};

#[derive(clap::Args)]
pub struct Log {
    /// From this UTC date or RFC 3339 time
    #[arg(long, value_name = "T", value_parser = clock::since)]
    since: Option<UtcDateTime>,
    /// Up to this UTC date or RFC 3339 time, itself included
    #[arg(long, value_name = "T", value_parser = clock::until)]
    until: Option<UtcDateTime>,
    /// Only this server (repeatable). --principal filters by caller
    #[arg(long, value_name = "NAME")]
    server: Vec<String>,
    /// Only this tool or Method (repeatable)
    #[arg(long, value_name = "NAME")]
    tool: Vec<String>,
    /// Only these decisions
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = ["allow", "ask", "deny", "reject"])]
    decision: Vec<String>,
    /// Only these outcomes
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = ["ok", "gaps", "tool_error", "failed", "unknown", "open"])]
    outcome: Vec<String>,
    /// Only attempts whose known arguments hold this text, in any letter case
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    grep: Option<String>,
    /// Also show each time that a gateway found the ledger torn, moved, cut or replaced
    #[arg(long)]
    recoveries: bool,
    /// Go on printing attempts as they are recorded
    #[arg(long, short)]
    follow: bool,
    /// The form of the output [default: table, or jsonl with --json]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
}

struct Terminal {
    filter: Filter,
    search: Option<Search>,
    printer: Printer<BufWriter<StdoutLock<'static>>>,
    /// For `--shadow`: how many of the requests that policy decided no shadow did.
    without_shadow: u64,
}

impl Log {
    pub fn run(self, context: &Context) -> Result<Answer> {
        if self.since.zip(self.until).is_some_and(|(since, until)| since > until) {
            return Err(Error::new("--since is later than --until").help("swap them"));
        }
        let format = match (self.format, context.flags.json) {
            (Some(Format::Table | Format::Csv), true) => {
                return Err(Error::new("--json and --format ask for different forms").help("give one of them"));
            }
            (format, json) => format.unwrap_or(if json { Format::Jsonl } else { Format::Table }),
        };
        let lower = |words: Vec<String>| words.iter().map(|word| word.to_lowercase()).collect();
        let filter = Filter {
            since: self.since,
            until: self.until,
            principal: context.flags.principal.clone(),
            servers: self.server,
            tools: self.tool,
            decisions: lower(self.decision),
            outcomes: lower(self.outcome),
            shadow_differs: context.flags.shadow.is_some(),
            recoveries: self.recoveries,
        };
        let places = context.places_with(None)?;
        let bundle = places.ledger.file().filter(|path| is_a_bundle(path));
        // A bundle has no content, but its digests find what is kept beside the state folder's ledger.
        let ledger = match bundle {
            Some(_) => store_at(&places.default_ledger(), None, None),
            None => store_of(&places),
        };
        let mut terminal = Terminal {
            filter,
            search: self.grep.map(|text| Search::new(&text, ledger.clone())),
            without_shadow: 0,
            printer: Printer::new(format, BufWriter::new(io::stdout().lock())),
        };
        let reader = LogReader::new(&mut terminal);
        let broken = match (bundle, self.follow) {
            (Some(_), true) => return Err(Error::new("a bundle does not grow").help("leave out --follow")),
            (Some(bundle), false) => reader.read_bundle(bundle)?,
            (None, true) => match reader.follow(&*ledger)? {},
            (None, false) => reader.read(&*ledger)?,
        };
        if broken > 0 {
            let error = Error::new(format!("{} has {}", places.ledger, count(broken, "broken line")));
            return Err(error
                .help("keep it as it is, and find out what changed it")
                .exit_with(ExitStatus::No));
        }
        if terminal.without_shadow > 0 {
            output::remark(&format!(
                "No shadow has decided {} in this ledger.",
                count(terminal.without_shadow, "request")
            ));
        }
        if let Some(search) = terminal.search.as_ref().filter(|search| search.partly_unknown > 0) {
            let attempts = count(search.partly_unknown, "other attempt");
            output::remark(&format!(
                "Some arguments of {attempts} were not kept, or were erased, and so were not searched."
            ));
        }
        if format == Format::Table && terminal.printer.rows == 0 {
            output::remark("No attempt matches.");
        }
        Ok(Answer::Yes)
    }
}

impl Sink for Terminal {
    fn row(&mut self, row: &Row) -> Result<()> {
        self.without_shadow += u64::from(self.filter.shadow_differs && row.effect.is_some() && row.shadow().is_none());
        let finds = |search: &mut Search| search.finds(row);
        if self.filter.wants(row) && self.search.as_mut().map_or(Ok(true), finds)? {
            self.printer.print(row).map_err(unwritten)
        } else {
            Ok(())
        }
    }

    fn remark(&mut self, remark: &str) {
        output::remark(&crate::core::text::printable(remark));
    }

    fn flush(&mut self) -> Result<()> {
        self.printer.flush().map_err(unwritten)
    }
}

fn unwritten(cause: io::Error) -> Error {
    Error::new(format!("cannot write the output: {cause}"))
}
