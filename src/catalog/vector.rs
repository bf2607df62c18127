//! Embeddings.

use std::sync::Arc;

/// The embedding of a text, scaled to a length of 1. The [`dot`] product of two is then the cosine of their angle.
pub type Vector = Arc<[f32]>;

pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// `vector`, scaled to a length of 1. `None` if it has no direction.
pub fn unit(vector: &[f32]) -> Option<Vector> {
    let length = dot(vector, vector).sqrt();
    length
        .is_normal()
        .then(|| vector.iter().map(|part| part / length).collect())
}

/// The direction of the mean of `vectors`.
pub fn mean<'a>(mut vectors: impl Iterator<Item = &'a [f32]>) -> Option<Vector> {
    let mut sum = vectors.next()?.to_vec();
    for vector in vectors {
        for (total, part) in sum.iter_mut().zip(vector) {
            *total += part;
        }
    }
    unit(&sum)
}
