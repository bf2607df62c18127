//! Methods: reviewed, bounded sequences of calls. The runner is given a way to call, and never reaches a child itself.

mod failure;
mod manifest;
mod report;
mod runner;
mod schema;
mod template;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use self::manifest::{Idempotency, Manifest, StepManifest};
use self::template::Template;
use crate::config;
use crate::core::digest::Digest;
use crate::core::error::{Error, Result};
use crate::core::files;
use crate::core::json::edited::read_edited;
use crate::core::json::{Json, JsonBuf, Kind};
use crate::core::limits::MIB;
use crate::core::policy::entities::{Effect, MethodFacts};
use crate::limits::TIMEOUT_MS;

pub use self::manifest::{OnError, Poll, Retry, json_schema};
pub use self::report::{Report, RunStatus};
pub use self::runner::{Host, run};
pub use self::schema::Schema;

/// A manifest that has passed every rule.
pub struct Method {
    pub facts: Arc<MethodFacts>,
    pub description: String,
    pub digest: Digest,
    pub input_schema: Schema,
    pub output_schema: Option<Schema>,
    pub steps: Vec<Step>,
    timeout: Duration,
    max_output_bytes: usize,
    output: Template,
}

pub struct Step {
    pub id: String,
    pub server: String,
    pub tool: String,
    pub on_error: OnError,
    args: Template,
    timeout: Option<Duration>,
    retry: Option<Retry>,
    poll: Option<Poll>,
}

pub type Methods = BTreeMap<String, Arc<Method>>;

/// Loads every `*.json` in `folder`. One faulty manifest fails them all.
pub fn load(folder: Option<&Path>) -> Result<Methods> {
    let mut methods = Methods::new();
    for (name, path) in folder.map(files::list).transpose()?.unwrap_or_default() {
        if files::strip_suffix(&name, ".json").is_some() {
            let method = Method::new(read_edited(&path)?.view()).map_err(|error| error.at(path.display()))?;
            if let Some(other) = methods.insert(method.facts.name.clone(), Arc::new(method)) {
                let error = Error::new(format!(
                    "metadata.name: another manifest is also named `{}`",
                    other.facts.name
                ));
                return Err(error.at(path.display()).help("rename one of them"));
            }
        }
    }
    Ok(methods)
}

fn require(holds: bool, path: &str, rule: impl std::fmt::Display) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::new(rule).at(path)) }
}

fn within(value: Option<u64>, path: &str, least: u64, most: u64) -> Result<Option<u64>> {
    require(
        value.is_none_or(|value| (least..=most).contains(&value)),
        path,
        format!("must be from {least} to {most}"),
    )
    .map(|()| value)
}

impl Method {
    /// The names that its input may have, if its schema says.
    pub fn parameters(&self) -> Option<Vec<String>> {
        Some(
            self.input_schema
                .properties()?
                .into_iter()
                .map(|(name, _)| name)
                .collect(),
        )
    }

    fn new(json: Json<'_>) -> Result<Self> {
        let Manifest { metadata, spec, .. } = json.to()?;
        let is_word = |word: &str| {
            !word.is_empty()
                && word
                    .bytes()
                    .all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
        };
        let name = &metadata.name;
        let named_well = name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.split(['.', '_', '-']).all(is_word)
            && name.len() <= 128;
        require(
            named_well,
            "metadata.name",
            "must be lower-case words joined by `.`, `_` or `-`, starting with a letter, in at most 128 characters",
        )?;
        require(
            (1..=128).contains(&metadata.version.len()),
            "metadata.version",
            "must be 1 to 128 characters",
        )?;
        require(
            (1..=64).contains(&spec.steps.len()),
            "spec.steps",
            "must have 1 to 64 steps",
        )?;

        let mut steps = Vec::new();
        for (index, step) in spec.steps.into_iter().enumerate() {
            steps.push(Step::new(step, &format!("spec.steps[{index}]"), &steps)?);
        }
        let effect = match spec.effects {
            manifest::Effects::Read => Effect::Read,
            manifest::Effects::Write => Effect::Write,
            manifest::Effects::Mixed => Effect::Mixed,
        };
        let max_output_bytes = within(spec.max_output_bytes, "spec.maxOutputBytes", 1, 10 * MIB as u64)?;
        Ok(Self {
            description: metadata.description.unwrap_or_default(),
            facts: Arc::new(MethodFacts {
                name: metadata.name,
                version: metadata.version,
                effect,
            }),
            digest: json.digest(),
            input_schema: Schema::new(spec.input_schema).map_err(|error| error.at("spec.inputSchema"))?,
            output_schema: spec
                .output_schema
                .map(Schema::new)
                .transpose()
                .map_err(|error| error.at("spec.outputSchema"))?,
            timeout: Duration::from_millis(
                within(spec.timeout_ms, "spec.timeoutMs", 1, TIMEOUT_MS)?.unwrap_or(120_000),
            ),
            max_output_bytes: max_output_bytes.and_then(|bytes| bytes.try_into().ok()).unwrap_or(MIB),
            output: match spec.output {
                Some(output) => Template::new(output.view(), "spec.output", &ids(&steps))?,
                None => Template::result_of(steps.len() - 1, steps.last().map_or("", |step| &step.id)),
            },
            steps,
        })
    }
}

impl Step {
    fn new(step: StepManifest, path: &str, earlier: &[Self]) -> Result<Self> {
        let at = |key: &str| format!("{path}.{key}");
        let is_earlier = |id: &String| earlier.iter().any(|step| step.id == *id);
        let plain = step
            .id
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-'));
        require(
            plain && step.id.starts_with(|c: char| c.is_ascii_lowercase()),
            &at("id"),
            "must match ^[a-z][a-z0-9_-]*$",
        )?;
        require(
            !is_earlier(&step.id),
            &at("id"),
            format!("an earlier step is also `{}`", step.id),
        )?;
        config::check_name(&step.server).map_err(|error| error.at(at("server")))?;
        require(!step.tool.is_empty(), &at("tool"), "must not be empty")?;
        for id in &step.depends_on {
            require(
                is_earlier(id),
                &at("dependsOn"),
                format!("`{id}` is not an earlier step"),
            )?;
        }
        let repeatable = |key| {
            require(
                step.idempotency == Some(Idempotency::Safe),
                &at(key),
                r#"needs "idempotency": "safe", since it calls again"#,
            )
        };
        if let Some(retry) = &step.retry {
            repeatable("retry")?;
            within(Some(retry.max_attempts), &at("retry.maxAttempts"), 2, 5)?;
            within(retry.backoff_ms, &at("retry.backoffMs"), 0, 30_000)?;
        }
        if let Some(poll) = &step.poll {
            repeatable("poll")?;
            template::path(&poll.path).map_err(|error| error.at(at("poll.path")))?;
            within(Some(poll.max_attempts), &at("poll.maxAttempts"), 1, 100)?;
            within(poll.interval_ms, &at("poll.intervalMs"), 0, 30_000)?;
        }
        let args = step.args.as_ref().map_or(Json::EMPTY_OBJECT, JsonBuf::view);
        let template = Template::new(args, &at("args"), &ids(earlier))?;
        require(
            args.kind() == Kind::Object || matches!(template, Template::Value(_)),
            &at("args"),
            "must be an object, or one reference to an object",
        )?;
        Ok(Self {
            args: template,
            timeout: within(step.timeout_ms, &at("timeoutMs"), 1, TIMEOUT_MS)?.map(Duration::from_millis),
            id: step.id,
            server: step.server,
            tool: step.tool,
            on_error: step.on_error,
            retry: step.retry,
            poll: step.poll,
        })
    }

    /// The step's arguments, if they depend on `input` alone.
    pub fn args_known_from(&self, input: Json<'_>) -> Option<JsonBuf> {
        self.args
            .render(
                &template::Scope {
                    input,
                    steps: Default::default(),
                },
                crate::limits::MESSAGE_BYTES,
            )
            .ok()
    }
}

fn ids(steps: &[Step]) -> Vec<&str> {
    steps.iter().map(|step| step.id.as_str()).collect()
}
