//! Logs, on stderr. Every line is masked on its way out, and libraries' logs, which may quote messages, are off.

use std::io::{self, Write};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::core::text;
use crate::secrets::Masker;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogLevel {
    Off,
    Error,
    Warn,
    Info,
    Debug,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

pub fn start(level: LogLevel, format: LogFormat, masker: Masker) {
    let level = match level {
        LogLevel::Off => LevelFilter::OFF,
        LogLevel::Error => LevelFilter::ERROR,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Debug => LevelFilter::DEBUG,
    };
    let ours = Targets::new().with_target("metamcp", level);
    let logger = tracing_subscriber::fmt()
        .with_max_level(level)
        .with_target(false)
        .with_writer(move || Masked(masker.clone()))
        .log_internal_errors(false);
    // A program that embeds the library may have set its own logger, which then stays.
    let _ = match format {
        LogFormat::Text => logger.without_time().finish().with(ours).try_init(),
        LogFormat::Json => logger.json().flatten_event(true).finish().with(ours).try_init(),
    };
}

/// Each write is one whole event.
struct Masked(Masker);

impl Write for Masked {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        // Later lines are indented, so that text from a child cannot pass for an event.
        let lines = text::printable_lines(&self.0.text_and_patterns(String::from_utf8_lossy(event).trim()))
            .replace('\n', "\n  ");
        crate::stderr::write_line(lines);
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
