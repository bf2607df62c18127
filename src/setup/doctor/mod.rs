//! `doctor`: everything that can be checked without starting a server. It writes nothing.

mod clients;
mod ledger;
mod masking;
mod rules;
mod sandbox;
mod search;
mod servers;

use std::fmt::Display;
use std::sync::Arc;

use serde::Serialize;

use crate::catalog::Catalog;
use crate::config::{Expander, GatewayFiles, Places};
use crate::core::error::Error;
use crate::secrets::{Masker, SecretProvider};

pub struct Doctor<'a> {
    pub places: &'a Places,
    pub toolsets: &'a [String],
    pub secrets: &'a dyn SecretProvider,
    pub masker: &'a Masker,
}

#[derive(Serialize)]
pub struct Finding {
    pub level: Level,
    /// `config`, `servers`, `sandbox`, `masking`, `policies`, `pins`, `methods`, `search`, `ledger` or `clients`.
    pub check: &'static str,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    /// Worth knowing, and often as it should be.
    Note,
    /// The gateway works, but not as its owner would expect.
    Warning,
    /// The gateway, or a part of it, does not work.
    Error,
}

/// The findings of one check.
struct Report<'a> {
    check: &'static str,
    findings: &'a mut Vec<Finding>,
}

impl Doctor<'_> {
    pub fn examine(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        let catalog = Catalog::new(self.places.cache());
        let config = self.config(&mut Report::on("config", &mut findings));
        if let Some(config) = &config {
            let expander = Expander::new(&self.places.home, self.secrets);
            let files = Arc::new(GatewayFiles::new(self.places, config.all_entries(), &expander));
            let ready = self.servers(
                config,
                &expander,
                &files,
                &catalog,
                &mut Report::on("servers", &mut findings),
            );
            self.sandboxes(&ready, &files, &mut Report::on("sandbox", &mut findings));
            self.masking(config, &expander, &mut Report::on("masking", &mut findings));
        }
        let policy = self.policies(&mut Report::on("policies", &mut findings));
        if let Some((config, policy)) = config.as_ref().zip(policy) {
            self.unannotated(config, &policy, &catalog, &mut Report::on("policies", &mut findings));
            self.pins(config, &policy, &catalog, &mut Report::on("pins", &mut findings));
        }
        self.methods(config.as_ref(), &catalog, &mut Report::on("methods", &mut findings));
        self.model(&mut Report::on("search", &mut findings));
        self.ledger(&mut Report::on("ledger", &mut findings));
        self.clients(&config.unwrap_or_default(), &mut Report::on("clients", &mut findings));
        for text in findings
            .iter_mut()
            .flat_map(|finding| [&mut finding.message].into_iter().chain(&mut finding.remedy))
        {
            *text = self.masker.text_and_patterns(text).into_owned();
        }
        findings
    }

    /// The remedy of running `metamcp` with `arguments`.
    fn run(&self, arguments: &str) -> String {
        format!("run {}", super::command(self.places, arguments))
    }
}

impl<'a> Report<'a> {
    fn on(check: &'static str, findings: &'a mut Vec<Finding>) -> Self {
        Self { check, findings }
    }

    fn ok(&mut self, message: impl Display) {
        self.findings.push(Finding {
            level: Level::Ok,
            check: self.check,
            message: message.to_string(),
            remedy: None,
        });
    }

    fn add(&mut self, level: Level, message: impl Display, remedy: impl Display) {
        let message = message.to_string();
        let remedy = Some(remedy.to_string());
        self.findings.push(Finding {
            level,
            check: self.check,
            message,
            remedy,
        });
    }

    /// What `result` holds; or if that is an error, a finding at `level`.
    fn unless<T>(&mut self, level: Level, result: Result<T, Error>) -> Option<T> {
        result
            .map_err(|error| {
                self.add(
                    level,
                    error.message,
                    error.help.as_deref().unwrap_or("correct it there"),
                )
            })
            .ok()
    }

    fn warn(&mut self, warning: &Error) {
        self.add(
            Level::Warning,
            &warning.message,
            warning.help.as_deref().unwrap_or("correct it, or remove it"),
        );
    }
}
