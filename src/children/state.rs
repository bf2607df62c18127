//! The states of a server, as discovery and the metrics give them.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ServerState {
    /// It has no child now.
    Configured,
    Starting,
    Idle,
    Active,
    /// Its circuit breaker is open.
    Failed,
    /// It is metamcp itself.
    Skipped,
    /// Its entry cannot be honoured, or its sandbox cannot be built.
    Unavailable,
}

impl ServerState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Configured => "configured",
            Self::Starting => "starting",
            Self::Idle => "idle",
            Self::Active => "active",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
            Self::Unavailable => "unavailable",
        }
    }
}
