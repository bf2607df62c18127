//! Writing rows. In every format, a caller's text can act on neither a terminal nor a spreadsheet.

use std::io::{self, Write};

use super::ocsf;
use crate::audit::row::{COLUMNS, Row, ShownVerdict, to_the_second};
use crate::core::json::{Json, word};
use crate::core::text::{cut, printable};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// For people
    Table,
    /// One JSON object a line
    #[value(alias = "json")]
    Jsonl,
    /// For spreadsheets
    Csv,
    /// One OCSF event a line, for a SIEM
    Ocsf,
}

const HEADINGS: [&str; 8] = [
    "TIME (UTC)",
    "SEQ",
    "PRINCIPAL",
    "CALL",
    "DECISION",
    "OUTCOME",
    "MS",
    "DETAIL",
];
/// The table's columns are sized on this many rows at a time, and only ever grow.
const PAGE: usize = 1_000;
/// A longer cell pushes its own row along, and no other.
const WIDEST: usize = 48;
const CELL_BYTES: usize = 200;

pub struct Printer<W> {
    out: W,
    format: Format,
    csv_heading_due: bool,
    page: Vec<[String; 8]>,
    widths: [usize; 8],
    pub rows: u64,
}

impl<W: Write> Printer<W> {
    pub fn new(format: Format, out: W) -> Self {
        Self {
            out,
            format,
            csv_heading_due: format == Format::Csv,
            page: Vec::new(),
            widths: [0; 8],
            rows: 0,
        }
    }

    /// It waits for the first row or the end, so that a missing ledger prints nothing.
    fn csv_heading(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.csv_heading_due) {
            writeln!(self.out, "{}", COLUMNS.join(","))
        } else {
            Ok(())
        }
    }

    pub fn print(&mut self, row: &Row) -> io::Result<()> {
        self.rows += 1;
        self.csv_heading()?;
        match self.format {
            Format::Jsonl => writeln!(self.out, "{}", printable(row.to_json().text())),
            Format::Ocsf => writeln!(self.out, "{}", printable(ocsf::event(row).text())),
            Format::Csv => {
                let json = row.columns();
                let mut line = Vec::new();
                let mut csv = csv::WriterBuilder::new()
                    .quote_style(csv::QuoteStyle::Always)
                    .from_writer(&mut line);
                csv.write_record(json.view().pick(COLUMNS).map(csv_cell))?;
                drop(csv);
                self.out.write_all(&line)
            }
            Format::Table => {
                if self.rows == 1 {
                    self.page.push(HEADINGS.map(str::to_owned));
                }
                self.page
                    .push(cells(row).map(|cell| printable(&cut(&cell, CELL_BYTES))));
                if self.page.len() < PAGE { Ok(()) } else { self.flush() }
            }
        }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.csv_heading()?;
        for cells in &self.page {
            for (width, cell) in self.widths.iter_mut().zip(cells) {
                *width = cell.chars().count().min(WIDEST).max(*width);
            }
        }
        for cells in self.page.drain(..) {
            let padded: Vec<_> = cells
                .iter()
                .zip(self.widths)
                .map(|(cell, width)| format!("{cell:width$}"))
                .collect();
            writeln!(self.out, "{}", padded.join("  ").trim_end())?;
        }
        self.out.flush()
    }
}

fn cells(row: &Row) -> [String; 8] {
    let or_dash = |cell: Option<String>| cell.unwrap_or_else(|| "-".to_owned());
    let step = row
        .decision
        .as_ref()
        .and_then(|decision| decision.step.as_ref().zip(decision.run));
    let detail = [
        step.map(|(step, run)| format!("step {step} of {run}")),
        row.shadow_difference()
            .map(|shadow| format!("shadow: {}", shadow.in_words())),
        row.answer(),
        Some(row.decided_by().join(", ")).filter(|names| !names.is_empty()),
        row.tallies(),
        row.policy_args.as_ref().map(|args| args.text().to_owned()),
        // A denial's message only repeats the names of its policies.
        row.error().filter(|_| row.verdict() != Some(ShownVerdict::Deny)),
    ];
    [
        to_the_second(row.timestamp.time()),
        or_dash(row.seq.map(|seq| seq.to_string())),
        or_dash(row.principal().map(str::to_owned)),
        row.target(),
        or_dash(row.verdict().as_ref().map(word)),
        or_dash(row.ending()),
        or_dash(row.duration_ms.as_ref().map(ToString::to_string)),
        detail.into_iter().flatten().collect::<Vec<_>>().join("  "),
    ]
}

fn csv_cell(value: Option<Json<'_>>) -> String {
    let value = value.and_then(Json::present);
    let cell = printable(
        &value
            .map(|value| value.as_str().unwrap_or(value.text().into()))
            .unwrap_or_default(),
    );
    // A spreadsheet runs a cell that starts like a formula, quoted or not. Some take the full-width signs too.
    let is_formula = cell
        .trim_start()
        .starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if is_formula { format!("'{cell}") } else { cell }
}
