//! Running all-MiniLM-L6-v2.

use std::path::Path;
use std::sync::Arc;

use rten::{ModelOptions, RunOptions, ThreadPool, Value, op_registry};

use super::files::{TOKENIZER, WEIGHTS};
use super::tokens::Tokenizer;
use crate::catalog::vector::{self, Vector};
use crate::core::error::{Error, Result};
use crate::workers;

pub const DIMENSIONS: usize = 384;
/// The most that the model takes, however many cores there are.
const THREADS: usize = 4;

pub struct Model {
    tokenizer: Tokenizer,
    network: rten::Model,
    threads: Arc<ThreadPool>,
}

impl Model {
    pub fn load(folder: &Path) -> Result<Self> {
        // Only the operators that the model has are linked into the program.
        let operators = op_registry!(
            Add, Cast, Concat, Div, Erf, Gather, MatMul, Mul, Pow, ReduceMean, Reshape, Shape, Slice, Softmax, Sqrt,
            Sub, Transpose, Unsqueeze
        );
        let mut options = ModelOptions::with_ops(operators);
        // This halves the time of a search, for 40 MB.
        options.prepack_weights(true);
        Ok(Self {
            tokenizer: Tokenizer::new(&TOKENIZER.read(folder)?)?,
            network: options.load(WEIGHTS.read(folder)?).map_err(Error::new)?,
            // The other half of the cores is left to the calls.
            threads: Arc::new(ThreadPool::with_num_threads(THREADS.min(workers::cores() / 2))),
        })
    }

    /// The mean of the vectors of the tokens of `text`, as sentence-transformers takes it.
    pub fn embed(&self, text: &str) -> Result<Vector> {
        let tokens = self.tokenizer.tokens(text)?;
        let length = tokens.len();
        let mut inputs = Vec::new();
        for (name, row) in [
            ("input_ids", tokens),
            ("attention_mask", vec![1; length]),
            ("token_type_ids", vec![0; length]),
        ] {
            let value = Value::from_shape([1, length], row).map_err(Error::new)?;
            inputs.push((self.network.node_id(name).map_err(Error::new)?, value.into()));
        }
        let output = self.network.node_id("last_hidden_state").map_err(Error::new)?;
        let options = RunOptions::default().with_thread_pool(Some(self.threads.clone()));
        let [states] = self
            .network
            .run_n(inputs, [output], Some(options))
            .map_err(Error::new)?;
        let (_, states) = states.into_shape_vec::<f32, 3>().map_err(Error::new)?;
        vector::mean(states.chunks(DIMENSIONS)).ok_or_else(|| Error::new("the model gave no vector"))
    }
}
