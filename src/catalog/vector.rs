//! Embeddings.

use std::sync::Arc;

/// The embedding of a text, scaled to a length of 1. The [`dot`] product of two is then the cosine of their angle.
pub type Vector = Arc<[f32]>;

pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
