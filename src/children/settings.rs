//! How children are pooled.

use std::time::Duration;

#[derive(Clone)]
pub struct Settings {
    pub max_connections: usize,
    pub idle_timeout: Duration,
    pub failure_threshold: u32,
    pub cooldown: Duration,
    /// Whether several callers share each child. Its stderr may then hold anyone's data, and goes to the log alone.
    pub is_shared: bool,
}
