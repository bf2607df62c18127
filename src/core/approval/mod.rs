//! Asking a person: who may approve, what they sign, and which held call their answer belongs to.
//!
//! The gateway and the verifier both use this code, so a yes that lets a call run is one that an auditor accepts.

pub mod approvers;
pub mod consent;
pub mod requests;
pub mod ssh;
pub mod statement;
pub mod webauthn;
