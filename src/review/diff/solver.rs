//! Putting one question to `cvc5`, through Cedar's symbolic compiler.

use std::path::PathBuf;
use std::time::Duration;

use cedar_policy::pst::{self, ActionConstraint, Clause, PrincipalConstraint, ResourceConstraint};
use cedar_policy::{PolicySet, RequestEnv, Schema};
use cedar_policy_symcc::err::Error as SymbolicError;
use cedar_policy_symcc::solver::LocalSolver;
use cedar_policy_symcc::{CedarSymCompiler, CompiledPolicySet, CompiledSchema, Env};

use super::questions::Question;
use crate::core::error::{Error, Result};
use crate::review::cedar::{self, Condition};

const HOW_TO_GET_IT: &str = "install it with `apt install cvc5`, or from https://github.com/cvc5/cvc5/releases; then put it on PATH, or name it in the variable CVC5";

pub struct Solver {
    program: PathBuf,
    schema: CompiledSchema,
    patience: Duration,
}

pub enum Answer {
    /// It is proven that there is no such request.
    Never,
    Model(Box<Env>),
    Unsure(String),
}

/// The solver's program.
pub fn require() -> Result<PathBuf> {
    let name = std::env::var_os("CVC5")
        .filter(|name| !name.is_empty())
        .unwrap_or("cvc5".into());
    which::which(&name)
        .map_err(|_| Error::new(format!("the solver {} was not found", name.display())).help(HOW_TO_GET_IT))
}

impl Solver {
    pub fn new(program: PathBuf, schema: &Schema, patience: Duration) -> Result<Self> {
        Ok(Self {
            program,
            schema: CompiledSchema::new(schema).map_err(Error::new)?,
            patience,
        })
    }

    /// Asks about the requests of one `action` that have `shape`. Each question gets its own process, so one that is
    /// given up leaves nothing behind for the next.
    pub async fn ask(&self, action: &RequestEnv, shape: &Condition, question: &Question) -> Result<Answer> {
        let premise = permits(&[cedar::all(&[shape.clone(), question.premise.clone()])])?;
        let compile = |set| CompiledPolicySet::compile(set, action, &self.schema).map_err(|cause| cause.to_string());
        let (premise, excuses) = match (compile(&premise), compile(&permits(&question.excuses)?)) {
            (Ok(premise), Ok(excuses)) => (premise, excuses),
            (Err(cause), _) | (_, Err(cause)) => return Ok(Answer::Unsure(cause)),
        };
        let failed = |cause: &dyn std::fmt::Display| {
            Error::new(format!("the solver {} failed: {cause}", self.program.display())).help(HOW_TO_GET_IT)
        };
        let mut command = tokio::process::Command::new(&self.program);
        // Older releases take `like "*text*"` only with the extended theory of strings.
        let process = LocalSolver::from_command(command.args(["--lang", "smt", "--strings-exp"]).kill_on_drop(true));
        let mut solver = CedarSymCompiler::new(process.map_err(|cause| failed(&cause))?).map_err(Error::new)?;
        let asking = solver.check_implies_with_counterexample_opt(&premise, &excuses);
        Ok(match tokio::time::timeout(self.patience, asking).await {
            Ok(Ok(None)) => Answer::Never,
            Ok(Ok(Some(model))) => Answer::Model(Box::new(model)),
            Ok(Err(SymbolicError::SolverError(cause))) => return Err(failed(&cause)),
            Ok(Err(cause)) => Answer::Unsure(cause.to_string()),
            Err(_) => Answer::Unsure(format!(
                "the solver gave no answer in {} ms (--timeout-ms)",
                self.patience.as_millis()
            )),
        })
    }
}

/// The policies that allow a request if any of `conditions` is true of it.
fn permits(conditions: &[Condition]) -> Result<PolicySet> {
    let permit = |(index, condition): (usize, &Condition)| {
        let principal = PrincipalConstraint::Any;
        let action = ActionConstraint::Any;
        let resource = ResourceConstraint::Any;
        let template = pst::Template::new(
            index.to_string().as_str(),
            pst::Effect::Permit,
            principal,
            action,
            resource,
        );
        let policy = template
            .try_with_clauses([Clause::When(condition.clone())])
            .map_err(Error::new)?;
        cedar_policy::Policy::from_pst(pst::Policy::Static(policy.try_into().map_err(Error::new)?)).map_err(Error::new)
    };
    PolicySet::from_policies(conditions.iter().enumerate().map(permit).collect::<Result<Vec<_>>>()?).map_err(Error::new)
}
