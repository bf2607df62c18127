//! How the HTTP server is set up.

use std::time::Duration;

pub struct Settings {
    pub host: String,
    pub port: u16,
    pub path: String,
    pub origins: Vec<String>,
    pub hosts: Vec<String>,
    /// How long a client gets for each of: a request's headers, its body, and taking the reply.
    pub timeout: Duration,
    /// How long calls may go on once the gateway has been told to stop.
    pub grace: Duration,
}
