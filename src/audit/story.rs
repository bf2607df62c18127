//! One call's whole story: who asked for what, why policy decided as it did, who answered, and what came back.

use serde::Serialize;

use super::entry::Entry;
use super::row::{Row, to_the_second};
use crate::core::approval::statement::Statement;
use crate::core::chain::SealedRecord;
use crate::core::content::{Content, Salted};
use crate::core::duration::in_words;
use crate::core::error::{Error, Result};
use crate::core::json::{Json, JsonBuf, word};
use crate::core::text::{count, printable, quoted};
use crate::core::timestamp::Timestamp;
use crate::core::verify::quorums::seconds_up;
use crate::ledger::tlog::{KeptCheckpoint, Log};
use crate::ledger::{Store, Story};
use crate::readable;

pub struct StoryView {
    story: Story,
    row: Row,
    steps: Vec<Row>,
    /// It has the digests that are on record.
    content: Option<Content>,
    checkpoint: Option<KeptCheckpoint>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum ContentState {
    NotKept,
    Kept,
    Erased,
    /// It was kept, is gone, and no record says why.
    Missing,
}

impl StoryView {
    /// Of the call that the record `seq` belongs to. It fails if what is kept of that is not what is on record.
    pub fn read(store: &dyn Store, seq: u64) -> Result<Self> {
        let story = Story::find(store, seq)?;
        let mut row = row_of(&story.decision.sealed)?;
        if let Some(outcome) = &story.outcome {
            row.end_with(row_of(&outcome.sealed)?);
        }
        Ok(Self {
            row,
            steps: story
                .steps
                .iter()
                .map(|step| row_of(&step.sealed))
                .collect::<Result<_>>()?,
            content: story.checked_content()?,
            checkpoint: Log::open(store)?.first_to_hold(story.decision.sealed.seq, None)?,
            story,
        })
    }

    fn content_state(&self) -> ContentState {
        match (&self.content, &self.story.erasure) {
            (Some(_), _) => ContentState::Kept,
            (None, Some(_)) => ContentState::Erased,
            (None, None) if self.story.decision.says.salted => ContentState::Missing,
            (None, None) => ContentState::NotKept,
        }
    }

    fn arguments(&self) -> Option<Json<'_>> {
        let kept = self.content.as_ref().and_then(|content| json_of(&content.args));
        kept.or_else(|| Json::parse(self.story.decision.says.args.as_ref()?).ok())
    }

    fn result(&self) -> Option<Json<'_>> {
        json_of(&self.content.as_ref()?.result)
    }

    /// The row that `log` gives, and the rest of the story.
    pub fn to_json(&self) -> JsonBuf {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Rest<'a> {
            content: ContentState,
            arguments: Option<Json<'a>>,
            result: Option<Json<'a>>,
            answers: Vec<Answer<'a>>,
            steps: Vec<JsonBuf>,
            erasure: Option<serde_json::Value>,
            checkpoint: Option<serde_json::Value>,
        }
        #[derive(Serialize)]
        struct Answer<'a> {
            seq: u64,
            timestamp: &'a Timestamp,
            #[serde(flatten)]
            statement: &'a Statement,
        }
        let answers = self.story.answers.iter().map(|answer| Answer {
            seq: answer.sealed.seq,
            timestamp: &answer.sealed.timestamp,
            statement: &answer.says.statement,
        });
        let rest = JsonBuf::of(&Rest {
            content: self.content_state(),
            arguments: self.arguments(),
            result: self.result(),
            answers: answers.collect(),
            steps: self.steps.iter().map(Row::to_json).collect(),
            erasure: self.story.erasure.as_ref().map(|it| {
                serde_json::json!({"seq": it.sealed.seq, "timestamp": it.sealed.timestamp, "principal": it.says.principal})
            }),
            checkpoint: self.checkpoint.as_ref().map(|it| {
                serde_json::json!({"size": it.size, "witnesses": it.witnesses, "quorumAt": it.quorum_at})
            }),
        });
        let row = self.row.to_json();
        let members = row.view().members().chain(rest.view().members());
        JsonBuf::object(members.filter(|(_, value)| value.present().is_some()))
    }

    pub fn to_text(&self) -> String {
        let mut lines = vec![printable(&format!(
            "Record {}: {}",
            self.story.decision.sealed.seq,
            self.row.target()
        ))];
        for (label, fact) in self.facts() {
            lines.push(format!("  {label:<12} {}", printable(&fact)));
        }
        for (heading, json) in [("Arguments", self.arguments()), ("Result", self.result())] {
            lines.extend(json.map(|json| format!("{heading}:\n{}", readable::arguments(json))));
        }
        lines.join("\n")
    }

    fn facts(&self) -> Vec<(&'static str, String)> {
        let (story, row) = (&self.story, &self.row);
        let decision = &story.decision.says;
        let client = decision
            .client
            .as_ref()
            .map(|name| format!(", with a client that calls itself `{name}`"));
        let verdict = row.verdict().as_ref().map(word).unwrap_or_default();
        let step = decision.step.as_ref().zip(decision.run);
        let mut facts = vec![
            ("Time", Some(to_the_second(row.timestamp.time()) + " UTC")),
            (
                "Caller",
                row.principal()
                    .map(|name| format!("{name}{}", client.unwrap_or_default())),
            ),
            (
                "Step",
                step.map(|(step, run)| format!("`{step}` of the run in record {run}")),
            ),
            ("Effect", row.effect.as_ref().map(word)),
            ("Sandbox", row.sandbox_in_words()),
            (
                "Named",
                decision
                    .arg_names
                    .as_ref()
                    .filter(|names| !names.is_empty())
                    .map(quoted),
            ),
            (
                "Policy read",
                row.policy_args.as_ref().map(|args| args.text().to_owned()),
            ),
            ("Held", story.held.as_ref().map(|held| when_and_where(&held.sealed))),
        ];
        for answer in &story.answers {
            let Statement {
                approver,
                verdict,
                note,
                ..
            } = &answer.says.statement;
            let note = note.as_ref().map(|note| format!(": {note}")).unwrap_or_default();
            let said = format!(
                "{approver} says {}, {}{note}",
                word(verdict),
                when_and_where(&answer.sealed)
            );
            facts.push(("Answer", Some(said)));
        }
        facts.extend([
            ("Decision", Some(format!("{verdict}  {}", row.decided_by().join(", ")))),
            ("Consent", row.answer()),
            ("Tallies", row.tallies()),
            ("Shadow", row.shadow().map(|shadow| shadow.in_words())),
        ]);
        for step in &self.steps {
            let verdict = step.verdict().as_ref().map(word).unwrap_or_default();
            let told = format!("record {}: {}, {verdict}", step.seq.unwrap_or_default(), step.target());
            facts.push(("Step", Some(told)));
        }
        facts.extend([
            ("Outcome", self.outcome()),
            ("Message", row.error()),
            (
                "Witnessed",
                self.checkpoint
                    .as_ref()
                    .map(|it| how_it_was_witnessed(it, &row.timestamp)),
            ),
            ("Content", Some(self.content_in_words())),
        ]);
        facts
            .into_iter()
            .filter_map(|(label, fact)| Some((label, fact?)))
            .collect()
    }

    fn outcome(&self) -> Option<String> {
        let mut told = self.row.ending()?;
        if let Some(outcome) = &self.story.outcome {
            told.extend(outcome.says.duration_ms.map(|ms| format!(" after {ms} ms")));
            told.extend(
                outcome
                    .says
                    .result_bytes
                    .map(|bytes| format!(", with a result of {}", count(bytes, "byte"))),
            );
            let questions = outcome.says.questions.map(|questions| count(questions, "question"));
            told.extend(questions.map(|questions| format!(", after {questions} from the server")));
            told += &format!(", in record {}", outcome.sealed.seq);
        }
        Some(told)
    }

    fn content_in_words(&self) -> String {
        let has_a_result = self
            .story
            .outcome
            .as_ref()
            .is_some_and(|it| it.says.result_digest.is_some());
        match (self.content_state(), &self.story.erasure) {
            (ContentState::Kept, _) if self.arguments().is_none() || has_a_result && self.result().is_none() => {
                "a part is missing or unreadable; what follows has the recorded digest".to_owned()
            }
            (ContentState::Kept, _) => "kept, and it has the recorded digests".to_owned(),
            (_, Some(erasure)) => {
                let who = erasure.says.principal.as_deref().unwrap_or_default();
                format!("erased by {who}, {}", when_and_where(&erasure.sealed))
            }
            (ContentState::Missing, _) if self.story.decision.says.run.is_some() => {
                "it is gone, or was never kept because its run had been erased".to_owned()
            }
            (ContentState::Missing, _) => "it was kept and is gone, and no `erasure` record says why".to_owned(),
            _ => "not kept; a gateway keeps it with --keep-content".to_owned(),
        }
    }
}

/// By whom and how soon a record that is `stamped` so was witnessed in `checkpoint`, as `metamcp checkpoint` found it.
pub fn how_it_was_witnessed(checkpoint: &KeptCheckpoint, stamped: &Timestamp) -> String {
    let Some(quorum_at) = &checkpoint.quorum_at else {
        return format!(
            "by no quorum, since the checkpoint of size {} was made under a trust file that asks for none",
            checkpoint.size
        );
    };
    let delay = in_words(seconds_up(quorum_at.time() - stamped.time()));
    let witnesses = quoted(&checkpoint.witnesses);
    format!(
        "by {witnesses}, after {delay}, in the checkpoint of size {}",
        checkpoint.size
    )
}

fn row_of(record: &SealedRecord) -> Result<Row> {
    match Entry::read(record.json())? {
        Entry::Attempt(row) | Entry::Outcome(row) => Ok(row),
        _ => Err(Error::new(format!("record {} is no decision or outcome", record.seq))),
    }
}

fn json_of(part: &Option<Salted>) -> Option<Json<'_>> {
    Json::parse(&part.as_ref()?.json).ok()
}

fn when_and_where(record: &SealedRecord) -> String {
    format!(
        "at {} UTC, in record {}",
        to_the_second(record.timestamp.time()),
        record.seq
    )
}
