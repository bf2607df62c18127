//! The three tools, and the one path from a request to a child.

mod call;
mod credentials;
mod escapes;
mod masking;
mod protocol;
mod relay;
mod shell;
mod spans;
mod stall;
mod surface;
