//! The three tools, and the one path from a request to a child.

mod call;
mod masking;
mod protocol;
mod shell;
mod surface;
