//! Checking that a running sandbox still fits the disk.

#[derive(Clone, Copy, PartialEq)]
pub enum Check {
    /// It goes by the kernel's notices of change, where it has them.
    Quick,
    /// It also finds a new link among the gateway's files, and what another machine has changed on a network disk.
    EachPath,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Condition {
    Intact,
    /// The next call needs a new sandbox.
    Outdated,
    /// The child can reach what it is denied.
    Breached,
}
