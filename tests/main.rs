//! Tests through the real binaries, with real child processes. They are one program, so that it is linked once.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::string_slice
)]

mod support;

mod approvals;
mod audit;
mod children;
mod content;
mod evidence;
mod features;
mod gateway;
mod http;
mod layout;
mod ledger;
mod methods;
mod policy;
mod project;
mod remote;
mod sandbox;
mod search;
mod segments;
mod setup;
mod tallies;
mod witnesses;
